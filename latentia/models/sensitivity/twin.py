"""From each arm's working models to doubly robust bounds, with errors from their influence."""

import abc
from collections.abc import Sequence

import numpy as np

from latentia.inference.classical import COMPLEX_STEP
from latentia.models.sensitivity.bounds import OUTWARDS, Wald, contrasts, spread_flags
from latentia.models.sensitivity.grid import Grid, Number, Setting, Side
from latentia.models.sensitivity.kernels import Law, bias_by_row
from latentia.models.sensitivity.study import Study
from latentia.models.sensitivity.tails import SKEW, one_more_jump
from latentia.numerics.threads import in_threads


class Arm(abc.ABC):
    """One arm's working models, which stand in for what the other arm's rows would have had."""

    odds: np.ndarray
    """The odds of being in the other arm, for this arm's rows, and 0 for the rest."""
    mean: np.ndarray
    """The outcome's, for every row."""
    guards_tails = False
    """Whether intervals widen in a thin tail, and are declined in a very thin one."""

    def __init__(self, study: Study, treated: bool) -> None:
        self.study, self.treated, self.rows = study, treated, study.rows(treated)

    @abc.abstractmethod
    def law(self, level: Number) -> tuple[Law, int]:
        """The outcome's law, and how many coefficients its quantile fitted to these very rows."""

    def adjust(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What a last regression finds in some residuals, and what is left to count as noise."""
        return 0 * residuals, residuals

    def impute(self, observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Each row's term in the other arm's total of something seen only in this arm."""
        residuals = np.where(self.rows, observed - expected, 0)
        fitted, noise = self.adjust(residuals)
        terms = self.odds * noise + ~self.rows * (expected + fitted)
        return terms + self.study.units.mean(self.odds * (residuals - fitted - noise))

    def unconfounded(self) -> np.ndarray:
        """Each row's term in the mean of this potential outcome."""
        return self.rows * self.study.y + self.impute(self.study.y, self.mean)

    def bias(self, law: Law, side: Side) -> tuple[np.ndarray, np.ndarray]:
        """Each row's term in the worst-case bias, and its exposure to the tail."""
        observed, expected, exposure = bias_by_row(self.study.y, law, side)
        return self.impute(observed, expected), exposure


# The paper's quantile is too narrow with fewer rows than this beyond it for each coefficient.
FEWEST_FOR_A_COEFFICIENT = 10


def _one_end(arm: Arm, grid: Grid, strength: Setting, sign: int) -> tuple[np.ndarray, ...]:
    """One bound's bias terms by side and row, how each δ mixes those, and its jumps and flags."""
    study, (sides, mix) = arm.study, grid.sides(strength, arm.treated, sign)
    terms, jumps, thin = np.zeros((len(sides), len(study.y))), *np.zeros((2, len(sides)))
    if not all(side.is_null for side in sides):
        level = sides[0].level
        law, fitted = arm.law(level) if sides[0].is_sharp else (Law(arm.mean), 0)
        beyond = (np.minimum(level, 1 - level) * arm.rows).sum()
        for i, side in enumerate(sides):
            terms[i], exposure = arm.bias(law, side)
            thin[i] = beyond < FEWEST_FOR_A_COEFFICIENT * fitted
            if arm.guards_tails:
                weights = arm.odds * study.units.weights
                jumps[i], thin[i] = one_more_jump(
                    study, weights, exposure, study.y - law.mean, side
                )
    return sign * terms, mix, jumps @ mix, thin @ mix > 0


def _degrees_of_freedom(arms: Sequence[Arm]) -> float:
    """The paper's intervals are normal ones."""
    study = arms[0].study
    if study.units.cluster is None and not arms[0].guards_tails:
        return np.inf
    return max(study.effective_count(arms[0].odds + arms[1].odds) - 1, 2)


def estimate(arms: Sequence[Arm], grid: Grid) -> Wald:
    """`arms` has the treated first."""
    study, cells = arms[0].study, []
    centres, known = [arm.unconfounded() for arm in arms], [study.y, study.treated]
    jobs = [(arm, int(sign)) for arm in arms for sign in OUTWARDS]
    for strength in grid.lambdas:
        ends = list(in_threads(lambda job, at=strength: _one_end(job[0], grid, at, job[1]), jobs))  # type: ignore[misc]
        for j in range(len(grid.deltas)):
            bounds = [
                centres[k // 2] + mix[:, j] @ terms for k, (terms, mix, *_) in enumerate(ends)
            ]
            rows = np.array(bounds + known)
            outwards, thin = (np.array([end[k][j] for end in ends]) for k in (2, 3))
            leans = SKEW * study.units.lean(rows[:4]) * arms[0].guards_tails
            jumps = [
                np.maximum(way * leans, outwards * (np.tile(OUTWARDS, 2) == way))
                for way in OUTWARDS
            ]
            cells.append((study.units.mean(rows), study.units.covariance(rows), jumps, thin))

    shape = len(grid.lambdas), len(grid.deltas)
    parts, covariance, jump, flags = (
        np.reshape(each, (*shape, *np.shape(each[0]))) for each in zip(*cells, strict=True)
    )
    moved = contrasts(parts[..., None, :] + 1j * COMPLEX_STEP * np.eye(6), study.has_ratio)
    values, slopes = contrasts(parts, study.has_ratio), moved.imag / COMPLEX_STEP
    variance = np.einsum("qldie,ldij,qldje->qlde", slopes, covariance, slopes)
    rising, (down, up) = slopes[..., :4, :], np.moveaxis(jump, 2, 0)[..., None]
    return Wald(
        values,
        np.sqrt(np.maximum(variance, 0)) + 0 * values,
        np.maximum(rising * down, -rising * up).max(axis=-2),
        np.maximum(rising * up, -rising * down).max(axis=-2),
        spread_flags(flags, study.has_ratio),
        _degrees_of_freedom(arms),
        arms[0].guards_tails,
    )
