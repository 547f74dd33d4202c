"""The exact likelihood of pooled tests, with every person's status summed out.

One sweep serves every protocol. A group's likelihood is the sum over the paths through its
trellis (see trellis.py) of the product of the factors on the edges. A forward pass gives that
sum, and a backward pass the chance that each person and pool is truly positive, from which all
derivatives follow. Nothing is subtracted, so nothing cancels.

Groups with the same trellis lie side by side in the lanes of a block, and every inner loop runs
over lanes. A block whose likelihood would underflow is swept again in logarithms. Most groups in
most programmes have a single test, and take a shortcut: the closed form that the sweep reduces to.
Arrays have another (see crossing.py).
"""

import math
from typing import Any

import numpy as np
from numba import uint64

from latentia.models.pooled.crossing import sum_over_rows
from latentia.numerics import special
from latentia.numerics.jit import helper, kernel, scalar
from latentia.numerics.links import fill_log_tails, fill_tails

# The columns of `blocks`. PEOPLE, NODES and STATES are counts for one group.
# PLAN is where that of an array starts, or −1.
LANES, PEOPLE, NODES, STATES, PERSON, GROUP, EDGE, EDGE_END, PLAN, TEST, TEST_END = range(11)
# What to give for each person, and whether to differentiate by the assays' accuracy too.
SCORE, SCORE_AND_ACCURACY, RISK = range(3)

# Every factor is at most 1, so underflow inside the sweep cannot matter to a sum above this.
_SMALLEST_SAFE = 1e-250


@helper
def fill_powers(dilution: float, shares: np.ndarray) -> None:
    """Each number of positives to the power of the dilution, and its log."""
    for cases in range(1, shares.shape[1]):
        shares[1, cases] = math.log(cases)
        shares[0, cases] = math.exp(dilution * shares[1, cases])


@scalar
def diluted_reading(
    tables: np.ndarray, shares: np.ndarray, reading: int, cases: int, size: int
) -> tuple[float, float, float]:
    """P(result | so many positives), and its log's slopes in sensitivity and in dilution."""
    result, se = reading & 1, tables[0, reading | 1, 1]
    share = shares[0, cases] / shares[0, size]
    scale = 1.0 / (se * share + (1.0 - se))
    return (
        tables[0, reading, 1] * (share if result else 1.0) * scale,
        tables[2, reading, 1] * (1.0 if result else share) * scale,
        (result - se * share * scale) * (shares[1, cases] - shares[1, size]),
    )


def _make_sweep(in_logs: bool) -> Any:
    """The sweep of one block, on probabilities or on their logarithms."""
    zero, one = (-math.inf, 0.0) if in_logs else (0.0, 1.0)
    fill_link = fill_log_tails if in_logs else fill_tails

    def compiled(decorator: Any) -> Any:
        def named(function: Any) -> Any:
            # Machine code is linked by name, so the two versions must not share one.
            function.__qualname__ += "_in_logs" * in_logs
            return decorator(function)

        return named

    @compiled(scalar)
    def times(a: float, b: float) -> float:
        return a + b if in_logs else a * b

    @compiled(scalar)
    def plus(a: float, b: float) -> float:
        return np.logaddexp(a, b) if in_logs else a + b

    @compiled(helper)
    def fill_factors(
        block: np.ndarray,
        cells: np.ndarray,
        partials: np.ndarray,
        shares: np.ndarray,
        assays: np.ndarray,
        results: np.ndarray,
        eta: np.ndarray,
        link: int,
        tables: np.ndarray,
        work: np.ndarray,
    ) -> None:
        # Unsigned indices spare every access the check for a negative one.
        lanes = uint64(block[LANES])
        people = uint64(block[PEOPLE]) * lanes
        positive = uint64(block[NODES]) * lanes
        factor, p, q, slope = work[0], work[2], work[3], work[4]

        # factor[cell] weighs a node being truly negative, and factor[positive + cell] positive.
        fill_link(link, eta, p, q, slope)
        for cell in range(people):
            factor[cell] = q[cell]
            factor[positive + cell] = p[cell]
        for cell in range(people, positive):
            factor[cell] = one
            factor[positive + cell] = one
        given = tables[1 if in_logs else 0]
        for test in range(cells.size):
            cell, reading = uint64(cells[test]), uint64(2 * assays[test] + results[test])
            factor[cell] = times(factor[cell], given[reading, 0])
            factor[positive + cell] = times(factor[positive + cell], given[reading, 1])
        for test in range(len(partials)):
            size, reading = partials[test, 1], 2 * assays[test] + results[test]
            for cases in range(1, size):
                cell = positive + uint64(partials[test, 0]) + uint64(cases - 1) * lanes
                chance_of = diluted_reading(tables, shares, reading, cases, size)[0]
                factor[cell] = times(factor[cell], math.log(chance_of) if in_logs else chance_of)

    @compiled(helper)
    def sweep(
        block: np.ndarray,
        edges: np.ndarray,
        work: np.ndarray,
        paths: np.ndarray,
        log_likelihood: np.ndarray,
    ) -> bool:
        lanes = uint64(block[LANES])
        positive, states = uint64(block[NODES]) * lanes, uint64(block[STATES]) * lanes
        factor, chance, forward, backward = work[0], work[1], paths[0], paths[1]
        for i in range(lanes):
            forward[i] = one
        for i in range(lanes, states):
            forward[i] = zero
        for edge in range(len(edges)):
            source, target = uint64(edges[edge, 0]) * lanes, uint64(edges[edge, 1]) * lanes
            row = uint64(edges[edge, 2]) * lanes
            for i in range(lanes):
                flow = times(forward[source + i], factor[row + i])
                forward[target + i] = plus(forward[target + i], flow)

        last = states - lanes
        underflow = False
        for i in range(lanes):
            total = forward[last + i]
            underflow |= not total > _SMALLEST_SAFE
            log_likelihood[i] = total if in_logs else special.log(total)
            backward[last + i] = -total if in_logs else 1.0 / total
        if underflow and not in_logs:
            return False

        for i in range(last):
            backward[i] = zero
        for cell in range(positive + positive):
            chance[cell] = zero
        for edge in range(len(edges) - 1, -1, -1):
            source, target = uint64(edges[edge, 0]) * lanes, uint64(edges[edge, 1]) * lanes
            row = uint64(edges[edge, 2]) * lanes
            for i in range(lanes):
                flow = times(factor[row + i], backward[target + i])
                backward[source + i] = plus(backward[source + i], flow)
                chance[row + i] = plus(chance[row + i], times(forward[source + i], flow))
        if in_logs:
            for cell in range(positive + positive):
                chance[cell] = math.exp(chance[cell])
            for cell in range(uint64(block[PEOPLE]) * lanes):
                work[2, cell], work[3, cell] = math.exp(work[2, cell]), math.exp(work[3, cell])
        return True

    return fill_factors, sweep


_fill_factors, _sweep = _make_sweep(in_logs=False)
_fill_log_factors, _sweep_in_logs = _make_sweep(in_logs=True)


@helper
def _arrays(
    block: np.ndarray, plan: np.ndarray, work: np.ndarray, room: np.ndarray, logs: np.ndarray
) -> bool:
    lanes, factor, chance = block[LANES], work[0], work[1]
    for lane in range(lanes):
        other = block[NODES] * lanes + lane
        total = sum_over_rows(
            plan, lanes, factor[lane:], factor[other:], room, chance[lane:], chance[other:]
        )
        if not total > 0:
            return False
        logs[lane] = math.log(total)
    return True


@helper
def _from_chances(
    block: np.ndarray,
    cells: np.ndarray,
    partials: np.ndarray,
    shares: np.ndarray,
    assays: np.ndarray,
    results: np.ndarray,
    want: int,
    tables: np.ndarray,
    work: np.ndarray,
    per_person: np.ndarray,
    accuracy_score: np.ndarray,
) -> None:
    lanes = uint64(block[LANES])
    people, positive = uint64(block[PEOPLE]) * lanes, uint64(block[NODES]) * lanes
    chance, p, q, slope = work[1], work[2], work[3], work[4]
    for cell in range(people):
        score = slope[cell] * (chance[positive + cell] * q[cell] - chance[cell] * p[cell])
        per_person[cell] = special.select(want == RISK, chance[positive + cell], score)
    for test in range(cells.size if want == SCORE_AND_ACCURACY else 0):
        cell, assay = uint64(cells[test]), uint64(assays[test])
        reading, lane = 2 * assays[test] + results[test], np.uint32(cell) % np.uint32(lanes)
        accuracy_score[lane, 0, assay] += chance[cell] * tables[2, uint64(reading), 0]
        accuracy_score[lane, 1, assay] += chance[positive + cell] * tables[2, uint64(reading), 1]
        for cases in range(1, partials[test, 1] if len(partials) else 0):
            cell = positive + uint64(partials[test, 0]) + uint64(cases - 1) * lanes
            _, by_se, by_dilution = diluted_reading(
                tables, shares, reading, cases, partials[test, 1]
            )
            accuracy_score[lane, 1, assay] += chance[cell] * by_se
            accuracy_score[lane, 2, assay] += chance[cell] * by_dilution


@helper
def _single_tests(
    block: np.ndarray,
    assays: np.ndarray,
    results: np.ndarray,
    eta: np.ndarray,
    link: int,
    want: int,
    tables: np.ndarray,
    work: np.ndarray,
    paths: np.ndarray,
    log_likelihood: np.ndarray,
    score: np.ndarray,
    accuracy_score: np.ndarray,
) -> bool:
    """L = a P(some member positive) + b P(none), for a block with one test in each lane."""
    lanes, size = uint64(block[LANES]), uint64(block[PEOPLE])
    none, some, p, q, slope = work[0], work[1], work[2], work[3], work[4]
    total, gain = paths[0], paths[1]
    fill_tails(link, eta, p, q, slope)
    for i in range(lanes):
        none[i], some[i] = q[i], p[i]
    for member in range(uint64(1), size):
        row = member * lanes
        for i in range(lanes):
            some[i] += none[i] * p[row + i]
            none[i] *= q[row + i]

    for i in range(lanes):
        reading = uint64(2 * assays[i] + results[i])
        b, a = tables[0, reading, 0], tables[0, reading, 1]
        total[i], gain[i] = a * some[i] + b * none[i], (a - b) * none[i]
    underflow = False
    for i in range(lanes):
        underflow |= not total[i] > _SMALLEST_SAFE
        log_likelihood[i] = special.log(total[i])
        gain[i] /= total[i]
    if underflow:
        return False

    for member in range(size):
        row = member * lanes
        for i in range(lanes):
            score[row + i] = slope[row + i] * p[row + i] * gain[i]
    if want == SCORE_AND_ACCURACY:
        for i in range(lanes):
            sign = (2 * results[i] - 1) / total[i]
            accuracy_score[i, 0, assays[i]] = -sign * none[i]
            accuracy_score[i, 1, assays[i]] = sign * some[i]
    return True


@helper
def fill_reading_tables(
    sensitivity: np.ndarray, specificity: np.ndarray, tables: np.ndarray
) -> None:
    """P(result | truth), its log and the log's slope in accuracy, by 2 assay + result and truth."""
    for assay in range(sensitivity.size):
        for truth in range(2):
            right = sensitivity[assay] if truth else specificity[assay]
            for result in range(2):
                chance, sign = (right, 1.0) if result == truth else (1.0 - right, -1.0)
                reading = 2 * assay + result
                tables[0, reading, truth] = chance
                tables[1, reading, truth] = math.log(chance)
                tables[2, reading, truth] = sign / chance if chance > 0 else 0.0


def _make_kernel(has_plans: bool) -> Any:
    """It gives each group's log-likelihood, each person's score or risk, and the accuracy scores.

    `options` is (link code, what is wanted, whether pools dilute). The accuracy scores are indexed
    by group, then 0 for specificity, 1 for sensitivity or 2 for dilution, then assay; they are
    empty unless wanted. Under dilution, `partials` has each test's cell for one positive, and its
    size. Each person's `group` is for the callers that weigh groups, and is not read here.
    """

    def sum_out_statuses(
        eta: np.ndarray,
        sensitivity: np.ndarray,
        specificity: np.ndarray,
        dilution: np.ndarray,
        results: np.ndarray,
        assays: np.ndarray,
        cells: np.ndarray,
        partials: np.ndarray,
        blocks: np.ndarray,
        edges: np.ndarray,
        plans: np.ndarray,
        options: np.ndarray,
        group: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        link, want, dilutes = options[0], options[1], options[2]
        groups, most_cells, most_states, most_people = 0, 0, 0, 0
        for b in range(len(blocks)):
            groups += blocks[b, LANES]
            most_people = max(most_people, blocks[b, PEOPLE])
            most_cells = max(most_cells, 2 * blocks[b, LANES] * blocks[b, NODES])
            most_states = max(most_states, blocks[b, LANES] * blocks[b, STATES])
        # An odd number of cache lines keeps the rows from evicting each other.
        work, paths = np.empty((5, (most_cells | 15) + 9)), np.empty((2, (most_states | 15) + 9))
        tables = np.empty((3, 2 * sensitivity.size, 2))
        fill_reading_tables(sensitivity, specificity, tables)
        shares = np.empty((2, dilutes * most_people + 1))
        fill_powers(dilution[0], shares)

        log_likelihood = np.empty(groups)
        per_person = np.empty(eta.size)
        accuracy_score = np.zeros(
            (groups, 3, sensitivity.size if want == SCORE_AND_ACCURACY else 0)
        )
        for b in range(len(blocks)):
            block = blocks[b]
            tests = slice(block[TEST], block[TEST_END])
            people = slice(block[PERSON], block[PERSON] + block[PEOPLE] * block[LANES])
            groups_on = slice(block[GROUP], groups)
            read, own = (assays[tests], results[tests]), (eta[people], link)
            logs, outputs = (
                log_likelihood[groups_on],
                (per_person[people], accuracy_score[groups_on]),
            )
            is_single = block[TEST_END] - block[TEST] == block[LANES]
            if (
                want != RISK
                and is_single
                and block[NODES] <= block[PEOPLE] + 1
                and _single_tests(block, *read, *own, want, tables, work, paths, logs, *outputs)
            ):
                continue
            tested = block, cells[tests], partials[tests], shares, assays[tests], results[tests]
            trellis = block, edges[block[EDGE] : block[EDGE_END]], work, paths, logs
            _fill_factors(*tested, *own, tables, work)
            is_done = False
            if has_plans:
                plan = plans[block[PLAN] :]
                is_done = block[PLAN] >= 0 and _arrays(block, plan, work, paths[0], logs)
            if not (is_done or _sweep(*trellis)):
                _fill_log_factors(*tested, *own, tables, work)
                _sweep_in_logs(*trellis)
            _from_chances(*tested, want, tables, work, *outputs)
        return log_likelihood, per_person, accuracy_score

    sum_out_statuses.__qualname__ += "_of_arrays" * has_plans
    return kernel(sum_out_statuses)


# Data without arrays are spared the time to compile their sum.
sum_out_statuses, sum_out_arrays = _make_kernel(False), _make_kernel(True)
