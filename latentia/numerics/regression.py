"""Regressions on a dense matrix, which has one row a term and one column an observation."""

import functools
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import expit

type Loss = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]
"""From each observation's predictor to its loss, and that loss's first two derivatives."""

_ALIASED = 1e-11
# An observation that alone decides a coefficient has nothing to be predicted from.
_MOST_LEVERAGE = 0.95


def logistic_loss(y: np.ndarray) -> Loss:
    def loss(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        p = expit(eta)
        return np.logaddexp(0, eta) - y * eta, p - y, p * (1 - p)

    return loss


def squared_loss(y: np.ndarray) -> Loss:
    return lambda eta: ((eta - y) ** 2 / 2, eta - y, np.ones(len(y)))


def gram(matrix: np.ndarray, weights: np.ndarray) -> np.ndarray:
    counted = weights > 0
    if not counted.all():
        matrix, weights = matrix.compress(counted, axis=1), weights[counted]
    weighted = matrix * np.sqrt(weights).astype(matrix.dtype)
    return (weighted @ weighted.T).astype(float)


def whitener(curvature: np.ndarray) -> np.ndarray:
    """A matrix W with W C W' = I, which leaves out the directions in which C is 0."""
    values, vectors = np.linalg.eigh(curvature)
    kept = values > _ALIASED * values[-1]
    return (vectors[:, kept] / np.sqrt(values[kept])).T


def newton(
    matrix: np.ndarray,
    loss: Loss,
    weights: np.ndarray,
    ridge: np.ndarray | float = 0.0,
    start: np.ndarray | None = None,
    tolerance: float = 1e-10,
) -> tuple[np.ndarray, bool]:
    """Minimise a weighted loss plus Σ ridge b² / 2. Also says whether the gradient reached 0."""

    def evaluate(b: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        with np.errstate(over="ignore", invalid="ignore"):
            values, slopes, curvatures = loss(b @ matrix)
            return values @ weights + (ridge * b) @ b / 2, slopes, curvatures

    b = np.zeros(len(matrix)) if start is None else start
    value, slopes, curvatures = evaluate(b)
    for _ in range(60):
        gradient = matrix @ (slopes * weights) + ridge * b
        if abs(gradient).max() < tolerance:
            return b, True
        curvature = gram(matrix, curvatures * weights)
        curvature[np.diag_indices(len(b))] += ridge + 1e-14 * curvature.trace() + 1e-300
        step = np.linalg.solve(curvature, -gradient)
        for length in 0.5 ** np.arange(40):
            if (trial := evaluate(b + length * step))[0] <= value + 1e-14 * abs(value):
                b, (value, slopes, curvatures) = b + length * step, trial
                break
        else:
            break
    return b, False


class LeastSquares:
    """One weighted regression, for any number of responses. Aliased terms drop out."""

    def __init__(
        self,
        matrix: np.ndarray,
        weights: np.ndarray,
        cluster: np.ndarray | None = None,
        ridge: np.ndarray | float = 0.0,
    ) -> None:
        self.weights, self.cluster = weights, cluster
        self.white = whitener(gram(matrix, weights) + ridge * np.eye(len(matrix))) @ matrix

    def solve(self, totals: np.ndarray) -> np.ndarray:
        """x' (X W X')⁻¹ X totals, for every observation."""
        return (self.white @ totals) @ self.white

    def fit(self, y: np.ndarray) -> np.ndarray:
        """The fitted values, of observations with no weight too."""
        return self.solve(self.weights * y)

    def left_out(self, residuals: np.ndarray) -> np.ndarray:
        """What residuals would be had the fit not seen their observation, or its cluster."""
        if self.cluster is None:
            return residuals * (1 + self._row_gains)
        axes, gains = self._cluster_gains
        return residuals + (gains * (axes @ (self.weights * residuals))) @ axes

    @functools.cached_property
    def _row_gains(self) -> np.ndarray:
        return _gain(self.weights * np.einsum("ij,ij->j", self.white, self.white))

    @functools.cached_property
    def _cluster_gains(self) -> tuple[sparse.csr_array, np.ndarray]:
        """The eigenvectors of each cluster's block of the hat matrix, and the gain along each."""
        rows = np.flatnonzero(self.weights)
        codes = np.asarray(self.cluster)[rows]
        order = np.argsort(codes, kind="stable")
        numbers, places, gains = [], [], []
        for members in np.split(rows[order], np.flatnonzero(np.diff(codes[order])) + 1):
            roots = np.sqrt(self.weights[members])
            _, sizes, vectors = np.linalg.svd(self.white[:, members] * roots, full_matrices=False)
            numbers += list(vectors / roots)
            places += [members] * len(sizes)
            gains.append(_gain(sizes**2))
        starts = np.cumsum([0, *map(len, places)])
        parts = np.concatenate(numbers), np.concatenate(places), starts
        return sparse.csr_array(parts, (len(places), len(self.weights))), np.concatenate(gains)


def _gain(leverage: np.ndarray) -> np.ndarray:
    return leverage / (1 - np.minimum(leverage, _MOST_LEVERAGE))
