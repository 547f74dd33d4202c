import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

import latentia as lt

# Small studies are where the paper's estimators warn, which has a test of its own.
pytestmark = pytest.mark.filterwarnings("ignore:At Λ:latentia.FitWarning")
PLAIN = {"treatment": LogisticRegression(), "outcome": LinearRegression()}


def study(n=800, seed=1, **design):
    return lt.SensitivityBounds.simulate(n, seed=seed, covariates=3, **design).data


def twin(data, method=None, formula="y ~ x1 + x2 + x3", fit=None, **options):
    model = lt.SensitivityBounds(formula, data, treatment="t", **options)
    return model.fit_classical(method=method, seed=1, **fit or {})


def cube(fit, column="estimate"):
    """By quantity, Λ, δ and end."""
    return (
        fit.summary()[column]
        .to_numpy()
        .reshape(-1, len(fit.model.grid.lambdas), len(fit.model.grid.deltas), 2)
    )


def test_cal_is_the_largest_weighted_mean_that_keeps_the_balance():
    """Tan's primal program, with calibrated weights from a general-purpose solver."""
    data, strength = study(300), 2.5
    f, t, y = (
        np.c_[np.ones(300), data[["x1", "x2", "x3"]]],
        data["t"].to_numpy() == 1,
        data["y"].to_numpy(),
    )
    w = np.exp(
        -f[t] @ optimize.fsolve(lambda g: np.exp(-f[t] @ g) @ f[t] - f[~t].sum(axis=0), np.zeros(4))
    )
    programs = (
        optimize.linprog(
            -sign * w * y[t], A_eq=f[t].T * w, b_eq=w @ f[t], bounds=(1 / strength, strength)
        )
        for sign in (-1, 1)
    )
    expected = [
        (y[t].sum() - sign * each.fun) / 300 for sign, each in zip((-1, 1), programs, strict=True)
    ]
    np.testing.assert_allclose(
        cube(twin(data, "cal", lambdas=[strength], deltas=[1]))[0, 0, 0], expected, atol=1e-6
    )


@pytest.mark.parametrize("method", ["held_out", "cal", "plug_in"])
def test_bounds_swap_with_the_treatment_labels(method):
    data = study(outcome="binary")
    a = twin(data, method, lambdas=[(0.6, 2.5)])
    b = twin(data, method, lambdas=[(1 / 2.5, 1 / 0.6)], treated=0)
    np.testing.assert_allclose(cube(a)[[0, 1]], cube(b)[[1, 0]], atol=1e-6)
    np.testing.assert_allclose(cube(a)[2], -cube(b)[2, ..., ::-1], atol=1e-6)
    np.testing.assert_allclose(cube(a)[4], 1 / cube(b)[4, ..., ::-1], atol=1e-5)
    np.testing.assert_allclose(a.interval()["lower"], -b.interval()["upper"], atol=1e-4)


@pytest.mark.parametrize("method", ["held_out", "cal", "rcal", "crossfit"])
def test_bounds_nest_and_follow_the_units(method):
    data, options = (
        study(),
        {"deltas": [0, 0.5, 1], "fit": {"learner": PLAIN} if method == "crossfit" else {}},
    )
    fit = twin(data, method, **options)
    outwards = cube(fit) * [-1, 1]
    assert all((np.diff(outwards, axis=axis) >= -1e-9).all() for axis in (1, 2))
    np.testing.assert_allclose(cube(fit)[:, :, 0] - cube(fit)[:, :1, 0], 0, atol=1e-12)
    moved = twin(data.assign(y=1e6 * data["y"] - 5e6, x1=1e6 * data["x1"] + 7), method, **options)
    np.testing.assert_allclose(moved.interval() / 1e6, fit.interval(), atol=2e-4)


@pytest.mark.parametrize("method", ["held_out", "cal"])
def test_every_form_of_the_parameters_meets_the_others(method):
    data = study().assign(two=2.0, half=0.5)
    msm = twin(data, method, lambdas=[2], deltas=[0.5, 1])
    for options in ({"lambdas": [(0.5, 2)]}, {"lambdas": "two"}, {"lambdas": ["half:two"]}):
        same = twin(data, method, deltas=["half", 1], **options)
        np.testing.assert_allclose(same.summary(), msm.summary(), atol=1e-7)
    for constraint in ("general", "dmsm"):
        free = twin(data, method, lambdas=[2], deltas=[0, 0.1, np.inf], constraint=constraint)
        np.testing.assert_allclose(cube(free)[:, :, 2], cube(msm)[:, :, 1], atol=1e-7)
        cap = 1.5 * 0.1 * (1 / 3 if constraint == "general" else 2 / 9) * (1 - data["t"].mean())
        np.testing.assert_allclose(
            cube(free)[0, 0, 1] - cube(free)[0, 0, 0], [-cap, cap], atol=1e-7
        )


def test_a_lambda_that_varies_by_row_bounds_each_group_at_its_own():
    data = study(20_000).assign(
        g=lambda frame: frame.index % 2, strength=lambda frame: 1 + 2 * frame["g"]
    )
    whole = twin(data, "cal", "y ~ g * (x1 + x2)", lambdas=["strength"], deltas=[1])
    halves = [
        twin(data[data["g"] == g], "cal", "y ~ x1 + x2", lambdas=[1 + 2 * g], deltas=[1])
        for g in (0, 1)
    ]
    np.testing.assert_allclose(
        cube(whole)[:3], (cube(halves[0]) + cube(halves[1]))[:3] / 2, atol=1e-5
    )


@pytest.mark.parametrize("method", ["cal", "plug_in"])
def test_weights_count_as_copies_and_copies_as_one_cluster(method):
    data = study(outcome="binary" if method == "plug_in" else "normal")
    data["w"] = np.random.default_rng(0).integers(1, 4, len(data))
    copies = data.loc[data.index.repeat(data["w"])].reset_index(names="person")
    weighted = twin(data.assign(w=data["w"] * 1e3), method, weights="w").summary()
    np.testing.assert_allclose(
        twin(copies, method, cluster="person").summary().iloc[:, :2],
        weighted.iloc[:, :2],
        atol=1e-5,
    )
    assert (twin(copies, method).summary()["se"] < 0.8 * weighted["se"]).all()


def test_errors_with_no_covariates_are_those_of_a_clustered_regression():
    data = study(clusters=25)
    theirs = smf.ols("y ~ t", data).fit(
        cov_type="cluster", cov_kwds={"groups": data["site"], "use_correction": False}
    )
    ours = twin(data, "cal", "y ~ 1", cluster="site").summary().loc["ate"].iloc[0]
    assert (ours["estimate"], ours["se"]) == pytest.approx(
        (theirs.params["t"], theirs.bse["t"] * np.sqrt(25 / 24))
    )


@pytest.mark.parametrize("method", ["held_out", "rcal", "crossfit"])
def test_weights_undo_a_biased_sample(method):
    data, _, truth = lt.SensitivityBounds.simulate(
        60_000, seed=2, covariates=3, lambdas=[2], deltas=[1]
    )
    data["w"] = np.where(data["y"] > 0, 3, 1)
    sample = data[np.random.default_rng(0).random(len(data)) * data["w"] < 1]
    options = {
        "lambdas": [2],
        "deltas": [1],
        "fit": {"learner": PLAIN} if method == "crossfit" else {},
    }
    weighted, naive = (twin(sample, method, weights=w, **options).summary() for w in ("w", None))
    assert (abs(weighted["estimate"] - truth) < 4 * weighted["se"]).all()
    assert (abs(naive["estimate"] - truth) > 10 * naive["se"]).any()


@pytest.mark.parametrize(("method", "low", "high"), [("held_out", 0.92, 1), ("cal", 0, 0.6)])
def test_in_a_thin_tail_the_default_covers_and_the_papers_estimator_does_not(method, low, high):
    design = {
        "outcome": "exponential",
        "covariates": 15,
        "share": 0.25,
        "lambdas": [10],
        "deltas": [1],
    }
    covered = []
    for seed in range(80):
        _, model, truth = lt.SensitivityBounds.simulate(1000, seed=seed, **design)
        fit = model.fit_classical(method=method)
        (_, _, lower, upper), (least, most) = fit.interval().iloc[0], truth["ate"]
        covered.append(lower <= least and most <= upper)
        assert method == "held_out" or not lt.diagnose(fit).ok
    assert low <= np.mean(covered) <= high


def test_where_the_tail_is_unseen_no_interval_is_given():
    fit = twin(study(200), lambdas=[2, 500], deltas=[0, 1])
    assert fit.interval()["lower"].isna().tolist() == [False, False, False, True]
    assert "At Λ = 500," in repr(fit)


def test_a_varying_spread_is_followed_when_asked():
    data = study(20_000, effect=0)
    data["y"] = np.random.default_rng(0).normal(size=len(data)) * (1 + 5 * (data["x3"] > 1))
    options = {"formula": "y ~ I(x3 > 1)", "lambdas": [5], "deltas": [1]}
    sharp = 4.8 * stats.norm.pdf(stats.norm.ppf(5 / 6)) * (1 + 5 * stats.norm.sf(1))
    plain, varying = (
        twin(data, heteroscedastic=h, **options).summary().loc["ate"].iloc[1] for h in (False, True)
    )
    assert abs(varying["estimate"] - sharp) < 3 * varying["se"] < plain["estimate"] - sharp


def test_a_flexible_learner_recovers_what_two_wrong_linear_models_miss():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 4000)
    t = rng.random(4000) < 0.2 + 0.15 * x**2
    data = pd.DataFrame({"x": x, "t": t, "y": t + x**2 + rng.normal(size=4000)})
    learner = {role: make_pipeline(SplineTransformer(), each) for role, each in PLAIN.items()}
    fits = [
        twin(data, formula="y ~ x", fit=each)
        for each in ({}, {"learner": learner}, {"learner": "boosting"})
    ]
    misses = [
        abs(row["estimate"] - 1) / row["se"]
        for row in (fit.summary().loc["ate"].iloc[0] for fit in fits)
    ]
    assert max(misses[1:]) < 3 < 10 < misses[0]


def test_rcal_takes_more_covariates_than_rows():
    _, model, truth = lt.SensitivityBounds.simulate(
        500, seed=1, covariates=600, lambdas=[1, 1.5], deltas=[1]
    )
    summary = model.fit_classical(method="rcal", seed=1).summary()
    assert (abs(summary["estimate"] - truth) < 4 * summary["se"]).all()
    for fit in (model.fit, model.fit_classical):
        with pytest.raises(lt.InputError, match="rcal"):
            fit()


@pytest.mark.parametrize(
    ("method", "options"), [("rcal", {"interactions": True}), ("crossfit", {"learner": PLAIN})]
)
def test_a_saved_twin_can_still_be_asked_about_other_lambdas(method, options, tmp_path):
    fit = twin(study(clusters=40), method, fit=options, lambdas=[1.5, 2], cluster="site")
    fit.save(tmp_path / "fit.nc")
    loaded = lt.load(tmp_path / "fit.nc")
    for ask in (lambda f: f.summary(), lambda f: f.bounds([3], [0.3]), lambda f: f.tipping_point()):
        pd.testing.assert_frame_equal(ask(loaded), ask(fit))
    assert loaded.headline() == fit.headline()
