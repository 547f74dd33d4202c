"""The curve from the predictor to the probability: a usual link, a power of one, or a spline."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from latentia.inference.binomial import formulas, kernels
from latentia.inference.classical import COMPLEX_STEP
from latentia.numerics.links import Link

LOG_ALPHA, STEP, ROUGHNESS = "log_alpha", "link_step", "link_roughness"
KNOTS = 8

_KINDS = {
    "fixed": (formulas.FIXED, None, 0),
    "power": (formulas.POWER, LOG_ALPHA, 1),
    "spline": (formulas.SPLINE, STEP, KNOTS - 1),
}


@dataclass(frozen=True)
class Curve:
    """Its parameters are log α, or the steps in the log of the spline's slope from knot to knot."""

    base: Link
    reverse: bool
    rate: float
    """The share of events, at which every curve agrees with its base in value and slope."""
    kind: str = "fixed"
    span: tuple[float, float] = (0.0, 1.0)
    """The first and last knots of a spline."""

    @property
    def parameter(self) -> str | None:
        return _KINDS[self.kind][1]

    @property
    def size(self) -> int:
        return _KINDS[self.kind][2]

    @property
    def sign(self) -> int:
        return -1 if self.reverse else 1

    @property
    def base_name(self) -> str:
        return "log-log" if self.reverse and self.base.name == "cloglog" else self.base.name

    @property
    def name(self) -> str:
        if self.kind == "spline":
            return f"spline {self.base_name}"
        if self.kind == "power":
            return "reversed " * self.reverse + f"power {self.base.name}"
        return self.base_name

    @property
    def _raised_rate(self) -> float:
        return 1 - self.rate if self.reverse else self.rate

    @functools.cached_property
    def origin(self) -> float:
        """The predictor at the base rate."""
        return self.sign * self.base.predictor(self._raised_rate)

    @functools.cached_property
    def form(self) -> np.ndarray:
        first, last = self.span
        numbers = self.origin, math.log(self._raised_rate), first, (last - first) / (KNOTS - 1)
        return np.array([self.base.code, _KINDS[self.kind][0], self.sign, *numbers])

    @property
    def rise_at_origin(self) -> np.ndarray:
        """How much of each step of the spline lies below the origin."""
        gaps = (self.origin - self.span[0]) / self.form[formulas.GAP]
        return np.clip(gaps - np.arange(self.size), 0, 1)

    def shapes(self, parameters: np.ndarray) -> np.ndarray:
        """What the kernels take in place of the parameters. Leading axes are kept."""
        shapes = bends(parameters, self.rise_at_origin) if self.kind == "spline" else parameters
        return np.array(shapes, order="C")

    def jacobian(self, parameters: np.ndarray) -> np.ndarray:
        """The change in the shape, by parameter and element."""
        return self.shapes(parameters + 1j * COMPLEX_STEP * np.eye(self.size)).imag / COMPLEX_STEP

    def evaluate(self, etas: np.ndarray, parameters: np.ndarray, want: int) -> np.ndarray:
        """One of `kernels.LOG_ODDS` and the like, by draw and row. Each draw has parameters."""
        result = np.array(etas, dtype=float, order="C")
        kernels.transform(result, self.shapes(parameters), self.form, want)
        return result

    def at(self, eta: Any, want: int, parameters: Any = ()) -> np.ndarray:
        """The same for one draw."""
        return self.evaluate(np.atleast_2d(eta), np.array([parameters], dtype=float), want)[0]

    def of(self, points: np.ndarray, matrix: np.ndarray, want: int) -> np.ndarray:
        """The same for the likelihood's points and some centred covariates."""
        result = points[:, 1 : 1 + len(matrix)] @ matrix
        result += points[:, :1]
        kernels.transform(result, self.shapes(points[:, 1 + len(matrix) :]), self.form, want)
        return result

    def log_powers(self, etas: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """The log of the α that makes F(η)^α the probability, by draw and row."""

        def log_of_minus_log(log_odds: np.ndarray) -> np.ndarray:
            near = np.minimum(self.sign * log_odds, 40)
            return np.log(np.logaddexp(0, -near)) - (self.sign * log_odds - near)

        usual = replace(self, kind="fixed").evaluate(etas, parameters[:, :0], kernels.LOG_ODDS)
        own = self.evaluate(etas, parameters, kernels.LOG_ODDS)
        return log_of_minus_log(own) - log_of_minus_log(usual)


def bends(steps: Any, rise_at_origin: Any, xp: Any = np) -> Any:
    """The changes in a spline's slope, scaled to a slope of 1 at the origin."""
    log_slopes = xp.cumsum(steps, axis=-1)
    changes = xp.exp(log_slopes) - xp.exp(log_slopes - steps)
    return changes / (1 + (changes * rise_at_origin).sum(axis=-1, keepdims=True))
