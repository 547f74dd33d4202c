"""Average marginal effects: changes in the probability, which compare across links."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from latentia.data.covariates import Covariates
from latentia.data.table import Table
from latentia.inference.binomial.kernels import DENSITY, PROBABILITY
from latentia.inference.binomial.likelihood import add_up, in_batches, over_blocks
from latentia.inference.parametric import Values
from latentia.numerics.threads import in_threads

if TYPE_CHECKING:
    from latentia.models.link.model import LinkRegression
    from latentia.models.link.results import LinkFit

_ROWS_A_PART = 2**17
# With more rows times draws than this, the spread over draws is taken from a sample of the rows.
_MOST_EVALUATIONS = 2**24
_FEWEST_ROWS, _FEWEST_ROWS_FOR_MANY = 2000, 500
_DIFFERENCE = 1e-6


class Effect(NamedTuple):
    label: str
    change: str
    column: str
    values: tuple[Any, Any] | None
    """What the column changes from and to, or None for a slope."""


def _effects(model: "LinkRegression") -> Iterator[Effect]:
    for name, levels in model.design.levels.items():
        if levels is not None:
            for code, level in enumerate(levels[1:], start=1):
                yield Effect(f"{name}[T.{level}]", f"{level} vs {levels[0]}", name, (0, code))
            continue
        x = model.observed.table.numbers(name)
        low, high = x.min(), x.max()
        if low < high and ((x == low) | (x == high)).all():
            yield Effect(name, f"{high:g} vs {low:g}", name, (low, high))
        else:
            yield Effect(name, "per unit", name, None)


class _Averages:
    """The effects summed over some rows, for each of some points."""

    def __init__(self, model: "LinkRegression", effects: list[Effect]) -> None:
        self.model, self.effects, self.design = model, effects, model.design
        table = model.observed.table
        self.ranges = {
            each.column: (x.min(), x.max(), x.std())
            for each in effects
            if each.values is None and each.column not in self.design.plain
            for x in [table.numbers(each.column)]
        }

    def __call__(self, points: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        parts = (slice(start, start + _ROWS_A_PART) for start in range(0, len(rows), _ROWS_A_PART))
        table = self.model.observed.table
        total = sum(self._of_part(points, table.take(rows[part]), weights[part]) for part in parts)
        return total / weights.sum()

    def _of_part(self, points: np.ndarray, table: Table, weights: np.ndarray) -> np.ndarray:
        results = np.empty((len(points), len(self.effects)))
        covariates, slopes = (
            self.design.covariates(table),
            points[:, 1 : 1 + len(self.design.names)],
        )

        def mean_at(setting: tuple[str, Any]) -> np.ndarray:
            changed = self._with(table, setting[0], np.full(len(table), setting[1]))
            return self._sum(points, changed, PROBABILITY, lambda rows: weights[rows])

        settings = dict.fromkeys((x.column, v) for x in self.effects for v in x.values or ())
        means = dict(zip(settings, in_threads(mean_at, settings), strict=True))
        density = self._sum(points, covariates, DENSITY, lambda rows: weights[rows])
        for j, (_, _, column, values) in enumerate(self.effects):
            if values:
                results[:, j] = means[column, values[1]] - means[column, values[0]]
            elif column in self.design.plain:
                results[:, j] = density * slopes[:, self.design.names.index(column)]
            else:
                terms, rates = self._rates(table, column, _DIFFERENCE)
                # A slope that depends on the step, like a square root's at 0, has no value.
                coarse = self._rates(table, column, 4 * _DIFFERENCE)[1]
                if (
                    coarse.shape != rates.shape
                    or abs(coarse - rates).sum() > 0.01 * abs(rates).sum()
                ):
                    rates = rates * np.nan
                sums = self._sum(points, covariates, DENSITY, (rates * weights).T.__getitem__)
                results[:, j] = (sums * slopes[:, terms]).sum(axis=1)
        return results

    def _with(self, table: Table, column: str, values: np.ndarray) -> Covariates:
        levels = self.design.levels[column]
        recoded = values if levels is None else pd.Categorical.from_codes(values, levels)
        return self.design.covariates(table, {column: recoded})

    def _rates(self, table: Table, column: str, size: float) -> tuple[np.ndarray, np.ndarray]:
        """The terms that move with a column, and their derivatives in it, by term and row."""
        x, (lowest, highest, spread) = table.numbers(column), self.ranges[column]
        step = size * np.where(x == 0, spread, np.minimum(abs(x), spread))
        # A spline has no value beyond the data.
        ends = np.maximum(x - step, lowest), np.minimum(x + step, highest)
        below, above = (self._with(table, column, end).columns for end in ends)
        terms = np.flatnonzero([(a != b).any() for a, b in zip(below, above, strict=True)])
        rises = np.reshape([above[j] - below[j] for j in terms.tolist()], (len(terms), len(x)))
        return terms, rises / np.maximum(ends[1] - ends[0], 1e-300)

    def _sum(
        self, points: np.ndarray, covariates: Covariates, want: int, weights: Callable[..., Any]
    ) -> np.ndarray:
        batches, curve = in_batches(points), self.model.curve

        def work(rows: slice, matrix: np.ndarray) -> np.ndarray:
            return np.concatenate(
                [curve.of(each, matrix, want) @ weights(rows) for each in batches]
            )

        return add_up(over_blocks(covariates, work, len(points)))


def average_marginal_effects(fit: "LinkFit", level: float) -> pd.DataFrame:
    model, trials = fit.model, fit.model.observed.trials
    effects, every = list(_effects(model)), np.arange(len(trials))
    averages, centre = _Averages(model, effects), fit.point[None]
    draws = max(len(fit.points), centre.size)
    # Each level of a factor takes a pass of its own.
    passes = max(1, sum(each.values is not None for each in effects) // 4)
    size = max(_FEWEST_ROWS_FOR_MANY, max(_FEWEST_ROWS, _MOST_EVALUATIONS // draws) // passes)
    offset = np.zeros((1, len(effects)))
    rows, weights = every, trials
    if size < len(trials):
        # The estimate stays that of all the rows. A fixed seed makes it the same at every call.
        counts = np.random.default_rng(0).choice(len(trials), size, p=trials / trials.sum())
        rows, weights = np.unique(counts, return_counts=True)
        offset = averages(centre, every, trials) - averages(centre, rows, weights)

    def function(values: Values) -> np.ndarray:
        return offset + averages(model.points(values), rows, weights)

    table = fit.derive(function, level)
    table.loc[
        [each.values is None and each.column in model.formula.stepped for each in effects]
    ] = np.nan
    table["change"] = [each.change for each in effects]
    return table.set_axis(pd.Index([each.label for each in effects], name="variable"))
