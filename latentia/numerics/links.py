"""Links from a linear predictor to a probability, accurate in both tails.

For each link, with p the probability and q = 1 - p, one function gives (p, q, slope) and another
(log p, log q, slope). The slope is that of the log odds, p' / (p q). The first form is fast and
never gives less than about 1e-300; the second holds however far out the predictor is. The
second has no branch on its argument, so that JAX can run it too.
"""

import math
from dataclasses import dataclass

import numpy as np

from latentia.numerics.jit import helper, kernel, scalar
from latentia.numerics.special import (
    clamp,
    complement,
    exp,
    exp_parts,
    log,
    log1p,
    mills_ratio,
    select,
)

_PROBIT, _CLOGLOG, LOGIT = range(3)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_LARGEST_EXPONENT = 690.0
_LARGEST_Z = math.sqrt(2 * _LARGEST_EXPONENT)
_LARGEST_LOG_HAZARD = math.log(_LARGEST_EXPONENT)


@helper
def _fill_probit(eta: np.ndarray, p: np.ndarray, q: np.ndarray, slope: np.ndarray) -> None:
    # In short loops the processor overlaps more elements than in one long one.
    for i in range(eta.size):
        slope[i] = mills_ratio(clamp(abs(eta[i]), 0.0, _LARGEST_Z))
    for i in range(eta.size):
        p[i] = exp(clamp(-0.5 * eta[i] * eta[i], -_LARGEST_EXPONENT, 0.0))
    for i in range(eta.size):
        small = p[i] * slope[i] * (1 / _ROOT_TWO_PI)
        large, below = 1.0 - small, eta[i] < 0
        p[i], q[i] = small if below else large, large if below else small
        slope[i] = 1.0 / (slope[i] * large)


@scalar
def _log_probit(eta: float) -> tuple[float, float, float]:
    below = eta < 0
    ratio = mills_ratio(select(below, -eta, eta))
    small = log(ratio * (1 / _ROOT_TWO_PI)) - 0.5 * eta * eta
    rest, large = complement(clamp(small, -_LARGEST_EXPONENT, 0.0))
    return select(below, small, large), select(below, large, small), 1.0 / (ratio * rest)


@helper
def _fill_cloglog(eta: np.ndarray, p: np.ndarray, q: np.ndarray, slope: np.ndarray) -> None:
    for i in range(eta.size):
        slope[i] = exp(clamp(eta[i], -_LARGEST_EXPONENT, _LARGEST_LOG_HAZARD))
    for i in range(eta.size):
        scale, more = exp_parts(-slope[i])
        p[i], q[i] = (1.0 - scale) - more, scale + more
        slope[i] /= p[i]


@scalar
def _log_cloglog(eta: float) -> tuple[float, float, float]:
    hazard = exp(clamp(eta, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
    p, log_p = complement(clamp(-hazard, -_LARGEST_EXPONENT, 0.0))
    return select(eta < -_LARGEST_EXPONENT, eta, log_p), -hazard, hazard / p


@helper
def _fill_logit(eta: np.ndarray, p: np.ndarray, q: np.ndarray, slope: np.ndarray) -> None:
    for i in range(eta.size):
        odds = exp(clamp(eta[i], -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
        below = 1.0 / (1.0 + odds)
        p[i], q[i], slope[i] = odds * below, below, 1.0


@scalar
def _log_logit(eta: float) -> tuple[float, float, float]:
    below = eta < 0
    shared = log1p(exp(clamp(select(below, eta, -eta), -_LARGEST_EXPONENT, 0.0)))
    return select(below, eta, 0.0) - shared, select(below, 0.0, -eta) - shared, 1.0


@helper
def log_tails(code: int, eta: float) -> tuple[float, float, float]:
    if code == _PROBIT:
        return _log_probit(eta)
    return _log_cloglog(eta) if code == _CLOGLOG else _log_logit(eta)


@helper
def inverse(code: int, log_odds: float) -> float:
    """The predictor that gives these log odds, by Newton's method from a close guess."""
    if code == LOGIT:
        return log_odds
    below = log_odds < 0
    size = select(below, -log_odds, log_odds)
    if code == _PROBIT:
        eta = select(below, -1.0, 1.0) * ((2.0 * size + 2.0) ** 0.5 - 2.0**0.5)
    else:
        eta = select(below, log_odds, log1p(size))
    for _ in range(5):
        log_p, log_q, slope = log_tails(code, eta)
        eta = eta - (log_p - log_q - log_odds) / slope
    return eta


@helper
def fill_tails(code: int, eta: np.ndarray, p: np.ndarray, q: np.ndarray, slope: np.ndarray) -> None:
    """Write each predictor's two probabilities and slope."""
    if code == _PROBIT:
        _fill_probit(eta, p, q, slope)
    elif code == _CLOGLOG:
        _fill_cloglog(eta, p, q, slope)
    else:
        _fill_logit(eta, p, q, slope)


@helper
def fill_log_tails(
    code: int, eta: np.ndarray, p: np.ndarray, q: np.ndarray, slope: np.ndarray
) -> None:
    """Write each predictor's two log probabilities and slope."""
    if code == _PROBIT:
        for i in range(eta.size):
            p[i], q[i], slope[i] = _log_probit(eta[i])
    elif code == _CLOGLOG:
        for i in range(eta.size):
            p[i], q[i], slope[i] = _log_cloglog(eta[i])
    else:
        for i in range(eta.size):
            p[i], q[i], slope[i] = _log_logit(eta[i])


@kernel
def _predictor(code: int, log_odds: float) -> float:
    return inverse(code, log_odds)


@kernel
def _probabilities(code: int, eta: np.ndarray) -> np.ndarray:
    p, unused = np.empty_like(eta), np.empty((2, 512))
    for start in range(0, eta.size, 512):
        fill_tails(code, eta[start : start + 512], p[start:], unused[0], unused[1])
    return p


@dataclass(frozen=True)
class Link:
    name: str
    code: int
    unit: float
    """About how far this link's predictor moves for one unit of log odds."""
    ratio: str | None
    """What exp(coefficient) is called, where it has a meaning."""

    def probability(self, eta: np.ndarray) -> np.ndarray:
        """It accepts a complex step."""
        if np.iscomplexobj(eta):
            return self.probability(eta.real) + 1j * eta.imag * self.density(eta.real)
        flat = np.require(eta, float, ["C", "W"]).ravel()
        return _probabilities(self.code, flat).reshape(np.shape(eta))

    def density(self, eta: np.ndarray) -> np.ndarray:
        """The slope of the probability. It accepts complex values."""
        if self.code == _PROBIT:
            return np.exp(-(eta**2) / 2) / math.sqrt(2 * math.pi)
        near = np.where(abs(eta.real) < 300, eta, -300)
        return (
            np.exp(near - np.exp(near)) if self.code == _CLOGLOG else 0.25 / np.cosh(near / 2) ** 2
        )

    def predictor(self, p: float) -> float:
        """The predictor that gives probability p."""
        return _predictor(self.code, math.log(p) - math.log1p(-p))


LINKS = {
    link.name: link
    for link in (
        Link("probit", _PROBIT, 0.6, None),
        Link("cloglog", _CLOGLOG, 1.0, "hazard ratio"),
        Link("logit", LOGIT, 1.0, "odds ratio"),
    )
}
