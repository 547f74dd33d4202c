"""What a link fit reports. It is written once, for the posterior and for its twins."""

import abc
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from latentia.data.covariates import Covariates
from latentia.data.errors import InputError, check_count, check_level
from latentia.data.rows import Rows
from latentia.data.table import TableLike
from latentia.inference.binomial import kernels
from latentia.inference.binomial.curve import LOG_ALPHA
from latentia.inference.binomial.likelihood import add_up, in_batches, over_blocks
from latentia.inference.coefficients import ROWS_AVERAGED
from latentia.inference.multilevel.results import MultilevelFit
from latentia.inference.parametric import Values
from latentia.models.link import adequacy, effects
from latentia.models.link.ars import Ars, measure_ars
from latentia.numerics.threads import one_blas_thread

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from latentia.models.link.model import LinkRegression

# Above this many rows times draws, a point prediction averages fewer draws.
_MOST_EVALUATIONS = 2**24
_FEWEST_DRAWS = 32
_TRIALS_A_GROUP = 10


type Predictors = Callable[[np.ndarray, slice], np.ndarray]
"""From the likelihood's points to the predictors of some rows."""


def _of_rows(rows: Rows) -> Predictors:
    size = 1 + rows.covariates.width

    def predictors(points: np.ndarray, block: slice) -> np.ndarray:
        result = points[:, 1:size] @ rows.covariates.matrix(block)
        result += points[:, :1]
        return result

    return predictors


class LinkFit(MultilevelFit):
    model: "LinkRegression"
    _ars_interval: ClassVar[str]

    @functools.cached_property
    def points(self) -> np.ndarray:
        return self.model.points(self.values())

    @property
    def point(self) -> np.ndarray:
        return self.points.mean(axis=0)

    @property
    @abc.abstractmethod
    def coefficient_errors(self) -> np.ndarray:
        """A matrix E with E'E the covariance of the level and the slopes."""

    def predict(
        self, data: TableLike | None = None, level: float = 0.95, *, new_sites: bool = False
    ) -> pd.DataFrame:
        """Each row's probability of the event.

        A row with a missing covariate gets NaN. Without `data`, the rows are those of the model.
        `new_sites` allows sites that the fit never saw, whose intervals span the spread of sites.
        """
        rows = self.model.new_rows(data, new_sites)
        return rows.spread(self._probability(_of_rows(rows), len(rows.places), level))

    def _probability(self, predictors: Predictors, rows: int, level: float) -> pd.DataFrame:
        points, curve = self.points, self.model.curve
        shapes = curve.shapes(points[:, self.model.likelihood.coefficients :])

        def probability(_: Values, block: slice) -> np.ndarray:
            result = predictors(points, block)
            kernels.transform(result, shapes, curve.form, kernels.PROBABILITY)
            return result

        return self.pointwise(probability, rows, level, lambda p: p)

    def _powers(self, predictors: Predictors, rows: int, level: float) -> pd.DataFrame:
        def log_alpha(values: Values, block: slice) -> np.ndarray:
            # A twin moves its point. A posterior's draws are the same for every block.
            points = self.points if self.kind == "posterior" else self.model.points(values)
            size = self.model.likelihood.coefficients
            return self.model.curve.log_powers(predictors(points, block), points[:, size:])

        with np.errstate(over="ignore", invalid="ignore"):
            return self.pointwise(log_alpha, rows, level, np.exp)

    def probabilities(self, covariates: Covariates) -> np.ndarray:
        """The estimates of `predict` alone, at a small part of its cost."""
        if covariates is self.model.likelihood.covariates:
            return self._fitted
        return self._mean_probabilities(covariates)

    @functools.cached_property
    def _fitted(self) -> np.ndarray:
        return self._mean_probabilities(self.model.likelihood.covariates)

    def _mean_probabilities(self, covariates: Covariates) -> np.ndarray:
        most, curve = max(_FEWEST_DRAWS, _MOST_EVALUATIONS // covariates.rows), self.model.curve
        points = self.points[:: -(-len(self.points) // most)]

        def work(_: slice, matrix: np.ndarray) -> np.ndarray:
            batches = (curve.of(batch, matrix, kernels.PROBABILITY) for batch in in_batches(points))
            return add_up(batch.sum(axis=0) for batch in batches)

        return np.concatenate(over_blocks(covariates, work, len(points))) / len(points)

    def link_curve(self, predictor: Any = None, level: float = 0.95) -> pd.DataFrame:
        """The probability at values of the predictor β'x, with a pointwise band."""
        return self._along(self._probability, predictor, level)

    def alpha_curve(self, predictor: Any = None, level: float = 0.95) -> pd.DataFrame:
        """The same for a row's α."""
        return self._along(self._powers, predictor, level)

    def _along(
        self, measure: Callable[..., pd.DataFrame], given: Any, level: float
    ) -> pd.DataFrame:
        if given is None:
            given = np.linspace(*self.model.predictor_range(self.point), 101)
        if np.asarray(given).dtype.kind not in "iuf":
            raise InputError(f"predictor must be numbers, not {given!r}.")
        grid = np.array(given, dtype=float).ravel()
        table = measure(
            lambda points, block: np.tile(grid[block], (len(points), 1)), len(grid), level
        )
        return table.set_axis(pd.Index(grid, name="predictor"))

    def row_alpha(self, data: TableLike | None = None, level: float = 0.95) -> pd.DataFrame:
        """Each row's α: the power of the base link's probability that gives the fitted one."""
        rows = self.model.new_rows(data)
        return rows.spread(self._powers(_of_rows(rows), len(rows.places), level))

    def alpha(self, level: float = 0.95) -> pd.DataFrame:
        """The power link's α. At 1 the link is its base."""
        self._require_power("alpha")
        table = self.pointwise(lambda values, _: values[LOG_ALPHA][:, None], 1, level, np.exp)
        return table.set_axis(pd.Index(["alpha"], name="parameter"))

    def unanchored(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficients b of the same curve written as F(b'x)^α, or as 1 − F(−b'x)^α."""
        self._require_power("unanchored")
        curve, coefficients = self.model.curve, self.model.coefficients
        if not coefficients.reports_intercept:
            raise InputError("Without an intercept, an anchored curve has no form F(b'x)^α.")

        def function(values: Values) -> np.ndarray:
            level, slopes = coefficients.split(values)
            u0, s = kernels.power_anchor(values[LOG_ALPHA].copy(), curve.form)
            return coefficients.to_user_scale(
                curve.sign * u0 + s * (level - curve.origin), s[:, None] * slopes
            )

        table = self.derive(function, level).set_axis(pd.Index(coefficients.terms, name="term"))
        return table.mask(self.summary()["estimate"].isna(), axis=0)

    def _require_power(self, name: str) -> None:
        if self.model.curve.kind != "power":
            raise InputError(
                f"{name}() is for link='power', but this link is {self.model.curve.name}. "
                "row_alpha() and link_curve() serve every link."
            )

    def ratios(self, level: float = 0.95) -> pd.DataFrame:
        """Odds ratios under the logit link, or hazard ratios under the cloglog."""
        if not self.model.has_ratios:
            raise InputError(
                f"Under the {self.model.curve.name} link, no ratio is the same for every row. Use "
                "marginal_effects(), or link='logit' for odds ratios."
            )
        return self.model.coefficients.ratios(self.summary(level))

    def link_test(self, method: str | None = None) -> adequacy.LinkTest:
        """Is the base link adequate? `method` is "score", "paper_t" or, as with sites, "lr"."""
        return adequacy.test(self, method)

    def marginal_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Each variable's effect on the probability, averaged over the data."""
        with one_blas_thread():
            return effects.average_marginal_effects(self, check_level(level))

    def on_common_scale(self, level: float = 0.95) -> pd.DataFrame:
        model, own = self.model, self.model.evidence.at_most(ROWS_AVERAGED).model.likelihood
        matrix, share = own.covariates.matrix(), own.trials / own.trials.sum()

        def steepness(values: Values) -> np.ndarray:
            batches = in_batches(model.points(values))
            return np.concatenate(
                [own.curve.of(x, matrix, kernels.DENSITY) @ share for x in batches]
            )

        with one_blas_thread():
            return model.coefficients.average_effects(self, steepness, level)

    def by_row(self, level: float = 0.95) -> pd.DataFrame:
        return self.predict(level=level)

    def ars(
        self,
        data: TableLike | None = None,
        *,
        cutoff: float | None = None,
        level: float = 0.95,
        interval: str | None = None,
    ) -> Ars:
        """The Adjusted ROC Statistic, on new rows with outcomes or on the training rows.

        `cutoff` is the training rows' base rate unless given. `interval` is "delta" (a twin's
        default), "beta" (a posterior's) or "paper", which is far too narrow.
        """
        with one_blas_thread():
            return measure_ars(self, data, cutoff, level, interval or self._ars_interval)

    def calibration(
        self, data: TableLike | None = None, groups: int = 10, level: float = 0.95
    ) -> pd.DataFrame:
        """The share of events in groups of like predicted probability, with Jeffreys intervals."""
        rows, level = self.model.new_outcomes(data), check_level(level)
        p, total = self.probabilities(rows.covariates), rows.trials.sum()
        groups = int(min(check_count("groups", groups, 1, 1000), max(1, total // _TRIALS_A_GROUP)))
        edges = np.quantile(
            p, np.arange(1, groups) / groups, weights=rows.trials, method="inverted_cdf"
        )
        group = np.searchsorted(edges, p)
        sums = np.array(
            [np.bincount(group, x) for x in (rows.trials, p * rows.trials, rows.events)]
        )
        trials, expected, events = sums[:, sums[0] > 0]
        lower, upper = betaincinv(
            events + 0.5, trials - events + 0.5, [[(1 - level) / 2], [(1 + level) / 2]]
        )
        table = {
            "trials": trials.astype(np.int64),
            "predicted": expected / trials,
            "observed": events / trials,
            "lower": lower * (events > 0),
            "upper": np.where(events < trials, upper, 1.0),
        }
        return pd.DataFrame(table, pd.RangeIndex(1, len(trials) + 1, name="group"))

    @property
    def selects(self) -> bool:
        return bool(self.model.shrinkage)

    def selection(self, level: float = 0.95) -> pd.DataFrame:
        """Which terms to keep, under the adaptive lasso."""
        if not self.selects:
            raise InputError(
                "selection() needs the adaptive lasso: declare the model with "
                "shrinkage='adaptive_lasso', and leave the method as it is."
            )
        return self._selection(self.summary(level).loc[list(self.model.design.names)])

    @abc.abstractmethod
    def _selection(self, summary: pd.DataFrame) -> pd.DataFrame: ...

    def details(self, level: float = 0.95) -> dict[str, pd.DataFrame]:
        model, tables = self.model, self._beside_the_terms(level)
        if model.curve.kind == "power":
            tables["power"] = self.alpha(level)
        if model.design.names:
            if self.selects:
                tables["terms to keep"] = self.selection(level)
            if model.has_ratios:
                tables[f"{model.curve.base.ratio}s"] = self.ratios(level).rename_axis(columns=None)
            tables["average marginal effects"] = self.marginal_effects(level)
            tables["adjusted ROC statistic"] = self.ars(level=level).table()
        if not model.twin.obstacle:
            tables["link test"] = self.link_test().table()
        return tables

    def headline(self, level: float = 0.95) -> str:
        if any((each.check, each.severity) == ("separation", "problem") for each in self.findings):
            return "Part of the model has no finite estimate."
        model, subject = (
            self.model,
            f"The probability that {self.model.formula.outcome} is {self.model.observed.event}",
        )
        subject = "The probability of the event" if model.arguments["trials"] else subject
        if not model.design.names:
            estimate, lower, upper = (
                100 * self.predict(model.observed.table.frame[:1], level).iloc[0]
            )
            interval = f"{100 * level:g}% interval {lower:.3g}% to {upper:.3g}%"
            return f"{subject} is {estimate:.3g}% ({interval})."
        answer = model.coefficients.directions(self.summary(level), subject, level)
        if model.twin.obstacle:
            return answer
        test = self.link_test()
        verdict = "reject" if test.p_value < 1 - level else "do not reject"
        p_value = "< 0.0001" if test.p_value < 1e-4 else f"= {test.p_value:.2g}"
        return f"{answer} The data {verdict} the {test.link} link (p {p_value})."

    def plot(self, level: float = 0.95) -> "Figure":
        """The coefficients, the link and the calibration."""
        from latentia.models.link import plots

        return plots.overview(self, level)

    def plot_link(self, level: float = 0.95) -> "Figure":
        """The link against the usual three and, if it was learnt, α along the predictor."""
        from latentia.models.link import plots

        return plots.link(self, level)

    def plot_calibration(
        self, data: TableLike | None = None, groups: int = 10, level: float = 0.95
    ) -> "Figure":
        """Observed against predicted shares of events."""
        from latentia.models.link import plots

        return plots.calibration(self.calibration(data, groups, level), level, data is None)
