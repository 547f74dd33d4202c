"""An array's likelihood by inclusion and exclusion over its rows, with far less work than a sweep.

A row's factor is a + (b − a) [all its members are negative]. Multiplied out, these give one term
for each set of rows that is held negative, and within a term the columns are independent. Terms
have both signs, so the sum is kept only where little of it cancels.
"""

import numpy as np
from numba import uint64

from latentia.numerics.jit import helper, reduction

# A plan starts with these. Then come the rows' nodes, and each column's followed by its people's.
ROWS, COLUMNS, MASTER, HEAD = range(4)
ABSENT = -1

_MOST_CANCELLED = 1e4
_SMALLEST_SAFE, _TINY = 1e-250, 1e-300


@reduction
def _fold(values: np.ndarray, half: int) -> tuple[float, float]:
    """Add the upper half to the lower, and give what each summed to."""
    low = high = 0.0
    upper = values[half:]
    for s in range(uint64(half)):
        low, high = low + values[s], high + upper[s]
    for s in range(uint64(half)):
        values[s] += upper[s]
    return low, high


@reduction
def _shares(
    terms: np.ndarray, some: np.ndarray, a: float, b: float, none: float, out: np.ndarray
) -> float:
    """The terms with one column's factor taken out, summed; and then with its result left out."""
    total = 0.0
    for s in range(terms.size):
        others = terms[s] / (a * some[s] + (b * none + _TINY))
        out[s], total = others * (some[s] + none), total + others
    return total


@reduction
def _sums(terms: np.ndarray) -> tuple[float, float]:
    total = size = 0.0
    for s in range(terms.size):
        total, size = total + terms[s], size + abs(terms[s])
    return total, size


@helper
def _double(values: np.ndarray, half: int, held: float, free: float, more: float) -> None:
    upper = values[half:]
    for s in range(uint64(half)):
        upper[s] = values[s] * held
        values[s] = values[s] * free + more


@helper
def sum_over_rows(
    plan: np.ndarray,
    lanes: int,
    negative: np.ndarray,
    positive: np.ndarray,
    room: np.ndarray,
    if_negative: np.ndarray,
    if_positive: np.ndarray,
) -> float:
    """The likelihood of the array in the first lane, and each node's chances. 0 if it is unsafe.

    A node's factors and chances are `lanes` apart.
    """
    rows, columns, master = plan[ROWS], plan[COLUMNS], plan[MASTER]
    size, first_column = 1 << rows, HEAD + rows
    terms, spare, nones = room[:size], room[size : 2 * size], room[(columns + 2) * size :]

    def factors(node: int, absent: float) -> tuple[float, float]:
        if node == ABSENT:
            return 1.0, absent
        return negative[uint64(node * lanes)], positive[uint64(node * lanes)]

    def record(node: int, is_negative: float, is_positive: float) -> None:
        if node != ABSENT:
            cell = uint64(node * lanes)
            if_negative[cell], if_positive[cell] = is_negative, is_positive

    terms[0], clear = 1.0, 1.0
    for row in range(rows):
        b, a = factors(plan[HEAD + row], 1.0)
        # Never exactly 0, since it is divided by below.
        _double(terms, 1 << row, b - a + 1e-30 * a, a, 0.0)
        clear *= b
    for column in range(columns):
        nodes, some = plan[first_column + column * (rows + 1) :], room[(column + 2) * size :]
        some[0], none = 0.0, 1.0
        for row in range(rows):
            healthy, infected = factors(nodes[1 + row], 0.0)
            _double(some, 1 << row, healthy, healthy + infected, none * infected)
            none *= healthy
        b, a = factors(nodes[0], 1.0)
        for s in range(terms.size):
            terms[s] *= a * some[s] + b * none
        nones[column], clear = none, clear * b * none

    # A master pool adds one more term, in which everyone is negative.
    (total, bulk), (b, weight) = _sums(terms), factors(master, 1.0)
    extra = (b - weight) * clear
    likelihood = weight * total + extra
    if not likelihood > _SMALLEST_SAFE + (weight * bulk + abs(extra)) / _MOST_CANCELLED:
        return 0.0
    scale, extra = weight / likelihood, extra / likelihood
    record(master, b * clear / likelihood, 1.0 - b * clear / likelihood)
    for column in range(columns):
        nodes, some = plan[first_column + column * (rows + 1) :], room[(column + 2) * size :]
        (b, a), none = factors(nodes[0], 1.0), nones[column]
        chance = scale * b * none * _shares(terms, some, a, b, none, spare) + extra
        record(nodes[0], chance, 1.0 - chance)
        for row in range(rows - 1, -1, -1):
            healthy, infected = factors(nodes[1 + row], 0.0)
            chance = scale * a * infected / (healthy + infected) * _fold(spare, 1 << row)[0]
            record(nodes[1 + row], 1.0 - chance, chance if chance > 0 else 0.0)
    for row in range(rows - 1, -1, -1):
        b, a = factors(plan[HEAD + row], 1.0)
        chance = scale * b / (b - a + 1e-30 * a) * _fold(terms, 1 << row)[1] + extra
        record(plan[HEAD + row], chance, 1.0 - chance)
    return likelihood
