"""From the way one group's pools overlap to the trellis that the likelihood is summed over.

People are visited in turn. A pool is *open* from its first member until its last, and a state is
the set of open pools that already hold a positive. Only reachable states are kept: two for a
master pool, one more for each level of a hierarchy, and 2^(R + 1) for an array with R rows.
Under dilution a state also counts each open pool's positives.
"""

from collections import Counter
from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np

from latentia.models.pooled.crossing import ABSENT, COLUMNS, ROWS

MAX_STATES = 2**22
MAX_OVERLAPPING_POOLS = 2000
_BITS = 62
_FEWEST_STATES_FOR_A_PLAN = 500

type Shape = tuple[tuple[int, ...], ...]
"""For each person in visiting order, their pools, numbered in order of first appearance."""


class TooEntangledError(Exception):
    """The exact sum over this group would take too long."""


@dataclass(frozen=True)
class Trellis:
    people: int
    nodes: int
    """People first, then pools, then any nodes for pools that are only partly positive."""
    states: int
    edges: np.ndarray
    """Rows of (source state, target state, factor). The factor is node + nodes * status."""
    partials: np.ndarray
    """Where positives are counted: for each pool, the node for one positive, which two follows."""
    plan: list[int]
    """That of an array which is quicker summed by its rows, or else empty."""


@dataclass(frozen=True)
class Arrangement:
    """One group, put in visiting order."""

    shape: Shape
    person_nodes: list[int]
    test_nodes: list[int]


def arrange(people: int, members: list[tuple[int, ...]]) -> Arrangement:
    """Order a group so that few pools are open at once. Tests of the same people share a node."""
    pools = sorted(dict.fromkeys(members), key=len, reverse=True)
    pools_of: list[list[int]] = [[] for _ in range(people)]
    for pool, its_members in enumerate(pools):
        for person in its_members:
            pools_of[person].append(pool)

    numbers: dict[int, int] = {}
    visits: dict[int, tuple[int, ...]] = {}
    for turn in _turns(pools, pools_of):
        waiting = [person for person in turn if person not in visits]
        if len(turn) < people:
            # The same array gives the same shape, whatever the order of its rows in the table.
            waiting.sort(key=lambda one: sorted(numbers.get(k, len(pools)) for k in pools_of[one]))
        for person in waiting:
            own = pools_of[person]
            visits[person] = tuple(sorted(numbers.setdefault(k, len(numbers)) for k in own))

    place = {person: node for node, person in enumerate(visits)}
    node_of = {its_members: people + numbers[pool] for pool, its_members in enumerate(pools)}
    return Arrangement(
        tuple(visits.values()), [place[i] for i in range(people)], [node_of[m] for m in members]
    )


def _is_nested(pools_of: list[list[int]]) -> bool:
    """Whether any two pools are disjoint or one holds the other. Larger pools come first."""
    parents: dict[int, int] = {}
    return all(
        parents.setdefault(pool, parent) == parent
        for own in pools_of
        for parent, pool in zip([-1, *own], own, strict=False)
    )


def _turns(pools: list[tuple[int, ...]], pools_of: list[list[int]]) -> list[tuple[int, ...]]:
    """Depth first through a hierarchy; otherwise, always the pool that opens the fewest others."""
    if _is_nested(pools_of):
        return [tuple(sorted(range(len(pools_of)), key=pools_of.__getitem__))]
    if len(pools) > MAX_OVERLAPPING_POOLS:
        raise TooEntangledError
    masks = [sum(1 << pool for pool in own) for own in pools_of]
    touched = {pool: reduce(or_, (masks[i] for i in members)) for pool, members in enumerate(pools)}
    turns, unseen = [], -1
    while touched:
        pool = min(touched, key=lambda k: ((touched[k] & unseen).bit_count(), len(pools[k])))
        unseen &= ~touched.pop(pool)
        turns.append(pools[pool])
    return turns


def build_trellis(shape: Shape, counts_cases: bool) -> Trellis:
    remaining = Counter(pool for own in shape for pool in own)
    sizes = np.array([remaining[pool] for pool in range(len(remaining))], dtype=int)
    if counts_cases and sizes.max(initial=0) ** 2 > 2 * MAX_STATES:
        raise TooEntangledError
    *partials, nodes = np.cumsum([len(shape) + len(sizes), *(sizes - 1) * counts_cases]).tolist()
    width = int(sizes.max(initial=1)).bit_length() if counts_cases else 1
    bits: dict[int, int] = {}
    free = [1 << i * width for i in range(_BITS // width)]
    layer, first, edges = np.zeros(1, dtype=np.int64), 0, []

    def advance(sources: np.ndarray, targets: np.ndarray, factors: np.ndarray) -> None:
        nonlocal layer, first
        following = first + len(layer)
        layer, places = np.unique(targets, return_inverse=True)
        edges.append(np.column_stack([first + sources, following + places, factors]).astype("i4"))
        first = following
        if first + len(layer) > MAX_STATES:
            raise TooEntangledError

    for person, own in enumerate(shape):
        opening = [pool for pool in own if pool not in bits]
        if len(opening) > len(free):
            raise TooEntangledError
        bits.update((pool, free.pop()) for pool in opening)
        status, sources = np.divmod(np.arange(2 * len(layer)), len(layer))
        mark = np.add if counts_cases else np.bitwise_or
        marked = mark(layer[sources], status * sum(bits[pool] for pool in own))
        advance(sources, marked, person + nodes * status)
        remaining.subtract(own)
        for pool in (pool for pool in own if not remaining[pool]):
            free.append(bit := bits.pop(pool))
            cases = layer // bit % (1 << width)
            is_partial = counts_cases & (cases > 0) & (cases < sizes[pool])
            node = np.where(is_partial, partials[pool] + cases - 1, len(shape) + pool)
            advance(np.arange(len(layer)), layer - cases * bit, node + nodes * (cases > 0))
    plan = [] if counts_cases or first < _FEWEST_STATES_FOR_A_PLAN else array_plan(shape)
    # The sum by rows works in the memory of the states.
    plan = plan if plan and (plan[COLUMNS] + 3) * (1 + 2 ** plan[ROWS]) <= first else []
    return Trellis(
        len(shape), nodes, first + 1, np.concatenate(edges), np.array(partials, int), plan
    )


def array_plan(shape: Shape) -> list[int]:
    """The group as crossing.py reads it. Empty unless its pools are rows and columns."""
    sizes = Counter(pool for own in shape for pool in own)
    masters = [pool for pool, size in sizes.items() if size == len(shape)]
    crossings = [[pool for pool in own if pool not in masters] for own in shape]
    if max(map(len, crossings)) != 2:
        return []
    # Each person's pools lie on opposite sides. The visits reach one pool from another.
    side: dict[int, int] = {}
    for own in (own for own in crossings if len(own) == 2):
        first, second = sorted(own, key=lambda pool: pool not in side)
        if side.setdefault(first, 0) == side.setdefault(second, 1 - side[first]):
            return []
    cells = [
        tuple(next((len(shape) + k for k in own if side.get(k, 0) == s), ABSENT) for s in (0, 1))
        for own in crossings
    ]
    if len({row for row, _ in cells}) > len({column for _, column in cells}):
        cells = [cell[::-1] for cell in cells]
    person = {cell: node for node, cell in enumerate(cells)}
    rows, columns = (list(dict.fromkeys(each)) for each in zip(*cells, strict=True))
    if len(person) < len(shape):
        return []
    plan = [len(rows), len(columns), len(shape) + masters[0] if masters else ABSENT, *rows]
    for column in columns:
        plan += [column, *(person.get((row, column), ABSENT) for row in rows)]
    return plan


def protocol_name(shape: Shape, tested_singly: bool) -> str:
    """What a laboratory calls a group of this shape."""
    sizes = Counter(pool for own in shape for pool in own)
    if not sizes:
        return "individual tests"
    if len(sizes) == 1:
        return "Dorfman retests" if tested_singly else "master pools"
    if _is_nested([sorted(own, key=lambda pool: -sizes[pool]) for own in shape]):
        return "hierarchical pools"
    crossings = [tuple(pool for pool in own if sizes[pool] < len(shape)) for own in shape]
    is_array = max(map(len, crossings)) == 2 and len(set(crossings)) == len(shape)
    return "arrays" if is_array else "overlapping pools"
