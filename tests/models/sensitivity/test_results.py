import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special

import latentia as lt
from latentia.models.sensitivity import tipping


@pytest.fixture(scope="module")
def simulation():
    return lt.SensitivityBounds.simulate(3000, seed=1, outcome="binary", effect=-0.8)


@pytest.fixture(scope="module", params=["posterior", "twin"])
def fit(request, simulation):
    model = simulation.model
    return model.fit(seed=1) if request.param == "posterior" else model.fit_classical()


def test_the_interval_joins_two_one_sided_limits(simulation):
    fit = simulation.model.fit_classical(method="cal")
    ends = fit.summary().loc["att"].unstack("bound")
    interval = fit.interval(0.9, "att")
    for name, end, sign in (("lower", "min", -1), ("upper", "max", 1)):
        expected = ends["estimate"][end] + sign * special.ndtri(0.95) * ends["se"][end]
        np.testing.assert_allclose(interval[name], expected)


@pytest.mark.parametrize(("quantity", "null"), [("ate", None), ("att", -0.03), ("ratio", 0.95)])
def test_at_the_tipping_point_the_bound_and_its_limits_reach_the_null(fit, quantity, null):
    points, null = (
        fit.tipping_point(0.9, quantity, null).loc[0.8][:3],
        null or float(quantity == "ratio"),
    )
    assert 1 < points["lower"] < points["estimate"] < points["upper"]
    for column, point in zip(["upper", "estimate", "lower"], points.sort_values(), strict=True):
        table = fit.bounds([0.985 * point, 1.015 * point], [0.8], 0.9).loc[quantity]
        before, after = table.xs("max", level="bound")[column]
        assert before < null < after


def test_tipping_points_at_the_ends_of_the_search():
    model = lt.SensitivityBounds.simulate(3000, seed=1, deltas=[0, 1], effect=0).model
    fit = model.fit_classical()
    assert fit.tipping_point().loc[1, "lower"] == 1
    assert "does not rule out no effect" in fit.headline()
    far = lt.SensitivityBounds.simulate(20_000, seed=1, deltas=[0.01]).model.fit_classical()
    assert far.tipping_point().iloc[0].tolist() == [np.inf] * 3 + [100]
    assert "still excludes no effect" in far.headline()
    short = lt.SensitivityBounds.simulate(
        200, seed=1, covariates=2, deltas=[1], effect=50
    ).model.fit_classical()
    *points, limit = short.tipping_point().loc[1]
    assert (points, "this fit cannot say" in short.headline()) == ([np.inf] * 3, True)
    assert (
        short.bounds([limit, 2 * limit])["lower"].loc["ate"].isna().tolist()
        == [False] * 2 + [True] * 2
    )


def test_the_papers_estimator_is_not_followed_into_a_thin_tail_unwarned():
    model = lt.SensitivityBounds.simulate(600, seed=1, effect=4, lambdas=[1, 1.5], deltas=[1]).model
    fit = model.fit_classical(method="cal")
    assert 1.5 < fit.tipping_point().loc[1, "searched_to"] < 5
    with pytest.warns(lt.FitWarning, match="At Λ = 100"):
        fit.bounds([100])


def test_a_coarse_grid_does_not_move_rcals_tipping_point():
    fits = [
        lt.SensitivityBounds.simulate(3000, seed=1, lambdas=grid, deltas=[1]).model.fit_classical(
            method="rcal", seed=1
        )
        for grid in ([1], [1, 1.5, 2, 2.5, 3])
    ]
    np.testing.assert_allclose(*(fit.tipping_point().iloc[0, :3] for fit in fits), rtol=0.01)


def test_with_few_events_the_ratio_has_the_usual_interval_on_its_log():
    data = pd.DataFrame(
        {"t": np.repeat([1, 0], [3000, 7000]), "y": np.repeat([1, 0, 1, 0], [180, 2820, 50, 6950])}
    )
    row = (
        lt.SensitivityBounds("y ~ 1", data, treatment="t")
        .fit_classical()
        .interval(quantity="ratio")
        .iloc[0]
    )
    se = np.sqrt(1 / 180 - 1 / 3000 + 1 / 50 - 1 / 7000)
    np.testing.assert_allclose(row, 8.4 * np.exp(1.96 * se * np.array([0, 0, -1, 1])), rtol=0.1)
    assert row["lower"] > 0.65 * row["min"]
    with pytest.warns(lt.FitWarning, match="rarer outcome"):
        none = lt.SensitivityBounds(
            "y ~ 1", data.assign(y=data["y"] * data["t"]), treatment="t"
        ).fit_classical()
    assert none.e_value().isna().all(axis=None)
    assert "the ratio has no bound" in repr(none)


def test_the_e_value_is_the_confounder_that_just_explains_the_ratio(fit):
    table, ratio = fit.e_value(), fit.interval(quantity="ratio").iloc[0]
    assert table["ratio"].tolist() == pytest.approx([ratio["min"], ratio["upper"]], rel=0.01)
    e = table["e_value"]
    np.testing.assert_allclose(e * e / (2 * e - 1), 1 / table["ratio"])
    assert (tipping.e_value(3.9), tipping.e_value(1)) == pytest.approx((7.26, 1), abs=0.005)


def test_a_benchmark_is_the_change_in_each_rows_odds(simulation, fit):
    full, reduced = (
        smf.logit(f"t ~ {rest}x3 + x4", simulation.data).fit(disp=0) for rest in ("x1 + x2 + ", "")
    )
    factors = np.exp(abs(full.fittedvalues - reduced.fittedvalues))
    table = fit.benchmark({"both": ["x1", "x2"], "one": "x3"})
    np.testing.assert_allclose(table.loc["both"], factors.quantile([0.5, 0.95, 1]), rtol=2e-3)
    assert list(fit.benchmark().index[:2]) == ["x1", "x2"]
    with pytest.raises(lt.InputError, match="'x11' is not a covariate"):
        fit.benchmark({"a": ["x11"]})


def test_weighting_balances_the_arms(simulation, fit):
    data, table = simulation.data, fit.balance()
    gap = data.groupby("t")["x1"].mean().diff().iloc[1] / data["x1"].std(ddof=0)
    assert table.loc["x1", "before"] == pytest.approx(gap)
    assert table["after"].abs().max() < 0.03
    assert (fit.overlap()["effective_rows"] < fit.overlap()["rows"]).all()


def test_the_sentence_and_pictures_carry_the_tipping_point_and_level(fit):
    point, limit, *_ = fit.tipping_point(0.9).loc[1]
    assert (
        f"factor of {limit:.3g} for the interval to include no effect, and of {point:.3g}"
        in fit.headline(0.9)
    )
    legend = fit.plot_contour(0.9).legends[0]
    assert [text.get_text() for text in legend.get_texts()][1] == "The 90% interval does"


@pytest.mark.parametrize(
    "options",
    [
        {"lambdas": [2]},
        {"lambdas": [(0.5, 3), "strength"], "deltas": ["share"]},
        {"constraint": "dv", "thetas": [2, np.inf]},
        {"constraint": "dmsm", "deltas": [0.2, (0.3, 0.5)]},
        {"formula": "y ~ 1"},
    ],
    ids=str,
)
def test_any_grid_is_saved_compared_and_reported(simulation, options, tmp_path):
    data = simulation.data[:600].assign(
        strength=lambda x: 1 + abs(x["x1"]), share=lambda x: special.expit(x["x2"])
    )
    model = lt.SensitivityBounds(**{"formula": "y ~ x1 + x2"} | options, data=data, treatment="t")
    fit = model.fit(seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = lt.load(tmp_path / "fit.nc")
    assert loaded.summary().equals(fit.summary())
    assert (
        "tipping point"
        in lt.report(loaded, model.fit_classical(), path=tmp_path / "r.html").read_text()
    )
