import io
import json

import pandas as pd
import pytest

import latentia as lt
from latentia.cli.main import main

COMMAND = ["link", "data.csv", "--formula", "y ~ x1 + x2"]


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = lt.LinkRegression.simulate(500, true_link="cloglog", seed=1).data
    frame[:400].to_csv("data.csv", index=False)
    frame[400:].to_parquet("new.parquet")
    return frame


def test_the_command_gives_the_librarys_draws(data, capsys):
    options = ["--base", "probit", "--reverse", "--seed", "1", "--format", "csv", "--quiet"]
    assert main([*COMMAND, *options, "--save", "fit.nc", "--report", "report.html"]) == 0
    fit = lt.LinkRegression("y ~ x1 + x2", "data.csv", base="probit", reverse=True).fit(seed=1)
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out), index_col=0)
    pd.testing.assert_frame_equal(printed, fit.summary())
    pd.testing.assert_frame_equal(lt.load("fit.nc").marginal_effects(), fit.marginal_effects())


def test_new_rows_are_predicted_and_judged(data, capsys):
    asked = ["--predict", "new.parquet", "--holdout", "new.parquet", "--cutoff", "0.5"]
    assert main([*COMMAND, "--classical", *asked, "--link-test", "lr", "--format", "json"]) == 0
    tables = json.loads(capsys.readouterr().out)["tables"]
    fit = lt.LinkRegression("y ~ x1 + x2", data[:400]).fit_classical()
    ars = fit.ars(data[400:], cutoff=0.5)
    assert tables["adjusted ROC statistic"][0]["upper"] == pytest.approx(ars.upper)
    assert tables["link test"][0]["p_value"] == pytest.approx(fit.link_test("lr").p_value)
    predicted = pd.DataFrame(tables["predictions"])
    assert predicted["estimate"].tolist() == pytest.approx(
        fit.predict(data[400:])["estimate"].tolist()
    )


def test_the_lasso_twin_prints_what_to_keep_and_its_seed(data, capsys):
    assert main([*COMMAND, "--classical", "--shrinkage", "adaptive_lasso"]) == 0
    printed = capsys.readouterr()
    assert ("Terms to keep" in printed.out, "add --seed" in printed.err) == (True, True)


def test_separation_is_untrusted_until_firth_is_asked_for(data):
    data.assign(y=data["x1"] > 0).to_csv("data.csv")
    assert main([*COMMAND, "--classical"]) == 3
    assert main([*COMMAND, "--classical", "--method", "firth"]) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cutoff", "2"], "cutoff must be"),
        (["--holdout", "absent.csv"], "Cannot read"),
        (["--predict", "new.parquet", "--link-test", "lr", "--format", "csv"], "one table"),
        (["--method", "firth"], "--classical"),
    ],
)
def test_a_slip_is_found_before_the_fit(data, capsys, options, message):
    assert main([*COMMAND, *options]) == 2
    assert message in capsys.readouterr().err
