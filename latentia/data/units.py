"""How rows were sampled: their survey weights, and the clusters that are independent of each other.

Means, standard errors, bootstraps and folds all go through this, so that they agree.
"""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.data.errors import InputError, counted, listing
from latentia.data.table import Table

FEWEST_CLUSTERS = 6


def effective_size(weights: np.ndarray) -> float:
    """Kish's: the number of equal weights that would give as precise a mean."""
    return float(weights.sum() ** 2 / (weights @ weights))


def studentise(draws: np.ndarray, count: float, rng: np.random.Generator) -> np.ndarray:
    """Widen bootstrap draws from `count` effective units, as Student's t widens a jackknife."""
    freedom = max(count - 1, 2)
    factors = np.sqrt((freedom + 2) / rng.chisquare(freedom, len(draws)) * (1 + 1 / freedom))
    centre = draws.mean(axis=0)
    return centre + ((draws - centre).T * factors).T


def read_weights(table: Table, column: str) -> np.ndarray:
    """With NaN for blanks."""
    weights = table.numbers(column)
    if (weights < 0).any():
        raise InputError(
            f"The weights in {column!r} cannot be negative, but it has "
            f"{listing(weights[weights < 0], quoted=False)} in {table.rows(weights < 0)}."
        )
    return weights


@dataclass(frozen=True, eq=False)
class Units:
    weights: np.ndarray
    """They add up to 1."""
    cluster: np.ndarray | None = None
    """Each row's, numbered from 0 in order of first appearance."""

    @classmethod
    def read(cls, table: Table, weights: str | None, cluster: str | None) -> "Units":
        """From complete rows with positive weights."""
        sizes = np.ones(len(table)) if weights is None else read_weights(table, weights)
        codes = None if cluster is None else pd.factorize(table.identifiers(cluster))[0]
        units = cls(sizes / sizes.sum(), codes)
        if codes is not None and units.count < FEWEST_CLUSTERS:
            raise InputError(
                f"Column {cluster!r} has {counted(units.count, 'cluster')}, but errors need at "
                f"least {FEWEST_CLUSTERS}. Put C({cluster}) in the formula instead."
            )
        return units

    @functools.cached_property
    def count(self) -> int:
        """Of independent units: clusters, or rows."""
        return len(self.weights) if self.cluster is None else int(self.cluster.max()) + 1

    def effective_count(self, factors: np.ndarray) -> float:
        """Of independent units, in a mean whose rows are weighted by these factors too."""
        weights = self.weights * factors
        return effective_size(weights if self.cluster is None else self._membership @ weights)

    @functools.cached_property
    def _membership(self) -> sparse.csr_array:
        rows = np.arange(len(self.weights))
        return sparse.csr_array((np.ones(len(rows)), (self.cluster, rows)))

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Over rows, which lie along the last axis."""
        return values @ self.weights

    def _totals(self, values: np.ndarray) -> np.ndarray:
        """Each unit's share in the error of a mean, by variable and unit."""
        totals = (values - self.mean(values)[:, None]) * self.weights
        return totals if self.cluster is None else (self._membership @ totals.T).T

    def covariance(self, values: np.ndarray) -> np.ndarray:
        """That of the means of several variables, given by variable and row."""
        totals = self._totals(values)
        return totals @ totals.T * self.count / (self.count - 1)

    def lean(self, values: np.ndarray) -> np.ndarray:
        """How fast the variance of each variable's mean grows with that mean, from its skew."""
        totals = self._totals(values)
        squares = totals * totals
        return np.vecdot(squares, totals) / np.maximum(squares.sum(axis=1), 1e-300)

    def design_effect(self, values: np.ndarray) -> float:
        """How many times clustering multiplies the variance of a mean, and at least 1."""
        if self.cluster is None or not np.ptp(values):
            return 1.0
        ratio = self.covariance(values[None]) / Units(self.weights).covariance(values[None])
        return max(1.0, ratio.item())

    def resample(self, rng: np.random.Generator, draws: int) -> np.ndarray:
        """The Bayesian bootstrap's weights, by draw and row. Each draw's add up to 1."""
        gammas = rng.standard_exponential((draws, self.count))
        weights = gammas if self.cluster is None else gammas.take(self.cluster, axis=1)
        weights *= self.weights
        weights *= 1 / weights.sum(axis=1, keepdims=True)
        return weights

    def take(self, order: np.ndarray) -> "Units":
        """The same rows in another order."""
        cluster = None if self.cluster is None else pd.factorize(self.cluster[order])[0]
        return Units(self.weights[order], cluster)

    def folds(self, count: int, rng: np.random.Generator, strata: np.ndarray) -> np.ndarray:
        """Each row's fold. A cluster stays whole, and each fold gets its share of the `strata`."""
        if self.cluster is not None:
            strata = self._membership @ strata.astype(float)
        order = np.lexsort((rng.random(self.count), strata))
        folds = np.argsort(order) % min(count, self.count)
        return folds if self.cluster is None else folds[self.cluster]
