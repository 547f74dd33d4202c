"""Maximising a smooth function from its gradient, and measuring its curvature there.

Callers scale their parameters so that a step of 1 in any of them is a large but sane move.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import Bounds, lsq_linear, minimize

type Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""A point gives the value and the gradient."""
type Curvature = Callable[[np.ndarray], np.ndarray]
"""A point gives minus the Hessian, or something close to it."""

_DIFFERENCE = 1e-5
_AT_BOUND = 1e-11
_FLATTEST = 1e-9


@dataclass(frozen=True)
class Optimum:
    point: np.ndarray
    value: float
    free: np.ndarray
    """Which parameters are not held at a bound."""
    information: np.ndarray
    """Minus the Hessian in the free parameters."""
    converged: bool
    last_step: np.ndarray
    """The Newton step that was too small to be worth another evaluation."""


def _unbounded(size: int) -> Bounds:
    return Bounds(np.full(size, -np.inf), np.full(size, np.inf))


def information(
    objective: Objective,
    point: np.ndarray,
    free: np.ndarray | None = None,
    bounds: Bounds | None = None,
    step: float = _DIFFERENCE,
) -> np.ndarray:
    """Minus the Hessian, by differences of the gradient that stay within the bounds."""
    free = np.ones(len(point), dtype=bool) if free is None else free
    bounds, rows = bounds or _unbounded(len(point)), []
    for j in np.flatnonzero(free):
        above, below = point.copy(), point.copy()
        above[j] = min(point[j] + step, bounds.ub[j])
        below[j] = max(point[j] - step, bounds.lb[j])
        rows.append((objective(below)[1] - objective(above)[1])[free] / (above[j] - below[j]))
    matrix = np.reshape(rows, (len(rows), len(rows)))
    return (matrix + matrix.T) / 2


def inverse_root(curvature: np.ndarray, flattest: float) -> np.ndarray | None:
    """E with E'E the inverse, far sooner than by eigenvalues. None if one may be too flat."""
    if not curvature.size or (factor := lapack.dpotrf(curvature, lower=True))[1]:
        return None
    root = lapack.dtrtri(factor[0], lower=True)[0]
    return root if np.vdot(root, root) * flattest < 1 else None


def newton_step(
    curvature: np.ndarray, gradient: np.ndarray, lowest: np.ndarray, highest: np.ndarray
) -> np.ndarray:
    """The best step within bounds on a quadratic, bent downwards where it is not."""
    if (root := inverse_root(curvature, _FLATTEST)) is not None:
        step = root @ gradient @ root
        if ((lowest <= step) & (step <= highest)).all():
            return step
    values, vectors = np.linalg.eigh(curvature)
    roots = np.sqrt(np.maximum(abs(values), _FLATTEST))
    target = vectors.T @ gradient / roots
    step = vectors @ (target / roots)
    if ((lowest <= step) & (step <= highest)).all():
        return step
    return lsq_linear((vectors * roots).T, target, (lowest, highest), method="bvls", tol=1e-14).x


def maximise(
    objective: Objective,
    start: np.ndarray,
    bounds: Bounds | None = None,
    tolerance: float = 1e-10,
    measure: Curvature | None = None,
) -> Optimum:
    """L-BFGS-B gets close; Newton steps finish, until they promise a gain under `tolerance`."""
    bounds = bounds or _unbounded(len(start))
    return polish(
        objective, get_close(objective, start, bounds), bounds, tolerance, measure=measure
    )


def get_close(
    objective: Objective, start: np.ndarray, bounds: Bounds | None = None, gain: float = 1e-11
) -> np.ndarray:
    """L-BFGS-B, until a step gains less than this share of the value."""

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(point)
        usable = np.isfinite(value) and np.isfinite(gradient).all()
        return (-value, -gradient) if usable else (1e30, np.zeros_like(point))

    options = {"maxcor": 30, "ftol": gain, "gtol": 1e-6, "maxiter": 500}
    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def remeasured(objective: Objective, optimum: Optimum, room: Bounds | None) -> Optimum:
    """With the curvature also in parameters that sit at a bound which `room` does not have."""
    if room is None or optimum.free.all():
        return optimum
    return replace(polish(objective, optimum.point, room, 0, steps=0), converged=optimum.converged)


def approach(
    objective: Objective, point: np.ndarray, curvature: float, tolerance: float, steps: int = 30
) -> np.ndarray:
    """BFGS steps on a concave function whose curvature starts out alike in every direction.

    Knowing that curvature, it needs fewer gradients than `maximise`, and less time between them.
    """
    # The inverse curvature is learnt + unexplored / curvature, so that the last can be revised.
    learnt, unexplored = both = np.multiply.outer([0.0, 1.0], np.eye(len(point)))
    value, gradient = objective(point)
    step = gradient / curvature
    for _ in range(steps):
        if gradient @ step / 2 < tolerance:
            break
        new_value, new_gradient = objective(point + step)
        if not new_value > value:
            step /= 4
            continue
        fall = gradient - new_gradient
        point, value, gradient = point + step, new_value, new_gradient
        if (bend := step @ fall) > 0:
            both -= (both @ fall)[:, :, None] * (step / bend)
            both -= (step / bend)[:, None] * (fall @ both)[:, None]
            learnt += step[:, None] * (step / bend)
            curvature = fall @ fall / bend
        step = learnt @ gradient + unexplored @ gradient / curvature
    return point


def _onwards(
    objective: Objective,
    point: np.ndarray,
    height: tuple[float, np.ndarray],
    curvature: np.ndarray,
    free: np.ndarray,
    bounds: Bounds,
) -> tuple[np.ndarray, float, np.ndarray]:
    """More steps on an old curvature while they gain, since a new one costs many gradients."""
    for _ in range(len(curvature) // 10):
        candidate, room = point.copy(), ((bounds.lb - point)[free], (bounds.ub - point)[free])
        candidate[free] += newton_step(curvature, height[1][free], *room)
        new = objective(candidate := np.clip(candidate, bounds.lb, bounds.ub))
        if not (new[0] > height[0] and np.isfinite(new[1]).all()):
            break
        point, height = candidate, new
    return point, *height


def polish(
    objective: Objective,
    point: np.ndarray,
    bounds: Bounds,
    tolerance: float,
    steps: int = 100,
    measure: Curvature | None = None,
) -> Optimum:
    """Newton steps within the bounds. With `steps=0`, only measures the curvature at `point`.

    Without `measure`, the curvature comes from differences of the gradient.
    """
    value, gradient = objective(point)
    for remaining in range(steps, -1, -1):
        low, high = point - bounds.lb < _AT_BOUND, bounds.ub - point < _AT_BOUND
        free = ~((low & (gradient <= 0)) | (high & (gradient >= 0)))
        if measure:
            curvature = measure(point)[np.ix_(free, free)]
        else:
            curvature = information(objective, point, free, bounds)
        if not np.isfinite(curvature).all():
            return Optimum(point, value, free, curvature, False, 0 * point)
        step = np.zeros_like(point)
        room = (bounds.lb - point)[free], (bounds.ub - point)[free]
        step[free] = newton_step(curvature, gradient[free], *room)
        promised = gradient @ step / 2
        if promised < tolerance or not remaining:
            break
        for length in 0.5 ** np.arange(30):
            candidate = np.clip(point + length * step, bounds.lb, bounds.ub)
            new_value, new_gradient = objective(candidate)
            if new_value > value and np.isfinite(new_gradient).all():
                point, value, gradient = candidate, new_value, new_gradient
                break
        else:
            break
        if not measure and length == 1:
            point, value, gradient = _onwards(
                objective, point, (value, gradient), curvature, free, bounds
            )
    # A sum of many terms cannot show a gain that is below its own rounding error.
    return Optimum(point, value, free, curvature, bool(promised < max(tolerance, 1e-5)), step)
