"""Prevalence: the model's risk, averaged over the people in a group."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit

from latentia.data.covariates import Covariates
from latentia.data.errors import InputError, check_choice, listing, suggestion
from latentia.data.random_terms import SITE
from latentia.inference.binomial.likelihood import add_up
from latentia.inference.multilevel.names import BLUR, EFFECT, SD
from latentia.inference.parametric import Quantity, Values, draw_count, thinned
from latentia.models.pooled import sparse_groups

if TYPE_CHECKING:
    from latentia.models.pooled.model import PooledRegression
    from latentia.models.pooled.results import PooledFit

type By = str | Sequence[Any] | pd.Series | np.ndarray | None

_MOST_EVALUATIONS, _FEWEST_DRAWS, _NUMBERS_A_BLOCK = 2**24, 1000, 2**18
_NODES = 12
_PEOPLE_AVERAGED, _FEWEST_A_GROUP = 20_000, 500
_PEOPLE_A_POINT = 100


@dataclass(frozen=True)
class Population:
    """People in groups, which are numbered from 0."""

    model: "PooledRegression"
    covariates: Covariates
    times: np.ndarray | None
    weights: np.ndarray
    group: np.ndarray
    averaged: tuple[int, ...] = ()
    """The site terms whose effects give way to their whole normal law."""

    def _risks(self, values: Values, rows: np.ndarray) -> np.ndarray:
        model = self.model
        if not self.averaged and BLUR[SITE] not in values:
            eta = model.predictor(values, self.covariates, self.times, rows)
            return model.link.probability(eta)
        assert self.covariates.varying is not None
        random, sites = model.design.random, self.covariates.varying.sites[:, rows]
        kept = ~np.isin(random.term_of[random.effects(SITE)], self.averaged)
        values = {**values, EFFECT[SITE]: values[EFFECT[SITE]] * kept}
        eta = model.predictor(values, self.covariates, self.times, rows)
        variance = (values[SD[SITE]][:, self.averaged] ** 2).sum(axis=1, keepdims=True)
        if BLUR[SITE] in values:
            # A twin's effects are modes, whose risks are too low where sites are small.
            variance = variance + (values[BLUR[SITE]][0].real * kept)[sites].sum(axis=0)
        spread = np.sqrt(variance)
        nodes, shares = np.polynomial.hermite_e.hermegauss(_NODES if self.averaged else 4)
        parts = zip(nodes, shares / shares.sum(), strict=True)
        return add_up(share * model.link.probability(eta + node * spread) for node, share in parts)

    def _means(self, values: Values, groups: slice) -> np.ndarray:
        """By draw and group. It accepts complex values."""
        first, end, _ = groups.indices(self.group.max() + 1)
        chosen = np.flatnonzero((first <= self.group) & (self.group < end))
        chosen, draws = chosen[np.argsort(self.group[chosen], kind="stable")], draw_count(values)
        shares = self.weights / np.bincount(self.group, self.weights)[self.group]
        totals = np.zeros((draws, end - first), np.result_type(*values.values()))
        for rows in np.array_split(
            chosen, min(len(chosen), 1 + len(chosen) * draws // _NUMBERS_A_BLOCK)
        ):
            own, starts = np.unique(self.group[rows], return_index=True)
            weighted = self._risks(values, rows) * shares[rows]
            totals[:, own - first] += np.add.reduceat(weighted, starts, axis=1)
        return totals

    def _sample(self) -> "Population":
        """Fewer people from each large group, the same at every call."""
        sizes = np.bincount(self.group)
        most = max(_FEWEST_A_GROUP, max(_PEOPLE_AVERAGED, 50 * self.covariates.width) // len(sizes))
        if sizes.max() <= most:
            return self
        shares = self.weights / np.bincount(self.group, self.weights)[self.group]
        chances = np.where(sizes[self.group] > most, np.minimum(1, most * shares), 1)
        rows = np.flatnonzero(np.random.default_rng(0).random(len(chances)) < chances)
        return replace(
            self,
            covariates=self.covariates.take(rows),
            times=None if self.times is None else self.times[rows],
            weights=(self.weights / chances)[rows],
            group=self.group[rows],
        )

    def log_odds(self, centre: Values) -> Quantity:
        """Exact at the centre. How they move from there is measured on a sample."""

        def of(people: Population, values: Values, groups: slice) -> np.ndarray:
            means = people._means(values, groups)
            return np.log(means / (1 + 1e-12 - means))

        some = self._sample()
        if some is self:
            return functools.partial(of, self)
        offset = of(self, centre, slice(None)) - of(some, centre, slice(None))
        return lambda values, groups: of(some, values, groups) + offset[:, groups]

    def summarise(self, fit: "PooledFit", level: float) -> pd.DataFrame:
        log_odds = self.log_odds(fit.centre)

        def quantity(values: Values, groups: slice) -> np.ndarray:
            count = used = draw_count(values)
            if fit.kind == "posterior":
                work = len(self.group) * (_NODES if self.averaged else 1)
                used = min(count, max(_FEWEST_DRAWS, _MOST_EVALUATIONS // work))
            return log_odds(thinned(values, used), groups)[np.arange(count) * used // count]

        return fit.pointwise(quantity, self.group.max() + 1, level, expit)


def read_groups(model: "PooledRegression", by: By) -> tuple[np.ndarray, pd.Index]:
    """Each analysed person's group, and the groups' labels."""
    rows = model.cohort.rows
    if by is None:
        return np.zeros(len(model.cohort.person_row), dtype=int), pd.Index(["everyone"])
    frame = model.table.frame.iloc[rows].reset_index(drop=True)
    if isinstance(by, str) or (isinstance(by, list | tuple) and len(by) < len(model.data)):
        keys = _named_columns(model, frame, [by] if isinstance(by, str) else list(by))
    else:
        keys = _own_labels(model, frame, by)
    grouped = keys.groupby(list(keys), observed=True)
    return grouped.ngroup().to_numpy()[model.cohort.person_row], grouped.size().index


def _named_columns(
    model: "PooledRegression", frame: pd.DataFrame, names: list[Any]
) -> pd.DataFrame:
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"by must name columns, or label each of the {len(model.data):,} rows.")
    if absent := [name for name in names if name not in model.columns]:
        raise InputError(
            f"The model does not let prevalence differ by {listing(absent)}. Add (1 | {absent[0]}) "
            f"to the formula, or C({absent[0]}) to estimate each level by itself."
            f"{suggestion(absent[0], model.columns)}"
        )

    def in_order(column: pd.Series) -> pd.Series:
        numbers = pd.to_numeric(column, errors="coerce") if column.dtype == "str" else column
        return numbers if (numbers.astype("str") == column.astype("str")).all() else column

    analysed = model.table.take(model.cohort.rows)
    words = {name: analysed.categories(name).array for name in names if frame[name].dtype == "str"}
    return frame[list(dict.fromkeys(names))].assign(**words).apply(in_order)


def _own_labels(model: "PooledRegression", frame: pd.DataFrame, by: Any) -> pd.DataFrame:
    if np.ndim(by) != 1 or len(by) != len(model.data):
        raise InputError(f"by must name columns, or label each of the {len(model.data):,} rows.")
    if isinstance(by, pd.Series) and not by.index.equals(model.data.index):
        raise InputError("The labels in by= must have the index of the data, in the same order.")
    labels = pd.Series(by).iloc[model.cohort.rows].reset_index(drop=True)
    if labels.isna().any():
        raise InputError(
            f"by has no label for {model.table.rows(model.cohort.rows[labels.isna()])}."
        )
    alike = [frame[name] for name in model.columns] or np.zeros(len(frame))
    if (labels.groupby(alike, observed=True).nunique() > 1).any():
        raise InputError(
            "by separates rows that are alike in every column of the model, which therefore cannot "
            "tell those groups apart. Add the labels to the formula, as in (1 | group)."
        )
    return labels.to_frame(labels.name or "group")


def by_group(fit: "PooledFit", by: By, level: float, new_sites: bool) -> pd.DataFrame:
    model, (group, labels) = fit.model, read_groups(fit.model, by)
    population = Population(model, *model.people, model.cohort.weights, group)
    table = sparse_groups.mended(fit, group, population.summarise(fit, level), level)
    if new_sites:
        model.design.random.require_sites()
        assert model.varying is not None
        # A term that is the same throughout each group is what the groups are of.
        mixed = (pd.DataFrame(model.varying.sites.T).groupby(group).nunique() > 1).any()
        if averaged := tuple(np.flatnonzero(mixed).tolist()):
            wider = replace(population, averaged=averaged).summarise(fit, level)
            table = sparse_groups.spanning(wider, table)
    table["tested"] = np.bincount(group, model.cohort.weights).astype(np.int64)
    return table.set_axis(labels)


def along_smooth(fit: "PooledFit", column: str | None, values: Any, level: float) -> pd.DataFrame:
    """Had everyone each value in turn. People at evenly spaced ranks of risk stand for all."""
    model, smooths = fit.model, {each.column: each for each in fit.model.design.random.smooths}
    if not smooths:
        raise InputError("This model has no smooth effect. Add one to the formula, as in s(age).")
    smooth = smooths[check_choice("column", column or next(iter(smooths)), smooths)]
    given = np.linspace(*smooth.span, 61) if values is None else np.ravel(values)
    if given.dtype.kind not in "iuf" or not given.size or not np.isfinite(given).all():
        raise InputError(f"values must be numbers, not {values!r}.")
    smooth.curves(grid := given.astype(float), lambda _: "as asked for")

    def population(people: np.ndarray, x: np.ndarray, group: np.ndarray) -> Population:
        table = model.table.take(model.cohort.rows[model.cohort.person_row[people]])
        covariates = model.design.covariates(table, {smooth.column: x})
        times = model.times[people] if model.baseline else None
        return Population(model, covariates, times, np.ones(len(people)), group)

    everyone = np.arange(len(weights := model.cohort.weights))
    alike = population(everyone, np.full(len(everyone), np.mean(smooth.span)), everyone)
    order = np.argsort(model.predictor(fit.centre, alike.covariates, alike.times, everyone)[0])
    ranks = (np.arange(_PEOPLE_A_POINT) + 0.5) / _PEOPLE_A_POINT * weights.sum()
    people = order[np.searchsorted(np.cumsum(weights[order]), ranks)]
    group = np.repeat(np.arange(len(grid)), len(people))
    table = population(np.tile(people, len(grid)), grid[group], group).summarise(fit, level)
    return table.set_axis(pd.Index(grid, name=smooth.column))
