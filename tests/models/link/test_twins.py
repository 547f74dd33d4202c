import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, stats
from sklearn.linear_model import LogisticRegression

import latentia as lt
from tests.models.link import textbook

FAMILIES = {"logit": "Logit", "probit": "Probit", "cloglog": "CLogLog"}
QUASI = pd.DataFrame({"x": [0, 0, 0, 0, 1, 1, 1], "y": [0, 1, 0, 1, 1, 1, 1]})
COMPLETE = pd.DataFrame({"x": np.arange(10.0), "y": np.arange(10) > 4})


@pytest.fixture(scope="module")
def data():
    frame = lt.LinkRegression.simulate(1500, true_link="cloglog", noise=2, seed=4).data
    return frame.assign(g=np.resize(list("abc"), len(frame)))


def separated(model):
    with pytest.warns(lt.FitWarning, match=r"No finite estimate.*firth"):
        return model.fit_classical()


@pytest.mark.parametrize("link", FAMILIES)
@pytest.mark.parametrize("formula", ["y ~ x1 * g + x2", "y ~ 0 + x1 + x2", "y ~ 1"])
def test_the_usual_links_match_statsmodels(data, link, formula):
    family = sm.families.Binomial(getattr(sm.families.links, FAMILIES[link])())
    theirs = smf.glm(formula, data, family=family).fit(tol=1e-13)
    ours = lt.LinkRegression(formula, data, link=link).fit_classical()
    summary = ours.summary().loc[theirs.params.index]
    np.testing.assert_allclose(summary["estimate"], theirs.params, atol=2e-5)
    np.testing.assert_allclose(summary["se"], theirs.bse, rtol=1e-4)
    assert (ours.log_likelihood, ours.aic) == pytest.approx((theirs.llf, theirs.aic))
    expected = theirs.get_prediction(data[:20]).summary_frame()
    np.testing.assert_allclose(ours.predict(data[:20])["estimate"], expected["mean"], atol=1e-5)
    np.testing.assert_allclose(ours.predict(data[:20]).iloc[:, 1:], expected.iloc[:, 2:], rtol=1e-3)


@pytest.mark.parametrize("link", ["probit", "power", "spline"])
def test_counts_and_their_expanded_rows_give_the_same_fit(data, link):
    rows = data.assign(x1=data["x1"].round(1), x2=data["x2"].round())
    counts = rows.groupby(["x1", "x2"], as_index=False).agg(y=("y", "sum"), n=("y", "size"))
    a = lt.LinkRegression("y ~ x1 + x2", rows, link=link).fit_classical()
    b = lt.LinkRegression("y ~ x1 + x2", counts, link=link, trials="n").fit_classical()
    for table in ("summary", "marginal_effects"):
        first, second = (getattr(fit, table)()[["estimate", "se"]] for fit in (a, b))
        np.testing.assert_allclose(first, second, rtol=1e-4)
    assert a.ars().confusion == b.ars().confusion
    assert a.ars().corrected == pytest.approx(b.ars().corrected)
    for method in ("score", "lr", "paper_t"):
        assert a.link_test(method).statistic == pytest.approx(
            b.link_test(method).statistic, rel=1e-3
        )


@pytest.mark.parametrize("base", FAMILIES)
def test_reversing_is_fitting_the_other_outcome(data, base):
    a = lt.LinkRegression("y ~ x1 + x2", data, base=base, reverse=True).fit_classical()
    b = lt.LinkRegression("y ~ x1 + x2", data, base=base, event=0).fit_classical()
    np.testing.assert_allclose(a.summary()["estimate"], -b.summary()["estimate"], rtol=1e-4)
    np.testing.assert_allclose(a.predict()["estimate"], 1 - b.predict()["estimate"], atol=1e-5)


@pytest.mark.parametrize("link", ["logit", "power", "spline"])
@pytest.mark.parametrize("method", ["mle", "firth", "lasso"])
def test_a_change_of_units_changes_only_that_coefficients_scale(data, link, method):
    tables = [
        lt.LinkRegression("y ~ x1 + x2 + noise1", frame, link=link)
        .fit_classical(method=method, seed=1)
        .summary()[["estimate", "se"]]
        for frame in (data, data.assign(x1=1e6 * data["x1"]))
    ]
    np.testing.assert_allclose(tables[1].mul([1, 1e6, 1, 1], axis=0), tables[0], rtol=1e-4)


def test_the_learnt_links_come_closer_to_the_truth_than_the_logit():
    data, model, truth = lt.LinkRegression.simulate(
        20_000, true_link="cloglog", link="cloglog", seed=1
    )
    p = stats.gumbel_l.cdf(truth["Intercept"] + data["x1"] + data["x2"])
    errors = {}
    for link in ("logit", "power", "spline"):
        fit = lt.LinkRegression(model.formula.text, data, link=link).fit_classical()
        errors[link] = np.sqrt(np.mean((fit.predict()["estimate"] - p) ** 2))
    assert max(errors["power"], errors["spline"]) < errors["logit"] / 2


def test_a_true_power_is_recovered():
    _, model, truth = lt.LinkRegression.simulate(100_000, alpha=0.4, seed=2)
    fit = model.fit_classical()
    assert fit.alpha(0.999).eval("lower < 0.4 < upper < 0.6").item()
    assert (abs(fit.summary()["estimate"] - truth) < 3.3 * fit.summary()["se"]).all()


@pytest.mark.parametrize("base", ["logit", "cloglog"])
def test_intervals_hold_when_alpha_is_weakly_known_and_often_at_an_edge(base):
    options = {"beta": (0.3, 0.3), "true_link": base, "base": base}
    runs = [lt.LinkRegression.simulate(500, seed=seed, **options) for seed in range(100)]
    fits = [run.model.fit_classical() for run in runs]
    errors = np.array([fit.summary()["se"] for fit in fits])
    misses = np.array(
        [fit.summary()["estimate"] - run.truth for fit, run in zip(fits, runs, strict=True)]
    )
    assert sum(fit._at_edge for fit in fits) > 20
    assert errors.max() < 2 * np.median(errors)
    assert 0.92 < np.mean(abs(misses) < 1.96 * errors) < 0.985


def test_the_lasso_takes_more_terms_than_rows():
    options = {"beta": (2, -2), "noise": 118, "link": "logit", "shrinkage": "adaptive_lasso"}
    kept = (
        lt.LinkRegression.simulate(100, seed=1, **options)
        .model.fit_classical(seed=1)
        .selection()["keep"]
    )
    assert (kept[:2].all(), kept[2:].mean() < 0.15) == (True, True)


def test_the_score_test_has_its_size_and_the_papers_test_does_not():
    models = (lt.LinkRegression.simulate(500, seed=seed).model for seed in range(300))
    fits = [model.fit_classical() for model in models]
    for method, (low, high) in {
        "score": (0.02, 0.085),
        "lr": (0.02, 0.095),
        "paper_t": (0.8, np.inf),
    }.items():
        assert low < np.mean([fit.link_test(method).p_value < 0.05 for fit in fits]) < high
    assert "rejects most true links" in repr(fits[0].link_test("paper_t"))


@pytest.mark.parametrize("link", ["power", "logit"])
def test_a_model_that_every_link_fits_alike_holds_alpha_and_has_no_test(data, link):
    fit = lt.LinkRegression("y ~ g", data, link=link).fit_classical()
    np.testing.assert_allclose(
        fit.predict()["estimate"][:3], data.groupby("g")["y"].mean(), rtol=1e-6
    )
    assert lt.diagnose(fit).ok
    assert ("α is held at 1" in repr(fit)) == (link == "power")
    assert "link test" not in fit.details()
    with pytest.raises(lt.InputError, match="every link fits"):
        fit.link_test()


@pytest.mark.parametrize("link", [*FAMILIES, "power", "spline"])
def test_separation_is_named_and_the_other_terms_survive(data, link):
    fit = separated(lt.LinkRegression("y ~ x", QUASI, link=link))
    assert fit.summary()["estimate"].isna().tolist() == [False, True]
    assert fit.predict()["estimate"][0] == pytest.approx(0.5, abs=1e-4)
    complete = separated(lt.LinkRegression("y ~ x", COMPLETE, link=link))
    assert complete.summary().isna().all(axis=None)
    assert complete.marginal_effects()["estimate"].isna().all()
    with pytest.raises(lt.InputError, match="separated"):
        complete.link_test()

    flagged = data.assign(rare=(data["y"] == 0) & (data.index % 100 == 0))
    fit = separated(lt.LinkRegression("y ~ x1 + rare", flagged, link=link))
    assert fit.estimate.unbounded == ["rare"]
    if link in FAMILIES:
        rest = lt.LinkRegression("y ~ x1", flagged[~flagged["rare"]], link=link).fit_classical()
        np.testing.assert_allclose(
            fit.summary().iloc[:2, :2], rest.summary().iloc[:, :2], rtol=1e-3
        )


def is_separated(x, y):
    """By one linear program over all the rows."""
    signed = x * (2 * y - 1)[:, None]
    return (
        -optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(len(y)), bounds=(-1, 1)).fun > 1e-7
    )


@pytest.mark.parametrize("link", FAMILIES)
def test_separation_is_found_exactly_when_a_linear_program_finds_it(link):
    outcomes = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(
            {"a": rng.normal(size=16), "b": rng.normal(size=16), "c": np.arange(16) < 3}
        )
        frame["y"] = rng.permutation(np.linspace(-2, 2, 16)) < 2 * frame["a"] - frame["a"].mean()
        model = lt.LinkRegression("y ~ a + b + c", frame, link=link)
        x = sm.add_constant(frame[["a", "b", "c"]].to_numpy(float))
        outcomes.append(is_separated(x, frame["y"].to_numpy(float)))
        assert bool(model.twin.unbounded) == outcomes[-1], seed
    assert 20 < sum(outcomes) < 130


def test_a_narrow_gap_is_separation_and_a_far_outlier_is_not(data):
    narrow = data.assign(y=data["x1"] > 0.3)
    assert separated(lt.LinkRegression("y ~ x1", narrow, link="logit")).estimate.unbounded
    far = data.assign(x1=data["x1"].mask(data.index == data["y"].idxmax(), 1e6))
    ours = lt.LinkRegression("y ~ x1", far, link="logit").fit_classical()
    rest = lt.LinkRegression("y ~ x1", far[far["x1"] < 1e6], link="logit").fit_classical()
    np.testing.assert_allclose(ours.summary().iloc[:, :2], rest.summary().iloc[:, :2], rtol=1e-3)


def test_firth_adds_a_half_to_each_cell_of_a_table():
    fit = lt.LinkRegression("y ~ x", QUASI, link="logit").fit_classical(method="firth")
    np.testing.assert_allclose(fit.summary()["estimate"], [0, np.log(3.5 / 0.5)], atol=1e-4)


@pytest.mark.parametrize("link", [*FAMILIES, "power"])
def test_firth_is_finite_under_separation_and_maximises_its_objective(link):
    model = lt.LinkRegression("y ~ x", COMPLETE, link=link)
    fit = model.fit_classical(method="firth")
    x = sm.add_constant(COMPLETE["x"].to_numpy())

    def loss(point):
        eta = x @ point[:2]
        p, up, down = (
            textbook.probability(model.curve, eta + h, point[2:]) for h in (0, 1e-5, -1e-5)
        )
        information = x.T * ((up - down) / 2e-5) ** 2 / (p * (1 - p)) @ x
        value = (
            stats.bernoulli.logpmf(COMPLETE["y"], p).sum() + np.linalg.slogdet(information)[1] / 2
        )
        return point[2:] @ point[2:] / 2 - value

    start = np.r_[-1, 0.2, np.zeros(model.curve.size)]
    best = optimize.minimize(
        loss, start, method="Nelder-Mead", options={"xatol": 1e-6, "fatol": 1e-12}
    )
    np.testing.assert_allclose(fit.summary()["estimate"], best.x[:2], rtol=1e-3)
    assert lt.diagnose(fit).ok


def test_the_lasso_matches_scikit_learn_at_the_penalty_it_chose(data):
    model = lt.LinkRegression(
        "y ~ x1 + x2 + noise1 + noise2", data, link="logit", shrinkage="adaptive_lasso"
    )
    fit = model.fit_classical(seed=1)
    pilot = abs(model.twin.search.steadied().point[1:])
    penalty = float(fit.estimate.values["lasso_penalty"])
    theirs = LogisticRegression(
        l1_ratio=1, solver="saga", tol=1e-12, max_iter=100_000, alpha=penalty
    )
    theirs.fit(data[list(model.design.names)] * pilot, data["y"])
    expected = np.r_[theirs.intercept_, theirs.coef_[0] * pilot]
    np.testing.assert_allclose(fit.summary()["estimate"], expected, atol=1e-4)
    assert (fit.method, fit.seed) == ("lasso", 1)


@pytest.mark.parametrize("link", ["cloglog", "power"])
def test_the_lasso_keeps_what_matters_and_drops_most_noise(link):
    options = {"noise": 6, "link": link, "shrinkage": "adaptive_lasso", "true_link": "cloglog"}
    fits = [
        lt.LinkRegression.simulate(600, seed=s, **options).model.fit_classical(seed=s)
        for s in range(12)
    ]
    kept = np.array([fit.selection()["keep"] for fit in fits])
    assert kept[:, :2].all()
    assert kept[:, 2:].mean() < 0.3
    dropped = pd.concat([fit.summary() for fit in fits]).query("estimate == 0")
    assert dropped[["se", "lower", "upper", "p_value"]].isna().all(axis=None)
    unseeded = fits[0].model.fit_classical()
    assert unseeded.summary().equals(fits[0].model.fit_classical(seed=unseeded.seed).summary())
