"""The effects' information and covariance, at a cost that grows with the number of sites.

Most sites share no observation with each other, so their block of the information is diagonal. Only
the rest, such as coarser terms and smooths, need whole rows.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack


@dataclass(frozen=True)
class Information:
    own: np.ndarray
    """The diagonal, with 0 at the effects that are `shared`."""
    shared: np.ndarray
    rows: np.ndarray
    """Those of the shared effects."""

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Information":
        return cls(np.zeros(len(matrix)), np.arange(len(matrix)), matrix)

    def __matmul__(self, x: np.ndarray) -> np.ndarray:
        result = self.own * x + x[self.shared] @ self.rows
        result[self.shared] = self.rows @ x
        return result

    def diagonal(self) -> np.ndarray:
        result = self.own.copy()
        result[self.shared] = self.rows[np.arange(len(self.shared)), self.shared]
        return result

    def dense(self) -> np.ndarray:
        matrix = np.diag(self.own)
        matrix[self.shared], matrix[:, self.shared] = self.rows, self.rows.T
        return matrix

    def covariance(self, variances: np.ndarray) -> "Covariance":
        """Under a prior with these variances, any of which may be 0."""
        shared, widening = self.shared, 1 + variances * self.own
        own = variances / widening
        own[shared] = 0
        loads = -self.rows * own
        loads[np.arange(len(shared)), shared] = 1
        scales = np.outer(*[np.sqrt(variances[shared])] * 2)
        if not len(shared):
            core, shrinkage = scales, 0.0
        elif (root := lapack.dpotrf(np.eye(len(shared)) + scales * (self.rows @ loads.T)))[1]:
            core, shrinkage = scales * np.nan, np.nan
        else:
            upper = lapack.dpotri(root[0])[0]
            core, shrinkage = scales * (upper + np.triu(upper, 1).T), np.log(np.diag(root[0])).sum()
        shrinkage += np.log(widening).sum() / 2 if widening.min() > 0 else np.nan
        return Covariance(self, own, loads, core @ loads, float(shrinkage))

    def bent_down(self, variances: np.ndarray) -> "Covariance":
        """That of an information which has a peak. A false positive bends the other way."""
        if np.isfinite((covariance := self.covariance(variances)).shrinkage):
            return covariance
        diagonal = abs(np.nan_to_num(self.diagonal()))
        flat = replace(self, own=diagonal, shared=self.shared[:0], rows=self.rows[:0])
        return flat.covariance(variances)


@dataclass(frozen=True)
class Covariance:
    """diag(own) + loads' rows."""

    information: Information
    own: np.ndarray
    loads: np.ndarray
    """How every effect follows each shared one."""
    rows: np.ndarray
    shrinkage: float
    """The log of how far the prior's volume shrinks, which is NaN away from a peak."""

    def __matmul__(self, x: np.ndarray) -> np.ndarray:
        return self.own * x + (self.loads @ x) @ self.rows

    @functools.cached_property
    def diagonal(self) -> np.ndarray:
        return self.own + (self.loads * self.rows).sum(axis=0)

    def dense(self) -> np.ndarray:
        matrix = self.loads.T @ self.rows
        matrix.flat[:: len(matrix) + 1] += self.own
        return matrix

    def at(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Of pairs of effects that share an observation."""
        row = np.full(len(self.own), -1)
        row[self.information.shared] = np.arange(len(self.rows))
        one, other = row[first], row[second]
        table = np.vstack([self.rows, self.diagonal])
        return table[np.where(one < 0, other, one), np.where(one < 0, first, second)]

    def kept(self) -> tuple[Information, np.ndarray, np.ndarray]:
        """The information that is left beside the prior, H − HΣH, as A − B'C."""
        whole, shared = self.information, self.information.shared
        left = 1 - whole.own * self.own
        pulled = whole.rows * left
        pulled[:, shared] = whole.rows @ self.loads.T
        return (
            replace(whole, own=whole.own * left, rows=pulled),
            pulled,
            self.rows[:, shared] @ pulled,
        )
