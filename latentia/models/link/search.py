"""Finding the peak of a likelihood, with or without a penalty."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import Bounds

from latentia.data.design import Design
from latentia.inference.binomial.likelihood import Likelihood
from latentia.inference.coefficients import SLOPE_WIDTH
from latentia.inference.multilevel.marginal import Fitted
from latentia.numerics.optimize import Objective, approach, inverse_root, maximise, polish

EDGE = 5.0
"""Beyond this log α, in either direction, the power link has all but reached its limit."""
_FLATTEST = 1e-12
_LEVEL_WIDTH = 10.0
_CURVE_WIDTHS = {"fixed": 1.0, "power": 1.0, "spline": 0.5}


@dataclass(frozen=True)
class Peak:
    point: np.ndarray
    value: float
    """With any penalty."""
    curvature: np.ndarray | None
    """Along the search's axes, with any penalty. None where a parameter is at a bound."""
    converged: bool
    sites: Fitted | None = None


@dataclass(frozen=True)
class Search:
    likelihood: Likelihood
    design: Design

    def with_curve(self, kind: str) -> Self:
        curve = replace(self.likelihood.curve, kind=kind)
        return replace(self, likelihood=replace(self.likelihood, curve=curve))

    @functools.cached_property
    def axes(self) -> np.ndarray:
        """Moves of a point that are alike in their effect, one a column."""
        size = self.likelihood.coefficients
        axes = np.eye(size + self.likelihood.curve.size)
        axes[1:size, 1:size] = self.design.whitener
        return axes[:, 1 - self.design.has_intercept :]

    @property
    def start(self) -> np.ndarray:
        start = np.zeros(len(self.axes))
        start[0] = self.likelihood.curve.origin * self.design.has_intercept
        return start

    @functools.cached_property
    def tolerance(self) -> float:
        """The gain in log-likelihood from a move of a few 1e-5 in the predictor, or less."""
        return min(1e-9 + 1e-10 * self.likelihood.trials.sum(), 1e-5)

    @property
    def _typical_curvature(self) -> float:
        """Along any axis, while the slopes are 0."""
        curve = self.likelihood.curve
        return self.likelihood.trials.sum() * curve.rate * (1 - curve.rate) / curve.base.unit**2

    def ridge(self, on_coefficients: bool, curve_width: float | None = None) -> np.ndarray:
        """The precisions of a penalty that is weak, yet keeps every estimate finite."""
        curve = self.likelihood.curve
        widths = curve.base.unit * np.append(
            _LEVEL_WIDTH * (1 + self.design.skew.sum()), SLOPE_WIDTH / self.design.scale
        )
        own = np.full(curve.size, curve_width or _CURVE_WIDTHS[curve.kind])
        return np.append(on_coefficients * widths**-2, own**-2)

    def penalised(
        self, point: np.ndarray, value: float, gradient: np.ndarray, ridge: np.ndarray | None
    ) -> tuple[float, np.ndarray]:
        if ridge is None:
            return value, gradient
        away = point - self.start
        return value - (ridge * away) @ away / 2, gradient - ridge * away

    def freedom(self, start: np.ndarray, hold_curve: bool) -> tuple[np.ndarray, Bounds]:
        """The axes to move along, and how far."""
        curve = self.likelihood.curve
        axes = self.axes[:, : self.axes.shape[1] - curve.size * hold_curve]
        low, high = np.full((2, axes.shape[1]), [[-np.inf], [np.inf]])
        if curve.kind == "power" and not hold_curve:
            low[-1], high[-1] = -EDGE - start[-1], EDGE - start[-1]
        return axes, Bounds(low, high)

    def climb(
        self,
        start: np.ndarray,
        ridge: np.ndarray | None = None,
        hold_curve: bool = False,
        objective: Objective | None = None,
    ) -> Peak:
        """`ridge` draws the point towards `self.start`. `objective` replaces the likelihood."""
        likelihood, curve = self.likelihood, self.likelihood.curve
        precision = np.zeros(len(start)) if ridge is None else ridge
        axes, bounds = self.freedom(start, hold_curve)

        @functools.lru_cache(1)
        def height_at(z: bytes) -> tuple[float, np.ndarray]:
            point = start + axes @ np.frombuffer(z)
            value, gradient = self.penalised(point, *(objective or likelihood)(point), ridge)
            return value, gradient @ axes

        def height(z: np.ndarray) -> tuple[float, np.ndarray]:
            """Each stage of the search starts at the point where the last one ended."""
            return height_at(z.tobytes())

        def curvature(z: np.ndarray) -> np.ndarray:
            return axes.T @ (likelihood.curvature(start + axes @ z) + np.diag(precision)) @ axes

        tolerance, zero = self.tolerance, np.zeros(axes.shape[1])
        with np.errstate(over="ignore", invalid="ignore"):
            if curve.kind == "fixed":
                near = approach(height, zero, self._typical_curvature, tolerance / 2)
                top = polish(height, near, bounds, tolerance, measure=curvature)
            else:
                top = maximise(height, zero, bounds, tolerance, curvature)
        whole = top.information if top.free.all() and not hold_curve else None
        z = top.point + top.last_step * (abs(top.last_step).max(initial=0) < 1e-3)
        return Peak(start + axes @ z, top.value, whole, top.converged)

    def steadied(self) -> Peak:
        """A fit under the weak penalty, for other steps to start from."""
        return self.climb(self.start, self.ridge(on_coefficients=True))

    def along_axes(self, information: np.ndarray) -> np.ndarray:
        return self.axes.T @ information @ self.axes

    def errors(self, curvature: np.ndarray) -> np.ndarray:
        """Independent moves of the point with variance 1, from the curvature along the axes.

        A curve that the curvature leaves out has none.
        """
        return independent_errors(curvature) @ self.axes.T[: len(curvature)]

    def expected_errors(self, point: np.ndarray, ridge: np.ndarray | None = None) -> np.ndarray:
        """The same from Fisher's information, with any penalty."""
        penalty = 0 if ridge is None else np.diag(ridge)
        return self.errors(self.along_axes(self.likelihood.information(point) + penalty))

    def about_the_curve(self, curvature: np.ndarray) -> np.ndarray:
        """The information on the curve's parameters that is left once coefficients are fitted."""
        size = len(curvature) - self.likelihood.curve.size
        shared = independent_errors(curvature[:size, :size]) @ curvature[:size, size:]
        return curvature[size:, size:] - shared.T @ shared


def independent_errors(curvature: np.ndarray) -> np.ndarray:
    """A matrix E with E'E the inverse of the curvature. A flat direction gets a vast error."""
    sizes = np.sqrt(np.fmin(np.fmax(curvature.diagonal(), 1e-100), 1e300))
    scaled = curvature / np.outer(sizes, sizes)
    if (root := inverse_root(scaled, _FLATTEST)) is not None:
        return root / sizes
    values, vectors = np.linalg.eigh(np.nan_to_num(scaled))
    return (vectors / np.sqrt(np.maximum(values, _FLATTEST))).T / sizes
