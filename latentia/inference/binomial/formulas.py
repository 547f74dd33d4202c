"""The link constraint, one row at a time. numba and JAX both run these functions.

With F the base link, the probability is F(u)^α. The power link has u = u0 + s (η − η0), and the
spline link has α = 1 and u = η + Σ bend_k R_k(η). Either way the curve has the base link's value
and slope at η0, where the probability is the base rate. With reversed labels, all this describes
the other outcome, at −η.
"""

from latentia.numerics.jit import helper, scalar
from latentia.numerics.links import inverse, log_tails
from latentia.numerics.special import clamp, complement, exp, select

FIXED, POWER, SPLINE = range(3)
# The places in a curve's `form`, the array that tells kernels which curve it is.
BASE, KIND, SIGN, ORIGIN, LOG_RATE, FIRST_KNOT, GAP = range(7)

# Below this log of 1 − F, 1 − F^α is α (1 − F) to every digit.
FAR = -200.0
_WIDEST_LOG_ALPHA = 100.0


@helper
def base_quantile(code: int, log_p: float) -> tuple[float, float]:
    """Where the base link has this log probability, and the slope of log F there."""
    q, log_q = complement(clamp(log_p, -700.0, -1e-300))
    u = inverse(code, log_p - log_q)
    return u, q * log_tails(code, u)[2]


@helper
def anchor(code: int, log_rate: float, log_alpha: float) -> tuple[float, float, float]:
    """α, and the u0 and s that hold the curve's value and slope at the base rate."""
    alpha = exp(clamp(log_alpha, -_WIDEST_LOG_ALPHA, _WIDEST_LOG_ALPHA))
    u0, slope = base_quantile(code, log_rate / alpha)
    return alpha, u0, base_quantile(code, log_rate)[1] / (alpha * slope)


@scalar
def raised(log_f: float, log_rest: float, alpha: float, log_alpha: float) -> tuple[float, float]:
    """The logs of F^α and 1 − F^α, from those of F and 1 − F."""
    log_p = alpha * log_f
    log_q = complement(clamp(log_p, -700.0, -1e-300))[1]
    return log_p, select(log_rest < FAR, log_alpha + log_rest, log_q)


@scalar
def bend(eta: float, knot: float, gap: float, origin: float) -> tuple[float, float]:
    """R and its slope, which rises by 1 from one knot to the next. Both are 0 at the origin."""
    rise = clamp((eta - knot) * (1 / gap), 0.0, 1.0)
    start = clamp((origin - knot) * (1 / gap), 0.0, 1.0)
    return (rise - start) * (eta - knot - 0.5 * gap * (rise + start)), rise - start
