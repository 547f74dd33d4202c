"""I-splines: each rises from 0 to 1, so a sum with weights of at least 0 never falls."""

import numpy as np
from scipy.interpolate import BSpline


def _clamped(knots: np.ndarray, degree: int) -> np.ndarray:
    return np.pad(np.asarray(knots, dtype=float), degree, mode="edge")


def ispline_basis(x: np.ndarray, knots: np.ndarray, degree: int = 3) -> np.ndarray:
    """The basis at x, one row a function. `knots` includes both ends."""
    size = len(knots) + degree - 1
    tail_sums = np.tril(np.ones((size, size)))[:, 1:]
    return np.ascontiguousarray(BSpline(_clamped(knots, degree), tail_sums, degree)(x).T)


def linear_weights(knots: np.ndarray, degree: int = 3) -> np.ndarray:
    """The weights under which the I-splines sum to x - knots[0]."""
    clamped = _clamped(knots, degree)
    return (clamped[degree + 1 : -1] - clamped[1 : -degree - 1]) / degree
