"""The Bayesian adaptive lasso's prior, with each coefficient's own penalty integrated out.

    penalty² ~ Gamma(shape 0.1, rate 0.1),    coefficient ~ Laplace(0, 1 / penalty)

`xp` is NumPy or `pytensor.tensor`.
"""

import math
from typing import Any

import numpy as np

SHAPE = RATE = 0.1

# A double-exponential rule, in units that shrink as the coefficient grows, so that it serves all.
_SPACING = 0.2
_GRID = np.arange(-15, 17) * _SPACING
_NODES = np.exp(_GRID - np.exp(-_GRID))
_WEIGHTS = _SPACING * (1 + np.exp(-_GRID)) * _NODES ** (2 * SHAPE + 1)
_WIDTH = 0.8


def _integrand(coefficient: Any, xp: Any) -> tuple[Any, Any]:
    size = xp.abs(coefficient)[..., None]
    penalty = _NODES / (size + _WIDTH)
    return penalty, _WEIGHTS * xp.exp(-penalty * (RATE * penalty + size))


def log_density(coefficient: Any, xp: Any = np) -> Any:
    total = _integrand(coefficient, xp)[1].sum(axis=-1)
    units = (2 * SHAPE + 1) * xp.log(xp.abs(coefficient) + _WIDTH)
    return SHAPE * math.log(RATE) - math.lgamma(SHAPE) + xp.log(total) - units


def mean_penalty(coefficient: np.ndarray) -> np.ndarray:
    """The penalty's expectation, given the coefficient."""
    penalty, weights = _integrand(coefficient, np)
    return (penalty * weights).sum(axis=-1) / weights.sum(axis=-1)


def draw(scale: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
    penalty = np.sqrt(rng.gamma(SHAPE, 1 / RATE, size or np.shape(scale)))
    return rng.laplace(0, scale / penalty)
