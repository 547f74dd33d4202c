"""Weighted quantile regression, by Mehrotra's interior-point method on the dual linear program.

A step costs one Gram matrix, and about fifteen are needed. A simplex solver takes far longer.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from latentia.numerics.regression import gram

_GAP = 1e-8
_TO_THE_EDGE = 0.9995


def check_loss(residuals: np.ndarray, level: np.ndarray | float) -> np.ndarray:
    return residuals * (level - (residuals < 0))


def quantile_regression(
    matrix: np.ndarray, y: np.ndarray, weights: np.ndarray, level: np.ndarray | float
) -> np.ndarray:
    """The coefficients that minimise the check loss. `matrix` is terms by rows, of full rank."""
    b = np.linalg.solve(gram(matrix, weights), matrix @ (weights * y))
    a, residuals = matrix * weights, weights * (y - b @ matrix)
    unit = abs(residuals).mean()
    if unit < 1e-14 * (weights @ abs(y)) or not unit:
        return b
    # A row's x ends at 1 above the fit, and at 0 below it. z and w price those two limits.
    x, z = np.ones(len(y)) - level, np.maximum(-residuals, 0) + unit
    u, w = 1 - x, z + residuals
    for _ in range(100):
        gap = x @ z + u @ w
        if gap < _GAP * unit * len(y):
            break
        ease = 1 / (z / x + w / u)
        normal = gram(a, ease)
        normal[np.diag_indices(len(b))] *= 1 + 1e-12
        factor = cho_factor(normal, check_finite=False)
        aim_x, aim_u = -z, -w
        for is_final in (False, True):
            push = aim_x - aim_u
            db = cho_solve(factor, a @ (ease * push), check_finite=False)
            dx = ease * (push - db @ a)
            dz, dw = aim_x - z * dx / x, aim_u + w * dx / u
            primal = _TO_THE_EDGE / max(_TO_THE_EDGE, (-dx / x).max(), (dx / u).max())
            dual = _TO_THE_EDGE / max(_TO_THE_EDGE, (-dz / z).max(), (-dw / w).max())
            if not is_final:
                reached = (x + primal * dx) @ (z + dual * dz) + (u - primal * dx) @ (w + dual * dw)
                target = (reached / gap) ** 3 * gap / (2 * len(y))
                aim_x, aim_u = (target - dx * dz) / x - z, (target + dx * dw) / u - w
        x, u, z, w, b = (
            x + primal * dx,
            u - primal * dx,
            z + dual * dz,
            w + dual * dw,
            b + dual * db,
        )
    return b
