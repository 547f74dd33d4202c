"""The kernels against the definitions, finite differences and mpmath."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, stats

from latentia.data.covariates import Covariates
from latentia.inference.binomial import kernels
from latentia.inference.binomial.curve import Curve
from latentia.inference.binomial.likelihood import Likelihood
from latentia.numerics.links import LINKS
from tests.models.link import textbook

CURVES = [
    Curve(LINKS[base], reverse, 0.3, kind, (-2.0, 1.0))
    for base, reverse, kind in itertools.product(LINKS, (False, True), ("fixed", "power", "spline"))
]
every_curve = pytest.mark.parametrize("curve", CURVES, ids=lambda c: f"{c.name}-{c.reverse}")


def example(curve, rows=40, seed=0):
    rng = np.random.default_rng(seed)
    x, trials = rng.normal(size=(3, rows)), rng.integers(1, 6, rows).astype(float)
    events = rng.binomial(trials.astype(int), 0.3).astype(float)
    point = np.r_[-0.5, 0.3 * rng.normal(size=3), 0.5 * rng.normal(size=curve.size)]
    return Likelihood(Covariates(x, np.zeros(3), rows), events, trials, curve), x, point


def differences(function, point, step=1e-5):
    moves = step * np.eye(len(point))
    return np.array([(function(point + h) - function(point - h)) / (2 * step) for h in moves])


@every_curve
def test_the_likelihood_and_its_derivatives_match_the_definition(curve):
    likelihood, x, point = example(curve)

    def p(point):
        return textbook.probability(curve, point[0] + point[1:4] @ x, point[4:])

    def expected(point):
        return stats.binom.logpmf(likelihood.events, likelihood.trials, p(point)).sum()

    value, gradient = likelihood(point)
    assert value == pytest.approx(expected(point), rel=1e-10)
    np.testing.assert_allclose(gradient, differences(expected, point), rtol=1e-5, atol=1e-6)
    hessian = differences(lambda point: likelihood(point)[1], point, 1e-4)
    np.testing.assert_allclose(likelihood.curvature(point), -hessian, rtol=1e-3, atol=2e-3)
    slopes = differences(p, point)
    fisher = slopes * likelihood.trials / (p(point) * (1 - p(point))) @ slopes.T
    np.testing.assert_allclose(likelihood.information(point), fisher, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("rows", [1, 257, 1025, 20_001])
def test_many_points_over_many_blocks_agree_with_one_at_a_time(rows):
    likelihood, x, point = example(CURVES[1], rows)
    points = point + 0.1 * np.random.default_rng(1).normal(size=(70, len(point)))
    np.testing.assert_allclose(
        likelihood.values(points), [likelihood(each)[0] for each in points], rtol=1e-12
    )
    p = textbook.probability(CURVES[1], point[0] + point[1:4] @ x, point[4:])
    expected = stats.binom.logpmf(likelihood.events, likelihood.trials, p).sum()
    assert likelihood(point)[0] == pytest.approx(expected, rel=1e-10)


@every_curve
@pytest.mark.parametrize("level", [-0.5, 6.0, -60.0])
def test_single_trials_take_a_shortcut_to_the_same_sums(curve, level):
    counts, x, point = example(curve, 1300)
    single = Likelihood(counts.covariates, counts.events.clip(max=1), np.ones(1300), curve)
    point[0] = level
    each = single.terms(point[4:])(level + point[1:4] @ x, slice(None))
    value, gradient = single(point)
    assert [value, *single.values(point[None])] == pytest.approx([each.value.sum()] * 2, rel=1e-12)
    np.testing.assert_allclose(gradient[1:4], x @ each.scores[0], rtol=1e-10)


@every_curve
def test_every_curve_rises_and_has_its_bases_value_and_slope_at_the_base_rate(curve):
    rng, law = np.random.default_rng(2), textbook.BASES[curve.base.name]
    for parameters in rng.normal(size=(20, curve.size)):
        assert curve.at(curve.origin, kernels.PROBABILITY, parameters) == pytest.approx(0.3)
        slope = curve.at(curve.origin, kernels.DENSITY, parameters)
        assert slope == pytest.approx(law.pdf(curve.sign * curve.origin))
        assert (np.diff(curve.at(np.linspace(-3, 1, 50), kernels.LOG_ODDS, parameters)) > 0).all()


@every_curve
def test_the_density_integrates_to_the_probability(curve):
    grid, parameters = np.linspace(-2.5, 0.5, 3001), np.linspace(0.4, -0.3, curve.size)
    ends = curve.at(grid[[0, -1]], kernels.PROBABILITY, parameters)
    density = curve.at(grid, kernels.DENSITY, parameters)
    assert integrate.simpson(density, x=grid) == pytest.approx(ends[1] - ends[0], rel=1e-6)
    np.testing.assert_allclose(curve.at(grid, kernels.LOG_DENSITY, parameters), np.log(density))


@every_curve
def test_each_rows_alpha_makes_the_constraint_hold(curve):
    eta, parameters = np.linspace(-2, 1, 9), np.linspace(0.4, -0.3, curve.size)
    alpha = np.exp(curve.log_powers(eta[None], parameters[None]))[0]
    p = textbook.probability(curve, eta, parameters)
    usual = textbook.BASES[curve.base.name].cdf(curve.sign * eta)
    np.testing.assert_allclose(usual**alpha, 1 - p if curve.reverse else p, rtol=1e-9)


@pytest.mark.parametrize("curve", CURVES[1::3], ids=lambda curve: curve.name)
@pytest.mark.parametrize("log_alpha", [-6.0, 0.3, 6.0])
def test_the_quantile_inverts_the_power_link(curve, log_alpha):
    log_p = -np.geomspace(1e-9, 30, 40)
    eta = kernels.power_quantile(log_p, log_alpha, curve.form)
    log_odds = curve.sign * curve.at(eta, kernels.LOG_ODDS, [log_alpha])
    np.testing.assert_allclose(-np.logaddexp(0, -log_odds), log_p, rtol=1e-7)


@pytest.mark.parametrize(("base", "high"), [("logit", 3000), ("probit", 300), ("cloglog", 25)])
@pytest.mark.parametrize("log_alpha", [-4.0, 4.0])
def test_far_tails_keep_their_accuracy(base, high, log_alpha):
    curve = Curve(LINKS[base], False, 0.3, "power")
    u0, s = kernels.power_anchor(np.array([log_alpha]), curve.form)[:, 0]
    u = np.r_[-np.geomspace(0.1, 3000, 12), np.geomspace(0.1, high, 12)]
    rests = {
        "logit": lambda u: 1 / (1 + mp.exp(u)),
        "probit": lambda u: mp.ncdf(-u),
        "cloglog": lambda u: mp.exp(-mp.exp(u)),
    }

    def exact(u):
        if u > 0:
            log_f = mp.log1p(-rests[base](u))
        else:
            log_f = mp.log(-mp.expm1(-mp.exp(u)) if base == "cloglog" else rests[base](-u))
        return mp.exp(log_alpha) * log_f - mp.log(-mp.expm1(mp.exp(log_alpha) * log_f))

    eta, one = curve.origin + (u - u0) / s, np.ones(len(u))
    ours = curve.at(eta, kernels.LOG_ODDS, [log_alpha])
    np.testing.assert_allclose(ours, [float(exact(mp.mpf(x))) for x in u], rtol=1e-9)
    terms = kernels.row_terms(eta, np.array([log_alpha]), curve.form, 0 * one, one)
    assert all(np.isfinite(each).all() for each in terms)
    slopes = [float(s * mp.diff(exact, mp.mpf(x))) for x in u]
    np.testing.assert_allclose(terms[3], slopes, rtol=1e-5)
