"""PooledRegression: the model declared on a laboratory's data."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentia.data.covariates import Covariates
from latentia.data.design import build_design
from latentia.data.errors import InputError, check_choice, counted, listing
from latentia.data.formula import parse_formula
from latentia.data.random_terms import SITE, SMOOTH
from latentia.data.rows import Rows
from latentia.data.table import Table, TableLike
from latentia.inference.classical import Estimate
from latentia.inference.coefficients import Coefficients
from latentia.inference.findings import Finding
from latentia.inference.model import Model, Simulation, Term, generator
from latentia.inference.multilevel.names import SD
from latentia.inference.parametric import Values, draw_count
from latentia.inference.priors import Parameter, Prior, require_same_support
from latentia.models.pooled import accuracy, cohort, em, records, simulation, sweep, twin
from latentia.models.pooled.baseline import STEP, choose_baseline
from latentia.models.pooled.dilution import DILUTION, ESTIMATE, read_dilution
from latentia.models.pooled.evidence import CountEvidence, GroupEvidence
from latentia.models.pooled.results import PooledClassical, PooledPosterior
from latentia.numerics.links import LINKS
from latentia.numerics.predictor import predictor

if TYPE_CHECKING:
    from latentia.inference.sampling import Guesses

_MEANINGS = {"cloglog": " (proportional hazards)", "logit": " (proportional odds)"}


class PooledRegression(Model[PooledPosterior, PooledClassical]):
    """Regression for a hidden infection status, from tests of pools with an imperfect assay.

    P(infected by t | z) = G(α(t) + β'z), with a monotone spline α, or an intercept without `time`.

    Args:
        formula: such as "result ~ sex + s(age) + (1 | clinic)". With `tests` it has no left side.
        data: a pandas or polars frame, or the path of a table, with one row a person or a pool.
        sensitivity, specificity: a number, `Validated(correct, total)`, or a mapping by assay.
        dilution: how fast sensitivity falls as a positive is diluted: a number, or "estimate".
        size: the column of each pool's size, where the table has one row a pool.
        pool: the column that names each person's pool, blank for someone tested alone. Give
            several, the pool's number last, where numbers restart: ["date", "pool"].
        retest: the column of individual retests, blank where there was none.
        tests: a table with the columns `test`, `person`, `result` and optionally `assay`, for
            arrays and hierarchies. `data` then has a `person` column.
        time: the column of each person's age or time at testing.
        link: "probit", "cloglog" (proportional hazards) or "logit" (proportional odds).
        trials: the column of numbers of tests, where the outcome counts the positive ones.
        assay, retest_assay: the columns that name the assay of each pool, and of each retest.
        knots: a number of interior knots, or all the knots with both ends.
        event: the label of a positive result, if it is not a usual one.
        inconclusive: more labels that mean a test gave no answer.
        priors: a prior for any name that printing the model lists, or for "Intercept".
        missing: "raise", or "drop" to remove each connected group that has a missing value.

    Examples:
        >>> data = PooledRegression.simulate(2000, seed=1).data
        >>> model = PooledRegression("result ~ z1 + z2", data, pool="pool", retest="retest",
        ...                          time="age", sensitivity=0.95, specificity=0.98)
        >>> list(model.fit_classical().summary().index)
        ['z1', 'z2']
    """

    title = "Pooled regression"
    classical_methods = ("mle", "em")
    reported = ("beta", SD[SITE], DILUTION)
    posterior_type, classical_type = PooledPosterior, PooledClassical

    def __init__(
        self,
        formula: str,
        data: TableLike,
        *,
        sensitivity: accuracy.Given,
        specificity: accuracy.Given,
        dilution: float | str | None = None,
        size: str | None = None,
        pool: str | Sequence[str] | None = None,
        retest: str | None = None,
        tests: TableLike | None = None,
        time: str | None = None,
        link: str = "probit",
        trials: str | None = None,
        assay: str | None = None,
        retest_assay: str | None = None,
        knots: int | Sequence[float] | None = None,
        event: Any = None,
        inconclusive: Any = (),
        priors: Mapping[str, Any] | None = None,
        missing: str = "raise",
    ) -> None:
        self.link = LINKS[check_choice("link", link, LINKS)]
        self.formula = parse_formula(formula, [SITE, SMOOTH])
        read = read_dilution(dilution)
        self.estimates_dilution = read == ESTIMATE
        self.dilution = 0.0 if self.estimates_dilution else float(read)
        given = {
            "sensitivity": accuracy.read_given("sensitivity", sensitivity),
            "specificity": accuracy.read_given("specificity", specificity),
        }
        self.arguments = {
            "formula": formula,
            **{name: accuracy.as_json(value) for name, value in given.items()},
            "dilution": read or None,
            "size": size,
            "pool": _as_list(pool),
            "retest": retest,
            "time": time,
            "link": link,
            "trials": trials,
            "assay": assay,
            "retest_assay": retest_assay,
            "knots": knots,
            "event": None if event is None else str(event),
            "inconclusive": [str(label) for label in _as_list(inconclusive)],
            "missing": check_choice("missing", missing, ("raise", "drop")),
        }
        self.columns = [*self.formula.columns, *_as_list(time)]
        self.table, test_table, found = records.read(self.formula, data, tests, self.arguments)
        self.tables = {"data": self.table.frame} | (
            {"tests": test_table.frame} if test_table else {}
        )
        self.event = found.event
        self.cohort = cohort.select(found, self.table, self.columns, missing, bool(read))
        self._declare_accuracy(given)
        self._declare_predictor(time, knots)
        self._declare_priors(priors)

    def _declare_accuracy(self, given: dict[str, Any]) -> None:
        assays = self.cohort.assays
        se, sp = (accuracy.Accuracy.for_assays(name, x, assays) for name, x in given.items())
        self.accuracies = se, sp
        accuracy.refuse_useless_assays(se, sp, assays)
        perfect = (each.by_assay(each.typical) == 1 for each in self.accuracies)
        cohort.refuse_impossible_results(self.cohort, self.table, *perfect)
        pools = np.unique(self.cohort.tests.assay[self.cohort.sizes > 1])
        self.has_perfect_pools = bool((se.by_assay(se.typical)[pools] == 1).any())
        if self.estimates_dilution and not len(pools):
            raise InputError("No test here is of a pool, so there is no dilution to estimate.")
        if self.cohort.layout.dilutes and self.has_perfect_pools:
            raise InputError(
                "Dilution lowers the odds that a pool is detected, which a sensitivity of 1 leaves "
                "infinite. Give the sensitivity for one specimen as below 1, such as 0.99."
            )

    def _declare_predictor(self, time: str | None, knots: int | Sequence[float] | None) -> None:
        people = self.cohort
        if time in self.formula.main_effects:
            raise InputError(
                f"{time!r} is both time= and a term of the formula, but the baseline already takes "
                "its whole effect. Keep one of the two."
            )
        if self.columns and not people.positives:
            raise InputError(
                f"There is no positive result ({self.event}) among "
                f"{counted(people.negatives, 'test')}, so nothing can be learnt about who is at "
                "risk. Check the results, or bound the prevalence alone with no covariates "
                "('result ~ 1') and no time."
            )
        table, weights = self.table.take(people.rows), people.row_weights
        self.design, covariates = build_design(self.formula, table, weights, time is not None)
        self.matrix = covariates.fixed.matrix(people.person_row)
        self.varying = covariates.varying and covariates.varying.take(people.person_row)
        reports_intercept = self.design.has_intercept and time is None
        self.coefficients = Coefficients(self.design, self.link, reports_intercept)
        self.baseline, self.basis = None, np.empty((0, len(people.person_row)))
        if time is not None:
            self.baseline = choose_baseline(table, time, knots, weights, people.information)
            self.times = table.numbers(time)[people.person_row]
            self.basis = self.baseline.basis(self.times)
            # A saved fit must keep its knots, whatever rule later releases choose them by.
            self.arguments["knots"] = self.baseline.knots.tolist()

    def _declare_priors(self, given: Mapping[str, Any] | None) -> None:
        defaults = self.coefficients.default_priors(typical_level=-2.0)
        if self.baseline:
            defaults[STEP] = Prior("Normal", (0.0, 1.0))
        unknown = {k: v for each in self.accuracies for k, v in each.default_priors().items()}
        diluting = {DILUTION: Prior("HalfNormal", (1.0,))} if self.estimates_dilution else {}
        own = unknown | diluting
        self.priors = self.coefficients.choose_priors(given, defaults | own, [STEP, *own])
        require_same_support(self.priors, diluting)
        for name in unknown:
            if self.priors[name].family != "Beta":
                raise InputError(f"The prior for {name!r} must be a Beta, not {self.priors[name]}.")
        self.arguments["priors"] = {name: prior.exact for name, prior in self.priors.items()}

    @functools.cached_property
    def starting_level(self) -> float:
        """The predictor at a rough prevalence, from the share of positive pools."""
        tests, size = self.cohort.tests, self.cohort.sizes
        first = size > 1 if (size > 1).any() else size == 1
        count = self.cohort.total(first)
        positive = (self.cohort.total(first * tests.result) + 0.5) / (count + 1)
        se, sp = (
            each.by_assay(each.typical)[tests.assay[first]].mean() for each in self.accuracies
        )
        truly = np.clip((positive + sp - 1) / (se + sp - 1), positive / 4, (3 + positive) / 4)
        return self.link.predictor(1 - (1 - truly) ** (1 / size[first].mean()))

    @property
    def data(self) -> pd.DataFrame:
        """The columns of the data that the model reads."""
        return self.tables["data"]

    @property
    def tests(self) -> pd.DataFrame | None:
        """The table of tests, where the data came in that form."""
        return self.tables.get("tests")

    def new_rows(self, data: TableLike, new_sites: bool = False) -> Rows:
        table = Table.read(data, self.columns)
        rows = Rows.select(self.design, table, self.columns, None, new_sites)
        self.times_of(rows)
        return rows

    def own_rows(self, places: np.ndarray) -> Rows:
        """Rows of the data. Those of untested people may lie beyond what the model covers."""
        table = self.table.take(places)
        covered = self.design.knows(table)
        if self.baseline:
            covered &= self.baseline.covers(table.numbers(self.baseline.column))
        return Rows.select(self.design, self.table, self.columns, places[covered])

    def times_of(self, rows: Rows) -> np.ndarray | None:
        """Checked against the baseline's range."""
        if self.baseline is None:
            return None
        return self.baseline.check_range(rows.table.numbers(self.baseline.column), rows.table.rows)

    def curve_times(self, times: Sequence[float] | np.ndarray | None) -> np.ndarray:
        """The times asked for, checked, or a grid over the baseline's range."""
        if self.baseline is None:
            raise InputError(
                "This model has no time, so no survival curve. Declare it with time=, or see "
                "prevalence_curve() for s()."
            )
        grid = (
            np.linspace(self.baseline.knots[0], self.baseline.knots[-1], 101)
            if times is None
            else times
        )
        return self.baseline.check_range(np.array(grid, dtype=float).ravel())

    def predictors(self, values: Values) -> Iterator[np.ndarray]:
        """Each person's, for one draw after another."""
        level, slopes = self.coefficients.split(values)
        weights = values.get("spline_weight", slopes[:, :0])
        vectors = (np.array(x, dtype=float, order="C") for x in (level[:, None], slopes, weights))
        etas = (predictor(*draw, self.matrix, self.basis)[0] for draw in zip(*vectors, strict=True))
        if not (varying := self.varying):
            return etas
        effects = np.hstack(self.coefficients.effects(values))
        return (eta + own @ varying for eta, own in zip(etas, effects, strict=True))

    def predictor(
        self, values: Values, covariates: Covariates, times: np.ndarray | None, rows: Any
    ) -> np.ndarray:
        """Of some rows, by draw. Covariates with no random terms are those of a typical site."""
        level, slopes = self.coefficients.split(values)
        eta = slopes @ covariates.fixed.matrix(rows) + level[:, None]
        if covariates.varying:
            effects = self.coefficients.effects(values)
            eta += (np.hstack(effects) if effects[1:] else effects[0]) @ covariates.varying.take(
                rows
            )
        if self.baseline and times is not None:
            eta += np.log(values["spline_weight"] @ self.baseline.basis(times[rows]) + 1e-300)
        return eta

    @property
    def people(self) -> tuple[Covariates, np.ndarray | None]:
        """The covariates and times of those analysed."""
        centred = np.zeros(len(self.matrix))
        covariates = Covariates(self.matrix, centred, self.matrix.shape[1], self.varying)
        return covariates, self.times if self.baseline else None

    def readings(self, values: Values) -> list[np.ndarray]:
        """By draw: each assay's sensitivity and specificity, and the dilution."""
        count = draw_count(values)
        known = (x.by_assay(values.get(x.name, np.empty((count, 0)))) for x in self.accuracies)
        dilution = values[DILUTION] if self.estimates_dilution else np.full(count, self.dilution)
        return [*known, np.array(dilution)[:, None]]

    @property
    def wanted_scores(self) -> int:
        is_known = not (self.estimates_dilution or any(each.unknown for each in self.accuracies))
        return sweep.SCORE if is_known else sweep.SCORE_AND_ACCURACY

    def sweeps(self, values: Values, want: int) -> Iterator[tuple[np.ndarray, ...]]:
        """What the sweep gives, for one draw after another."""
        for eta, *readings in zip(self.predictors(values), *self.readings(values), strict=True):
            yield self.cohort.layout.sweep(eta, readings, self.link.code, want)

    def sweep(self, values: Mapping[str, np.ndarray], want: int) -> np.ndarray:
        """Each person's score or risk, at one value of the parameters."""
        return next(self.sweeps({name: x[None] for name, x in values.items()}, want))[1]

    @property
    def scale(self) -> str:
        return f"log {self.link.ratio}" if self.link.ratio else "probit"

    def describe(self) -> dict[str, str]:
        people = self.cohort
        protocols = (
            f"{name} ({counted(n, 'group')})" for name, n in people.layout.protocols.items()
        )
        alike, one, many = "individual tests", "person", "people"
        if (sizes := people.layout.members) is not None:
            one, many = "individual", "individuals"
            alike = f"pools of {' to '.join(f'{x:,}' for x in sorted({sizes.min(), sizes.max()}))}"
        facts = {
            "formula": self.formula.text,
            "link": self.link.name + (_MEANINGS.get(self.link.name, "") if self.baseline else ""),
            "data": f"{counted(people.people, one, many)}, "
            f"{counted(people.positives + people.negatives, 'test')}, {people.positives:,} "
            "positive",
            "event": self.event,
            "protocol": ", ".join(protocols) if people.row_weights is None else alike,
            **{each.name: each.describe() for each in self.accuracies},
        }
        if people.layout.dilutes:
            facts[DILUTION] = "estimated" if self.estimates_dilution else f"{self.dilution:g}"
        facts |= self.design.random.describe()
        if self.baseline:
            knots = ", ".join(f"{knot:.4g}" for knot in self.baseline.knots)
            facts["baseline"] = f"monotone spline in {self.baseline.column}, knots at {knots}"
        return facts | {note.check: note.message for note in people.notes}

    def data_findings(self) -> list[Finding]:
        unused = dict.fromkeys(name for each in self.accuracies for name in each.unused)
        message = (
            f"An accuracy was given for {listing(unused)}, but the tests used only "
            f"{listing(self.cohort.assays)}."
        )
        return self.cohort.notes + [Finding("unused_assay", "note", message)] * bool(unused)

    def _parameters(self) -> list[Parameter]:
        parameters = self.coefficients.parameters(self.priors, self.starting_level)
        if (steps := len(self.basis) - 1) > 0:
            priors = [self.priors[STEP]] * steps
            parameters.append(Parameter(STEP, priors, np.zeros(steps), np.ones(steps), "step"))
        for each in self.accuracies:
            if each.unknown:
                priors, dim = [self.priors[label] for label in each.unknown], f"unknown_{each.name}"
                parameters.append(Parameter(each.name, priors, each.typical, each.typical, dim))
        if self.estimates_dilution:
            parameters.append(Parameter(DILUTION, [self.priors[DILUTION]], [1.0], [1.0]))
        return parameters

    def _guesses(self) -> "Guesses":
        return {**super()._guesses(), **self.coefficients.effect_guesses()}

    def _tries_laplace(self) -> bool:
        return super()._tries_laplace() and not self.varying

    def _evidence(self) -> GroupEvidence | CountEvidence:
        return GroupEvidence(self) if self.cohort.copies is None else CountEvidence(self)

    def _build_pymc(self) -> Any:
        return self.pymc_with(None)

    def pymc_with(self, term: Term | None) -> Any:
        from latentia.models.pooled import graph

        return graph.build(self, term)

    def _gradient_cost(self) -> float:
        curves = self.varying.curves.size if self.varying else 0
        return self.matrix.size + self.basis.size + curves + 4 * self.cohort.layout.work

    def _estimate(self, method: str, seed: int | None, **_: Any) -> Estimate:
        return (
            em.expectation_maximisation(self) if method == "em" else twin.maximum_likelihood(self)
        )

    @classmethod
    def simulate(cls, n: int = 10_000, *, seed: int | None = None, **design: Any) -> Simulation:
        """A screening programme of n people, the model declared on it, and the true coefficients.

        The other arguments are the fields of `latentia.models.pooled.simulation.Programme`,
        and the model's `knots` and `priors`.
        """
        options = {name: design.pop(name) for name in ("knots", "priors") if name in design}
        programme = simulation.Programme(**design)
        data, arguments = programme.run(n, generator(seed))
        return Simulation(data, cls(data=data, **arguments, **options), programme.truth)


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, Iterable) and not isinstance(value, str | pd.Series):
        return list(value)
    return [] if value is None else [value]
