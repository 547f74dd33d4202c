import numpy as np
import pandas as pd
import pytest

import latentia as lt
from latentia.data import covariates, table


@pytest.fixture(scope="module")
def data():
    return lt.LinkRegression.simulate(200, seed=1).data.assign(g=list("abcd") * 50, n=3)


def summary(data, formula="y ~ x1 + g", **options):
    return lt.LinkRegression(formula, data, link="logit", **options).fit_classical().summary()


@pytest.mark.parametrize(
    ("labels", "event"),
    [([False, True], None), (["no", "Yes"], None), (["control", "case"], "case"), ([1, 2], 2)],
)
def test_every_spelling_of_the_outcome_gives_the_same_fit(data, labels, event):
    spelt = data.assign(y=np.array(labels)[data["y"]])
    pd.testing.assert_frame_equal(summary(spelt, event=event), summary(data))
    fit = lt.LinkRegression("y ~ x1", spelt, event=event).fit_classical()
    assert f"y is {labels[1]}" in fit.headline()
    assert fit.ars(spelt).estimate == fit.ars().estimate


@pytest.mark.parametrize("dtype", ["float32", "int16", "Int64", "float64[pyarrow]", "str"])
def test_the_storage_type_of_a_covariate_changes_nothing(data, dtype):
    whole = data.assign(x1=(100 * data["x1"]).round())
    for formula in ("y ~ x1", "y ~ I(x1**3)"):
        pd.testing.assert_frame_equal(
            summary(whole.astype({"x1": dtype}), formula), summary(whole, formula)
        )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"y": 0}, {}, r"only one outcome \('0'\).*none is an event"),
        ({"y": 3}, {"trials": "n"}, "every one is an event"),
        ({"y": [0, 1, 2, 1] * 50}, {}, "two outcomes.*'2' in rows 2, 6.*trials="),
        ({"y": ["a", "b", "c", "a"] * 50}, {"event": "a"}, "two outcomes"),
        ({"y": ["case", "control"] * 100}, {}, "event="),
        ({"n": 0.5}, {"trials": "n"}, "must hold counts"),
        ({"n": 0}, {"trials": "n"}, "larger than 'n'"),
        ({"n": 1e11}, {"trials": "n"}, "limit"),
        ({}, {"trials": "n", "event": 1}, "Leave out event="),
        ({"x2": 7}, {}, "'x2': the value is the same"),
        ({"x2": lambda frame: 2 * frame["x1"]}, {}, "'x1', 'x2' are collinear"),
        ({"x2": [np.nan, 1, 2, 3] * 50}, {}, "'x2' is missing in rows 0, 4.*missing='drop'"),
        ({"x2": np.nan}, {"missing": "drop"}, "No rows are left"),
        ({"x2": [np.inf, 1, 2, 3] * 50}, {}, "infinite"),
        ({}, {"formula": "~ x1"}, "outcome on its left"),
        ({"log_alpha": range(200)}, {"formula": "y ~ log_alpha"}, "name of a parameter"),
        ({}, {"link": "cauchit"}, "link must be one of"),
        ({}, {"link": "probit", "base": "cloglog"}, "is for link='power'"),
        ({}, {"shrinkage": "ridge"}, "shrinkage must be"),
        ({}, {"reverse": "no"}, "True or False"),
        ({}, {"knots": (-1, 1)}, "link='spline'"),
        ({}, {"link": "spline", "knots": 5}, "first and last"),
        ({}, {"link": "spline", "priors": {"link_roughness": "Normal(0, 1)"}}, "HalfNormal"),
        ({}, {"link": "logit", "priors": {"log_alpha": "Normal(0, 1)"}}, "priors names"),
    ],
)
def test_bad_input_is_refused_with_its_cause(data, change, options, message):
    with pytest.raises(lt.InputError, match=message):
        lt.LinkRegression(**{"formula": "y ~ x1 + x2", "data": data.assign(**change)} | options)


def test_dropped_rows_are_counted_and_predicted_where_they_can_be(data):
    gaps = data.astype({"y": float}).set_axis(np.arange(200) // 2)
    gaps.iloc[0, 0] = gaps.iloc[1, 1] = np.nan
    gaps.iloc[2, [0, 4]] = 0
    fit = lt.LinkRegression(
        "y ~ x1 + g", gaps, link="logit", trials="n", missing="drop"
    ).fit_classical()
    pd.testing.assert_frame_equal(fit.summary(), summary(data[3:], trials="n"))
    assert [finding.check for finding in fit.findings] == ["missing", "untested"]
    assert fit.predict()["estimate"].isna().tolist() == [False, True] + [False] * 198


def test_new_rows_are_checked(data):
    fit = lt.LinkRegression("y ~ x1 + g", data).fit_classical()
    for ask in (fit.predict, fit.ars, fit.calibration, fit.row_alpha):
        with pytest.raises(lt.InputError, match=r"'z' in row.*never saw"):
            ask(data.assign(g="z"))
    with pytest.raises(lt.InputError, match="only one outcome"):
        fit.ars(data.assign(y=1))
    with pytest.raises(lt.InputError, match="cutoff"):
        fit.ars(cutoff=50)
    assert fit.predict(data[:2].assign(x1=np.nan)).isna().all(axis=None)


def test_a_hold_out_set_may_lack_events_but_not_have_other_labels(data):
    spelt = data.assign(y=np.where(data["y"], "dead", "alive"))
    fit = lt.LinkRegression("y ~ x1", spelt, event="dead").fit_classical()
    assert not fit.calibration(spelt.assign(y="alive"))["observed"].any()
    with pytest.raises(lt.InputError, match="'unknown', but the fit's outcomes"):
        fit.ars(spelt.replace("alive", "unknown"))


def test_a_dropped_row_beyond_a_spline_is_not_predicted(data):
    gap = data.assign(y=data["y"].mask(data.index == data["x1"].idxmax()))
    fit = lt.LinkRegression("y ~ bs(x1, df=4)", gap, link="logit", missing="drop").fit_classical()
    assert fit.predict()["estimate"].isna().equals(gap["y"].isna())


def test_booleans_and_numbered_categories_survive_files(data, tmp_path):
    frame = data.assign(b=data["x2"] > 0, k=pd.Categorical(data.index % 3))
    fit = lt.LinkRegression("y ~ b + k", frame, link="logit").fit_classical()
    frame.to_csv(tmp_path / "rows.csv")
    pd.testing.assert_frame_equal(fit.predict(tmp_path / "rows.csv"), fit.predict())
    frame.to_parquet(tmp_path / "rows.parquet")
    pd.testing.assert_frame_equal(summary(tmp_path / "rows.parquet", "y ~ b + k"), fit.summary())


def test_laheml_refuses_what_it_cannot_do(data):
    with pytest.raises(lt.InputError, match="100,000 trials"):
        lt.LinkRegression("y ~ x1", data.assign(n=1000), trials="n").fit(method="laheml")
    with pytest.raises(lt.InputError, match="device='cpu' only"):
        lt.LinkRegression("y ~ x1", data).fit(method="laheml", device="gpu")


def test_a_large_table_is_shared_not_copied_and_later_edits_do_not_reach_it(data, monkeypatch):
    expected, own = summary(data), data.copy()
    monkeypatch.setattr(table, "_MOST_ROWS_COPIED", 100)
    monkeypatch.setattr(covariates, "_MOST_KEPT", 100)
    model = lt.LinkRegression("y ~ x1 + g", own, link="logit")
    assert np.shares_memory(model.likelihood.covariates.columns[0], own["x1"].to_numpy())
    own.loc[:50, "x1"] = 9.0
    pd.testing.assert_frame_equal(model.fit_classical().summary(), expected)


def test_parquet_gives_the_same_fit_and_names_its_columns(data, tmp_path):
    path = tmp_path / "rows.parquet"
    data.astype({"g": "category"}).rename(columns={"x1": "X1"}).set_axis(data.index + 5).to_parquet(
        path
    )
    pd.testing.assert_frame_equal(summary(path), summary(data))
    with pytest.raises(lt.InputError, match="'y', 'X1', 'x2', 'g', 'n'"):
        summary(path, "y ~ x3")
