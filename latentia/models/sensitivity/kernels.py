"""The worst-case bias of one row, and the loops over rows that the twins and the posterior share.

A `Side` bounds the bias by the smaller of two expectations. The row's outcome gives an unbiased
observation of whichever the working model takes to be smaller. A wrong choice, like a wrong
quantile, can only widen the bound.
"""

from typing import NamedTuple

import numpy as np

from latentia.models.sensitivity.grid import Number, Side
from latentia.numerics.jit import kernel, reduction, scalar
from latentia.numerics.refits import expit
from latentia.numerics.special import clamp, exp, select

_CHUNK = 256


class Law(NamedTuple):
    """A working model of the outcome at one quantile level, by draw and row.

    The quantile is mean + scale z, and its expected check loss is scale times `loss`. Without a
    scale, the outcome is 0 or 1 and both follow from the mean.
    """

    mean: np.ndarray
    scale: np.ndarray | None = None
    z: Number = 0.0
    loss: Number = 0.0


@scalar
def _tail(
    binary: bool, mean: float, scale: float, z: float, loss: float, s: float
) -> tuple[float, float]:
    """The quantile, and its expected check loss."""
    likely = mean > 1 - s
    at_an_end = select(likely, 1.0, 0.0), select(likely, (1 - s) * (1 - mean), s * mean)
    return select(binary, at_an_end[0], mean + scale * z), select(
        binary, at_an_end[1], scale * loss
    )


@scalar
def _bias(
    y: float,
    mean: float,
    tail: tuple[float, float],
    s: float,
    side: tuple[float, float, float],
    sharp: bool,
) -> tuple[float, float, bool]:
    """Observed and expected, and whether they are those of the check loss."""
    (quantile, loss), (share, cap, slope) = tail, side
    check = (y - quantile) * select(y > quantile, s, s - 1)
    capped = cap + slope * mean
    by_loss = sharp & (share * loss <= capped)
    return (
        select(by_loss, share * check, cap + slope * y),
        select(by_loss, share * loss, capped),
        by_loss,
    )


@kernel
def _by_row(
    y: np.ndarray,
    mean: np.ndarray,
    scale: np.ndarray,
    tails: np.ndarray,
    side: np.ndarray,
    binary: bool,
    sharp: bool,
) -> np.ndarray:
    out = np.empty((3, y.size))
    for i in range(y.size):
        j, k = i * (side.shape[1] >= y.size), i * (tails.shape[2] >= y.size)
        s, m, limits = side[0, j], mean[0, i], (side[1, j], side[2, j], side[3, j])
        tail = _tail(binary, m, scale[0, i], tails[0, 0, k], tails[1, 0, k], s)
        out[0, i], out[1, i], by_loss = _bias(y[i], m, tail, s, limits, sharp)
        # A binary outcome has a tail only where its quantile is the likelier value.
        has_tail = by_loss and not (binary and (tail[0] > 0) == (s > 0.5))
        out[2, i] = has_tail * limits[0] * max(s, 1 - s)
    return out


@reduction
def _sum_chunk(
    y: np.ndarray,
    law: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    side: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    inside: np.ndarray,
    outside: np.ndarray,
    binary: bool,
    sharp: bool,
) -> float:
    (mean, scale, z, loss), (s, share, cap, slope), total = law, side, 0.0
    for i in range(y.size):
        tail = _tail(binary, mean[i], scale[i], z[i], loss[i], s[i])
        observed, expected, _ = _bias(
            y[i], mean[i], tail, s[i], (share[i], cap[i], slope[i]), sharp
        )
        total += inside[i] * (observed - expected) + outside[i] * expected
    return total


@kernel
def _by_draw(
    y: np.ndarray,
    mean: np.ndarray,
    scale: np.ndarray,
    tails: np.ndarray,
    side: np.ndarray,
    binary: bool,
    sharp: bool,
    inside: np.ndarray,
    outside: np.ndarray,
) -> np.ndarray:
    totals = np.zeros(len(mean))
    for d in range(len(mean)):
        for i in range(0, y.size, _CHUNK):
            j, k = i * (side.shape[1] >= y.size), i * (tails.shape[2] >= y.size)
            law = mean[d][i:], scale[d][i:], tails[0][d][k:], tails[1][d][k:]
            limits = side[0][j:], side[1][j:], side[2][j:], side[3][j:]
            weights = inside[d][i:], outside[d][i:]
            totals[d] += _sum_chunk(y[i : i + _CHUNK], law, limits, *weights, binary, sharp)
    return totals


@kernel
def probabilities(logit: np.ndarray) -> np.ndarray:
    p = np.empty(logit.shape)
    for d in range(len(logit)):
        for i in range(logit.shape[1]):
            p[d, i] = expit(logit[d, i])
    return p


@kernel
def odds_of_the_other_arm(logit: np.ndarray, treated: np.ndarray) -> np.ndarray:
    odds = np.empty(logit.shape)
    for d in range(len(logit)):
        for i in range(treated.size):
            odds[d, i] = exp(clamp(select(treated[i], -logit[d, i], logit[d, i]), -300.0, 300.0))
    return odds


@reduction
def _weigh(
    shares: np.ndarray,
    odds: np.ndarray,
    mean: np.ndarray,
    y: np.ndarray,
    rows: np.ndarray,
    inside: np.ndarray,
    outside: np.ndarray,
) -> float:
    weight = others = plain = residual = 0.0
    for i in range(y.size):
        own = select(rows[i], shares[i], 0.0)
        inside[i], outside[i] = own * odds[i], shares[i] - own
        weight, others = weight + inside[i], others + outside[i]
        plain += own * y[i] + outside[i] * mean[i]
        residual += inside[i] * (y[i] - mean[i])
    # Scaled to the other arm's total, they cancel any constant error in the outcome's model.
    scale = others / weight
    for i in range(y.size):
        inside[i] *= scale
    return plain + scale * residual


@kernel
def weigh(
    shares: np.ndarray, odds: np.ndarray, mean: np.ndarray, y: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By draw: an arm's weights on residuals and on expectations, and its unconfounded mean."""
    inside, outside, centre = np.empty(shares.shape), np.empty(shares.shape), np.empty(len(shares))
    for d in range(len(shares)):
        centre[d] = _weigh(shares[d], odds[d], mean[d], y, rows, inside[d], outside[d])
    return inside, outside, centre


def _arguments(y: np.ndarray, law: Law, side: Side) -> tuple:
    """What is the same in every row is given for one chunk, which the loops read again."""

    def stack(parts: tuple[Number, ...], *leading: int) -> np.ndarray:
        varies = any(np.shape(part)[-1:] == y.shape for part in parts)
        stacked = np.empty((len(parts), *leading, len(y) if varies else _CHUNK))
        for out, part in zip(stacked, parts, strict=True):
            out[:] = part
        return stacked

    mean = np.atleast_2d(law.mean)
    scale = mean if law.scale is None else np.atleast_2d(law.scale)
    tails = stack((law.z, law.loss), len(mean))
    return y, mean, scale, tails, stack(side[:4]), law.scale is None, side.is_sharp


def bias_by_row(y: np.ndarray, law: Law, side: Side) -> np.ndarray:
    """Each row's observed and expected bias, and how much one more unit of its tail would add."""
    return _by_row(*_arguments(y, law, side))


def bias_by_draw(
    y: np.ndarray, law: Law, side: Side, inside: np.ndarray, outside: np.ndarray
) -> np.ndarray:
    """Σ outside × expected + inside × (observed − expected), with weights by draw and row."""
    return _by_draw(*_arguments(y, law, side), inside, outside)
