"""What a sensitivity analysis reports. It is written once, for the posterior and for its twins."""

import abc
import functools
import warnings
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentia.data.errors import InputError, check_choice, check_level, listing
from latentia.inference.findings import Finding, FitWarning
from latentia.inference.fit import Fit
from latentia.models.sensitivity import overlap, tipping
from latentia.models.sensitivity.bounds import AXES, Bounds
from latentia.models.sensitivity.grid import (
    MOST_SETTINGS,
    Grid,
    is_plain,
    label,
    labels,
    with_no_confounding,
)
from latentia.numerics.threads import one_blas_thread

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from latentia.models.sensitivity.model import SensitivityBounds

COLUMNS = ["estimate", "se", "lower", "upper"]
NULLS = {"ate": 0.0, "att": 0.0, "ratio": 1.0}
# A standardised difference d stands for a risk ratio of about exp(0.91 d) (VanderWeele and Ding).
_LOG_RATIO_A_DEVIATION = 0.91
_MOST_BENCHMARKED, _MOST_SHOWN = 3e7, 8


class SensitivityFit(Fit):
    model: "SensitivityBounds"

    @property
    @abc.abstractmethod
    def declared(self) -> Bounds:
        """Over the model's own grid."""

    @abc.abstractmethod
    def _evaluate(self, grid: Grid) -> Bounds: ...

    @property
    @abc.abstractmethod
    def odds(self) -> np.ndarray:
        """Each row's, of being in the arm that it is not in."""

    @functools.cached_property
    def _evaluated(self) -> dict[Any, Bounds]:
        return {}

    def over(self, grid: Grid) -> Bounds:
        is_declared = grid.key == self.model.grid.key
        return self.declared if is_declared else self._once(self._evaluate, grid)

    def _once(self, evaluate: Callable[[Grid], Bounds], grid: Grid) -> Bounds:
        if (key := (evaluate.__name__, grid.key)) not in self._evaluated:
            with one_blas_thread():
                self._evaluated[key] = evaluate(grid)
        return self._evaluated[key]

    def searched(self, grid: Grid) -> Bounds:
        """The same, or a cheaper stand-in that serves to trace a curve."""
        return self.over(grid)

    def _scans(self) -> Iterable[np.ndarray]:
        """Runs of Λ, from 1 upwards, over which to look for a tipping point."""
        return tipping.SCANS

    @property
    def _is_rough(self) -> bool:
        return False

    def _quantity(self, name: str, choices: Iterable[str]) -> int:
        if name == "ratio" and name not in self.model.quantities:
            raise InputError("The outcome has negative values, so there is no ratio of its means.")
        return self.model.quantities.index(check_choice("quantity", name, list(choices)))

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Each end of each quantity's bounds, with its own standard error and interval."""
        return self._summarise(self.model.grid, level)

    def bounds(self, lambdas: Any = None, deltas: Any = None, level: float = 0.95) -> pd.DataFrame:
        """The summary over any other grid, with no new sampling."""
        grid = self.model.grid.over(lambdas, deltas).checked(self.model.study.table)
        for finding in self._thin_tails(grid):
            if finding.severity == "problem":
                warnings.warn(f"{finding.message} {finding.advice}", FitWarning, stacklevel=2)
        return self._summarise(grid, level)

    def _summarise(self, grid: Grid, level: float) -> pd.DataFrame:
        index = pd.MultiIndex.from_product(self.model.axes(grid), names=AXES)
        return pd.DataFrame(
            self.over(grid).table(check_level(level)).reshape(-1, 4), index, COLUMNS
        )

    def brief(self, level: float = 0.95) -> pd.DataFrame:
        """The average effect, under the last δ."""
        summary = self.summary(level)
        quantity, delta = map(summary.index.get_level_values, ("quantity", "delta"))
        return summary.loc[(quantity == "ate") & (delta == delta[-1]), COLUMNS]

    def interval(self, level: float = 0.95, quantity: str = "ate") -> pd.DataFrame:
        """The bounds, and one interval that covers all between them with at least this chance."""
        grid, place = self.model.grid, self._quantity(quantity, self.model.quantities)
        low, high = self.declared.table(check_level(level))[place].reshape(-1, 2, 4).swapaxes(0, 1)
        index = pd.MultiIndex.from_product(
            [labels(grid.lambdas), labels(grid.deltas)], names=["Lambda", "delta"]
        )
        return pd.DataFrame(
            {"min": low[:, 0], "max": high[:, 0], "lower": low[:, 2], "upper": high[:, 3]}, index
        )

    def tipping_point(
        self, level: float = 0.95, quantity: str = "ate", null: float | None = None
    ) -> pd.DataFrame:
        """For each δ, the Λ at which the bounds first reach no effect, with an interval.

        `lower` is where `interval(level)` first does. Infinity means above `searched_to`, which is
        100 unless the rows run out, and with them the intervals, before that.
        """
        place, grid, level = self._quantity(quantity, NULLS), self.model.grid, check_level(level)
        if null is not None and not (isinstance(null, Real) and np.isfinite(null)):
            raise InputError(f"null must be a number, not {null!r}.")
        if quantity == "ratio" and null in (None, 1):
            return self.tipping_point(level)
        scanned: dict[float, np.ndarray] = {}
        asked = max((each[0] for each in grid.lambdas if is_plain(each)), default=1.0)

        def search(lambdas: np.ndarray) -> np.ndarray:
            finer = grid.over(lambdas)
            bounds, at = self.searched(finer), np.array(labels(finer.lambdas))
            table = bounds.table(level)[place]
            # Only on its own grid has a fit warned that the paper's intervals are too narrow.
            table[bounds.thin[place] & (at > asked)[:, None, None]] = np.nan
            scanned.update(zip(at, table, strict=True))
            at = np.array(sorted(scanned))
            table = np.array([scanned[each] for each in at])
            return tipping.tipping_points(at, table, NULLS[quantity] if null is None else null)

        for lambdas in self._scans():
            if np.isfinite(points := search(lambdas)).all():
                break
        # A twin's choice of quantile changes a row at a time, which makes its bounds rough in Λ.
        found = points[:, :3][np.isfinite(points[:, :3])]
        if self._is_rough and len(found):
            points = search(found[-MOST_SETTINGS:])
        columns = ["estimate", "lower", "upper", "searched_to"]
        return pd.DataFrame(points, pd.Index(labels(grid.deltas), name="delta"), columns)

    def _unconfounded(self, quantity: str, level: float) -> np.ndarray:
        """Estimate, lower and upper at Λ = 1."""
        bounds = self.over(with_no_confounding(self.model.grid))
        cell = self.model.quantities.index(quantity), 0, 0, 0
        estimate, _, lower, upper = bounds.table(check_level(level))[cell]
        return np.array([bounds.middle[cell] if quantity == "ratio" else estimate, lower, upper])

    def e_value(self, level: float = 0.95) -> pd.DataFrame:
        """The E-value of the risk ratio, and of its interval's end nearer 1.

        A continuous outcome's ratio is approximated from its standardised difference.
        """
        study = self.model.study
        if study.is_binary:
            ratio, lower, upper = self._unconfounded("ratio", level)
        else:
            ratio, lower, upper = np.exp(
                _LOG_RATIO_A_DEVIATION * self._unconfounded("ate", level) / study.spread
            )
        rows = {"estimate": ratio, "interval": np.clip(1, lower, upper)}
        values = [np.nan if np.isnan(x) else tipping.e_value(x) for x in rows.values()]
        return pd.DataFrame(
            {"ratio": list(rows.values()), "e_value": values}, pd.Index(list(rows), name="of")
        )

    def benchmark(self, groups: Mapping[str, Iterable[str]] | None = None) -> pd.DataFrame:
        """The Λ that each covariate, or named group of them, would amount to had it been hidden."""
        with one_blas_thread():
            return overlap.benchmark(self.model.study, groups)

    def overlap(self) -> pd.DataFrame:
        """Each arm's size, its effective size after weighting, and its largest weight."""
        return overlap.overlap(self.model.study, self.odds)

    def balance(self) -> pd.DataFrame:
        """Each term's standardised difference between the arms, before and after weighting."""
        return overlap.balance(self.model.study, self.odds)

    def details(self, level: float = 0.95) -> dict[str, pd.DataFrame]:
        study = self.model.study
        tables = {
            "bounds on the average effect, with an interval for all between": self.interval(level),
            "tipping point: the Λ at which the bounds reach no effect": self.tipping_point(level),
            "E-value": self.e_value(level),
            "overlap": self.overlap(),
        }
        if 0 < len(study.design.levels) * study.matrix.size < _MOST_BENCHMARKED:
            strongest = self.benchmark().head(_MOST_SHOWN)
            tables["the Λ of the strongest covariates, had they been hidden"] = strongest
        return tables

    def headline(self, level: float = 0.95) -> str:
        """One plain account of the result, for a paper."""
        model, percent = self.model, f"{100 * level:g}%"
        estimate, lower, upper = self._unconfounded("ate", level)
        name, event = model.formula.outcome, model.study.event
        outcome = f"the probability that {name} is {event}" if event else f"the mean of {name}"
        decimals = int(np.clip(1 - np.floor(np.log10(max(upper - lower, 1e-12) / 2)), 0, 12))
        effect = (
            f"With no hidden confounding, {model.arguments['treatment']} = "
            f"{model.study.treated_label} changes {outcome} by {estimate:+,.{decimals}f} "
            f"({percent} interval {lower:,.{decimals}f} to {upper:,.{decimals}f})"
        )
        if lower <= 0 <= upper:
            return f"{effect}, which does not rule out no effect."
        points = self.tipping_point(level)
        (point, limit, _, searched), delta = points.iloc[-1], points.index[-1]
        is_msm = model.grid.constraint == "emsm" and delta == 1
        given = (
            "however strongly it acted on the outcome"
            if is_msm
            else f"at {model.grid.symbol} = {delta}"
        )
        if searched == 1:
            return f"{effect}. There are too few rows to say how much confounding it can bear."
        if np.isinf(limit):
            beyond = " Beyond that, this fit cannot say." * int(searched < tipping.LIMIT)
            return (
                f"{effect}; the interval still excludes no effect if a hidden confounder changes "
                f"the odds of treatment by a factor of {searched:.3g}, {given}.{beyond}"
            )
        erased = f"{point:.3g}" if np.isfinite(point) else f"more than {searched:.3g}"
        return (
            f"{effect}; a hidden confounder would have to change the odds of treatment by a factor "
            f"of {limit:.3g} for the interval to include no effect, and of {erased} to explain the "
            f"effect away, {given}."
        )

    def plot(self, level: float = 0.95, quantity: str = "ate") -> "Figure":
        """The bounds against Λ, for each δ."""
        from latentia.models.sensitivity import plots

        self._quantity(quantity, self.model.quantities)
        return plots.against_lambda(self, check_level(level), quantity)

    def plot_contour(self, level: float = 0.95, quantity: str = "ate") -> "Figure":
        """The bound nearer no effect, over Λ and δ."""
        from latentia.models.sensitivity import plots

        grid, place = self.model.grid, self._quantity(quantity, NULLS)
        if not all(map(is_plain, (*grid.lambdas, *grid.deltas))) or grid.lambdas[-1] == (1.0,):
            raise InputError("A contour needs lambdas above 1, and one number for each Λ and δ.")
        return plots.contour(self, check_level(level), quantity, place)

    def _thin_tails(self, grid: Grid) -> list[Finding]:
        bounds = self.over(grid)
        thin = np.array(list(map(label, grid.lambdas)))[bounds.thin.any(axis=(0, 2, 3))]
        where = f"At Λ = {listing(thin, quoted=False)}, an arm has"
        if bounds.declines:
            message = (
                f"{where} too few rows to show the tail that a bound rests on, so no interval is "
                "given there, and the estimates are probably too narrow."
            )
            finding = Finding("thin_tail", "note", message, "Report smaller values of Λ.")
        else:
            message = (
                f"{where} under 10 rows beyond the quantile for each of its coefficients, so these "
                "bounds and their intervals are too narrow."
            )
            advice = "Use the default twin, or the posterior."
            finding = Finding("thin_tail", "problem", message, advice)
        return [finding] * bool(len(thin))

    def _method_findings(self) -> list[Finding]:
        study, estimates = self.model.study, self.declared.moments[0]
        findings = overlap.weighted_findings(study, self.odds) + self._thin_tails(self.model.grid)
        means, most = estimates[:2], 1 if study.is_binary else np.inf
        if study.has_ratio and ((means < 0) | (means > most)).any():
            message = (
                "Some bounds on a mean lie beyond what the outcome can be. They are not cut off."
            )
            findings.append(Finding("range", "note", message))
        if np.isnan(estimates).any():
            message = "Where the mean without treatment may be 0, the ratio has no bound."
            findings.append(Finding("range", "note", message))
        return findings
