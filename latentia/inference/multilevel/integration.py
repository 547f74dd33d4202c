"""The likelihood with the effects integrated out by Laplace's method, and its gradient.

Nothing is divided by a variance, so that one may be exactly 0.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds

from latentia.data.varying import RandomDesign, Varying
from latentia.inference.multilevel.arrow import Covariance, Information
from latentia.inference.multilevel.curvature import Curvature, Shifted
from latentia.numerics.optimize import get_close

type Conditional = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray, np.ndarray]]
"""From a point of the other parameters and an offset for each row, to what `Shifted` gives."""

_USUAL_SD = 0.5
_WEAK_RIDGE = 0.05
_SETTLED, _SLOW = 1e-19, 0.01
_MOST_STEPS = 60


@dataclass(frozen=True)
class Mode:
    """The likeliest effects, with a normal stand-in for the likelihood there."""

    effects: np.ndarray
    score: np.ndarray
    information: Information


@dataclass(frozen=True)
class Integral:
    value: float
    gradient: np.ndarray
    by_variance: np.ndarray
    mode: Mode
    covariance: Covariance
    """Of the effects, given all else."""


class Integration:
    """The random terms of one data set."""

    def __init__(
        self,
        design: RandomDesign,
        varying: Varying,
        group: np.ndarray | None,
        unit: float,
        blur: float = 0.0,
    ) -> None:
        self.design, self.varying, self.unit, self.blur = design, varying, unit, blur
        self.curvature = Curvature(varying, group, blur)

    def by_term(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.design.term_of, values)

    def _about(self, conditional: Conditional, point: np.ndarray, effects: np.ndarray) -> Shifted:
        offset = effects @ self.varying
        return lambda shift: conditional(point, offset + shift)

    def rough(
        self, conditional: Conditional, start: np.ndarray, bounds: Bounds
    ) -> tuple[np.ndarray, np.ndarray, Mode]:
        """A point, variances and mode that are near the estimates, and finite whatever the data."""
        size, sd = len(start), _USUAL_SD * self.unit

        def height(both: np.ndarray) -> tuple[float, np.ndarray]:
            away, effects = both[:size] - start, both[size:]
            value, gradient, scores = conditional(both[:size], effects @ self.varying)
            pulls = np.append(_WEAK_RIDGE * away, effects / sd**2)
            value -= pulls @ np.append(away, effects) / 2
            return value, np.append(gradient, self.varying @ scores) - pulls

        free = np.full(self.varying.size, np.inf)
        wider = Bounds(np.append(bounds.lb, -free), np.append(bounds.ub, free))
        with np.errstate(over="ignore", invalid="ignore"):  # a trial step may overshoot
            both = get_close(height, np.append(start, np.zeros(len(free))), wider, 1e-7)
        point, effects = both[:size], both[size:]
        measured = self.curvature.information(self._about(conditional, point, effects))
        covariance = measured.bent_down(np.full(len(free), sd**2))
        counted = covariance.information.diagonal() != 0
        squares = self.by_term(counted * (effects**2 + covariance.diagonal))
        variances = squares / self.by_term(counted).clip(min=1)
        return point, variances, Mode(effects, effects / sd**2, covariance.information)

    def _mode(
        self, conditional: Conditional, point: np.ndarray, variances: np.ndarray, near: Mode
    ) -> tuple[float, np.ndarray, Mode]:
        """Newton's method, on an old curvature while it serves. `held` is effects / variances."""
        covariance = near.information.bent_down(variances)
        pull = near.score + covariance.information @ near.effects
        effects = covariance @ pull
        held, promised = pull - covariance.information @ effects, np.inf

        def evaluate(effects: np.ndarray, held: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            value, gradient, scores = conditional(point, effects @ self.varying)
            return value - effects @ held / 2, gradient, self.varying @ scores

        height, gradient, score = evaluate(effects, held)
        for _ in range(_MOST_STEPS):
            before, promised = promised, (score - held) @ (covariance @ (score - held))
            if not promised > _SETTLED:
                break
            if promised > _SLOW * before:
                measured = self.curvature.information(self._about(conditional, point, effects))
                covariance = measured.bent_down(variances)
            step = covariance @ (score - held)
            change = score - held - covariance.information @ step
            for length in 0.5 ** np.arange(30):
                trial = effects + length * step, held + length * change
                if (result := evaluate(*trial))[0] > height - 1e-12 * abs(height):
                    (effects, held), (height, gradient, score) = trial, result
                    break
            else:
                break
        measured = self.curvature.information(self._about(conditional, point, effects))
        return height if promised < 1e-9 else np.nan, gradient, Mode(effects, score, measured)

    def __call__(
        self, conditional: Conditional, point: np.ndarray, variances: np.ndarray, near: Mode
    ) -> Integral:
        """`variances` are the terms'. The value is NaN where the effects have no peak."""
        own = variances[self.design.term_of]
        height, gradient, mode = self._mode(conditional, point, own, near)
        covariance = mode.information.covariance(own)
        if not np.isfinite(height + covariance.shrinkage):
            return Integral(np.nan, gradient * np.nan, variances * np.nan, mode, covariance)
        shifted = self._about(conditional, point, mode.effects)
        direct, by_row = self.curvature.sharpening(shifted, covariance)
        # The mode moves with the parameters, and the curvature with the mode.
        by_effect = self.varying @ by_row
        drift = covariance @ by_effect
        indirect = self.curvature.along(shifted, drift @ self.varying)[0]
        left, first, second = covariance.kept()
        kept = left.diagonal() - (first * second).sum(axis=0)
        by_variance = mode.score * (mode.score - by_effect + mode.information @ drift) - kept
        return Integral(
            height - covariance.shrinkage,
            gradient - (direct + indirect) / 2,
            self.by_term(by_variance) / 2,
            mode,
            covariance,
        )
