"""The inner step of every lasso."""

import numpy as np

from latentia.numerics.jit import kernel


@kernel
def descend(
    curvature: np.ndarray,
    gradient: np.ndarray,
    point: np.ndarray,
    costs: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """The peak of a quadratic less Σ cost |coefficient|, by coordinate descent."""
    best, slope = point.copy(), gradient.copy()
    for _ in range(20_000):
        gained = 0.0
        for j in range(best.size):
            pull, stiffness = slope[j] + curvature[j, j] * best[j], max(curvature[j, j], 1e-100)
            new = np.sign(pull) * max(abs(pull) - costs[j], 0.0) / stiffness
            move, best[j] = new - best[j], new
            gained += stiffness * move * move
            for k in range(best.size if move else 0):
                slope[k] -= curvature[j, k] * move
        if gained < tolerance:
            break
    return best
