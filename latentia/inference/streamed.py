"""The log density of a model with many rows, for many points in one pass over the rows.

PyMC gives the priors, and the likelihood's arguments. The method's own kernel does the rest, as
matrix products over blocks of rows. No graph is compiled, and no design matrix is held.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from latentia.inference.density import Density, Progress, Shapes, never_raising
from latentia.numerics.optimize import newton_step

_DIFFERENCE = 1e-4
_LENGTHS = np.array([1.4, 1, 0.7, 0.4, 0.15, 0.04, 0.005])
_LONGEST_STEP = 3.0
_MOST_STEPS = 60
_CLOSE_ENOUGH = 1e-3


class RowLikelihood(Protocol):
    def values(self, points: np.ndarray, progress: Progress | None = None) -> np.ndarray:
        """The log-likelihood at each row of `points`."""

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The log-likelihood and its gradient."""

    def curvature(self, point: np.ndarray) -> np.ndarray:
        """Minus the Hessian, or its expectation."""


@dataclass(frozen=True)
class Streamed:
    priors: Any
    """The PyMC model without its observations."""
    point: Any
    """The vector in that model at which the likelihood is taken."""
    likelihood: RowLikelihood


class StreamedDensity(Density):
    batched = True

    def __init__(self, parts: Streamed, shapes: Shapes) -> None:
        super().__init__(parts.priors, shapes)
        self._likelihood = parts.likelihood
        (point,) = self.model.replace_rvs_by_values([parts.point])
        self._prior_and_point = self._vectorise([never_raising(self.model.logp()), point])

    def many(self, z: np.ndarray, progress: Progress | None = None) -> np.ndarray:
        prior, points = self._prior_and_point(self.unwhiten(z))
        logp = prior + self._likelihood.values(points, progress)
        return np.where(np.isfinite(logp), logp, -np.inf)

    def _expand(self, z: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The value, gradient and curvature. All but the likelihood's come from differences."""
        moves = np.multiply.outer([-2, -1, 1, 2], _DIFFERENCE * np.eye(self.size))
        around = np.vstack([z, z + moves.reshape(-1, self.size)])
        prior, points = self._prior_and_point(self.unwhiten(around))
        value, score = self._likelihood(points[0])
        shifts = (points[1:] - points[0]).reshape(4, self.size, -1)
        jacobian = (shifts[2] - shifts[1]) / (2 * _DIFFERENCE)
        far_down, down, up, far_up = (prior[1:] - prior[0]).reshape(4, -1) + shifts @ score
        # Of the two sides, at most one crosses the kink of a lasso's prior.
        bend = np.minimum(2 * down - far_down, 2 * up - far_up) / _DIFFERENCE**2
        curvature = jacobian @ self._likelihood.curvature(points[0]) @ jacobian.T + np.diag(bend)
        return prior[0] + value, (up - down) / (2 * _DIFFERENCE), curvature

    def find_mode(self) -> tuple[np.ndarray, float, np.ndarray]:
        """Newton steps, each of which tries several lengths in one pass."""
        z, limit = np.zeros(self.size), np.full(self.size, _LONGEST_STEP)
        for _ in range(_MOST_STEPS):
            value, gradient, curvature = self._expand(z)
            if not np.isfinite(value + gradient.sum() + curvature.sum()):
                break
            step = newton_step(curvature, gradient, -limit, limit)
            if gradient @ step / 2 < _CLOSE_ENOUGH:
                break
            candidates = z + _LENGTHS[:, None] * step
            gains = self.many(candidates) - value
            if not gains.max() > _CLOSE_ENOUGH / 10:
                break
            z = candidates[gains.argmax()]
        return z, value, curvature
