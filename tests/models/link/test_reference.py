"""Published data against values from statsmodels, R's glm and glmx, and quadrature."""

import itertools
import json

import arviz as az
import numpy as np
import pytest

import latentia as lt
from latentia.cli.main import main
from latentia.inference.binomial import kernels
from latentia.inference.binomial.curve import Curve
from latentia.models.link.ars import Confusion
from latentia.numerics import adaptive_lasso
from latentia.numerics.links import LINKS

FORMULAS = {"beetles": "died ~ dose", "menarche": "reached ~ age"}


def declare(reference, name, **options):
    return lt.LinkRegression(FORMULAS[name], reference.path(name), trials="n", **options)


def values(mapping):
    return np.array(list(mapping.values()))


@pytest.mark.parametrize(("name", "link"), list(itertools.product(FORMULAS, LINKS)))
def test_the_usual_links(link_reference, name, link):
    fit = declare(link_reference, name, link=link).fit_classical()
    expected = link_reference.values["datasets"][name]["glm"][link]
    summary, se = fit.summary(), values(expected["se"])
    assert fit.log_likelihood == pytest.approx(expected["loglik"], abs=1e-4)
    assert (abs(summary["estimate"] - values(expected["coef"])) < 1e-3 * se).all()
    np.testing.assert_allclose(summary["se"], se, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "base", "reverse"), list(itertools.product(FORMULAS, LINKS, (False, True)))
)
def test_the_power_links_and_their_tests(link_reference, name, base, reverse):
    fit = declare(link_reference, name, base=base, reverse=reverse).fit_classical()
    expected = link_reference.values["datasets"][name]["power" + "_reversed" * reverse][base]
    assert fit.link_test().statistic == pytest.approx(expected["score_chi2"], abs=1e-3, rel=1e-4)
    assert fit.link_test().p_value == pytest.approx(expected["score_p"], rel=1e-2)
    assert lt.diagnose(fit).ok
    alpha = fit.alpha().iloc[0]
    if not expected["interior_maximum"]:
        to_zero = expected["alpha_tends_to"] == "zero"
        assert np.isnan(alpha["estimate"])
        assert (alpha["lower"] == 0, alpha["upper"] == np.inf) == (to_zero, not to_zero)
        assert f"goes to {'0' if to_zero else 'infinity'}" in fit.findings[0].message
        return
    se = expected["se_log_alpha"]
    assert fit.log_likelihood == pytest.approx(expected["loglik"], abs=1e-3)
    assert fit.link_test("lr").statistic == pytest.approx(expected["lr_chi2"], abs=2e-3)
    assert abs(np.log(alpha["estimate"] / expected["alpha"])) < 0.02 * se
    assert np.linalg.norm(fit.estimate.errors["log_alpha"]) == pytest.approx(se, rel=0.05)
    for table, key in ((fit.summary(), "coef_anchored"), (fit.unanchored(), "coef_raw")):
        np.testing.assert_allclose(table["estimate"], values(expected[key]), rtol=0.02)
    # The profile interval ends at 1 exactly at the level of the likelihood-ratio test.
    ends = fit.alpha(1 - expected["lr_p"]).iloc[0, 1:]
    assert abs(np.log(ends[ends > 0])).min() < 0.005


@pytest.mark.parametrize(
    "options", [{}, {"method": "laplace"}, {"method": "laheml"}, {"device": "gpu", "chains": 2}]
)
def test_every_engine_gives_the_beetles_posterior(link_reference, options):
    expected, centre, spread = link_reference.values["beetles_posterior"], 1.793425, 0.0630996
    priors = {"centred_intercept": "Normal(0, 2.5)", "dose": f"Normal(0, {2.5 / spread})"}
    fit = declare(link_reference, "beetles", priors=priors).fit(seed=1, **options)
    posterior = fit.idata["posterior"]
    intercept, slope = posterior["beta"].to_numpy().transpose(2, 0, 1)
    ours = {"b0": intercept + slope * centre, "b1": slope * spread}
    for name, draws in (ours | {"log_alpha": posterior["log_alpha"].to_numpy()}).items():
        assert abs(draws.mean() - expected["mean"][name]) < 4 * az.mcse(draws, method="mean")
        assert abs(draws.std() - expected["sd"][name]) < 4 * az.mcse(draws, method="sd")
    assert lt.diagnose(fit).ok
    assert fit.method == options.get("method", "nuts")


def test_the_command_gives_the_same_values(link_reference, capsys):
    expected = link_reference.values["datasets"]["beetles"]["power"]["logit"]
    command = ["link", str(link_reference.path("beetles")), "--formula", "died ~ dose"]
    assert main([*command, "--trials", "n", "--classical", "--format", "json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["log_likelihood"] == pytest.approx(expected["loglik"], abs=1e-3)
    assert printed["tables"]["power"][0]["estimate"] == pytest.approx(expected["alpha"], rel=1e-3)
    assert printed["tables"]["link test"][0]["p_value"] == pytest.approx(
        expected["score_p"], rel=1e-3
    )


def test_the_anchor_constants(link_reference):
    anchors = link_reference.values["anchor_constants"]
    for each in anchors["values"]:
        curve = Curve(LINKS[each["base"]], False, anchors["p0"], "power")
        ours = curve.origin, *kernels.power_anchor(np.log([each["alpha"]]), curve.form)[:, 0]
        np.testing.assert_allclose(ours, [each[key] for key in ("eta0", "u0", "s")], atol=1e-8)


def test_the_lasso_prior(link_reference):
    expected = link_reference.values["adaptive_lasso_prior"]
    beta = np.array(expected["beta"], dtype=float)
    np.testing.assert_allclose(
        adaptive_lasso.log_density(beta), expected["marginal_log_density"], atol=1e-6, rtol=0
    )
    np.testing.assert_allclose(
        adaptive_lasso.mean_penalty(beta), expected["mean_lambda_given_beta"], atol=1e-6, rtol=0
    )


def test_the_ars_example(link_reference):
    expected = link_reference.values["ars_example"]
    table = Confusion(*(expected[key] for key in ("tp", "fn", "tn", "fp")))
    np.testing.assert_allclose(
        [table.ars, table.se_of_log, table.sigma_of_paper],
        [expected[key] for key in ("ars", "se_log_ars_delta", "sigma_of_paper")],
        atol=1e-8,
    )
