"""The coefficients of a regression: their priors, and the way back from centred covariates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from latentia.data.design import INTERCEPT, Design
from latentia.inference.priors import Parameter, Prior
from latentia.numerics.links import Link

LEVEL = "centred_intercept"


@dataclass(frozen=True)
class Coefficients:
    """`LEVEL` is the predictor at the average covariates, and `beta` is on the user's scale."""

    design: Design
    link: Link
    reports_intercept: bool

    @property
    def terms(self) -> list[str]:
        return [INTERCEPT] * self.reports_intercept + list(self.design.names)

    def default_priors(self, typical_level: float) -> dict[str, Prior]:
        """Weak priors that follow each covariate's scale. `typical_level` is in log odds."""
        unit = self.link.unit
        level = {LEVEL: Prior("Normal", (typical_level * unit, 3.0 * unit))}
        widths = zip(self.design.names, (2.5 * unit / self.design.scale).tolist(), strict=True)
        slopes = {name: Prior("Normal", (0.0, width)) for name, width in widths}
        return (level if self.design.has_intercept else {}) | slopes

    def parameters(self, priors: Mapping[str, Prior], level: float) -> list[Parameter]:
        """`level` is where to start the predictor."""
        names, unit = self.design.names, self.link.unit
        parameters = []
        for name in (INTERCEPT, LEVEL):
            if name in priors:
                parameters.append(Parameter(name, [priors[name]], [level], [unit]))
        if names:
            own, zeros = [priors[name] for name in names], np.zeros(len(names))
            parameters.append(Parameter("slope", own, zeros, unit / self.design.scale, "covariate"))
        return parameters

    def declare(self, free: Mapping[str, Any]) -> tuple[Any, Any]:
        """Add `beta` to the open PyMC model. Returns the level, as a vector, and the slopes."""
        import pymc as pm
        import pytensor.tensor as pt

        slopes = free.get("slope", pt.zeros(0))
        shift = (pm.Data("covariate_mean", self.design.centre) * slopes).sum()
        if INTERCEPT in free:
            level = pm.Deterministic(LEVEL, free[INTERCEPT] + shift)
        else:
            level = free.get(LEVEL, pt.zeros(()))
        if self.terms:
            parts = [(level - shift)[None]] * self.reports_intercept + [slopes]
            pm.Deterministic("beta", pt.concatenate(parts), dims="term")
        return level[None], slopes

    def to_user_scale(self, level: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """`beta`, from the level and the slopes. Leading axes are kept."""
        intercept = [(level - slopes @ self.design.centre)[..., None]]
        return np.concatenate(intercept * self.reports_intercept + [slopes], axis=-1)

    def split(self, values: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Draws of the level and of the slopes."""
        draws = len(next(iter(values.values())))
        beta = values.get("beta", np.empty((draws, 0)))
        return values.get(LEVEL, np.zeros(draws)), beta[:, int(self.reports_intercept) :]
