"""From draws of the working models to draws of the bounds, by the one-step correction.

Each draw averages the doubly robust terms of its own working models under fresh Bayesian-bootstrap
weights. The same weights serve both arms and the whole grid, so contrasts are taken draw by draw.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, gammaln, ndtr, ndtri, stdtrit

from latentia.data.units import studentise
from latentia.models.sensitivity.bounds import OUTWARDS, Draws, contrasts, spread_flags
from latentia.models.sensitivity.grid import Grid, Number
from latentia.models.sensitivity.kernels import (
    Law,
    bias_by_draw,
    bias_by_row,
    odds_of_the_other_arm,
    probabilities,
    weigh,
)
from latentia.models.sensitivity.study import ARMS, Study
from latentia.models.sensitivity.tails import one_more_jump, skew, widen
from latentia.numerics.threads import in_threads

_NUMBERS_A_BLOCK = 2**17
_LEVELS = 33


def standard_tail(level: Number, nu: np.ndarray | None) -> tuple[Number, Number]:
    """The quantile and expected check loss of a standard normal, or of a Student t for each ν."""
    if nu is None:
        z = ndtri(level)
        return z, np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    if np.size(level) > _LEVELS:
        # Student's quantile is slow, and smooth in the normal one.
        normal = ndtri(level)
        knots = np.linspace(normal.min(), normal.max(), _LEVELS)
        z = np.array([np.interp(normal, knots, row) for row in stdtrit(nu, ndtr(knots))])
    else:
        z = stdtrit(nu, level)
    log_density = gammaln((nu + 1) / 2) - gammaln(nu / 2) - (nu + 1) / 2 * np.log1p(z**2 / nu)
    return z, np.exp(log_density) / np.sqrt(nu * np.pi) * (nu + z**2) / (nu - 1)


@dataclass(frozen=True)
class WorkingModels:
    study: Study
    values: Mapping[str, np.ndarray]
    """The parameters, each with a leading axis of draws."""

    def take(self, pick: Callable[[np.ndarray], np.ndarray]) -> "WorkingModels":
        return WorkingModels(self.study, {name: pick(x) for name, x in self.values.items()})

    def _predictor(self, intercept: str, slope: str) -> np.ndarray:
        level, scale = self.values[intercept], self.study.design.scale
        if slope not in self.values:
            return np.repeat(level[:, None], len(self.study.y), axis=1)
        return np.column_stack([level, self.values[slope] * scale]) @ self.study.matrix

    @functools.cached_property
    def logit(self) -> np.ndarray:
        return self._predictor("treatment_intercept", "treatment_slope")

    @functools.cached_property
    def odds(self) -> np.ndarray:
        """Each row's, of being in the arm that it is not in."""
        return odds_of_the_other_arm(self.logit, self.study.treated)

    def outcome(self, arm: str) -> tuple[np.ndarray, Callable[[Number], Law]]:
        """The mean, and the law at any quantile level."""
        mean = self._predictor(f"{arm}_intercept", f"{arm}_slope")
        if self.study.is_binary:
            p = probabilities(mean)
            return p, lambda _: Law(p)
        if f"{arm}_scale_slope" in self.values:
            scale = np.exp(self._predictor(f"{arm}_log_sigma", f"{arm}_scale_slope"))
        else:
            scale = np.exp(self.values[f"{arm}_log_sigma"])[:, None].repeat(mean.shape[1], axis=1)
        log_nu = self.values.get(f"{arm}_log_nu")
        nu = None if log_nu is None else 1 + np.exp(log_nu[:, None])
        return mean, lambda level: Law(mean, scale, *standard_tail(level, nu))


@dataclass(frozen=True)
class Correction:
    models: WorkingModels
    seed: int
    is_corrected: bool
    """If not, the bounds are the working models' own, which cover far too rarely."""

    @functools.cached_property
    def centre(self) -> WorkingModels:
        return self.models.take(lambda x: x.mean(axis=0, keepdims=True))

    def guard(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """By Λ, δ and the ends of mu1 and mu0: one more jump, and whether the tail is too thin."""
        study, centre = self.models.study, self.centre
        found = np.zeros((2, len(grid.lambdas), len(grid.deltas), 4))
        for a, (arm, treated) in enumerate(ARMS.items()):
            (mean,), law_at = centre.outcome(arm)
            weights = centre.odds[0] * study.rows(treated) * study.units.weights
            weights *= study.units.mean(study.rows(not treated)) / weights.sum()
            for i, strength in enumerate(grid.lambdas):
                for b, sign in enumerate(OUTWARDS):
                    sides, mix = grid.sides(strength, treated, sign)
                    exposures = (bias_by_row(study.y, law_at(s.level), s)[2] for s in sides)
                    pairs = [
                        one_more_jump(study, weights, exposure, study.y - mean, side)
                        for exposure, side in zip(exposures, sides, strict=True)
                    ]
                    found[:, i, :, 2 * a + b] = np.transpose(pairs) @ mix
        return found[0] * self.is_corrected, found[1] > 0

    @functools.cached_property
    def _leans(self) -> np.ndarray:
        """Those of mu1 and mu0 with no confounding."""
        study, centre = self.models.study, self.centre
        terms = [
            study.rows(treated) * (1 + centre.odds[0]) * (study.y - centre.outcome(arm)[0][0])
            for arm, treated in ARMS.items()
        ]
        return study.units.lean(np.array(terms)) * self.is_corrected

    def thin(self, grid: Grid) -> np.ndarray:
        return spread_flags(self.guard(grid)[1], self.models.study.has_ratio)

    def bounds(self, grid: Grid) -> Draws:
        study, (jumps, thin) = self.models.study, self.guard(grid)
        count, size = (
            len(self.models.values["treatment_intercept"]),
            max(4, _NUMBERS_A_BLOCK // len(study.y)),
        )
        sides = {
            (i, treated, sign): grid.sides(strength, treated, sign)
            for i, strength in enumerate(grid.lambdas)
            for treated in ARMS.values()
            for sign in OUTWARDS
        }

        observed = np.column_stack([study.y, study.treated])

        def block(start: int) -> tuple[np.ndarray, np.ndarray]:
            models = self.models.take(lambda x: x[start : start + size])
            rng = np.random.default_rng([self.seed, start])
            shares = study.units.resample(rng, len(models.logit))
            centres, biases = np.empty((len(shares), 6)), np.empty((len(shares), *jumps.shape))
            centres[:, 4:] = shares @ observed
            for a, (arm, treated) in enumerate(ARMS.items()):
                mean, law_at = models.outcome(arm)
                inside, outside, centre = self._weigh(models, shares, treated, mean)
                centres[:, 2 * a : 2 * a + 2] = centre[:, None]
                for i, b in np.ndindex(len(grid.lambdas), 2):
                    own, mix = sides[i, treated, OUTWARDS[b]]
                    law = law_at(own[0].level)
                    each = [
                        0 * centre if s.is_null else bias_by_draw(study.y, law, s, inside, outside)
                        for s in own
                    ]
                    biases[:, i, :, 2 * a + b] = np.transpose(each) @ mix
            return centres, biases

        blocks = in_threads(block, range(0, count, size))
        centres, biases = (np.concatenate(each) for each in zip(*blocks, strict=True))
        centres[:, :4] = skew(centres[:, :4], np.repeat(self._leans, 2))
        rng = np.random.default_rng([self.seed, count])
        parts = np.tile(centres[:, None, None], (1, *jumps.shape[:2], 1))
        parts[..., :4] += np.tile(OUTWARDS, 2) * widen(
            biases, jumps, rng.normal(size=(count, 1, 1, 4))
        )
        parts = studentise(parts, study.effective_count(self.centre.odds[0]), rng)
        draws = np.moveaxis(contrasts(parts, study.has_ratio), 0, 1)
        return Draws(draws, spread_flags(thin, study.has_ratio))

    def _weigh(
        self, models: WorkingModels, shares: np.ndarray, treated: bool, mean: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weights on residuals and on expectations, and the mean with no confounding."""
        rows, y = models.study.rows(treated), models.study.y
        if not self.is_corrected:
            other = expit(-models.logit if treated else models.logit)
            return 0 * shares, shares * other, np.vecdot(shares, mean)
        return weigh(shares, models.odds, mean, y, rows)
