"""exp, log and the normal tail without branches or library calls, so that loops vectorise.

The coefficients come from tools/fit_polynomials.py.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from latentia.numerics.jit import scalar

_EXPREL = (
    1.0,
    0.5000000000000006,
    0.1666666666666667,
    0.04166666666657314,
    0.008333333333326141,
    0.0013888888932488599,
    0.00019841269874800493,
    2.4801504346997686e-05,
    2.7557255425746435e-06,
    2.7626357241447223e-07,
    2.510520637395701e-08,
)
_ATANH = (
    2.0000000000000004,
    0.6666666666655292,
    0.40000000061741614,
    0.2857141602110767,
    0.22223434547517906,
    0.18121934431215214,
    0.16837659970680488,
)
_MILLS = (
    1.9280810471531566,
    -1.6678665951889602,
    1.241547061574112,
    -0.785911075546513,
    0.41364471572283257,
    -0.17325473408858127,
    0.052125502566804774,
    -0.00750328279751953,
    -0.001999963221976319,
    0.001365858972460602,
    -0.00014882715858108018,
    -0.0001247347706242904,
    4.1797125108612746e-05,
    9.972185047784481e-06,
    -6.911540871716396e-06,
    -8.312058543802341e-07,
    1.0518405364537404e-06,
    9.084093631967981e-08,
    -1.4317350442869585e-07,
    -1.3040741682711164e-08,
    1.2401133980442927e-08,
    1.3515990755087705e-09,
)
_MILLS_CENTRE = 5.0

# log 2 in two parts; the first has so few digits that its multiples are exact.
_LOG2_HIGH = 0.693145751953125
_LOG2_LOW = 1.4286068203094173e-06
_INVERSE_LOG2 = float(1 / np.log(2))
# Adding this rounds a float, and leaves the integer in its lowest bits.
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))
_BIAS = 1023


@intrinsic
def _polynomial(typing_context: Any, x: Any, coefficients: Any) -> Any:
    """Estrin's scheme, unrolled: a loop over the tuple would stop the caller from vectorising."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        power, packed = arguments
        terms = [builder.extract_value(packed, i) for i in range(len(coefficients))]
        fused = ("contract",)
        while len(terms) > 1:
            pairs = [
                builder.fadd(low, builder.fmul(high, power, flags=fused), flags=fused)
                for low, high in zip(terms[::2], terms[1::2], strict=False)
            ]
            terms = pairs + terms[2 * len(pairs) :]
            power = builder.fmul(power, power)
        return terms[0]

    return types.float64(types.float64, coefficients), generate


@scalar
def select(condition: bool, if_true: float, if_false: float) -> float:
    """A choice written as a call, so that JAX can run the same formula."""
    return if_true if condition else if_false


@scalar
def clamp(x: float, lowest: float, highest: float) -> float:
    """Clip x to a range. NaN stays NaN."""
    x = select(x < lowest, lowest, x)
    return select(x > highest, highest, x)


@scalar
def exp_parts(x: float) -> tuple[float, float]:
    """(s, m) with exp(x) = s + m and expm1(x) = (s - 1) + m, for |x| <= 708."""
    rounded = x * _INVERSE_LOG2 + _ROUNDER
    twos = rounded - _ROUNDER
    rest = (x - twos * _LOG2_HIGH) - twos * _LOG2_LOW
    scale = np.int64((np.float64(rounded).view(np.int64) + _BIAS) << 52).view(np.float64)
    return scale, scale * rest * _polynomial(rest, _EXPREL)


@scalar
def exp(x: float) -> float:
    """exp(x) for |x| <= 708."""
    scale, more = exp_parts(x)
    return scale + more


@scalar
def log(x: float) -> float:
    """log(x) for a positive normal number."""
    bits = np.float64(x).view(np.int64)
    biased = np.int64(np.uint64(bits - _ROOT_HALF_BITS + (_BIAS << 52)) >> np.uint64(52))
    twos = np.int64(biased + _ROUNDER_BITS).view(np.float64) - (_ROUNDER + _BIAS)
    mantissa = np.int64(bits - ((biased - _BIAS) << 52)).view(np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return twos * _LOG2_HIGH + (ratio * _polynomial(ratio * ratio, _ATANH) + twos * _LOG2_LOW)


@scalar
def log1p(x: float) -> float:
    """log(1 + x) for x >= 0."""
    total = 1.0 + x
    return log(total) + select(x < 1.0, x - (total - 1.0), 0.0)


@scalar
def complement(log_p: float) -> tuple[float, float]:
    """1 - p and its log, from -708 <= log p <= -1e-300."""
    scale, more = exp_parts(log_p)
    rest = (1.0 - scale) - more
    return rest, log(rest) + select(rest > 0.5, (1.0 - rest) - (scale + more), 0.0)


@scalar
def mills_ratio(z: float) -> float:
    """The normal upper tail over the normal density, for finite z >= 0."""
    inverse = 1.0 / (z + _MILLS_CENTRE)
    return inverse * _polynomial((z - _MILLS_CENTRE) * inverse, _MILLS)
