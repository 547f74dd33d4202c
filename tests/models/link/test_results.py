"""Marginal effects, the Adjusted ROC Statistic, calibration and the plots."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special, stats
from sklearn.metrics import balanced_accuracy_score

import latentia as lt
from latentia.models.link import effects
from latentia.models.link.ars import Confusion


def draw(n, seed, **design):
    frame = lt.LinkRegression.simulate(n, seed=seed, **design).data
    rng = np.random.default_rng(seed)
    return frame.assign(
        g=rng.choice(list("abc"), n), b=rng.integers(2, size=n), dose=np.exp(frame["x2"])
    )


def twin(formula, data, link="logit", **options):
    return lt.LinkRegression(formula, data, link=link, **options).fit_classical()


@pytest.fixture(scope="module")
def data():
    return draw(600, 1, true_link="cloglog")


@pytest.fixture(scope="module")
def posterior(data):
    return lt.LinkRegression("y ~ x1 * g + log(dose) + I(x1**2) + b", data).fit(seed=1)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_marginal_effects_match_statsmodels(data, link):
    theirs = getattr(smf, link)("y ~ x1 + x2 + b", data).fit(disp=0).get_margeff(dummy=True)
    ours = twin("y ~ x1 + x2 + b", data, link).marginal_effects()
    np.testing.assert_allclose(ours["estimate"], theirs.margeff, rtol=1e-5)
    assert ours["change"].tolist() == ["per unit", "per unit", "1 vs 0"]
    # For the probit, statsmodels has the observed information and we have the expected.
    if link == "logit":
        np.testing.assert_allclose(ours["se"], theirs.margeff_se, rtol=1e-4)


def test_marginal_effects_follow_a_variable_through_every_term(data, posterior):
    def mean(**changes):
        return posterior.predict(data.assign(**changes))["estimate"].mean()

    expected = {
        "x1": (mean(x1=data["x1"] + 1e-4) - mean(x1=data["x1"] - 1e-4)) / 2e-4,
        "g[T.b]": mean(g="b") - mean(g="a"),
        "g[T.c]": mean(g="c") - mean(g="a"),
        "dose": (mean(dose=data["dose"] + 1e-5) - mean(dose=data["dose"] - 1e-5)) / 2e-5,
        "b": mean(b=1) - mean(b=0),
    }
    ours = posterior.marginal_effects()["estimate"].to_dict()
    assert ours == pytest.approx(expected, rel=1e-4)


def test_a_spline_term_has_an_effect_and_a_step_has_none(data):
    table = twin("y ~ bs(x1, df=4) + I(x2 > 0)", data).marginal_effects()
    assert table["estimate"].isna().tolist() == [False, True]
    straight = twin("y ~ x1 + I(x2 > 0)", data).marginal_effects().loc["x1"]
    assert abs(table.loc["x1", "estimate"] - straight["estimate"]) < straight["se"]


def test_an_infinite_slope_has_no_average(data):
    table = twin("y ~ np.sqrt(k) + x1", data.assign(k=np.arange(600) % 4)).marginal_effects()
    assert table["estimate"].isna().tolist() == [True, False]


def test_a_sample_of_rows_gives_the_effects_of_them_all(monkeypatch):
    fit = lt.LinkRegression("y ~ x1 + x2 + g", draw(9000, 2)).fit(seed=1)
    monkeypatch.setattr(effects, "_MOST_EVALUATIONS", 1)
    monkeypatch.setattr(effects, "_ROWS_A_PART", 1500)
    sampled = fit.marginal_effects().iloc[:, :4]
    monkeypatch.setattr(effects, "_MOST_EVALUATIONS", 1e12)
    exact = fit.marginal_effects().iloc[:, :4]
    assert (abs(sampled - exact).max(axis=1) < 0.08 * exact["se"]).all()


@pytest.mark.parametrize("cutoff", [None, 0.5])
@pytest.mark.parametrize("new", [False, True])
def test_the_ars_is_that_of_the_predictions(data, posterior, cutoff, new):
    rows = draw(400, 5) if new else data
    ars = posterior.ars(rows if new else None, cutoff=cutoff)
    assert ars.cutoff == pytest.approx(cutoff or data["y"].mean())
    accuracy = balanced_accuracy_score(rows["y"], posterior.predict(rows)["estimate"] >= ars.cutoff)
    assert ars.estimate == pytest.approx((1 - accuracy) / accuracy)
    assert ars.lower < ars.estimate < ars.upper
    assert (ars.corrected is None) == new


@pytest.mark.parametrize(
    "options", [{"link": "logit"}, {"link": "logit", "shrinkage": "adaptive_lasso"}]
)
def test_on_training_rows_noise_does_not_pass_for_a_classifier(options):
    models = (
        lt.LinkRegression.simulate(200, seed=s, beta=(), noise=15, **options).model
        for s in range(60)
    )
    results = [model.fit_classical(seed=1).ars() for model in models]
    assert np.mean([each.lower < 1 < each.upper for each in results]) > 0.9
    if "shrinkage" not in options:
        assert np.median([each.estimate for each in results]) < 0.7
        assert np.median([each.corrected for each in results]) == pytest.approx(1, abs=0.1)


def test_on_training_rows_two_useless_fits_seldom_differ():
    sets = (lt.LinkRegression.simulate(300, seed=s, beta=(0, 0)).data for s in range(150))
    p = np.array(
        [lt.compare_ars(twin("y ~ x1", rows), twin("y ~ x2", rows)).p_value for rows in sets]
    )
    assert (np.mean(p < 0.05) < 0.09, np.mean(p < 0.001) < 0.01) == (True, True)


@pytest.mark.parametrize("cells", [(70, 30, 340, 60), (9, 0, 5000, 40), (3, 2, 4, 0)])
def test_the_beta_interval_matches_simulation(cells):
    rng = np.random.default_rng(0)
    accuracy = rng.beta(*(np.reshape(cells, (2, 2)).T + 0.5), size=(400_000, 2)).mean(axis=1)
    expected = np.quantile((1 - accuracy) / accuracy, [0.05, 0.95])
    expected[0] = min(expected[0], Confusion(*cells).ars)
    np.testing.assert_allclose(Confusion(*cells).interval("beta", 0.9), expected, rtol=0.02)


@pytest.mark.parametrize(
    ("method", "low", "high"), [("delta", 0.93, 0.97), ("beta", 0.93, 0.97), ("paper", 0, 0.4)]
)
def test_the_ars_intervals_cover_and_the_papers_does_not(method, low, high):
    rng, truth = np.random.default_rng(1), 0.25 / 0.75
    tables = (
        Confusion(a, 100 - a, b, 300 - b) for a, b in rng.binomial([100, 300], [0.7, 0.8], (700, 2))
    )
    ends = np.array([table.interval(method, 0.95) for table in tables])
    assert low < np.mean((ends[:, 0] < truth) & (truth < ends[:, 1])) < high


def test_the_paired_comparison_matches_the_bootstrap(data):
    fits = [twin(formula, data) for formula in ("y ~ x1 + x2", "y ~ x1", "y ~ x1 + dose")]
    rows, rng = draw(3000, 6), np.random.default_rng(0)
    comparison = lt.compare_ars(*fits, data=rows, names=list("abc"))
    y = rows["y"].to_numpy()
    right = np.array([(f.predict(rows)["estimate"] >= data["y"].mean()) == y for f in fits])
    weights = rng.poisson(size=(3000, len(y)))
    accuracy = sum((weights * k) @ right.T / (weights @ k)[:, None] for k in (y, 1 - y)) / 2
    logs = special.logit(accuracy[:, :1]) - special.logit(accuracy[:, 1:])
    table = np.log(comparison.table[["lower", "upper"]][1:])
    np.testing.assert_allclose(table, np.quantile(logs, [0.025, 0.975], axis=0).T, atol=0.015)
    wald = logs.mean(axis=0) @ np.linalg.solve(np.cov(logs.T), logs.mean(axis=0))
    assert stats.chi2.isf(comparison.p_value, 2) == pytest.approx(wald, rel=0.1)
    assert comparison.table["ars"].tolist() == pytest.approx(
        [fit.ars(rows).estimate for fit in fits]
    )


def test_like_fits_do_not_differ_and_unlike_rows_are_refused(data, posterior):
    fit = twin("y ~ x1", data)
    assert lt.compare_ars(fit, fit).p_value == 1
    assert "corrected for fitting" in repr(lt.compare_ars(fit, posterior))
    for other in (
        twin("y ~ x1", data[::-1]),
        twin("y ~ x1", data[1:]),
        twin("y ~ x1", data, event=0),
    ):
        with pytest.raises(lt.InputError, match="cannot be paired"):
            lt.compare_ars(fit, other)
    with pytest.raises(lt.InputError, match="two or more"):
        lt.compare_ars(fit)


def test_calibration_groups_the_rows_by_their_predictions(data, posterior):
    p = posterior.predict()["estimate"]
    expected = pd.DataFrame({"p": p, "y": data["y"]}).groupby(pd.qcut(p, 5)).mean()
    table = posterior.calibration(groups=5)
    np.testing.assert_allclose(table[["predicted", "observed"]], expected)
    assert table["trials"].tolist() == [120] * 5
    assert len(twin("y ~ x1", data[:35]).calibration()) == 3


def test_row_alpha_is_one_for_a_usual_link_and_follows_a_learnt_one(data):
    np.testing.assert_allclose(twin("y ~ x1", data, "probit").row_alpha(), 1)
    fit = twin("y ~ x1 + x2", data, "spline")
    eta = fit.summary()["estimate"] @ np.array([np.ones(600), data["x1"], data["x2"]])
    p = fit.predict()["estimate"]
    np.testing.assert_allclose(special.expit(eta) ** fit.row_alpha()["estimate"], p, rtol=1e-8)
    np.testing.assert_allclose(fit.link_curve(eta)["estimate"], p, rtol=1e-8)


def test_what_a_link_lacks_is_refused(data):
    odds = twin("y ~ x1", data)
    assert odds.ratios().loc["x1", "estimate"] == np.exp(odds.summary().loc["x1", "estimate"])
    with pytest.raises(lt.InputError, match="link='power'"):
        odds.alpha()
    with pytest.raises(lt.InputError, match="marginal_effects"):
        twin("y ~ x1", data, "power").ratios()


def test_the_plots_name_the_links_and_the_level(posterior):
    link, alpha = posterior.plot_link(0.8).axes
    legend = [text.get_text() for text in link.get_legend().get_texts()]
    assert legend == ["power logit", "80% band", "logit", "probit", "cloglog"]
    assert "α" in alpha.get_title("left")
    assert "new rows" in posterior.plot_calibration(draw(100, 3)).axes[0].get_title("left")


@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
@pytest.mark.parametrize("link", ["power", "spline", "cloglog"])
@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ g", "y ~ 0 + x1", "y ~ same", "y ~ x1 + rare"])
def test_every_twin_of_an_odd_model_has_a_report(data, link, formula, tmp_path):
    rows = data.assign(same=data["y"] + data["x1"] / 100, rare=(data["y"] == 1) & (data.index < 9))
    model = lt.LinkRegression(formula, rows, link=link)
    fits = [model.fit_classical(method=method, seed=1) for method in model.classical_methods]
    assert all(lt.diagnose(fit).ok for fit in fits[1:])
    assert all(isinstance(fit.details(), dict) and fit.headline() for fit in fits[1:])
    assert "Link regression" in lt.report(fits[0], path=tmp_path / "report.html").read_text()
