"""Bounds averaged over plain logistic fits, as in the paper's Ding-VanderWeele tables.

This is not doubly robust: both working models must be right.
"""

import numpy as np
from scipy.special import expit

from latentia.models.sensitivity.grid import Number, Side
from latentia.models.sensitivity.kernels import Law, bias_by_row
from latentia.models.sensitivity.study import Study
from latentia.models.sensitivity.twin import Arm
from latentia.numerics.regression import LeastSquares

# A prior this wide only keeps a separated level finite.
_WIDTH = 1e3
_DIFFERENCE = 1e-6


class _Logistic:
    def __init__(self, study: Study, y: np.ndarray, rows: np.ndarray | bool) -> None:
        self.p = expit(study.logistic(y, rows, _WIDTH) @ study.matrix)
        self._slopes, self._residuals = (
            study.units.weights * self.p * (1 - self.p),
            rows * (y - self.p),
        )
        self._information = LeastSquares(
            study.matrix, rows * self._slopes, ridge=study.ridge(_WIDTH)
        )

    def influence(self, rates: np.ndarray) -> np.ndarray:
        """Each row's, through this fit, on a mean whose terms change with p at these rates."""
        return self._residuals * self._information.solve(self._slopes * rates)


class PlugIn(Arm):
    def __init__(self, study: Study, treated: bool) -> None:
        super().__init__(study, treated)
        self._other_arm = _Logistic(study, 1.0 * ~self.rows, True)
        self._outcome = _Logistic(study, study.y, self.rows)
        self.mean, chance = self._outcome.p, self._other_arm.p
        self.odds = self.rows * chance / np.maximum(1 - chance, 1e-300)

    def law(self, level: Number) -> tuple[Law, int]:
        return Law(self.mean), 0

    def unconfounded(self) -> np.ndarray:
        return self.mean + self._outcome.influence(np.ones(len(self.mean)))

    def bias(self, law: Law, side: Side) -> tuple[np.ndarray, np.ndarray]:
        shifts, chance = (-_DIFFERENCE, 0, _DIFFERENCE), self._other_arm.p
        below, at, above = (bias_by_row(self.study.y, Law(self.mean + h), side) for h in shifts)
        rates = chance * (above[1] - below[1]) / (2 * _DIFFERENCE)
        return chance * at[1] + self._outcome.influence(rates) + self._other_arm.influence(
            at[1]
        ), at[2]
