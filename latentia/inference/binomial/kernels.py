"""The loops over rows. Each takes the curve's `shape` (log α, or the bends) and its `form`."""

import math

import numpy as np

from latentia.inference.binomial.formulas import (
    BASE,
    FAR,
    FIRST_KNOT,
    FIXED,
    GAP,
    KIND,
    LOG_RATE,
    ORIGIN,
    POWER,
    SIGN,
    SPLINE,
    anchor,
    base_quantile,
    bend,
    raised,
)
from latentia.numerics.jit import helper, kernel, reduction, scalar
from latentia.numerics.links import LOGIT, fill_log_tails
from latentia.numerics.predictor import combine, project, total_of
from latentia.numerics.special import clamp, exp, exp_parts, log, select

LOG_ODDS, PROBABILITY, DENSITY, LOG_DENSITY = range(4)

_CHUNK = 256
_CACHED_ROWS = 1024
_DIFFERENCE = 1e-5
# The rows of the work array.
_U, _LOG_P, _LOG_Q, _SLOPE, _STRETCH, _BY_POWER = range(6)
_NONE, _SINGLE_LOGIT, _SINGLE_POWER = range(3)

type _Anchor = tuple[float, float, float]


@scalar
def _probability(log_p: float) -> float:
    """Exactly 0 beyond the range of `exp`, where it may be multiplied by a vast slope."""
    return select(log_p < -700.0, 0.0, exp(clamp(log_p, -700.0, 700.0)))


@helper
def _anchor_of(shape: np.ndarray, form: np.ndarray, shift: float) -> _Anchor:
    if form[KIND] == POWER:
        return anchor(int(form[BASE]), form[LOG_RATE], shape[0] + shift)
    return 1.0, form[SIGN] * form[ORIGIN], 1.0


@helper
def _fill_base(
    eta: np.ndarray,
    level: float,
    shape: np.ndarray,
    form: np.ndarray,
    anchored: _Anchor,
    work: np.ndarray,
) -> None:
    """What `_fill` gives, before any power is taken."""
    size, sign, origin, gap = eta.size, form[SIGN], form[ORIGIN], form[GAP]
    (_, u0, s), u, stretch = anchored, work[_U][:size], work[_STRETCH]
    near, far = work[_LOG_P if sign > 0 else _LOG_Q], work[_LOG_Q if sign > 0 else _LOG_P]
    for i in range(size):
        u[i], stretch[i] = u0 + sign * s * (eta[i] + (level - origin)), s
    for k in range(shape.size if form[KIND] == SPLINE else 0):
        knot, weight = form[FIRST_KNOT] + k * gap, shape[k]
        for i in range(size):
            value, rise = bend(eta[i] + level, knot, gap, origin)
            u[i] += sign * weight * value
            stretch[i] += weight * rise
    fill_log_tails(int(form[BASE]), u, near, far, work[_SLOPE])


@helper
def _fill(
    eta: np.ndarray,
    level: float,
    shape: np.ndarray,
    form: np.ndarray,
    anchored: _Anchor,
    with_slopes: bool,
    work: np.ndarray,
) -> None:
    """One chunk's log probabilities at level + eta and, if asked, the slopes of its log odds.

    _SLOPE is that in u, _STRETCH is du/dη, and _BY_POWER is that in log α at a fixed u.
    """
    _fill_base(eta, level, shape, form, anchored, work)
    if form[KIND] == POWER:
        size, sign, alpha, log_alpha = eta.size, form[SIGN], anchored[0], shape[0]
        near, far = work[_LOG_P if sign > 0 else _LOG_Q], work[_LOG_Q if sign > 0 else _LOG_P]
        slope, by_power = work[_SLOPE], work[_BY_POWER]
        for i in range(size if with_slopes else 0):
            by_power[i] = far[i]
        for i in range(size):
            near[i], far[i] = raised(near[i], far[i], alpha, log_alpha)
        for i in range(size if with_slopes else 0):
            slope[i] *= alpha * _probability(by_power[i] - far[i])
        for i in range(size if with_slopes else 0):
            by_power[i] = select(by_power[i] < FAR, -1.0, near[i] * _probability(-far[i]))


@reduction
def _sum_of_logs(events: np.ndarray, trials: np.ndarray, work: np.ndarray) -> float:
    log_p, log_q, total = work[_LOG_P], work[_LOG_Q], 0.0
    for i in range(events.size):
        total += events[i] * log_p[i] + (trials[i] - events[i]) * log_q[i]
    return total


@helper
def _shortcut(form: np.ndarray, events: np.ndarray, trials: np.ndarray) -> int:
    """With one trial a row, one log of a product can take the place of a chunk's logs."""
    are_single = True
    for i in range(trials.size):
        are_single &= (trials[i] == 1) & ((events[i] == 0) | (events[i] == 1))
    if are_single and form[KIND] == POWER:
        return _SINGLE_POWER
    return _SINGLE_LOGIT if are_single and form[KIND] == FIXED and form[BASE] == LOGIT else _NONE


@helper
def _fill_complements(log_f: np.ndarray, alpha: float, out: np.ndarray) -> None:
    for i in range(log_f.size):
        scale, more = exp_parts(clamp(alpha * log_f[i], -700.0, 0.0))
        out[i] = (1.0 - scale) - more


@reduction
def _power_total(events: np.ndarray, sign: float, alpha: float, work: np.ndarray) -> float:
    """After `_fill_base`. NaN where the product is too small to be exact."""
    log_f, rest = work[_LOG_P if sign > 0 else _LOG_Q][: events.size], work[_U]
    _fill_complements(log_f, alpha, rest)
    total, product, raised_outcome = 0.0, 1.0, (1 + sign) / 2
    for i in range(events.size):
        is_raised = events[i] == raised_outcome
        total += select(is_raised, log_f[i], 0.0)
        product *= select(is_raised, 1.0, rest[i])
    return alpha * total + math.log(product) if product > 1e-200 else math.nan


@helper
def _fill_lesser_odds(eta: np.ndarray, level: float, odds: np.ndarray) -> None:
    for i in range(eta.size):
        odds[i] = exp(clamp(-abs(eta[i] + level), -700.0, 0.0))


@reduction
def _logit_total(eta: np.ndarray, level: float, events: np.ndarray, odds: np.ndarray) -> float:
    """The product is at most 2^256."""
    _fill_lesser_odds(eta, level, odds)
    total, product = 0.0, 1.0
    for i in range(eta.size):
        own = eta[i] + level
        total, product = total + own * (events[i] - (own > 0)), product * (1.0 + odds[i])
    return total - math.log(product)


@kernel
def totals(
    etas: np.ndarray,
    levels: np.ndarray,
    shapes: np.ndarray,
    form: np.ndarray,
    events: np.ndarray,
    trials: np.ndarray,
) -> np.ndarray:
    """The log-likelihood of each draw, without the binomial coefficients."""
    result, work = np.zeros(len(etas)), np.empty((6, _CHUNK))
    shortcut = _shortcut(form, events, trials)
    for draw in range(len(etas)):
        eta, shape = etas[draw], shapes[draw]
        anchored = _anchor_of(shape, form, 0.0)
        for start in range(0, eta.size, _CHUNK):
            end = start + _CHUNK
            chunk, some, total = eta[start:end], events[start:end], math.nan
            if shortcut == _SINGLE_LOGIT:
                total = _logit_total(chunk, levels[draw], some, work[0])
            elif shortcut == _SINGLE_POWER:
                _fill_base(chunk, levels[draw], shape, form, anchored, work)
                total = _power_total(some, form[SIGN], anchored[0], work)
            if math.isnan(total):
                _fill(chunk, levels[draw], shape, form, anchored, False, work)
                total = _sum_of_logs(some, trials[start:], work)
            result[draw] += total
    return result


@kernel
def row_values(
    etas: np.ndarray, shapes: np.ndarray, form: np.ndarray, events: np.ndarray, trials: np.ndarray
) -> None:
    """Replace each draw's predictors by the terms that `totals` adds up."""
    work = np.empty((6, _CHUNK))
    log_p, log_q = work[_LOG_P], work[_LOG_Q]
    for draw in range(len(etas)):
        anchored = _anchor_of(shapes[draw], form, 0.0)
        for start in range(0, etas.shape[1], _CHUNK):
            out, some, total = etas[draw][start : start + _CHUNK], events[start:], trials[start:]
            _fill(out, 0.0, shapes[draw], form, anchored, False, work)
            for i in range(out.size):
                out[i] = some[i] * log_p[i] + (total[i] - some[i]) * log_q[i]


@helper
def _fill_terms(
    events: np.ndarray, trials: np.ndarray, work: np.ndarray, start: int, out: np.ndarray
) -> None:
    log_p, log_q, by_u, stretch = work[_LOG_P], work[_LOG_Q], work[_SLOPE], work[_STRETCH]
    value, residual, variance, slope = (
        out[0][start:],
        out[1][start:],
        out[2][start:],
        out[3][start:],
    )
    for i in range(events.size):
        value[i] = events[i] * log_p[i] + (trials[i] - events[i]) * log_q[i]
    for i in range(events.size):
        slope[i] = by_u[i] * stretch[i]
    for i in range(events.size):
        variance[i] = _probability(select(log_p[i] < log_q[i], log_p[i], log_q[i]))
    for i in range(events.size):
        small, rare = variance[i], log_p[i] < log_q[i]
        expected = trials[i] * small
        residual[i] = select(rare, events[i] - expected, (events[i] - trials[i]) + expected)
        variance[i] = expected * (1.0 - small)


@kernel
def row_terms(
    eta: np.ndarray, shape: np.ndarray, form: np.ndarray, events: np.ndarray, trials: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each row's log-likelihood, residual and variance, and its log odds' slopes in η and shape."""
    out, work = np.empty((4 + shape.size, eta.size)), np.empty((6, _CHUNK))
    sign, origin, gap, by_u = form[SIGN], form[ORIGIN], form[GAP], work[_SLOPE]
    anchored = _anchor_of(shape, form, 0.0)
    up, down = _anchor_of(shape, form, _DIFFERENCE), _anchor_of(shape, form, -_DIFFERENCE)
    u0_change, s_change = (
        (up[1] - down[1]) / (2 * _DIFFERENCE),
        (up[2] - down[2]) / (2 * _DIFFERENCE),
    )
    for start in range(0, eta.size, _CHUNK):
        chunk = eta[start : start + _CHUNK]
        _fill(chunk, 0.0, shape, form, anchored, True, work)
        _fill_terms(events[start : start + _CHUNK], trials[start:], work, start, out)
        for k in range(shape.size):
            by_shape, by_power, knot = (
                out[4 + k][start:],
                work[_BY_POWER],
                form[FIRST_KNOT] + k * gap,
            )
            if form[KIND] == POWER:
                for i in range(chunk.size):
                    moved = sign * u0_change + s_change * (chunk[i] - origin)
                    by_shape[i] = by_u[i] * moved + sign * by_power[i]
            else:
                for i in range(chunk.size):
                    by_shape[i] = by_u[i] * bend(chunk[i], knot, gap, origin)[0]
    return out[0], out[1], out[2], out[3], out[4:]


@kernel
def value_and_gradient(
    coefficients: np.ndarray,
    matrix: np.ndarray,
    shape: np.ndarray,
    form: np.ndarray,
    events: np.ndarray,
    trials: np.ndarray,
) -> np.ndarray:
    """The sums of `row_terms`: the value, and its gradient in the level, slopes and shape."""
    sums, eta = np.zeros(1 + coefficients.size + shape.size), np.empty(_CACHED_ROWS)
    shortcut, odds = _shortcut(form, events, trials), np.empty(_CHUNK)
    for start in range(0, events.size, _CACHED_ROWS):
        some = events[start : start + _CACHED_ROWS]
        chunk = eta[: some.size]
        combine(coefficients[0], coefficients[1:], matrix, start, chunk)
        if shortcut == _SINGLE_LOGIT:
            for first in range(0, chunk.size, _CHUNK):
                own, seen = chunk[first : first + _CHUNK], some[first:]
                sums[0] += _logit_total(own, 0.0, seen, odds)
                for i in range(own.size):
                    rare = odds[i] / (1.0 + odds[i])
                    own[i] = select(own[i] > 0, (seen[i] - 1.0) + rare, seen[i] - rare)
        else:
            value, residual, _, slope, by_shape = row_terms(
                chunk, shape, form, some, trials[start:]
            )
            for i in range(chunk.size):
                chunk[i] = residual[i] * slope[i]
            sums[0] += total_of(value)
            project(residual, by_shape, 0, sums[1 + coefficients.size :])
        sums[1] += total_of(chunk)
        project(chunk, matrix, start, sums[2:])
    return sums


@kernel
def log_ways(events: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray]:
    """The log of each row's binomial coefficient."""
    ways = np.zeros(events.size)
    for i in range(events.size):
        if trials[i] > 1 and 0 < events[i] < trials[i]:
            some, rest = events[i], trials[i] - events[i]
            ways[i] = math.lgamma(trials[i] + 1) - math.lgamma(some + 1) - math.lgamma(rest + 1)
    return (ways,)


@kernel
def transform(etas: np.ndarray, shapes: np.ndarray, form: np.ndarray, want: int) -> None:
    """Replace each draw's predictors by what is wanted. The density is dp/dη."""
    work = np.empty((6, _CHUNK))
    log_p, log_q, by_u, stretch = work[_LOG_P], work[_LOG_Q], work[_SLOPE], work[_STRETCH]
    for draw in range(len(etas)):
        anchored = _anchor_of(shapes[draw], form, 0.0)
        for start in range(0, etas.shape[1], _CHUNK):
            out = etas[draw][start : start + _CHUNK]
            _fill(out, 0.0, shapes[draw], form, anchored, want >= DENSITY, work)
            if want == LOG_ODDS:
                for i in range(out.size):
                    out[i] = log_p[i] - log_q[i]
            elif want == PROBABILITY:
                for i in range(out.size):
                    out[i] = _probability(log_p[i])
            elif want == DENSITY:
                for i in range(out.size):
                    out[i] = _probability(log_p[i] + log_q[i]) * by_u[i] * stretch[i]
            else:
                for i in range(out.size):
                    out[i] = log_p[i] + log_q[i] + log(by_u[i] * stretch[i])


@kernel
def power_anchor(log_alpha: np.ndarray, form: np.ndarray) -> np.ndarray:
    """u0 and s for each of some log α."""
    out = np.empty((2, log_alpha.size))
    for i in range(log_alpha.size):
        _, out[0, i], out[1, i] = anchor(int(form[BASE]), form[LOG_RATE], log_alpha[i])
    return out


@kernel
def power_quantile(log_p: np.ndarray, log_alpha: float, form: np.ndarray) -> np.ndarray:
    """The η at which the outcome that is raised to the power has each log probability."""
    alpha, u0, s = anchor(int(form[BASE]), form[LOG_RATE], log_alpha)
    eta = np.empty(log_p.size)
    for i in range(log_p.size):
        u = base_quantile(int(form[BASE]), log_p[i] / alpha)[0]
        eta[i] = form[ORIGIN] + form[SIGN] * (u - u0) / s
    return eta
