"""RCAL: each of CAL's three fits with a lasso penalty, chosen by cross-validating its own loss."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from latentia.data.errors import InputError
from latentia.models.sensitivity.calibrated import (
    binary_check_loss,
    calibration_loss,
    in_sample_law,
)
from latentia.models.sensitivity.grid import Number
from latentia.models.sensitivity.kernels import Law
from latentia.models.sensitivity.study import MOST_NUMBERS, Study
from latentia.models.sensitivity.twin import Arm
from latentia.numerics.lasso_path import Lasso, cross_validated
from latentia.numerics.quantile_regression import check_loss
from latentia.numerics.regression import Loss, logistic_loss, squared_loss

# A product that is 0 in more of the rows than this allows cannot be balanced in every fold.
_FEWEST_NONZERO = 0.008
# The check loss is rounded over this many of the outcome's standard deviations, for fitting only.
_ROUNDING = {True: 0.04, False: 0.1}


class Terms(NamedTuple):
    matrix: np.ndarray
    """Ones, then standardised terms. Single precision halves the time of a pass over them."""
    folds: np.ndarray


def prepare(study: Study, interactions: bool, folds: int, seed: int | None) -> Terms:
    design, rows = study.design, len(study.y)
    count = len(design.names)
    if interactions and count * (count + 1) // 2 * rows > MOST_NUMBERS:
        raise InputError(
            f"All products of {count:,} terms in {rows:,} rows are past the limit of "
            f"{MOST_NUMBERS:,} numbers. Write the interactions that matter in the formula."
        )
    blocks = [study.matrix[:1].astype(np.float32), _standardise(study, study.matrix[1:])]
    raw = study.matrix[1:] + (design.centre / design.scale)[:, None]
    raw[abs(raw) < 1e-12] = 0
    for j in range(count * interactions):
        products = raw[j] * raw[j + 1 :]
        common = np.count_nonzero(products, axis=1) >= _FEWEST_NONZERO * rows
        blocks.append(_standardise(study, products[common]))
    return Terms(
        np.vstack(blocks), study.units.folds(folds, np.random.default_rng(seed), study.treated)
    )


def _standardise(study: Study, terms: np.ndarray) -> np.ndarray:
    centred = terms - study.units.mean(terms)[:, None]
    spread = np.sqrt(study.units.mean(centred**2))
    return (centred[spread > 1e-9] / spread[spread > 1e-9, None]).astype(np.float32)


def _rounded_check_loss(y: np.ndarray, level: np.ndarray, width: float) -> Loss:
    def loss(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        residuals = y - eta
        size = np.hypot(residuals, width)
        lean = level - 0.5
        return size / 2 + lean * residuals, -residuals / (2 * size) - lean, width**2 / (2 * size**3)

    return loss


class Regularised(Arm):
    """The outcome and the check loss have a lasso each, so that one fit serves every δ."""

    def __init__(self, study: Study, treated: bool, terms: Terms, outcome_form: str) -> None:
        super().__init__(study, treated)
        self.terms, self.is_linear = terms, outcome_form == "linear"
        loss = calibration_loss(self.rows)
        self.odds = loss(cross_validated(terms.matrix, loss, study.units.weights, terms.folds).eta)[
            2
        ]
        self._own = terms.matrix.compress(self.rows, axis=1)
        self._weights = (self.odds * study.units.weights)[self.rows]
        if self.is_linear:
            self.mean = self._regress(study.y)
        else:
            self.mean = expit(self._lasso(logistic_loss(study.y[self.rows])).predict(terms.matrix))

    def _lasso(self, loss: Loss) -> Lasso:
        return cross_validated(self._own, loss, self._weights, self.terms.folds[self.rows])

    def _standardised(self, values: np.ndarray) -> tuple[np.ndarray, float, float]:
        centre, spread = values[self.rows].mean(), values[self.rows].std() or 1.0
        return (values[self.rows] - centre) / spread, centre, spread

    def _regress(self, values: np.ndarray) -> np.ndarray:
        y, centre, spread = self._standardised(values)
        return centre + spread * self._lasso(squared_loss(y)).predict(self.terms.matrix)

    def law(self, level: Number) -> tuple[Law, int]:
        y, centre, spread = self._standardised(self.study.y)
        own_level = np.broadcast_to(level, self.rows.shape)[self.rows]
        fit = self._lasso(_rounded_check_loss(y, own_level, _ROUNDING[self.study.is_binary]))
        # Rounding shifts the intercept, which is set again by the exact loss.
        typical = np.average(own_level, weights=self._weights)
        shift = np.quantile(y - fit.eta, typical, weights=self._weights, method="inverted_cdf")
        quantile = centre + spread * (fit.predict(self.terms.matrix) + shift)
        if self.is_linear:
            loss = self._regress(check_loss(self.study.y - quantile, level))
        else:
            loss = binary_check_loss(self.mean, quantile, level)
        return in_sample_law(self.mean, quantile, loss), len(fit.active)
