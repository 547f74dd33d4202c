"""Coordinates in which a posterior is close to a standard normal, and NUTS needs few steps."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from latentia.inference.findings import FitError
from latentia.numerics.optimize import get_close

if TYPE_CHECKING:
    from latentia.inference.density import Density

# No direction is taken to be wider than this many of the model's own steps.
_WIDEST = 5.0
_DIFFERENCE = 1e-4
_MOST_PRODUCTS = 12


@dataclass(frozen=True)
class Coordinates:
    """The model's own parameters are x = centre + own * z + z[shared] @ rows.

    With few parameters, all are shared. A site's effect needs only a scale of its own, so the cost
    grows with the number of sites and not with its square.
    """

    centre: np.ndarray
    own: np.ndarray
    shared: np.ndarray
    rows: np.ndarray

    @classmethod
    def scaled(cls, centre: np.ndarray, scale: np.ndarray) -> "Coordinates":
        return cls(centre, scale, np.arange(0), np.empty((0, len(centre))))

    def moves(self, z: np.ndarray) -> np.ndarray:
        return self.own * z + z[..., self.shared] @ self.rows

    def __call__(self, z: np.ndarray) -> np.ndarray:
        return self.centre + self.moves(z)

    @property
    def factor(self) -> np.ndarray:
        return self.moves(np.eye(len(self.centre))).T

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        """From a gradient in x to that in z."""
        result = self.own * gradient
        result[self.shared] += self.rows @ gradient
        return result

    def centred_at(self, z: np.ndarray) -> "Coordinates":
        return replace(self, centre=self(z))

    def within(self, inner: "Coordinates") -> "Coordinates":
        """`inner` gives these coordinates' z, and shares at least what they do."""
        own = self.own * inner.own
        return Coordinates(self(inner.centre), own, inner.shared, self.moves(inner.rows))


def _power(matrix: np.ndarray, exponent: float, least: float = 0.0) -> np.ndarray:
    values, vectors = np.linalg.eigh(np.nan_to_num(matrix, posinf=0, neginf=0))
    return (vectors * np.maximum(abs(values), least) ** exponent) @ vectors.T


def whiten_at_mode(
    density: "Density", start: np.ndarray, scale: np.ndarray, held: np.ndarray, apart: np.ndarray
) -> None:
    """Whiten the Laplace approximation, with some coordinates `held` at their start.

    Those that are `apart` must be close to independent standard normals, given the rest.
    """
    density.whiten(Coordinates.scaled(start, scale * ~held))
    shared = np.flatnonzero(~apart)
    if apart.any():
        mode, value, moves, curvature = _mode_among_many(density, apart)
    else:
        (mode, value, curvature), moves = density.find_mode(), np.eye(len(start))
    if not np.isfinite(value):
        raise FitError(
            "Sampling cannot start: the data have no probability where the priors put the "
            "parameters. Check that any priors you gave are on the scale of the data."
        )
    rows = _power(curvature, -0.5, _WIDEST**-2) @ moves * (scale * np.where(held, 0.05, 1))
    density.whiten(Coordinates(density.unwhiten(mode), scale * apart, shared, rows))


def _mode_among_many(
    density: Any, apart: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
    """The mode and its height; each shared move, with the effects following; their curvature."""
    mode, shared = np.zeros(density.size), np.flatnonzero(~apart)

    def bend(move: np.ndarray) -> np.ndarray:
        step = _DIFFERENCE / abs(move).max(initial=1e-100)
        return (density(mode - step * move)[1] - density(mode + step * move)[1]) / (2 * step)

    among_effects = LinearOperator((density.size,) * 2, lambda x: apart * bend(x), dtype=float)
    steps = Coordinates.scaled(mode, np.ones(density.size))
    # The second search starts in the coordinates that the first has found.
    for _ in range(2):

        def height(z: np.ndarray, steps: Coordinates = steps) -> tuple[float, np.ndarray]:
            value, gradient = density(steps(z))
            return value, steps.pull_back(gradient)

        mode = steps(get_close(height, 0 * mode, gain=1e-8))
        moves = 1.0 * (shared[:, None] == np.arange(density.size))
        for move in moves:
            following = cg(among_effects, apart * bend(move), rtol=1e-3, maxiter=_MOST_PRODUCTS)
            move -= np.nan_to_num(following[0], posinf=0, neginf=0)
        curvature = np.array([bend(move) for move in moves]) @ moves.T
        steps = Coordinates(mode, 1.0 * apart, shared, _power(curvature, -0.5, _WIDEST**-2) @ moves)
    return mode, density(mode)[0], moves, curvature


def whiten_from_draws(density: "Density", z: np.ndarray) -> None:
    """Whiten earlier draws, which know the skew that the mode does not."""
    z, shared = z.reshape(-1, density.size), density.coordinates.shared
    trust, centre = len(z) / (len(z) + 10 * len(shared)), z.mean(axis=0)
    deviations = z - centre
    covariance = trust * deviations[:, shared].T @ deviations / (len(z) - 1)
    covariance[np.arange(len(shared)), shared] += 1 - trust
    rows = _power(covariance[:, shared], -0.5) @ covariance
    left = trust * deviations.var(axis=0, ddof=1) + 1 - trust - np.square(rows).sum(axis=0)
    own = np.sqrt(left.clip(min=1e-6))
    own[shared] = 0
    density.whiten(density.coordinates.within(Coordinates(centre, own, shared, rows)))
