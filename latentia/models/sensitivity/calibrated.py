"""CAL: weights that balance every term exactly, with the paper's quantile or a held-out one."""

import functools

import numpy as np
from scipy.special import expit

from latentia.data.errors import InputError
from latentia.models.sensitivity.grid import Number
from latentia.models.sensitivity.kernels import Law
from latentia.models.sensitivity.study import Study
from latentia.models.sensitivity.twin import Arm
from latentia.numerics.quantile_regression import check_loss, quantile_regression
from latentia.numerics.regression import LeastSquares, Loss, logistic_loss, newton

# The logistic form's ridge, which only keeps a separated level finite.
SLIGHT = 1e-9


def calibration_loss(rows: np.ndarray) -> Loss:
    """At its minimum, an arm's rows weighted by exp(−η) have the other arm's totals."""

    def loss(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        odds = np.exp(-np.maximum(eta, -700)) * rows
        return odds + ~rows * eta, ~rows - odds, odds

    return loss


def in_sample_law(mean: np.ndarray, quantile: np.ndarray, loss: np.ndarray) -> Law:
    return Law(mean, np.ones(len(mean)), quantile - mean, loss)


def binary_check_loss(p: np.ndarray, quantile: np.ndarray, level: Number) -> np.ndarray:
    return p * check_loss(1 - quantile, level) + (1 - p) * check_loss(-quantile, level)


def residual_law(
    study: Study, rows: np.ndarray, mean: np.ndarray, scale: np.ndarray, level: Number
) -> Law:
    """Held-out predictions, plus the quantile of their standardised residuals."""
    residuals, weights = ((study.y - mean) / scale)[rows], study.units.weights[rows]
    order = np.argsort(residuals)
    ordered, weights = residuals[order], weights[order] / weights.sum()
    shares, totals = (np.append(0, np.cumsum(x)) for x in (weights, weights * ordered))
    z = np.interp(level, shares[1:] - weights / 2, ordered)
    below = np.searchsorted(ordered, z)
    loss = level * (totals[-1] - z) + shares[below] * z - totals[below]
    return Law(mean, scale, z, loss)


class Balanced(Arm):
    """The first step of CAL, and its last with a linear outcome form."""

    def __init__(self, study: Study, treated: bool) -> None:
        super().__init__(study, treated)
        loss, weights = calibration_loss(self.rows), study.units.weights
        share = study.units.mean(self.rows)
        start = study.basis @ weights * np.log(share / (1 - share))
        gamma, balanced = newton(study.basis, loss, weights, start=start, tolerance=1e-9)
        if not balanced:
            own, other = ("treated", "untreated")[:: 1 if treated else -1]
            raise InputError(
                f"The calibration loss has no minimum: no weights on the {own} can match the "
                f"{other} in {study.leading_terms(gamma @ study.whitener)}, as when a level has no "
                f"{own} row. Merge sparse levels, or use method='rcal' or the posterior."
            )
        self.odds = loss(gamma @ study.basis)[2]
        self.regression = LeastSquares(study.basis, self.odds * weights, study.units.cluster)
        self.mean = self.regression.fit(study.y)

    def adjust(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fitted = self.regression.fit(residuals)
        return fitted, residuals - fitted


class Paper(Balanced):
    """The paper's estimator, whose linear quantile is fitted to the rows that then judge it."""

    def __init__(self, study: Study, treated: bool, outcome_form: str = "linear") -> None:
        super().__init__(study, treated)
        self.is_linear = outcome_form == "linear"
        white, weights = self.regression.white, self.regression.weights
        self._own = white.compress(self.rows, axis=1), study.y[self.rows], weights[self.rows]
        if not self.is_linear:
            beta = newton(white, logistic_loss(study.y), weights, SLIGHT)[0]
            self.mean = expit(beta @ white)

    def adjust(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return super().adjust(residuals) if self.is_linear else Arm.adjust(self, residuals)

    def law(self, level: Number) -> tuple[Law, int]:
        own_level = np.broadcast_to(level, self.rows.shape)[self.rows]
        quantile = quantile_regression(*self._own, own_level) @ self.regression.white
        if self.is_linear:
            loss = self.regression.fit(check_loss(self.study.y - quantile, level))
        else:
            loss = binary_check_loss(self.mean, quantile, level)
        return in_sample_law(self.mean, quantile, loss), len(self.regression.white)


class HeldOut(Balanced):
    """No row, or cluster, helps to place its own quantile or to shrink its own residual."""

    guards_tails = True

    def __init__(self, study: Study, treated: bool, heteroscedastic: bool = False) -> None:
        super().__init__(study, treated)
        y, weights, self.heteroscedastic = study.y, study.units.weights * self.rows, heteroscedastic
        if study.is_binary:
            eta = study.logistic(y, self.rows, 1.0) @ study.matrix
            self.mean = p = expit(eta)
            variance = np.maximum(p * (1 - p), 1e-12)
            step = LeastSquares(
                study.matrix, weights * variance, study.units.cluster, study.ridge(1.0)
            )
            working = self.rows * (y - p) / variance
            self.held_out = expit(eta + working - step.left_out(working))
        else:
            self._plain = LeastSquares(study.basis, weights, study.units.cluster)
            self.held_out = self._predict_held_out(y)

    def _predict_held_out(self, y: np.ndarray) -> np.ndarray:
        fitted = self._plain.fit(y)
        return np.where(self.rows, y - self._plain.left_out(self.rows * (y - fitted)), fitted)

    @functools.cached_property
    def _scale(self) -> np.ndarray:
        sizes = abs(self.study.y - self.held_out)
        typical = sizes[self.rows].mean()
        if not (self.heteroscedastic and typical):
            return np.ones(len(sizes))
        return np.maximum(self._predict_held_out(sizes), typical / 4)

    def adjust(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fitted, rest = super().adjust(residuals)
        return fitted, self.regression.left_out(self.rows * rest)

    def law(self, level: Number) -> tuple[Law, int]:
        if self.study.is_binary:
            return Law(self.held_out), 0
        return residual_law(self.study, self.rows, self.held_out, self._scale, level), 0
