"""A fit that has parameters, from which any other quantity and its interval follow."""

import abc
from collections.abc import Callable, Iterator, Mapping
from typing import ClassVar

import numpy as np
import pandas as pd

from latentia.data.errors import check_level
from latentia.inference.fit import Fit

type Values = Mapping[str, np.ndarray]
"""The parameters by name, each with a leading axis of draws."""
type Quantity = Callable[[Values, slice], np.ndarray]
"""Some rows of a derived quantity, by draw and row, on a scale where it is roughly normal.

It must be analytic and accept complex values, which is how the twin differentiates it, unless the
twin says that it is not `analytic`.
"""
type Transform = Callable[[np.ndarray], np.ndarray]


def draw_count(values: Values) -> int:
    return len(next(iter(values.values())))


def pick(values: Values, draws: slice | np.ndarray) -> Values:
    return {name: x[draws] for name, x in values.items()}


def evenly(count: int, most: int) -> np.ndarray:
    """At most so many places, spread over a count."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def thinned(values: Values, most: int) -> Values:
    return pick(values, evenly(draw_count(values), most))


class ParametricFit(Fit):
    """A method writes its outputs once, on top of `values`, `derive` and `pointwise`."""

    summary_variable: ClassVar[str] = "beta"
    """The parameter whose elements `summary()` lists."""
    numbers_a_block: ClassVar[int] = 2**21

    @abc.abstractmethod
    def summarise(self, name: str, level: float) -> pd.DataFrame:
        """The same for any vector parameter. The table is empty if the model has none."""

    @abc.abstractmethod
    def values(self) -> Values:
        """The parameters: every draw of a posterior, or a twin's estimate as a single draw."""

    @abc.abstractmethod
    def _pointwise(
        self, quantity: Quantity, rows: int, level: float, transform: Transform
    ) -> Iterator[np.ndarray]:
        """Blocks of rows of (estimate, one end, the other end)."""

    @abc.abstractmethod
    def derive(self, function: Callable[[Values], np.ndarray], level: float) -> pd.DataFrame:
        """Estimate, se, lower and upper for a few numbers that `function` gives for each draw."""

    def pointwise(
        self, quantity: Quantity, rows: int, level: float, transform: Transform
    ) -> pd.DataFrame:
        """Estimate, lower and upper for a monotone `transform` of a quantity, in blocks of rows."""
        blocks = self._pointwise(quantity, rows, check_level(level), transform)
        table = np.concatenate([np.empty((0, 3)), *blocks])
        table[:, 1:].sort(axis=1)
        return pd.DataFrame(table, columns=["estimate", "lower", "upper"])

    def _blocks(self, rows: int, draws: int) -> Iterator[slice]:
        step = max(1, self.numbers_a_block // max(1, draws))
        return (slice(start, start + step) for start in range(0, rows, step))
