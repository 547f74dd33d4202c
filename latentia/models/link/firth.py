"""Firth's penalised likelihood, whose estimates are finite even under separation.

The penalty is half the log determinant of the coefficients' information. That alone would drive
a learnt link to an extreme, so the curve's own parameters carry a weak ridge.
"""

import numpy as np

from latentia.inference.binomial.likelihood import DIFFERENCE
from latentia.inference.classical import Estimate
from latentia.models.link.search import independent_errors
from latentia.models.link.twin import Twin


def fit(twin: Twin) -> Estimate:
    search, likelihood = twin.search, twin.search.likelihood
    size = likelihood.coefficients
    axes = search.axes[:size, : search.axes.shape[1] - likelihood.curve.size]

    def penalised(point: np.ndarray) -> tuple[float, np.ndarray]:
        information = axes.T @ likelihood.information(point)[:size, :size] @ axes
        errors = independent_errors(information) @ axes.T
        terms, pairs = likelihood.terms(point[size:]), likelihood.either_side(point)

        def work(rows: slice, matrix: np.ndarray, eta: np.ndarray) -> np.ndarray:
            variance = ((errors[:, :1] + errors[:, 1:] @ matrix) ** 2).sum(axis=0)
            rise = terms(eta + DIFFERENCE, rows).weight - terms(eta - DIFFERENCE, rows).weight
            own = [
                (high(eta, rows).weight - low(eta, rows).weight) @ variance for low, high in pairs
            ]
            return np.concatenate([[rise @ variance], matrix @ (rise * variance), own])

        value, gradient = likelihood(point)
        change = sum(likelihood.each_block(point, work)) / (2 * DIFFERENCE)
        return value + np.linalg.slogdet(information)[1] / 2, gradient + change / 2

    ridge = search.ridge(on_coefficients=False)
    peak = search.climb(search.steadied().point, ridge, objective=penalised)
    return twin.estimate(peak, search.expected_errors(peak.point, ridge), [], ridge=ridge)
