"""Rank-normalised R-hat and effective sample sizes (Vehtari and others, 2021).

These are ArviZ's numbers, and tests hold them to it. ArviZ takes milliseconds for each parameter,
which on a large model is longer than the sampling.
"""

import functools
import math

import numpy as np
from scipy.special import ndtri

from latentia.numerics.jit import helper, kernel, reduction, scalar
from latentia.numerics.predictor import total_of
from latentia.numerics.threads import in_threads

_NUMBERS_A_BATCH = 2**16


@reduction
def _autocovariance(deviations: np.ndarray, lag: int) -> float:
    total = 0.0
    for k in range(len(deviations)):
        chain, later = deviations[k], deviations[k][lag:]
        for i in range(later.size):
            total += chain[i] * later[i]
    return total / deviations.size


@scalar
def _larger(a: float, b: float) -> float:
    return b if b > a else a


@helper
def _mixing(deviations: np.ndarray) -> tuple[float, float]:
    """R-hat and ESS of some chains, which are left as deviations about their own means."""
    centre = squares = 0.0
    for count in range(len(deviations)):
        chain = deviations[count]
        mean = total_of(chain) / chain.size
        for i in range(chain.size):
            chain[i] -= mean
        squares += (mean - centre) ** 2 * count / (count + 1)
        centre += (mean - centre) / (count + 1)
    between = squares / (len(deviations) - 1)
    draws, biased = deviations.shape[1], _autocovariance(deviations, 0)
    within, whole = biased * draws / (draws - 1), biased + between
    # Geyer's rule: add up pairs of autocorrelations while they are positive, never rising.
    total, smallest, lag, even = 0.0, np.inf, 0, 1.0
    pair = 2.0 - (within - _autocovariance(deviations, 1)) / whole
    while lag < draws - 4 and pair > 0:
        smallest = -_larger(-smallest, -pair)
        total, lag = total + smallest, lag + 2
        even = 1.0 - (within - _autocovariance(deviations, lag)) / whole
        pair = even + 1.0 - (within - _autocovariance(deviations, lag + 1)) / whole
    last = even if even > 0 or pair >= 0 else 0.0
    time = _larger(2 * total + last - 1, 1 / math.log10(deviations.size))
    return math.sqrt(whole / within), deviations.size / time if whole > 0 else deviations.size


@helper
def _normal_scores(
    ordered: np.ndarray, order: np.ndarray, by_rank: np.ndarray, out: np.ndarray
) -> None:
    """Ties share their average rank, which is why `by_rank` goes in halves."""
    first = 0
    for last in range(ordered.size):
        if last + 1 == ordered.size or ordered[last + 1] != ordered[last]:
            for place in range(first, last + 1):
                out[order[place]] = by_rank[first + last]
            first = last + 1


@helper
def _fold(ordered: np.ndarray, order: np.ndarray, distances: np.ndarray, out: np.ndarray) -> None:
    """Distances from the median in rising order, by merging the two sides, and whose they are."""
    above = ordered.size // 2
    below, median = above - 1, (ordered[above - 1] + ordered[above]) / 2
    for i in range(ordered.size):
        down = median - ordered[below] if below >= 0 else np.inf
        up = ordered[above] - median if above < ordered.size else np.inf
        distances[i], out[i] = (down, order[below]) if down < up else (up, order[above])
        below, above = below - (down < up), above + (not down < up)


@kernel
def _diagnose(
    halves: np.ndarray,
    orders: np.ndarray,
    ends: np.ndarray,
    by_rank: np.ndarray,
    flat: np.ndarray,
    chains: np.ndarray,
) -> np.ndarray:
    """Each row holds its chains one after another. `flat` and `chains` are one work array."""
    size, out = halves.shape[1], np.empty((len(halves), 4))
    ordered, distances, folded = np.empty(size), np.empty(size), np.empty(size, np.int64)
    for k in range(len(halves)):
        values, order = halves[k], orders[k]
        for i in range(size):
            ordered[i], flat[i] = values[order[i]], values[i]
        out[k, 3] = _mixing(chains)[1]
        _normal_scores(ordered, order, by_rank, flat)
        r_hat, out[k, 1] = _mixing(chains)
        _fold(ordered, order, distances, folded)
        _normal_scores(distances, folded, by_rank, flat)
        out[k, 0], out[k, 2] = _larger(r_hat, _mixing(chains)[0]), np.inf
        for side in range(2):
            end = ends[k, side]
            for i in range(size):
                flat[i] = values[i] <= end
            out[k, 2] = -_larger(-out[k, 2], -_mixing(chains)[1])
    return out


@functools.lru_cache(4)
def _by_rank(size: int) -> np.ndarray:
    return ndtri((np.arange(2 * size - 1) / 2 + 5 / 8) / (size + 1 / 4))


def _of_some(draws: np.ndarray) -> np.ndarray:
    chains, half = np.array(np.moveaxis(draws, 2, 0), float, order="C"), draws.shape[1] // 2
    is_finite = np.isfinite(chains).all(axis=(1, 2))
    chains[~is_finite] = 0
    halves = np.hstack([chains[..., :half], chains[..., -half:]]).reshape(len(chains), -1)
    ordered = np.sort(chains.reshape(len(chains), -1))
    grid = np.linspace(0, 1, ordered.shape[1])
    ends = np.array([np.interp([0.05, 0.95], grid, x) for x in ordered])
    work = np.empty((2 * len(draws), half))
    found = _diagnose(halves, halves.argsort(), ends, _by_rank(work.size), work.ravel(), work)
    return np.where(is_finite[:, None], found, np.nan)


def diagnostics(draws: np.ndarray) -> np.ndarray:
    """By parameter: R-hat, and the ESS of the bulk, the tails and the mean.

    `draws` are by chain, draw and parameter. One chain's halves are compared.
    """
    step = max(1, _NUMBERS_A_BATCH // (draws.shape[0] * draws.shape[1]))
    batches = (draws[..., start : start + step] for start in range(0, draws.shape[2], step))
    return np.vstack([np.empty((0, 4)), *in_threads(_of_some, batches)])
