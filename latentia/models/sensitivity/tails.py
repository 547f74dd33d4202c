"""What to do when few rows lie beyond the quantile.

A bound is then a sum of a few large jumps. A sample that happens to lack them has both a narrow
bound and a small standard error, so intervals are widened by the size of one more jump.
"""

import numpy as np

from latentia.data.units import effective_size
from latentia.models.sensitivity.grid import Side
from latentia.models.sensitivity.study import Study

FEWEST_BEYOND = 1.0
"""With fewer effective rows than this expected beyond the quantile, there is no interval."""
SKEW = 2.0
"""A sample that lacks a long tail's largest values shows too little of its skew, by about this."""
_ROWS_FOR_THE_EXCESS = 10


def one_more_jump(
    study: Study, weights: np.ndarray, exposure: np.ndarray, residuals: np.ndarray, side: Side
) -> tuple[float, bool]:
    """Its size, and whether the tail is too thin even so.

    `weights` are one arm's, as they stand for the other arm, and `exposure` is `bias_by_row`'s.
    """
    rows = weights > 0
    if not exposure[rows].any():
        return 0.0, False
    # Heavy rows are the likelier to be missed, in proportion to their weight.
    exposed, level = weights * (exposure > 0), np.broadcast_to(side.level, rows.shape)
    jump = float(exposure @ exposed**2 / exposed.sum())
    share = float(np.average(np.minimum(level, 1 - level), weights=exposed))
    if study.is_binary:
        # A limit moves by about four jumps, and a probability has only so far to go.
        return min(jump, float(exposure @ exposed) * share / 4), False
    outwards = residuals * (1 if np.average(level, weights=weights) > 0.5 else -1)
    count = int(np.clip(share * rows.sum(), _ROWS_FOR_THE_EXCESS, rows.sum() - 1))
    excess = np.maximum(outwards - np.partition(outwards[rows], -count - 1)[-count - 1], 0) * rows
    # In clusters, jumps come several at a time.
    together = study.units.design_effect(rows * (excess - excess[rows].mean()))
    # Under an exponential tail, a jump picked in proportion to its size has twice the mean excess.
    size = jump * together * 2 * excess.sum() / count
    return size, effective_size(weights) * share < FEWEST_BEYOND


def widen(biases: np.ndarray, jumps: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Spread draws of a bias as far as `Wald` moves its outer limit. Mean and sign are kept."""
    extra = 2 * jumps * (biases.std(axis=0) + jumps)
    variance = np.log1p(extra / np.maximum(biases.mean(axis=0) ** 2, jumps**2 + 1e-300))
    return biases * np.exp(np.sqrt(variance) * normals - variance / 2)


def skew(draws: np.ndarray, leans: np.ndarray) -> np.ndarray:
    """Stretch draws on a skewed outcome's long side, about as far as `Wald` moves its limit."""
    centre, spread = draws.mean(axis=0), np.maximum(draws.std(axis=0), 1e-300)
    bend = np.clip((2 * SKEW - 1) * leans / 4, -spread / 2, spread / 2)
    beyond = np.maximum(np.sign(leans) * (draws - centre) / spread, 0) ** 2
    return draws + bend * (beyond - beyond.mean(axis=0))
