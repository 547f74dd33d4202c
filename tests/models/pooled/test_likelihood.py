"""The sweep against enumeration, for every protocol."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from latentia.models.pooled import sweep
from latentia.models.pooled.layout import EntangledGroupError, lay_out
from latentia.models.pooled.layout import Tests as Memberships
from latentia.numerics.links import LINKS
from tests.models.pooled.textbook import enumerate_statuses


def array(rows, columns):
    grid = np.arange(rows * columns).reshape(rows, columns)
    return [*grid.tolist(), *grid.T.tolist()]


def singly(people):
    return [[person] for person in people]


DESIGNS = {
    "individual tests": [[0], [1], [2], [2]],
    "master pools": [[0, 1, 2], [3, 4], [5, 6, 7], [8, 9, 10], [8, 9, 10]],
    "Dorfman retests": [[0, 1, 2, 3], [4, 5, 6, 7], *singly([0, 1, 2, 2])],
    "hierarchical pools": [
        range(9),
        range(5),
        range(5, 9),
        [0, 1],
        [2, 3],
        [7, 8],
        *singly([0, 1, 8]),
    ],
    "arrays": [range(12), *array(3, 4), *singly([1, 5, 6])],
    "overlapping pools": [[0, 1, 2, 3], [2, 3, 4], [3, 4, 5, 0], [5, 6, 7], [1, 7], [3]],
}


def evaluate(eta, link, members, results, se, sp, want=sweep.SCORE_AND_ACCURACY, dilution=None):
    """Every test has an assay of its own. People come back in the caller's order."""
    layout = lay_out(memberships(members, results), len(eta), dilution is not None)
    readings = [se, sp, np.array([dilution or 0.0])]
    groups, people, accuracy = layout.sweep(eta[layout.people], readings, LINKS[link].code, want)
    return groups.sum(), people[np.argsort(layout.people)], accuracy.sum(axis=0)


def memberships(members, results):
    tests = np.arange(len(members))
    pairs = np.repeat(tests, [len(m) for m in members]), np.concatenate(members)
    return Memberships(*pairs, np.asarray(results), tests)


def random_case(members, rng):
    people = 1 + max(map(max, members))
    names = rng.permutation(people)
    members = [names[list(members[i])] for i in rng.permutation(len(members))]
    se, sp = rng.uniform(0.6, 0.99, (2, len(members)))
    return rng.normal(-1, 1, people), members, rng.integers(2, size=len(members)), se, sp


def differences(function, x, step=1e-6):
    return np.array(
        [(function(x + h) - function(x - h)) / (2 * step) for h in step * np.eye(len(x))]
    )


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("protocol", DESIGNS)
def test_value_risk_and_gradients_match_enumeration(protocol, link):
    rng = np.random.default_rng(len(protocol + link))
    for _ in range(3):
        eta, members, results, se, sp = random_case(DESIGNS[protocol], rng)

        def exact(eta=eta, se=se, sp=sp, tests=(members, results)):
            return enumerate_statuses(eta, link, *tests, se, sp)

        value, score, accuracy = evaluate(eta, link, members, results, se, sp)
        assert value == pytest.approx(exact()[0], abs=1e-12)
        risk = evaluate(eta, link, members, results, se, sp, sweep.RISK)[1]
        np.testing.assert_allclose(risk, exact()[1], rtol=1e-11)
        np.testing.assert_allclose(score, differences(lambda x: exact(eta=x)[0], eta), atol=1e-7)
        np.testing.assert_allclose(
            accuracy[1], differences(lambda x: exact(se=x)[0], se), rtol=1e-6, atol=1e-7
        )
        np.testing.assert_allclose(
            accuracy[0], differences(lambda x: exact(sp=x)[0], sp), rtol=1e-6, atol=1e-7
        )


def plate(rows, columns, variant):
    pools = array(rows, columns) + singly(range(0, rows * columns, 7))
    if variant == "a master pool":
        return [*pools, range(rows * columns)]
    if variant == "empty wells":
        return [kept for pool in pools if (kept := [x for x in pool if x < rows * columns - 3])]
    return pools[1 : rows + 2] + pools[rows + 3 :] if variant == "lost tests" else pools


@pytest.mark.parametrize("shift", [0.5, -1, -3, -40])
@pytest.mark.parametrize("variant", ["whole", "a master pool", "empty wells", "lost tests"])
def test_an_array_summed_by_its_rows_matches_the_sweep(variant, shift):
    for seed, size in enumerate([(5, 6), (6, 5), (7, 9), (8, 12)]):
        eta, members, results, se, sp = random_case(
            plate(*size, variant), np.random.default_rng(seed)
        )
        by_rows = lay_out(memberships(members, results), len(eta))
        assert len(by_rows.plans)
        swept = replace(by_rows, blocks=by_rows.blocks.copy())
        swept.blocks[:, sweep.PLAN] = -1
        for want in (sweep.SCORE_AND_ACCURACY, sweep.RISK):
            given = eta + shift, [se, sp if seed else 1 + 0 * sp, np.zeros(1)], 0, want
            for ours, exact in zip(by_rows.sweep(*given), swept.sweep(*given), strict=True):
                np.testing.assert_allclose(ours, exact, rtol=1e-10, atol=1e-11)


def assert_matches_enumeration(ours, exact, eta, se, sp, dilution):
    value, score, accuracy = ours(sweep.SCORE_AND_ACCURACY)
    given = {"eta": eta, "se": se, "sp": sp, "dilution": np.array([dilution])}
    assert value == pytest.approx(exact(**given)[0], rel=1e-12, abs=1e-12)
    np.testing.assert_allclose(ours(sweep.RISK)[1], exact(**given)[1], rtol=1e-10, atol=1e-280)
    slopes = {"eta": score, "se": accuracy[1], "sp": accuracy[0], "dilution": accuracy[2].sum()}
    for name, slope in slopes.items():
        expected = differences(lambda x, name=name: exact(**given | {name: x})[0], given[name])
        np.testing.assert_allclose(slope, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("dilution", "shift"), [(0.0, 0), (0.7, 0), (4.0, 1), (0.7, -40)])
@pytest.mark.parametrize("protocol", DESIGNS)
def test_dilution_matches_enumeration(protocol, dilution, shift):
    eta, members, results, se, sp = random_case(DESIGNS[protocol], np.random.default_rng(1))
    if shift < 0:
        # With no false positives and next to no cases, the sum is taken in logarithms.
        eta, results, sp = eta + shift, 1 + 0 * results, 1 + 0 * sp
        ours = evaluate(eta, "probit", members, results, se, sp, dilution=dilution)[0]
        exact = enumerate_statuses(eta, "probit", members, results, se, sp, dilution)[0]
        assert ours == pytest.approx(exact, rel=1e-12)
        return
    assert_matches_enumeration(
        lambda want: evaluate(eta + shift, "probit", members, results, se, sp, want, dilution),
        lambda eta, **rest: enumerate_statuses(eta, "probit", members, results, **rest),
        *(eta + shift, se, sp, dilution),
    )


@pytest.mark.parametrize("dilution", [None, 0.0, 1.5])
@pytest.mark.parametrize("link", LINKS)
def test_one_row_a_pool_matches_enumeration_over_its_members(link, dilution):
    rng, sizes, results = np.random.default_rng(2), np.array([1, 2, 6, 3]), [1, 0, 1, 1]
    eta, (se, sp) = np.array([-1.0, 1.5, -0.4, -4.0]), rng.uniform(0.6, 0.99, (2, 4))
    layout = lay_out(memberships(singly(range(4)), results), 4, dilution is not None, sizes)
    members = np.split(np.arange(sizes.sum()), np.cumsum(sizes)[:-1])

    def ours(want):
        readings = [se, sp, np.array([dilution or 0.0])]
        logs, rows, accuracy = layout.sweep(eta, readings, LINKS[link].code, want)
        return logs.sum(), rows, accuracy.sum(axis=0)

    def exact(eta, **rest):
        rest["dilution"] = rest["dilution"] * (dilution is not None)
        value, risks = enumerate_statuses(np.repeat(eta, sizes), link, members, results, **rest)
        return value, risks[np.cumsum(sizes) - 1]

    assert_matches_enumeration(ours, exact, eta, se, sp, dilution or 0.0)


@pytest.mark.parametrize("eta", [-30.0, -7.0, 0.0, 30.0])
@pytest.mark.parametrize("result", [0, 1])
def test_a_very_large_diluted_pool_matches_the_binomial_sum(eta, result):
    layout = lay_out(memberships([[0]], [result]), 1, True, np.array([5000]))
    readings = [np.array([x]) for x in (0.99, 1.0, 1.2)]
    ours = layout.sweep(np.array([eta]), readings, LINKS["logit"].code, sweep.SCORE)[0]
    k = np.arange(1, 5001)
    ways = -special.betaln(k + 1, 5001 - k) - np.log(5001)
    log_p, log_q = special.log_expit([eta, -eta])
    log_odds = special.logit(0.99) + 1.2 * np.log(k / 5000)
    terms = ways + k * log_p + (5000 - k) * log_q + special.log_expit((2 * result - 1) * log_odds)
    exact = special.logsumexp([*terms, *[5000 * log_q] * (1 - result)])
    assert ours == pytest.approx(exact, abs=1e-10)


@pytest.mark.parametrize("protocol", DESIGNS)
def test_the_protocol_is_read_from_the_data(protocol):
    eta, members, results, *_ = random_case(DESIGNS[protocol], np.random.default_rng(0))
    assert list(lay_out(memberships(members, results), len(eta)).protocols) == [protocol]


@pytest.mark.parametrize("seed", range(40))
def test_any_small_design_matches_enumeration(seed):
    rng = np.random.default_rng(seed)
    people = rng.integers(2, 12)
    pools = [
        rng.choice(people, rng.integers(1, people + 1), replace=False)
        for _ in range(rng.integers(1, 9))
    ]
    eta, *tests = random_case([*pools, [people - 1]], rng)
    value, risk, _ = evaluate(eta, "logit", *tests, sweep.RISK)
    expected = enumerate_statuses(eta, "logit", *tests)
    assert value == pytest.approx(expected[0], abs=1e-11)
    np.testing.assert_allclose(risk, expected[1], rtol=1e-10)


@pytest.mark.parametrize(
    ("link", "centre"),
    [
        ("probit", -60),
        ("probit", -30),
        ("probit", 45),
        ("logit", -900),
        ("logit", 900),
        ("cloglog", -900),
        ("cloglog", 8),
    ],
)
@pytest.mark.parametrize("accuracy", [1.0, 0.9])
@pytest.mark.parametrize("protocol", DESIGNS)
def test_far_tails_stay_finite_and_exact(protocol, accuracy, link, centre):
    rng = np.random.default_rng(5)
    noise, members, *_ = random_case(DESIGNS[protocol], rng)
    infected = np.arange(len(noise)) % 4 == 0
    perfect = np.full(len(members), accuracy)
    tests = members, [int(infected[m].any()) for m in members], perfect, perfect
    eta = centre + 0.1 * noise
    value, score, _ = evaluate(eta, link, *tests)
    assert value == pytest.approx(enumerate_statuses(eta, link, *tests)[0], rel=1e-12, abs=1e-12)
    expected = differences(lambda x: enumerate_statuses(x, link, *tests)[0], eta, 1e-5)
    np.testing.assert_allclose(score, expected, rtol=1e-5, atol=1e-5)


def test_many_groups_share_blocks_without_mixing():
    rng = np.random.default_rng(2)
    small = [DESIGNS["hierarchical pools"], array(2, 3), [[0, 1, 2], [1]], [[0, 1, 2]], [[0]]]
    cases = [random_case(small[i], rng) for i in rng.choice(5, 800)]
    order = rng.permutation(sum(len(case[0]) for case in cases))
    names = np.split(order, np.cumsum([len(case[0]) for case in cases]))
    members = [own[m] for case, own in zip(cases, names, strict=False) for m in case[1]]
    eta, results, se, sp = (np.concatenate([case[i] for case in cases]) for i in (0, 2, 3, 4))
    value, risk, _ = evaluate(
        eta[np.argsort(order)], "probit", members, results, se, sp, sweep.RISK
    )
    expected = [enumerate_statuses(case[0], "probit", *case[1:]) for case in cases]
    assert value == pytest.approx(sum(each[0] for each in expected), abs=1e-9)
    np.testing.assert_allclose(
        risk[order], np.concatenate([each[1] for each in expected]), rtol=1e-10
    )

    score = evaluate(eta[np.argsort(order)], "logit", members, results, se, sp)[1]
    risks = [enumerate_statuses(case[0], "logit", *case[1:])[1] for case in cases]
    np.testing.assert_allclose(score[order], np.concatenate(risks) - special.expit(eta), atol=1e-12)


def test_an_array_that_defeats_inclusion_exclusion_matches_exact_arithmetic():
    eta, results = np.full(96, stats.norm.ppf(0.001)), [1] * 10 + [0] * 10
    value = evaluate(eta, "probit", array(8, 12), results, np.full(20, 0.99), np.full(20, 0.999))[0]
    assert value == pytest.approx(-46.084787085959, abs=1e-9)


def test_a_pool_whose_likelihood_underflows_matches_the_closed_form():
    retests, p = np.arange(3000) % 2, 0.3
    accuracy = np.full(3001, 0.9)
    members = [range(3000), *singly(range(3000))]
    value = evaluate(
        np.full(3000, stats.norm.ppf(p)), "probit", members, [1, *retests], accuracy, accuracy
    )[0]
    assert value == pytest.approx(
        np.log(0.9) + stats.bernoulli.logpmf(retests, 0.9 * p + 0.1 * (1 - p)).sum()
    )


def test_published_enumerations(pooled_reference):
    cases = [
        c for c in pooled_reference.values["enumeration"]["cases"] if "dilution_lambda" not in c
    ]
    assert len(cases) == 14
    for case in cases:
        members, results = ([test[key] for test in case["tests"]] for key in ("members", "result"))
        se, sp = (np.array([test[key] for test in case["tests"]], float) for key in ("se", "sp"))
        value, risk, _ = evaluate(
            stats.norm.ppf(case["p"]), "probit", members, results, se, sp, sweep.RISK
        )
        assert value == pytest.approx(case["loglik"], abs=1e-10), case["name"]
        np.testing.assert_allclose(risk, case["posterior"], atol=1e-9)


@pytest.mark.parametrize(("rows", "columns"), [(5, 5), (12, 8), (8, 100), (13, 13)])
def test_shuffled_arrays_are_swept_along_their_short_side(rows, columns):
    eta, members, results, *_ = random_case(array(rows, columns), np.random.default_rng(0))
    states = lay_out(memberships(members, results), len(eta)).blocks[0, sweep.STATES]
    assert states < (rows + 1) * (columns + 1) * 2 ** (min(rows, columns) + 1)


def test_a_deep_hierarchy_costs_no_more_than_its_depth():
    members = [
        range(start, start + size)
        for size in 2 ** np.arange(1, 10)
        for start in range(0, 512, size)
    ]
    eta, members, results, *_ = random_case(members, np.random.default_rng(0))
    assert lay_out(memberships(members, results), len(eta)).blocks[0, sweep.STATES] < 2 * 512 * 10


def test_an_array_too_large_for_an_exact_sum_is_refused():
    with pytest.raises(EntangledGroupError) as caught:
        lay_out(memberships(array(16, 24), [0] * 40), 384)
    assert (caught.value.protocol, len(caught.value.people)) == ("arrays", 384)
