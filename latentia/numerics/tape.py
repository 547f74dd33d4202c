"""A log density as a list of array operations, and the one C function that runs any such list.

A model's own arithmetic is on a few dozen numbers, and compiling it takes far longer than running
it ever will. Its rows go through kernels, which the tape calls by address.
"""

import math
from typing import Any

import numpy as np
from numba import types

from latentia.numerics import special
from latentia.numerics.addresses import (
    DATA,
    FIRST_ARGUMENT,
    FLOATS,
    INTEGERS,
    OWNER,
    WORDS,
    call,
    floats,
    integers,
    release,
)
from latentia.numerics.jit import callback, helper, reduction

# A step is a row of (operation, size, output, three inputs). The last four number arrays.
STEP = 6
ADD, SUBTRACT, MULTIPLY, DIVIDE, SWITCH, LESS, AT_MOST, EQUAL, ROOT, EXP, LOG = range(11)
POWER, LOG1P, EXPM1, SIGMOID, SOFTPLUS, LOG_GAMMA, DIGAMMA, ERF, ERFC = range(11, 20)
COPY, FILL, TOTAL, LINEAR = range(20, 24)
# A kernel's call. In these, the size is the place of an array among the words, or the address.
PREPARE, ARGUMENT, CALL, RESULT = range(24, 28)

# The places in the table that describes a tape and its coordinates.
STEPS, STEP_COUNT, PLACES, PLACE_COUNT, SCRATCH, CENTRE, OWN, SHARED, SHARED_COUNT, ROWS = range(10)

type Pointer = Any


@reduction
def _total(a: Pointer, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += a[i]
    return total


@reduction
def _product(a: Pointer, b: Pointer, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += a[i] * b[i]
    return total


@helper
def _digamma(x: float) -> float:
    total = 0.0 if x > 0 else math.nan
    while 0 < x < 20:
        total, x = total - 1 / x, x + 1
    y = 1 / (x * x)
    return total + math.log(x) - 0.5 / x - y * (1 / 12 - y * (1 / 120 - y * (1 / 252 - y / 240)))


@helper
def _rare(operation: int, a: float, b: float) -> float:
    if operation == POWER:
        return a**b
    if operation == EXPM1:
        return math.expm1(a)
    if operation == SIGMOID:
        return 1 / (1 + math.exp(-a))
    if operation == SOFTPLUS:
        return (a if a > 0 else 0.0) + math.log1p(math.exp(-abs(a)))
    if operation == LOG_GAMMA:
        return math.lgamma(a)
    if operation == DIGAMMA:
        return _digamma(a)
    return math.erf(a) if operation == ERF else math.erfc(a)


@helper
def _elementwise(
    operation: int, size: int, out: Pointer, a: Pointer, b: Pointer, c: Pointer
) -> None:
    if operation == MULTIPLY:
        for i in range(size):
            out[i] = a[i] * b[i]
    elif operation == ADD:
        for i in range(size):
            out[i] = a[i] + b[i]
    elif operation == SUBTRACT:
        for i in range(size):
            out[i] = a[i] - b[i]
    elif operation == DIVIDE:
        for i in range(size):
            out[i] = a[i] / b[i]
    elif operation == SWITCH:
        for i in range(size):
            out[i] = special.select(a[i] != 0, b[i], c[i])
    elif operation <= EQUAL:
        if_less, if_equal = 1.0 * (operation != EQUAL), 1.0 * (operation != LESS)
        for i in range(size):
            out[i] = if_less * (a[i] < b[i]) + if_equal * (a[i] == b[i])
    elif operation == ROOT:
        for i in range(size):
            out[i] = math.sqrt(a[i])
    elif operation == EXP:
        for i in range(size):
            out[i] = special.exp(a[i])
        for i in range(size):
            if not abs(a[i]) < 700:
                out[i] = math.exp(a[i])
    elif operation == LOG:
        for i in range(size):
            out[i] = special.log(a[i])
        for i in range(size):
            if not 1e-300 < a[i] < 1e300:
                out[i] = math.log(a[i])
    elif operation == LOG1P:
        for i in range(size):
            out[i] = special.log1p(a[i])
        for i in range(size):
            if not 0 <= a[i] < 1e300:
                out[i] = math.log1p(a[i])
    elif operation == COPY:
        for i in range(size):
            out[i] = a[i]
    elif operation == FILL:
        value = a[0]
        for i in range(size):
            out[i] = value
    elif operation == TOTAL:
        out[0] = _total(a, size)
    else:
        for i in range(size):
            out[i] = _rare(operation, a[i], b[i])


@helper
def _linear(size: int, out: Pointer, source: Pointer, entries: Pointer, weights: Pointer) -> None:
    """A sparse product. The entries are their count, and then each one's row and column."""
    for i in range(size):
        out[i] = 0.0
    for k in range(entries[0]):
        out[entries[2 * k + 1]] += weights[k] * source[entries[2 * k + 2]]


@helper
def _run(steps: Pointer, count: int, places: Pointer, owners: Pointer, words: Pointer) -> bool:
    """Whether no kernel raised an error. The second half of `words` takes a kernel's results."""
    for first in range(0, STEP * count, STEP):
        operation, size, out = steps[first], steps[first + 1], steps[first + 2]
        a, b, c = places[steps[first + 3]], places[steps[first + 4]], places[steps[first + 5]]
        if operation < LINEAR:
            _elementwise(operation, size, floats(places[out]), floats(a), floats(b), floats(c))
        elif operation == LINEAR:
            _linear(size, floats(places[out]), floats(a), integers(b), floats(c))
        elif operation == PREPARE:
            for i in range(size):
                words[FIRST_ARGUMENT + i] = integers(a)[i]
        elif operation == ARGUMENT:
            words[FIRST_ARGUMENT + size + DATA] = a
        elif operation == RESULT:
            places[out], owners[out] = words[WORDS + size + DATA], words[WORDS + size + OWNER]
        elif call(size, words):
            return False
    return True


@callback(types.int64(types.uint64, FLOATS, FLOATS, FLOATS, INTEGERS))
def log_density(
    dimension: int, z: Pointer, gradient: Pointer, logp: Pointer, table: Pointer
) -> int:
    """In nutpie's form. The model's own parameters are x = centre + own * z + z[shared] @ rows.

    Scratch space starts with x, its gradient and the value. An array's place is its address or,
    if negative, how far before the end of that space it lies.
    """
    size, count, width = np.int64(dimension), table[PLACE_COUNT], table[SHARED_COUNT]
    reserved = 2 * (count + WORDS) + 1
    memory = np.empty(reserved + table[SCRATCH])
    start = np.int64(memory.ctypes.data)
    places, owners, words = (
        integers(start),
        integers(start + 8 * count),
        integers(start + 16 * count),
    )
    x, by_x = floats(start + 8 * reserved), floats(start + 8 * (reserved + size))
    for i in range(count):
        given = integers(table[PLACES])[i]
        places[i], owners[i] = given + (given < 0) * (start + 8 * memory.size), 0
    words[0], words[1] = start + 8 * (2 * count + WORDS), start + 16 * (count + WORDS)

    centre, own, shared = floats(table[CENTRE]), floats(table[OWN]), integers(table[SHARED])
    for i in range(size):
        x[i] = centre[i] + own[i] * z[i]
    for j in range(width):
        row, weight = floats(table[ROWS] + 8 * j * size), z[shared[j]]
        for i in range(size):
            x[i] += weight * row[i]
    has_run = _run(integers(table[STEPS]), table[STEP_COUNT], places, owners, words)
    for i in range(count):
        release(owners[i])
    for i in range(size):
        gradient[i] = own[i] * by_x[i]
    for j in range(width):
        gradient[shared[j]] += _product(floats(table[ROWS] + 8 * j * size), by_x, size)
    # This last use is what keeps the memory from being freed.
    logp[0] = memory[reserved + 2 * size]
    if not has_run:
        return 1
    return 0 if math.isfinite(logp[0] + _total(gradient, size)) else 4


@callback(types.int64(types.uint64, types.uint64, FLOATS, FLOATS, types.voidptr))
def keep_z(dimension: int, expanded: int, z: Pointer, out: Pointer, table: Pointer) -> int:
    """What nutpie stores of a draw."""
    for i in range(dimension):
        out[i] = z[i]
    return 0
