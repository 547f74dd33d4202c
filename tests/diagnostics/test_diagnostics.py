import re

import pytest

import latentia as lt


def refit(data, formula="result ~ z1", **options):
    return lt.PooledRegression(
        formula, data, pool="pool", sensitivity=0.95, specificity=0.98, **options
    ).fit_classical()


def test_a_healthy_fit_has_no_findings(posterior):
    diagnosis = lt.diagnose(posterior)
    assert (diagnosis.ok, diagnosis.findings) == (True, ())
    assert "4 chains of 1,000 draws" in str(diagnosis)


def test_compare_sets_each_term_beside_itself(posterior, twin):
    estimates = lt.compare(posterior, twin, level=0.5).estimates
    assert estimates.index.tolist() == [
        (t, f) for t in ("z1", "z2") for f in ("posterior", "maximum likelihood")
    ]
    ours, theirs = twin.summary(0.5).loc["z2"], posterior.summary().loc["z2"]
    row = estimates.loc["z2", "maximum likelihood"]
    assert row["lower"] == ours["lower"]
    assert row["shift"] == pytest.approx((ours["estimate"] - theirs["estimate"]) / theirs["se"])


def test_estimates_on_different_scales_are_not_subtracted(screening, twin):
    comparison = lt.compare(twin, refit(screening.data, link="logit"), names=["probit", "logit"])
    assert comparison.estimates.xs("logit", level="fit")["shift"].isna().all()
    assert "different scales" in repr(comparison)
    assert [label.get_text() for label in comparison.plot().axes[0].get_yticklabels()] == [
        "z1",
        "z2",
        "Intercept",
    ]


def test_the_report_is_self_contained_and_follows_the_level(posterior, twin, tmp_path):
    page = lt.report(posterior, twin, path=tmp_path / "report.html", level=0.8).read_text()
    assert re.findall(r'(?:src|href)="(\w+):', page) == ["data", "data"]
    assert "80% interval" in page
    assert "95%" not in page
    assert all(f"{fit.summary(0.8).loc['z1', 'lower']:#.4g}" in page for fit in (posterior, twin))


def test_a_users_text_stays_text_in_the_report(screening, tmp_path):
    name = r"<script>$\bad$"
    fit = refit(screening.data.rename(columns={"z1": name}), f"result ~ `{name}`")
    page = lt.report(fit, path=tmp_path / "report.html", title="<b>").read_text()
    assert "&lt;script&gt;" in page
    assert not re.search("<script|<b>", page)


def test_the_report_says_when_not_to_trust_a_fit(screening, tmp_path):
    with pytest.warns(lt.FitWarning):
        fit = refit(screening.data.assign(result=1))
    page = lt.report(fit, path=tmp_path / "report.html").read_text()
    assert "Do not trust this fit" in page
    assert "not estimable" in page
    assert "prevalence is" not in page


@pytest.mark.parametrize("function", [lt.diagnose, lt.compare, lt.report])
def test_a_model_is_not_a_fit(screening, function):
    with pytest.raises(lt.InputError, match="not a PooledRegression"):
        function(screening.model)
