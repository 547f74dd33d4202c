import mpmath as mp
import numpy as np
import pytest

from latentia.numerics import special
from latentia.numerics.jit import kernel
from latentia.numerics.links import LINKS, fill_log_tails, fill_tails

mp.mp.dps = 50
RNG = np.random.default_rng(0)


@kernel
def _special(which, x):
    out = np.empty_like(x)
    for i in range(x.size):
        if which == 0:
            out[i] = special.exp(x[i])
        else:
            out[i] = special.log(x[i]) if which == 1 else special.mills_ratio(x[i])
    return out


@kernel
def _tails(code, in_logs, eta):
    out = np.empty((3, eta.size))
    if in_logs:
        fill_log_tails(code, eta, out[0], out[1], out[2])
    else:
        fill_tails(code, eta, out[0], out[1], out[2])
    return out


@pytest.mark.parametrize(
    ("which", "exact", "x"),
    [
        (0, mp.exp, np.r_[RNG.uniform(-708, 708, 300), RNG.normal(size=300), 0]),
        (
            1,
            mp.log,
            np.r_[10 ** RNG.uniform(-307, 308, 300), RNG.uniform(0.5, 2, 300), 1, 1 + 1e-12],
        ),
        (
            2,
            lambda z: mp.ncdf(-z) / mp.npdf(z),
            np.r_[0, RNG.uniform(0, 10, 300), 10 ** RNG.uniform(1, 8, 100)],
        ),
    ],
)
def test_special_functions_match_mpmath(which, exact, x):
    expected = [float(exact(mp.mpf(value))) for value in x]
    np.testing.assert_allclose(_special(which, x), expected, rtol=1e-14)


def exact_tails(link, eta):
    x = mp.mpf(eta)
    if link == "probit":
        p, q, density = mp.ncdf(x), mp.ncdf(-x), mp.npdf(x)
    elif link == "logit":
        p, q = 1 / (1 + mp.exp(-x)), 1 / (1 + mp.exp(x))
        density = p * q
    else:
        p, q, density = -mp.expm1(-mp.exp(x)), mp.exp(-mp.exp(x)), mp.exp(x - mp.exp(x))
    return p, q, density / (p * q)


@pytest.mark.parametrize(
    ("link", "low", "high"), [("probit", -37, 37), ("logit", -690, 690), ("cloglog", -690, 6.5)]
)
def test_both_tails_keep_their_relative_accuracy(link, low, high):
    eta = np.r_[np.linspace(low, high, 201), RNG.normal(size=200)]
    expected = np.array([exact_tails(link, x) for x in eta], dtype=float).T
    np.testing.assert_allclose(_tails(LINKS[link].code, False, eta), expected, rtol=3e-13)


@pytest.mark.parametrize(("link", "high"), [("probit", 1e4), ("logit", 1e4), ("cloglog", 30)])
def test_log_tails_hold_where_probabilities_underflow(link, high):
    eta = np.r_[-np.geomspace(1e-3, 1e4, 60), np.geomspace(1e-3, high, 60)]
    exact = (exact_tails(link, x) for x in eta)
    expected = np.array([(mp.log(p), mp.log(q), slope) for p, q, slope in exact], dtype=float).T
    np.testing.assert_allclose(
        _tails(LINKS[link].code, True, eta), expected, rtol=1e-12, atol=1e-40
    )


@pytest.mark.parametrize("link", LINKS.values(), ids=list(LINKS))
def test_probability_keeps_shape_and_nan_and_inverts(link):
    p = link.probability(np.array([[np.nan, -np.inf], [np.inf, link.predictor(0.03)]]))
    np.testing.assert_allclose(p, [[np.nan, 0], [1, 0.03]], rtol=1e-3, atol=1e-290)
