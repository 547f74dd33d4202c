"""The predictor  level + slopes'design + log(weights'basis),  and its gradient.

Both matrices have one row a term and one column a person. Without basis rows there is no log
term. People are taken in chunks that stay in the processor's cache, and no BLAS thread is woken.
"""

import numpy as np
from numba import uint32

from latentia.numerics import special
from latentia.numerics.jit import helper, kernel, reduction

_CHUNK = 1024
_TINY = 1e-300


@helper
def combine(
    base: float, coefficients: np.ndarray, rows: np.ndarray, start: int, out: np.ndarray
) -> None:
    for i in range(out.size):
        out[i] = base
    blocked = len(rows) - len(rows) % 4
    for j in range(0, blocked, 4):
        a, b, c, d = coefficients[j], coefficients[j + 1], coefficients[j + 2], coefficients[j + 3]
        w, x, y, z = rows[j][start:], rows[j + 1][start:], rows[j + 2][start:], rows[j + 3][start:]
        for i in range(out.size):
            out[i] += (a * w[i] + b * x[i]) + (c * y[i] + d * z[i])
    for j in range(blocked, len(rows), 2):
        k = min(j + 1, len(rows) - 1)
        a, b, w, x = coefficients[j], coefficients[k] * (k > j), rows[j][start:], rows[k][start:]
        for i in range(out.size):
            out[i] += a * w[i] + b * x[i]


@reduction
def project(values: np.ndarray, rows: np.ndarray, start: int, out: np.ndarray) -> None:
    # Memory delivers several rows at once faster than one after another.
    last = len(rows) - 1
    for j in range(0, len(rows), 4):
        w, x = rows[j][start:], rows[min(j + 1, last)][start:]
        y, z = rows[min(j + 2, last)][start:], rows[min(j + 3, last)][start:]
        a = b = c = d = 0.0
        for i in range(values.size):
            value = values[i]
            a, b, c, d = a + value * w[i], b + value * x[i], c + value * y[i], d + value * z[i]
        for k in range(min(4, len(rows) - j)):
            out[j + k] += (a, b, c, d)[k]


@reduction
def total_of(values: np.ndarray) -> float:
    total = 0.0
    for i in range(values.size):
        total += values[i]
    return total


@kernel
def predictor(
    level: np.ndarray,
    slopes: np.ndarray,
    weights: np.ndarray,
    design: np.ndarray,
    basis: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The predictor, and the spline under its log. `level` holds one number."""
    people = design.shape[1]
    eta, spline = np.empty(people), np.empty(people if len(basis) else 0)
    for start in range(0, people, _CHUNK):
        chunk = eta[start : start + _CHUNK]
        combine(level[0], slopes, design, start, chunk)
        if len(basis):
            curve = spline[start : start + _CHUNK]
            combine(_TINY, weights, basis, start, curve)
            for i in range(chunk.size):
                chunk[i] += special.log(curve[i])
    return eta, spline


@kernel
def predictor_gradient(
    score: np.ndarray, spline: np.ndarray, design: np.ndarray, basis: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From a gradient in the predictor to those in the level, the slopes and the weights."""
    level, slopes, weights = np.zeros(1), np.zeros(len(design)), np.zeros(len(basis))
    scaled = np.empty(_CHUNK)
    # Backwards, since the forward pass has just left the last chunks in the cache.
    for start in range((score.size - 1) // _CHUNK * _CHUNK, -1, -_CHUNK):
        chunk = score[start : start + _CHUNK]
        level[0] += total_of(chunk)
        project(chunk, design, start, slopes)
        if len(basis):
            curve = spline[start:]
            for i in range(chunk.size):
                scaled[i] = chunk[i] / curve[i]
            project(scaled[: chunk.size], basis, start, weights)
    return level, slopes, weights


@kernel
def add_sites(eta: np.ndarray, effects: np.ndarray, sites: np.ndarray) -> tuple[np.ndarray]:
    """`sites` has the place of each person's effect, for each term."""
    total = np.empty(eta.size)
    for term in range(len(sites)):
        before, places = total if term else eta, sites[term]
        for i in range(eta.size):
            total[i] = before[i] + effects[uint32(places[i])]
    return (total,)


@kernel
def site_gradient(score: np.ndarray, effects: np.ndarray, sites: np.ndarray) -> tuple[np.ndarray]:
    # Neighbours often share a site, and with one total each would wait for the last.
    totals = np.zeros((effects.size, 4))
    for term in range(len(sites)):
        places = sites[term]
        for i in range(score.size):
            totals[uint32(places[i]), i & 3] += score[i]
    gradient = np.empty(effects.size)
    for k in range(effects.size):
        gradient[k] = total_of(totals[k])
    return (gradient,)
