import functools

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import latentia as lt
from latentia.inference.accelerated import JaxDensity
from latentia.inference.compiled import CompiledDensity
from latentia.inference.streamed import StreamedDensity
from latentia.numerics import adaptive_lasso
from tests.models.link import textbook

LASSO = {"shrinkage": "adaptive_lasso"}


def simulate(n=300, seed=1, **options):
    return lt.LinkRegression.simulate(n, seed=seed, true_link="cloglog", **options).model


def shapes(model):
    return {name: np.shape(start) for name, (start, _) in model._guesses().items()}


def assert_same_posterior(first, second, names):
    for name in names:
        a, b = first["posterior"][name], second["posterior"][name]
        for method, statistic in (("mean", np.mean), ("sd", np.std)):
            error = np.hypot(
                *(az.mcse(x.to_numpy(), method=method, chain_axis=0, draw_axis=1) for x in (a, b))
            )
            gap = statistic(a.to_numpy(), axis=(0, 1)) - statistic(b.to_numpy(), axis=(0, 1))
            assert (abs(gap) < 4 * error).all(), (name, method)


@pytest.mark.parametrize(
    "options",
    [
        {"link": "probit"},
        {"link": "cloglog", "reverse": True},
        {"base": "probit", "reverse": True},
        {"base": "cloglog"},
        {"link": "spline", "reverse": True},
        LASSO,
    ],
    ids=str,
)
def test_the_compiled_streamed_and_jax_densities_are_one_function(options):
    data = simulate().data.assign(n=np.resize([1, 3], 300))
    model = lt.LinkRegression("y ~ x1 + x2", data, trials="n", **options)
    compiled, jax = (kind(model.pymc, shapes(model)) for kind in (CompiledDensity, JaxDensity))
    streamed = StreamedDensity(model._streamed(), shapes(model))
    z = 0.4 * np.random.default_rng(0).normal(size=(5, compiled.size))
    expected = [compiled(each)[0] for each in z]
    for density in (streamed, jax):
        np.testing.assert_allclose(density.many(z, lambda _: None), expected, rtol=1e-10)
    gradient, steps = compiled(z[0])[1], 1e-5 * np.eye(compiled.size)
    differences = [(compiled(z[0] + h)[0] - compiled(z[0] - h)[0]) / 2e-5 for h in steps]
    for other in (differences, jax(z[0])[1], streamed._expand(z[0])[1]):
        np.testing.assert_allclose(other, gradient, rtol=1e-5, atol=1e-5)


def test_the_density_is_that_of_the_model_written_plainly():
    model = simulate()
    plain = textbook.plain_power_logit(model).compile_logp(mode="FAST_COMPILE")
    point = {"level": -1.0, "slope": np.array([0.8, 1.1]), "log_alpha": -0.4}
    ours = CompiledDensity(model.pymc, shapes(model))(np.hstack(list(point.values())))[0]
    assert ours == pytest.approx(plain(point), rel=1e-10)


@pytest.mark.parametrize("options", [{"link": "spline"}, {"link": "logit"}, LASSO], ids=str)
def test_the_model_generates_outcomes_by_its_own_link(options):
    model = simulate(60, **options)
    names = ["outcome", "beta", *filter(None, [model.curve.parameter])]
    draws = pm.draw([model.pymc[name] for name in names], 150, random_seed=1, mode="FAST_COMPILE")
    etas = (draws[1][:, :1] + draws[1][:, 1:] @ model.data[["x1", "x2"]].to_numpy().T).clip(
        -1e3, 1e3
    )
    own = draws[2] if len(draws) > 2 else np.zeros((150, 0))
    p = np.array([textbook.probability(model.curve, *pair) for pair in zip(etas, own, strict=True)])
    for weight in (1, p - 0.5):
        assert abs(((draws[0] - p) * weight).sum()) < 4 * np.sqrt((p * (1 - p) * weight**2).sum())


def test_where_the_data_say_nothing_the_splines_prior_comes_back():
    """The sampler's coordinates depend on the data, and must not change the prior."""
    model = simulate(2000, link="spline")
    density = StreamedDensity(model._streamed(), shapes(model))
    x = np.random.default_rng(0).normal(size=density.size)
    steps = density.variables((x + 1e-6 * np.eye(density.size + 1, density.size))[None])[
        "link_step"
    ][0]
    jacobian = (steps[-8:-1] - steps[-1]) / 1e-6
    named = {name: value[0, 0] for name, value in density.variables(x[None, None]).items()}
    roughness, priors = named["link_roughness"], model.priors
    expected = (
        stats.norm.logpdf(
            x[:3], *np.transpose([priors[k].parameters for k in list(priors)[:3]])
        ).sum()
        + stats.halfnorm.logpdf(roughness, scale=0.5)
        + np.log(roughness)
        + stats.norm.logpdf(named["link_step"], 0, roughness).sum()
        + np.linalg.slogdet(jacobian)[1]
    )
    assert density._prior_and_point(x[None])[0].item() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    "options", [{"link": "spline"}, {"link": "probit"}, {"reverse": True, **LASSO}], ids=str
)
def test_laheml_reaches_the_posterior_that_nuts_does(options):
    model = simulate(150, **options)
    laheml, nuts = model.fit(seed=1, method="laheml"), model.fit(seed=1)
    assert (laheml.method, "accepted" in laheml.checked()) == ("laheml", True)
    assert_same_posterior(
        laheml.idata, nuts.idata, ["beta", *filter(None, [model.curve.parameter])]
    )


def test_the_latent_steps_alone_leave_alphas_posterior_invariant():
    """The joint Metropolis step could hide a fault in them, so here they are all that moves α."""
    data = pd.DataFrame({"x": [-2, -1, 0, 1, 2], "y": [0, 2, 2, 3, 6], "n": 6})
    for reverse in (False, True):
        model = lt.LinkRegression("y ~ x", data, trials="n", reverse=reverse)
        step, x, draws = model.laheml_step(), np.array([-0.2, 1.0, 0.0]), []
        step.rng = np.random.default_rng(1)
        for _ in range(4000):
            draws.append((x := step._slice_alpha(x))[-1])
        grid = np.linspace(-5, 5, 401)
        p = [textbook.power(data["x"] - 0.2, "logit", 13 / 30, a, reverse) for a in np.exp(grid)]
        weight = stats.binom.pmf(data["y"], 6, p).prod(axis=1) * stats.norm.pdf(grid)
        for power in (1, 2):
            ours, exact = np.array([draws]) ** power, np.average(grid**power, weights=weight)
            assert abs(ours.mean() - exact) < 4 * az.mcse(ours)


def test_laheml_is_a_step_method_for_pm_sample():
    model = simulate(100)
    options = {"chains": 2, "cores": 1, "quiet": True, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    run = functools.partial(
        pm.sample, step=model.laheml_step(), model=model.pymc, tune=50, **options
    )
    assert_same_posterior(run(400, random_seed=1), model.fit(seed=1).idata, ["beta", "log_alpha"])
    assert run(10, random_seed=2)["posterior"].equals(run(10, random_seed=2)["posterior"])


@pytest.mark.parametrize("options", [{}, LASSO], ids=str)
def test_large_data_take_laplace_which_agrees_with_nuts_and_holds_no_matrix(options):
    model = simulate(6000, noise=2, **options)
    fit = model.fit(seed=1)
    assert (fit.method, "pymc" in vars(model)) == ("laplace", False)
    assert_same_posterior(fit.idata, model.fit(seed=1, method="nuts").idata, ["beta", "log_alpha"])
    assert model.fit(seed=1).idata["posterior"].equals(fit.idata["posterior"])


def test_a_large_posterior_that_is_far_from_normal_falls_back_on_nuts():
    data = simulate(6000).data
    data["rare"] = (data["y"] == 0) & (data.index % 500 == 0)
    fit = lt.LinkRegression(
        "y ~ x1 + rare", data, link="logit", priors={"rare": "Normal(0, 20)"}
    ).fit(seed=1)
    assert (fit.method, lt.diagnose(fit).ok) == ("nuts", True)
    assert "The data do not bound 'rare'" in fit.findings[0].message


def test_an_edit_to_the_pymc_model_is_honoured_on_large_data():
    model = simulate(6000)
    pm.set_data({"log_alpha_mu": 2.0, "log_alpha_sigma": 0.001}, model=model.pymc)
    assert model.fit(seed=1).values()["log_alpha"].mean() == pytest.approx(2, abs=0.01)


def test_the_gpu_route_gives_the_same_large_fit_and_says_where_it_ran():
    import jax

    model = simulate(6000)
    fit = model.fit(seed=1, device="gpu")
    assert fit.method == "laplace"
    assert_same_posterior(fit.idata, model.fit(seed=2).idata, ["beta", "log_alpha"])
    assert ("found no GPU" in repr(fit)) == (jax.default_backend() == "cpu")


def test_a_change_of_units_changes_only_that_coefficients_scale():
    data = simulate().data
    ours, theirs = (
        lt.LinkRegression("y ~ x1 + x2", frame, **LASSO).fit(seed=1)
        for frame in (data.assign(x1=1e6 * data["x1"]), data)
    )
    ours.idata["posterior"]["beta"] = ours.idata["posterior"]["beta"] * [1, 1e6, 1]
    assert_same_posterior(ours.idata, theirs.idata, ["beta", "log_alpha"])


def test_the_lasso_posterior_matches_quadrature_over_the_hierarchy():
    data = pd.DataFrame({"x": [-1, 1], "y": [4, 7], "n": 12})
    fit = lt.LinkRegression("y ~ 0 + x", data, trials="n", **LASSO).fit(seed=1)
    beta, log_alpha = np.linspace(-3, 4, 701), np.linspace(-4, 4, 81)
    penalties = np.sqrt(stats.gamma.ppf((np.arange(4000) + 0.5) / 4000, 0.1, scale=10))
    prior = stats.laplace.pdf(2 * beta[:, None], 0, 1 / penalties)
    likelihood = sum(
        stats.norm.pdf(t)
        * stats.binom.pmf(
            [4, 7], 12, textbook.power(np.outer(beta, [-1, 1]), "logit", 11 / 24, np.exp(t))
        ).prod(axis=1)
        for t in log_alpha
    )
    joint, row = prior * likelihood[:, None], fit.selection().iloc[0]
    draws = fit.idata["posterior"]["beta"].to_numpy()[..., 0]
    assert abs(row["estimate"] - np.average(beta, weights=joint.sum(axis=1))) < 4 * az.mcse(draws)
    assert row["penalty"] == pytest.approx(
        np.average(penalties, weights=joint.sum(axis=0)), rel=0.03
    )


def test_the_lassos_draws_follow_its_density():
    draws = adaptive_lasso.draw(np.ones(1), np.random.default_rng(0), (40_000,))
    grid = np.linspace(0, 10, 10_001)
    inside = 2 * np.trapezoid(np.exp(adaptive_lasso.log_density(grid)), grid)
    assert np.mean(abs(draws) < 10) == pytest.approx(inside, abs=0.01)


def test_the_selection_keeps_the_terms_whose_intervals_exclude_zero():
    fit = simulate(800, noise=3, **LASSO).fit(seed=1)
    assert fit.selection(0.99)["keep"].tolist() == [True, True, False, False, False]
    assert fit.selection(0.01)["keep"].all()
    assert fit.selection()["penalty"][:2].max() < fit.selection()["penalty"][2:].min()
    with pytest.raises(lt.InputError, match="adaptive_lasso"):
        simulate().fit_classical().selection()


@pytest.mark.parametrize("options", [{}, {"link": "spline"}], ids=str)
def test_under_separation_the_prior_bounds_the_posterior_and_says_so(options):
    data = pd.DataFrame({"x": np.arange(20.0), "y": np.arange(20) > 9})
    fit = lt.LinkRegression("y ~ x", data, **options).fit(seed=1)
    assert lt.diagnose(fit).ok
    assert 0 < fit.summary().loc["x", "lower"] < fit.summary().loc["x", "upper"] < 3
    assert "set by the prior" in fit.findings[0].message


def test_the_lasso_leaves_a_separated_term_alone_and_says_so():
    data = simulate().data.assign(rare=lambda frame: (frame["y"] == 1) & (frame.index < 20))
    assert "lasso does not act on 'rare'" in repr(
        lt.LinkRegression("y ~ x1 + rare", data, **LASSO).fit(seed=1)
    )
    with pytest.warns(lt.FitWarning, match="No term is shrunk"):
        lt.LinkRegression("y ~ rare", data, **LASSO).fit(seed=1)


@pytest.mark.parametrize("kind", ["lognormal", "cauchy", "outlier"])
def test_a_long_tailed_covariate_is_not_flattened_by_its_prior(kind):
    rng = np.random.default_rng(0)
    x = {"lognormal": rng.lognormal(0, 3, 1000), "cauchy": rng.standard_cauchy(1000)}.get(
        kind, np.append(rng.normal(size=999), 99_999)
    )
    data = pd.DataFrame({"x": x, "y": rng.logistic(size=1000) < 0.5 * x - 1})
    model = lt.LinkRegression("y ~ x", data, link="logit")
    fits = model.fit_classical(), model.fit_classical(method="firth"), model.fit(seed=1)
    assert (lt.compare(*fits).estimates["shift"].abs() < 0.3).all()
