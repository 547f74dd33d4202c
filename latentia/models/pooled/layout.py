"""Who was in which test, rearranged into the blocks that the sweep reads."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from latentia.models.pooled import alike, sweep, trellis
from latentia.models.pooled.crossing import COLUMNS, ROWS

_MAX_LANES = 128
_STATES_A_BLOCK = 2**20


@dataclass(frozen=True)
class Tests:
    """Tests and their members. `test` and `person` list the pairs; all are numbered from 0."""

    test: np.ndarray
    person: np.ndarray
    result: np.ndarray
    assay: np.ndarray


class EntangledGroupError(Exception):
    def __init__(self, people: np.ndarray, protocol: str) -> None:
        self.people, self.protocol = people, protocol


def connected_groups(test: np.ndarray, person: np.ndarray, people: int) -> np.ndarray:
    """Each person's group, where people who share a test are in the same one."""
    representative = np.empty(test.max(initial=-1) + 1, dtype=person.dtype)
    representative[test] = person
    links = coo_array((np.ones(len(test), bool), (person, representative[test])), (people, people))
    return connected_components(links, directed=False)[1]


@dataclass(frozen=True)
class Layout:
    """The sweep's arrays. Its people, tests and groups are in an order of its own."""

    people: np.ndarray
    """The original number of each person."""
    tests: np.ndarray
    """The original number of each test."""
    group: np.ndarray
    """The group of each person."""
    results: np.ndarray
    assays: np.ndarray
    cells: np.ndarray
    partials: np.ndarray
    blocks: np.ndarray
    edges: np.ndarray
    plans: np.ndarray
    protocols: dict[str, int]
    """How many groups follow each protocol."""
    dilutes: bool
    members: np.ndarray | None
    """Where each row is a pool: how many alike individuals it holds. It counts as one person."""

    @property
    def groups(self) -> int:
        return sum(self.protocols.values())

    @property
    def work(self) -> int:
        """The number of edges that one sweep crosses, or the like for a sum by rows."""
        edges = self.blocks[:, sweep.EDGE_END] - self.blocks[:, sweep.EDGE]
        starts = self.blocks[(is_array := self.blocks[:, sweep.PLAN] >= 0), sweep.PLAN]
        edges[is_array] = self.plans[starts + COLUMNS] << self.plans[starts + ROWS]
        crossed = int(edges.astype(np.int64) @ self.blocks[:, sweep.LANES])
        return crossed if self.members is None else crossed * (20 if self.dilutes else 2)

    @property
    def kernel(self) -> Any:
        if self.members is not None:
            return alike.sum_out_members
        return sweep.sum_out_arrays if len(self.plans) else sweep.sum_out_statuses

    def structure(self, link: int, want: int) -> dict[str, np.ndarray]:
        """The kernel's arguments after the results."""
        trellises = {
            "test_cell": self.cells,
            "test_partials": self.partials,
            "sweep_blocks": self.blocks,
            "sweep_edges": self.edges,
            "array_plans": self.plans,
        }
        return {
            "test_assay": self.assays,
            **(trellises if self.members is None else {"pool_size": self.members}),
            "sweep_options": np.array([link, want, self.dilutes], dtype=np.int32),
            "person_group": self.group,
        }

    def sweep(
        self, eta: np.ndarray, readings: Sequence[np.ndarray], link: int, want: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`readings` are each assay's sensitivity and specificity, and the dilution."""
        return self.kernel(eta, *readings, self.results, *self.structure(link, want).values())

    def renumber(self, tests: Tests) -> Tests:
        """The same tests, numbered in this order."""
        test = np.argsort(self.tests).astype(np.int32)[tests.test]
        person = np.argsort(self.people).astype(np.int32)[tests.person]
        return Tests(test, person, self.results, self.assays)


def lay_out(
    tests: Tests, people: int, dilutes: bool = False, members: np.ndarray | None = None
) -> Layout:
    group = connected_groups(tests.test, tests.person, people)
    member = np.empty(len(tests.result), dtype=np.intp)
    member[tests.test] = tests.person
    test_group = group[member]
    sizes = np.bincount(tests.test)
    pooled = sizes > 1

    shapes, shape_of, person_node, test_node = _find_shapes(tests, group, test_group, pooled)
    test_node[~pooled] = person_node[member[~pooled]]
    trellises = []
    for number, shape in enumerate(shapes):
        try:
            trellises.append(trellis.build_trellis(shape, dilutes))
        except trellis.TooEntangledError:
            first = np.flatnonzero(group == np.argmax(shape_of == number))
            raise EntangledGroupError(first, trellis.protocol_name(shape, False)) from None

    # Groups with a single test get blocks of their own, so that they can take the shortcut.
    kind_of = 3 * shape_of + np.bincount(test_group, minlength=len(shape_of)).clip(max=2)
    blocks = _cut_blocks(trellises, np.bincount(kind_of, minlength=3 * len(shapes)).reshape(-1, 3))
    place = np.argsort(np.argsort(kind_of, kind="stable"))
    block_of = np.repeat(np.arange(len(blocks)), blocks[:, sweep.LANES])[place]
    lanes, lane = blocks[block_of, sweep.LANES], place - blocks[block_of, sweep.GROUP]
    first_person = blocks[block_of, sweep.PERSON] + lane
    person_order = np.argsort(first_person[group] + person_node * lanes[group])
    test_order = np.argsort(place[test_group], kind="stable")
    ends = np.cumsum(np.bincount(block_of[test_group], minlength=len(blocks)))
    blocks[1:, sweep.TEST], blocks[:, sweep.TEST_END] = ends[:-1], ends

    partials = np.zeros((len(sizes) * dilutes, 2), dtype=np.int32)
    if dilutes:
        own = test_group[pooled]
        firsts = np.cumsum([0, *(len(each.partials) for each in trellises)])[:-1]
        firsts -= [each.people for each in trellises]
        nodes = np.concatenate([each.partials for each in trellises])[
            firsts[shape_of[own]] + test_node[pooled]
        ]
        partials[pooled] = np.column_stack([nodes * lanes[own] + lane[own], sizes[pooled]])

    tested_singly = np.bincount(test_group[~pooled], minlength=len(shape_of)) > 0
    protocols: Counter[str] = Counter()
    for kind, count in zip(
        *np.unique(2 * shape_of + tested_singly, return_counts=True), strict=True
    ):
        protocols[trellis.protocol_name(shapes[kind // 2], bool(kind % 2))] += int(count)
    # A pool that needed no retest still followed the protocol that would have retested it.
    for staged in ("hierarchical pools", "Dorfman retests"):
        if staged in protocols:
            protocols[staged] += protocols.pop("master pools", 0)
    return Layout(
        people=person_order,
        tests=test_order,
        group=place[group][person_order].astype(np.int32),
        results=tests.result[test_order].astype(np.int32),
        assays=tests.assay[test_order].astype(np.int32),
        cells=(test_node * lanes[test_group] + lane[test_group])[test_order].astype(np.int32),
        partials=partials[test_order] if dilutes else partials,
        blocks=blocks,
        edges=np.concatenate([each.edges for each in trellises]),
        plans=np.array([x for each in trellises for x in each.plan], dtype=np.int32),
        protocols=dict(protocols.most_common()),
        dilutes=dilutes,
        members=None if members is None else members[person_order].astype(np.int32),
    )


def _rank_within(group: np.ndarray) -> np.ndarray:
    """0, 1, 2, ... along the members of each group."""
    sizes = np.bincount(group)
    rank = np.empty(len(group), dtype=np.intp)
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    rank[np.argsort(group, kind="stable")] = np.arange(len(group)) - starts
    return rank


def _find_shapes(
    tests: Tests, group: np.ndarray, test_group: np.ndarray, pooled: np.ndarray
) -> tuple[list[trellis.Shape], np.ndarray, np.ndarray, np.ndarray]:
    """The distinct shapes, each group's shape, and the node of each person and pooled test."""
    sizes = np.bincount(group)
    person_rank = _rank_within(group)
    test_rank = np.zeros(len(pooled), dtype=np.intp)
    test_rank[pooled] = _rank_within(test_group[pooled])

    # Groups whose memberships read the same are arranged once.
    test, person = tests.test[pooled[tests.test]], tests.person[pooled[tests.test]]
    pairs = np.column_stack([test_rank[test], person_rank[person]]).astype(np.int32)
    text = pairs[np.lexsort((pairs[:, 1], pairs[:, 0], group[person]))].tobytes()
    ends = 2 * pairs.itemsize * np.cumsum(np.bincount(group[person], minlength=len(sizes)))
    patterns: dict[bytes, int] = {}
    pattern_of = np.array(
        [patterns.setdefault(text[a:b], len(patterns)) for a, b in pairwise([0, *ends.tolist()])]
    )

    arrangements = []
    for pattern, example in zip(patterns, np.unique(pattern_of, return_index=True)[1], strict=True):
        members: dict[int, list[int]] = {}
        for local_test, local_person in np.frombuffer(pattern, np.int32).reshape(-1, 2).tolist():
            members.setdefault(local_test, []).append(local_person)
        try:
            arrangements.append(trellis.arrange(sizes[example], list(map(tuple, members.values()))))
        except trellis.TooEntangledError:
            raise EntangledGroupError(
                np.flatnonzero(group == example), "overlapping pools"
            ) from None

    def look_up(tables: list[list[int]], groups: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        starts = np.cumsum([0, *map(len, tables)])
        flat = np.array([node for table in tables for node in table], dtype=np.intp)
        return flat[starts[pattern_of[groups]] + ranks]

    shapes: dict[trellis.Shape, int] = {}
    shape_of = np.array([shapes.setdefault(a.shape, len(shapes)) for a in arrangements])[pattern_of]
    person_node = look_up([a.person_nodes for a in arrangements], group, person_rank)
    test_node = np.zeros(len(pooled), dtype=np.intp)
    test_nodes = [a.test_nodes for a in arrangements]
    test_node[pooled] = look_up(test_nodes, test_group[pooled], test_rank[pooled])
    return list(shapes), shape_of, person_node, test_node


def _cut_blocks(trellises: list[trellis.Trellis], counts: np.ndarray) -> np.ndarray:
    """Blocks, all but their ranges of tests filled in. Each trellis has a row of batch sizes."""
    rows = []
    person = group = edge = plan = 0
    for each, batches in zip(trellises, counts.tolist(), strict=True):
        # An array whose sum by rows is unsafe takes the rest of its block through the sweep.
        room = _STATES_A_BLOCK // (32 if each.plan else 1)
        width = min(_MAX_LANES, 1 << max(0, (room // each.states).bit_length() - 1))
        end = edge + len(each.edges)
        for lanes in (
            min(width, size - done) for size in batches for done in range(0, size, width)
        ):
            counts_of = lanes, each.people, each.nodes, each.states
            rows.append((*counts_of, person, group, edge, end, plan if each.plan else -1, 0, 0))
            person += lanes * each.people
            group += lanes
        edge, plan = end, plan + len(each.plan)
    return np.array(rows, dtype=np.int32)
