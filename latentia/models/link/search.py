"""Finding the peak of a likelihood, with or without a penalty."""

import functools
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import Bounds

from latentia.data.design import Design
from latentia.inference.coefficients import SLOPE_WIDTH
from latentia.models.link.likelihood import Likelihood
from latentia.numerics.optimize import Objective, maximise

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


@dataclass(frozen=True)
class Search:
    likelihood: Likelihood
    design: Design

    def with_curve(self, kind: str) -> "Search":
        curve = replace(self.likelihood.curve, kind=kind)
        return Search(replace(self.likelihood, curve=curve), self.design)

    @functools.cached_property
    def axes(self) -> np.ndarray:
        """Moves of a point that are alike in their effect, one a column."""
        level = np.eye(1, int(self.design.has_intercept))
        return block_diag(level, self.design.whitener, np.eye(self.likelihood.curve.size))

    @property
    def start(self) -> np.ndarray:
        start = np.zeros(len(self.axes))
        start[0] = self.likelihood.curve.origin * self.design.has_intercept
        return start

    def ridge(self, on_coefficients: bool, curve_width: float | None = None) -> np.ndarray:
        """The precisions of a penalty that is weak, yet keeps every estimate finite."""
        curve = self.likelihood.curve
        widths = curve.base.unit * np.append(_LEVEL_WIDTH, SLOPE_WIDTH / self.design.scale)
        own = np.full(curve.size, curve_width or _CURVE_WIDTHS[curve.kind])
        return np.append(on_coefficients * widths**-2, own**-2)

    def climb(
        self,
        start: np.ndarray,
        ridge: np.ndarray | None = None,
        hold_curve: bool = False,
        objective: Objective | None = None,
    ) -> Peak:
        """`ridge` draws the point towards `self.start`. `objective` replaces the likelihood."""
        likelihood, curve, centre = self.likelihood, self.likelihood.curve, self.start
        precision = np.zeros(len(start)) if ridge is None else ridge
        axes = self.axes[:, : self.axes.shape[1] - curve.size * hold_curve]

        def height(z: np.ndarray) -> tuple[float, np.ndarray]:
            point = start + axes @ z
            value, gradient = (objective or likelihood)(point)
            pull = precision * (point - centre)
            return value - pull @ (point - centre) / 2, (gradient - pull) @ axes

        def curvature(z: np.ndarray) -> np.ndarray:
            return axes.T @ (likelihood.curvature(start + axes @ z) + np.diag(precision)) @ axes

        low, high = np.full((2, axes.shape[1]), [[-np.inf], [np.inf]])
        if curve.kind == "power" and not hold_curve:
            low[-1], high[-1] = -EDGE - start[-1], EDGE - start[-1]
        # A sum over many trials cannot show a gain that is below its rounding error.
        tolerance = 1e-9 + 1e-13 * likelihood.trials.sum()
        with np.errstate(over="ignore", invalid="ignore"):
            top = maximise(height, np.zeros(len(low)), Bounds(low, high), tolerance, curvature)
        whole = top.information if top.free.all() and not hold_curve else None
        return Peak(start + axes @ top.point, top.value, whole, top.converged)

    def steadied(self) -> Peak:
        """A fit under the weak penalty, for other steps to start from."""
        return self.climb(self.start, self.ridge(on_coefficients=True))

    def along_axes(self, information: np.ndarray) -> np.ndarray:
        return self.axes.T @ information @ self.axes

    def errors(self, curvature: np.ndarray) -> np.ndarray:
        """Independent moves of the point with variance 1, from the curvature along the axes."""
        return independent_errors(curvature) @ self.axes.T

    def about_the_curve(self, curvature: np.ndarray) -> np.ndarray:
        """The information on the curve's parameters that is left once coefficients are fitted."""
        size = len(curvature) - self.likelihood.curve.size
        shared = independent_errors(curvature[:size, :size]) @ curvature[:size, size:]
        return curvature[size:, size:] - shared.T @ shared


def independent_errors(curvature: np.ndarray) -> np.ndarray:
    """A matrix E with E'E the inverse of the curvature. A flat direction gets a vast error."""
    sizes = np.sqrt(np.maximum(np.nan_to_num(np.diag(curvature)), 1e-100))
    values, vectors = np.linalg.eigh(np.nan_to_num(curvature / np.outer(sizes, sizes)))
    return (vectors / np.sqrt(np.maximum(values, _FLATTEST))).T / sizes
