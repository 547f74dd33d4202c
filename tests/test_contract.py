"""Every method follows the same workflow. A new method adds one line to EXAMPLES."""

import pickle

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from matplotlib.figure import Figure

import latentia as lt
from latentia.models import METHODS

EXAMPLES = {
    "PooledRegression": {"n": 1500, "specificity": lt.Validated(98, 100)},
    "LinkRegression": {"n": 1000, "true_link": "cloglog"},
    "SensitivityBounds": {"n": 1500, "outcome": "binary"},
}
COLUMNS = ["estimate", "se", "lower", "upper"]


@pytest.fixture(scope="module", params=METHODS)
def example(request):
    return getattr(lt, request.param).simulate(**EXAMPLES[request.param], seed=1)


@pytest.fixture(scope="module")
def fits(example):
    return {
        "posterior": example.model.fit(seed=7),
        "classical": example.model.fit_classical(seed=7),
    }


@pytest.fixture(params=["posterior", "classical"])
def fit(request, fits):
    return fits[request.param]


def test_the_model_prints_its_priors_and_is_a_pymc_model(example):
    assert all(f"{prior}" in repr(example.model) for prior in example.model.priors.values())
    assert isinstance(example.model.pymc, pm.Model)
    assert example.model.pymc.observed_RVs
    assert repr(pickle.loads(pickle.dumps(example.model))) == repr(example.model)


def test_the_summary_is_indexed_like_the_truth_and_lies_near_it(example, fit):
    summary = fit.summary()
    assert list(summary.columns[:4]) == COLUMNS
    assert list(summary.index) == list(example.truth.index)
    assert (abs(summary["estimate"] - example.truth) < 4 * summary["se"]).all()
    assert lt.diagnose(fit).ok


def test_the_posterior_reads_in_arviz(fits):
    theirs = az.summary(
        fits["posterior"].idata, var_names=[fits["posterior"].summary_variable], round_to="none"
    )
    ours = fits["posterior"].summary()
    np.testing.assert_allclose(
        ours[["estimate", "ess_bulk", "r_hat"]], theirs[["mean", "ess_bulk", "r_hat"]]
    )


def test_the_level_changes_every_interval(example, fit):
    predictions = [lambda level: fit.predict(example.data[:50], level)] * hasattr(fit, "predict")
    for table in (fit.summary, *predictions):
        narrow, wide = table(0.5), table(0.99)
        assert ((wide["lower"] < narrow["lower"]) | (wide["lower"] == 0)).all()
        assert (narrow["upper"] < wide["upper"]).all()
    figure = fit.plot(level=0.5)
    assert isinstance(figure, Figure)
    assert "50%" in figure.axes[0].get_xlabel() + figure.axes[0].get_ylabel()
    with pytest.raises(lt.InputError, match="level"):
        fit.summary(95)


def test_predictions_keep_one_row_for_each_new_row(example, fit):
    if not hasattr(fit, "predict"):
        pytest.skip("this method is not a regression")
    new = example.data[:4].set_axis(list("dbbc")).astype(float)
    new.iloc[1] = np.nan
    predicted = fit.predict(new)
    assert list(predicted.index) == list("dbbc")
    assert predicted["estimate"].isna().tolist() == [False, True, False, False]
    np.testing.assert_allclose(predicted.iloc[[0, 2, 3]], fit.predict().iloc[[0, 2, 3]])


def test_a_seed_gives_the_same_draws_and_an_unseeded_fit_records_one(example, fits):
    assert example.model.fit(seed=7).idata["posterior"].equals(fits["posterior"].idata["posterior"])
    unseeded = example.model.fit()
    assert not unseeded.idata["posterior"].equals(fits["posterior"].idata["posterior"])
    assert (
        example.model.fit(seed=unseeded.seed).idata["posterior"].equals(unseeded.idata["posterior"])
    )


def test_a_saved_fit_comes_back_whole(example, fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    lt.load(tmp_path / "fit.nc").save(tmp_path / "fit.nc")
    loaded = lt.load(tmp_path / "fit.nc")
    assert (type(loaded), repr(loaded), repr(loaded.model)) == (
        type(fit),
        repr(fit),
        repr(fit.model),
    )
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary(), check_exact=True)
    if hasattr(fit, "predict"):
        pd.testing.assert_frame_equal(
            loaded.predict(example.data[:9]), fit.predict(example.data[:9])
        )
    first, second = (
        lt.report(each, path=tmp_path / "report.html").read_text() for each in (fit, loaded)
    )
    assert first == second


def test_the_two_fits_compare(fits):
    comparison = lt.compare(*fits.values())
    assert (comparison.estimates["shift"].abs() < 0.5).all()
    assert comparison.fits["ok"].all()
