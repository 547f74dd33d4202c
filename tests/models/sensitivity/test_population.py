"""The closed-form bounds against a linear program over the joint law of confounder and outcome."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import latentia as lt
from latentia.models.sensitivity import grid
from latentia.models.sensitivity.correction import standard_tail
from latentia.models.sensitivity.kernels import Law, bias_by_draw, bias_by_row
from latentia.models.sensitivity.simulation import population_bounds


def discrete_law(y, p):
    def at(level):
        loss = min(p @ ((y - q) * (level - (y < q))) for q in y)
        return Law(np.array([p @ y]), np.ones(1), 0.0, loss)

    return at


def extreme(y, p, low, high, sign, lowest=-np.inf, highest=np.inf):
    """The other arm's mean. Each value of the confounder has a density ratio and a mean of Y."""
    ratios = np.unique(np.r_[np.linspace(low, high, 7), 1])
    each = np.eye(len(ratios))
    within = [
        np.kron(each, way * (y - end))
        for way, end in ((-1, lowest), (1, highest))
        if np.isfinite(end)
    ]
    result = optimize.linprog(
        -sign * np.kron(ratios, y),
        A_ub=np.vstack(within) if within else None,
        b_ub=np.zeros(len(within) * len(ratios)) if within else None,
        A_eq=np.vstack([np.kron(np.ones(len(ratios)), np.eye(len(y))), np.repeat(ratios, len(y))]),
        b_eq=np.r_[p, 1],
    )
    return -sign * result.fun


def ours(laws, chance, constraint, strength, delta=None, theta=None):
    declared = grid.declare(constraint, [strength], delta and [delta], theta and [theta], 1.0)
    return population_bounds(np.ones(1), np.array([chance]), laws, declared, False)[:, 0, 0]


def random_case(seed, binary=False):
    rng = np.random.default_rng(seed)
    outcomes = {
        arm: (
            np.array([0.0, 1.0]) if binary else rng.normal(size=5),
            rng.dirichlet(np.ones(2 if binary else 5)),
        )
        for arm in (True, False)
    }
    return rng, outcomes, rng.uniform(0.1, 0.9), (rng.uniform(0.1, 1), 1 + rng.exponential(2))


def by_program(outcomes, chance, strength, solve):
    """mu1 and mu0, by end."""
    means = []
    for arm, (y, p) in outcomes.items():
        own, ratios = (
            (chance, strength) if arm else (1 - chance, (1 / strength[1], 1 / strength[0]))
        )
        means.append(
            [own * (p @ y) + (1 - own) * solve(arm, y, p, *ratios, sign) for sign in (-1, 1)]
        )
    return np.array(means)


@pytest.mark.parametrize("seed", range(25))
def test_the_general_form_and_the_msm(seed):
    rng, outcomes, chance, strength = random_case(seed)
    laws, caps = {arm: discrete_law(*law) for arm, law in outcomes.items()}, rng.exponential(0.5, 4)

    def capped(arm, y, p, *rest):
        below, above = caps[:2] if arm else caps[2:]
        return extreme(y, p, *rest, p @ y - below, p @ y + above)

    expected = by_program(outcomes, chance, strength, capped)
    np.testing.assert_allclose(
        ours(laws, chance, "general", strength, tuple(caps))[:2], expected, atol=1e-9
    )
    msm = by_program(outcomes, chance, strength, lambda _, *rest: extreme(*rest))
    mu1, mu0, ate, att = ours(laws, chance, "emsm", strength, 1.0)
    np.testing.assert_allclose([mu1, mu0, ate], [*msm, msm[0] - msm[1, ::-1]], atol=1e-9)
    treated_mean, untreated = outcomes[True][0] @ outcomes[True][1], outcomes[False]
    unseen = [extreme(*untreated, 1 / strength[1], 1 / strength[0], sign) for sign in (1, -1)]
    np.testing.assert_allclose(att, treated_mean - np.array(unseen), atol=1e-9)


@pytest.mark.parametrize("seed", range(15))
def test_the_recommended_form_is_the_general_one_with_its_own_caps(seed):
    rng, outcomes, chance, strength = random_case(seed)
    laws, delta = {arm: discrete_law(*law) for arm, law in outcomes.items()}, rng.uniform()

    def capped(arm, y, p, low, high, sign):
        tau = (high - 1) / (high - low)
        big = max(tau, 1 - tau)
        below, above = (delta * laws[arm](s).loss / (1 - big) for s in (1 - big, big))
        return extreme(y, p, low, high, sign, p @ y - below, p @ y + above)

    expected = by_program(outcomes, chance, strength, capped)
    np.testing.assert_allclose(ours(laws, chance, "emsm", strength, delta)[:2], expected, atol=1e-9)


def widest(solve, low, high):
    """The widest of a family of constraints, whose bound is concave in its one parameter."""
    return -optimize.minimize_scalar(
        lambda x: -solve(x), bounds=(low, high), options={"xatol": 1e-9}
    ).fun


@pytest.mark.parametrize("seed", range(4))
def test_the_dmsm(seed):
    rng, outcomes, chance, strength = random_case(seed)
    laws, width = {arm: discrete_law(*law) for arm, law in outcomes.items()}, rng.uniform(0.3, 2)

    def ranged(_, y, p, low, high, sign):
        return sign * widest(
            lambda x: sign * extreme(y, p, low, high, sign, x, x + width), p @ y - width, p @ y
        )

    expected = by_program(outcomes, chance, strength, ranged)
    np.testing.assert_allclose(ours(laws, chance, "dmsm", strength, width)[:2], expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_ding_and_vanderweeles_bounds_and_their_sharp_version(seed):
    rng, outcomes, chance, strength = random_case(seed, binary=True)
    laws = {arm: lambda _, p=p: Law(p[1:]) for arm, (_, p) in outcomes.items()}
    theta = 1 + rng.exponential(4)

    def ranged(_, y, p, low, high, sign):
        return sign * widest(
            lambda x: sign * extreme(y, p, low, high, sign, x, x * theta), p[1] / theta, p[1]
        )

    sharp = ours(laws, chance, "dv_sharp", strength, theta=theta)[:2]
    np.testing.assert_allclose(sharp, by_program(outcomes, chance, strength, ranged), atol=1e-6)

    def published(_, y, p, low, high, sign):
        x = high if sign > 0 else 1 / low
        return p[1] * (x * theta / (x + theta - 1)) ** sign

    original = ours(laws, chance, "dv", strength, theta=theta)[:2]
    np.testing.assert_allclose(original, by_program(outcomes, chance, strength, published))
    assert ((original - sharp) * [-1, 1] > -1e-12).all()
    msm = by_program(outcomes, chance, strength, lambda _, *rest: extreme(*rest))
    np.testing.assert_allclose(
        ours(laws, chance, "dv_sharp", strength, theta=np.inf)[:2], msm, atol=1e-9
    )
    np.testing.assert_allclose(ours(laws, chance, "emsm", strength, 1.0)[:2], msm, atol=1e-9)


@pytest.mark.parametrize("strength", [1, (1, 3), (0.2, 1)])
def test_a_ratio_that_cannot_move_both_ways_is_no_confounding(strength):
    _, outcomes, chance, _ = random_case(0)
    bounds = ours(
        {arm: discrete_law(*law) for arm, law in outcomes.items()}, chance, "emsm", strength, 1.0
    )
    np.testing.assert_array_equal(bounds[:, 0], bounds[:, 1])


@pytest.mark.parametrize("nu", [None, 2.5, 12.0])
@pytest.mark.parametrize("level", [0.03, 0.6, np.linspace(0.6, 0.97, 100)])
def test_the_check_loss_of_a_normal_and_of_students_t(nu, level):
    law, s = stats.t(nu) if nu else stats.norm(), np.median(np.atleast_1d(level)[:71])
    z, loss = (np.median(np.ravel(x)[:71]) for x in standard_tail(level, nu and np.array([[nu]])))
    expected = s * (0 - law.ppf(s)) + integrate.quad(law.cdf, -np.inf, law.ppf(s))[0]
    assert (z, loss) == pytest.approx((law.ppf(s), expected), rel=1e-3)


@pytest.mark.parametrize("rows", [10, 256, 700])
@pytest.mark.parametrize("varies", [False, True])
def test_the_two_loops_agree_with_the_formula(rows, varies):
    rng = np.random.default_rng(rows)
    y, level = rng.normal(size=rows), rng.uniform(0.1, 0.9, rows) if varies else 0.8
    mean, scale, inside, outside = rng.uniform(0.5, 1, (4, 3, rows))
    z, loss = standard_tail(level, None)
    side, miss = grid.Side(level, 2.0, 0.45), y - mean - scale * z
    observed = np.where(2 * scale * loss <= 0.45, 2 * miss * (level - (miss < 0)), 0.45)
    expected = np.minimum(2 * scale * loss, 0.45)
    totals = bias_by_draw(y, Law(mean, scale, z, loss), side, inside, outside)
    np.testing.assert_allclose(
        totals, (inside * (observed - expected) + outside * expected).sum(axis=1)
    )
    np.testing.assert_allclose(
        bias_by_row(y, Law(mean[0], scale[0], z, loss), side)[:2], [observed[0], expected[0]]
    )


@pytest.mark.parametrize("outcome", ["normal", "exponential", "lognormal", "binary"])
def test_true_bounds_nest_and_a_large_study_finds_them(outcome):
    grid = {"lambdas": [1, 1.5, 4], "deltas": [0, 0.4, 1]}
    _, model, truth = lt.SensitivityBounds.simulate(
        100_000, seed=1, outcome=outcome, covariates=2, **grid
    )
    outwards = truth.to_numpy().reshape(-1, 3, 3, 2) * [-1, 1]
    assert all((np.diff(outwards, axis=axis) >= -1e-12).all() for axis in (1, 2))
    summary = model.fit_classical().summary()
    assert (abs(summary["estimate"] - truth) < 4 * summary["se"]).all()


def test_delta_converts_to_theta():
    theta = lt.SensitivityBounds.theta
    assert [theta(0.5, 1.2, 1.5), theta(0.2, 1.2, 0.5), theta(1, 2)] == pytest.approx(
        [4.8, 1, np.inf]
    )
