"""The design of the random terms: each row's sites, and the curves of each smooth effect.

Their coefficients, the *effects*, lie in one vector: the sites' term by term, then the smooths'.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from latentia.data.errors import InputError, counted, listing
from latentia.data.random_terms import SITE, SMOOTH, RandomTerms
from latentia.data.table import Table

MAX_SITES = 2000
NEW = "(new)"
_SINES, _HARMONICS = 8, 5
# New people will be a little younger or older than any fitted.
_SLACK = 0.01


@dataclass(frozen=True, eq=False)
class Varying:
    """That of some rows. `effects @ varying` is their share of the predictor."""

    sites: np.ndarray
    """By term and row, the place of the row's effect."""
    curves: np.ndarray
    """By smooth effect and row."""
    size: int
    __array_ufunc__ = None

    def take(self, rows: slice | np.ndarray) -> "Varying":
        sites, curves = (np.ascontiguousarray(x[:, rows]) for x in (self.sites, self.curves))
        return Varying(sites, curves, self.size)

    def __rmatmul__(self, effects: np.ndarray) -> np.ndarray:
        parts = [effects.take(places, axis=-1) for places in self.sites]
        if len(self.curves):
            parts.append(effects[..., -len(self.curves) :] @ self.curves)
        return functools.reduce(np.add, parts)

    def __matmul__(self, scores: np.ndarray) -> np.ndarray:
        """From a gradient in each row's predictor to one in the effects."""
        totals = np.zeros(self.size)
        totals[self.size - len(self.curves) :] = self.curves @ scores
        return sum((np.bincount(places, scores, self.size) for places in self.sites), totals)

    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """The places of the effects that each row has, and what they are multiplied by."""
        own = np.arange(self.size - len(self.curves), self.size)[:, None]
        places = np.vstack([self.sites, np.broadcast_to(own, self.curves.shape)])
        return places, np.vstack([np.ones(self.sites.shape), self.curves])


@dataclass(frozen=True, eq=False)
class Sites:
    """A term's last effect is that of a site which the data do not hold."""

    columns: tuple[str, ...]
    levels: pd.MultiIndex

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @property
    def labels(self) -> list[str]:
        return [f"{self.name}[{':'.join(level)}]" for level in [*self.levels, [NEW]]]

    def names(self, table: Table) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays(
            [table.spelt_like(x, self.levels.unique(i)) for i, x in enumerate(self.columns)]
        )

    def codes(self, table: Table) -> np.ndarray:
        """-1 where the site is new."""
        return self.levels.get_indexer(self.names(table))

    @classmethod
    def learn(cls, table: Table, columns: tuple[str, ...], people: float) -> "Sites":
        def in_order(labels: pd.Series) -> pd.Series:
            numbers = pd.to_numeric(labels, errors="coerce")
            return numbers if numbers.notna().all() else labels

        found = pd.DataFrame({x: table.identifiers(x) for x in columns}).drop_duplicates()
        name = f"(1 | {':'.join(columns)})"
        if not 1 < len(found) < people:
            why = "one site" if len(found) == 1 else "one individual at each site"
            raise InputError(
                f"{name} has {why}, so the data cannot show how sites differ. Take it out of the "
                "formula."
            )
        found = found.sort_values(list(columns)).sort_values(
            list(columns), key=in_order, kind="stable"
        )
        return cls(columns, pd.MultiIndex.from_frame(found))


@dataclass(frozen=True, eq=False)
class Smooth:
    """Waves that fall as 1 / frequency². With normal weights, they are a cubic spline's prior."""

    column: str
    period: float | None
    span: tuple[float, float]
    trend: np.ndarray
    """What the intercept and the straight line already say of each wave."""

    @property
    def name(self) -> str:
        return f"s({self.column})"

    @property
    def labels(self) -> list[str]:
        return [f"{self.name}[{i}]" for i in range(1, len(self.trend) + 1)]

    def covers(self, x: np.ndarray) -> np.ndarray:
        margin = np.inf if self.period else _SLACK * (self.span[1] - self.span[0])
        return (x >= self.span[0] - margin) & (x <= self.span[1] + margin)

    def _waves(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With the terms that they are kept clear of."""
        if self.period:
            k = np.arange(1, _HARMONICS + 1)[:, None]
            angles = 2 * np.pi * k * x / self.period
            return np.vstack([np.sin(angles) / k**2, np.cos(angles) / k**2]), np.ones((1, len(x)))
        k, share = np.arange(1, _SINES + 1)[:, None], (x - self.span[0]) / np.ptp(self.span)
        return np.sin(np.pi * k * share) / k**2, np.vstack([np.ones(len(x)), share])

    def curves(self, x: np.ndarray, where: Callable[[np.ndarray], str]) -> np.ndarray:
        if (outside := ~self.covers(x)).any():
            values = listing(map("{:g}".format, np.unique(x[outside])), quoted=False)
            raise InputError(
                f"{self.name} covers {self.span[0]:g} to {self.span[1]:g}, not {values} "
                f"({where(outside)}). It is not extrapolated."
            )
        waves, plain = self._waves(x)
        return waves - self.trend @ plain

    @classmethod
    def learn(
        cls, table: Table, column: str, period: float | None, weights: np.ndarray
    ) -> "Smooth":
        if table.frame[column].dtype.kind in "mM":
            raise InputError(
                f"Column {column!r} holds dates. Turn it into a number, as a month is."
            )
        x = table.numbers(column)
        if (count := len(np.unique(x % period if period else x))) < 3:
            raise InputError(
                f"s({column}) needs 3 different values{' within a period' * bool(period)}, but "
                f"the data have {count}. Write {column} or C({column})."
            )
        span = float(x.min()), float(x.max())
        waves, plain = cls(column, period, span, np.empty(0))._waves(x)
        trend = np.linalg.solve((plain * weights) @ plain.T, (plain * weights) @ waves.T).T
        return cls(column, period, span, trend)


@dataclass(frozen=True, eq=False)
class RandomDesign:
    """What was learnt from the fitted rows."""

    sites: tuple[Sites, ...] = ()
    """Those with the fewest levels first."""
    smooths: tuple[Smooth, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.sites or self.smooths)

    @property
    def kinds(self) -> dict[str, Any]:
        """The terms of each kind that there is."""
        return {kind: x for kind, x in ((SITE, self.sites), (SMOOTH, self.smooths)) if x}

    @functools.cached_property
    def term_of(self) -> np.ndarray:
        """For each effect, counting the terms of both kinds in turn."""
        sizes = [len(each.labels) for terms in self.kinds.values() for each in terms]
        return np.repeat(np.arange(len(sizes)), sizes)

    def terms(self, kind: str) -> slice:
        return slice(0, len(self.sites)) if kind == SITE else slice(len(self.sites), None)

    def effects(self, kind: str) -> slice:
        end = int(np.searchsorted(self.term_of, len(self.sites)))
        return slice(0, end) if kind == SITE else slice(end, None)

    @property
    def lines(self) -> list[str]:
        """The fixed terms that are part of a smooth."""
        return [each.column for each in self.smooths if not each.period]

    def require_sites(self) -> None:
        if not self.sites:
            raise InputError(
                "This model has no sites. Add them to the formula, as in (1 | clinic)."
            )

    def describe(self) -> dict[str, str]:
        sites = ", ".join(f"{each.name} ({len(each.levels):,})" for each in self.sites)
        return {"sites": sites} if sites else {}

    def knows(self, table: Table) -> list[np.ndarray]:
        """For each term, which rows it covers."""
        known = [each.codes(table) >= 0 for each in self.sites]
        return known + [each.covers(table.numbers(each.column)) for each in self.smooths]

    def of(self, table: Table, replaced: Mapping[str, Any], new_sites: bool) -> Varying:
        sites, start = np.empty((len(self.sites), len(table)), dtype=np.int32), 0
        for out, each in zip(sites, self.sites, strict=True):
            codes, size = each.codes(table), len(each.levels) + 1
            if (new := codes < 0).any() and not new_sites:
                names = each.names(table)[new].unique().map(":".join)
                raise InputError(
                    f"The fit never saw the {each.name} {listing(names)} "
                    f"({table.rows(new)}). Correct the spelling or, if the site is new, pass "
                    "new_sites=True (--new-sites)."
                )
            out[:], start = start + codes % size, start + size
        curves = [
            each.curves(
                replaced[each.column] if each.column in replaced else table.numbers(each.column),
                table.rows,
            )
            for each in self.smooths
        ]
        return Varying(sites, np.vstack([np.empty((0, len(table))), *curves]), len(self.term_of))

    @classmethod
    def learn(cls, terms: RandomTerms, table: Table, weights: np.ndarray | None) -> "RandomDesign":
        weights = np.ones(len(table)) if weights is None else weights
        sites = [Sites.learn(table, columns, weights.sum()) for columns in terms.sites]
        sites.sort(key=lambda each: len(each.levels))
        if (count := sum(len(each.levels) for each in sites)) > MAX_SITES:
            raise InputError(
                f"The random terms have {counted(count, 'site')} in all; the limit is "
                f"{MAX_SITES:,}. Group them more coarsely."
            )
        for i, each in enumerate(sites):
            for other in (x for x in sites[:i] if len(x.levels) == len(each.levels)):
                pairs = np.unique(each.codes(table) * MAX_SITES + other.codes(table))
                if len(pairs) == len(each.levels):
                    raise InputError(
                        f"(1 | {other.name}) and (1 | {each.name}) group the rows alike, so the "
                        "data cannot tell them apart. Keep one."
                    )
        smooths = (Smooth.learn(table, *each, weights) for each in terms.smooths)
        return cls(tuple(sites), tuple(smooths))
