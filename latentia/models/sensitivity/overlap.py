"""Whether the arms overlap, how well weighting balances them, and each covariate's own Λ."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from latentia.data.errors import InputError, counted, listing, suggestion
from latentia.data.units import effective_size
from latentia.inference.findings import Finding
from latentia.models.sensitivity.study import ARMS, Study

# Under a prior this wide, a row that one arm lacks altogether gets log odds beyond the next number.
_WIDTH, _CERTAIN = 1e4, 12.0
_EXTREME = np.log(99)
_ROWS_A_TERM = 10
# Shares of the rows: with no counterpart, for a refusal and a problem; and with extreme odds.
_REFUSED, _DOUBTED, _MANY_EXTREME = 0.1, 0.01, 0.2
_FEWEST_EFFECTIVE, _FEWEST_EVENTS, _FEW_CLUSTERS = 20, 5, 30
_FEWEST_EFFECTIVE_CLUSTERS = 1.8
_IMBALANCE = 0.1


def declared_findings(study: Study) -> list[Finding]:
    """Raises if too many rows have no counterpart in the other arm."""
    findings = _lack_of_overlap(study)
    for name, treated in ARMS.items():
        y = study.y[study.rows(treated)]
        if study.is_binary and (rarer := int(min(y.sum(), len(y) - y.sum()))) < _FEWEST_EVENTS:
            message = (
                f"The {name} have only {counted(rarer, 'row')} with the rarer outcome, so their "
                "intervals are too narrow."
            )
            findings.append(Finding("events", "problem", message, "Use a commoner outcome."))
    if study.units.cluster is not None and study.units.count < _FEW_CLUSTERS:
        message = f"With {study.units.count} clusters, the intervals are rough."
        findings.append(Finding("clusters", "note", message))
    flat = np.array(study.design.names)[~study.matrix[1:].any(axis=1)]
    if len(flat):
        message = f"{listing(flat)}: the value is the same in every row, and adjusts for nothing."
        findings.append(Finding("constant", "note", message))
    return findings


def _lack_of_overlap(study: Study) -> list[Finding]:
    # With few rows for each term, any two groups can be told apart.
    is_wide = len(study.y) < _ROWS_A_TERM * len(study.matrix)
    if is_wide and len(study.matrix) > 100:
        return []
    gamma = study.logistic(1.0 * study.treated, True, 1.0 if is_wide else _WIDTH)
    certainty = abs(gamma @ study.matrix)
    alone, extreme = (float(study.units.mean(certainty > x)) for x in (_CERTAIN, _EXTREME))
    advice = "Keep only the rows where both treatments occur, or merge sparse levels."
    if alone:
        message = (
            f"{counted(int((certainty > _CERTAIN).sum()), 'row')} ({alone:.1%}) have no "
            f"counterpart in the other arm, going by {study.leading_terms(gamma)}"
        )
        if alone > _REFUSED:
            raise InputError(
                f"The arms do not overlap: {message}, so their effect is unknown. {advice}"
            )
    if alone > _DOUBTED or (alone and extreme <= _MANY_EXTREME):
        message = f"{message}. Their effect is extrapolated."
        return [Finding("overlap", "problem" if alone > _DOUBTED else "note", message, advice)]
    message = (
        f"{extreme:.0%} of the rows have a chance of treatment under 1% or over 99%, going by "
        f"{study.leading_terms(gamma) if study.design.names else 'the arms'}, so the bounds rest "
        "on extrapolation."
    )
    is_rare = min(study.treated.mean(), 1 - study.treated.mean()) < 0.05
    return [Finding("overlap", "problem", message, advice)] * (
        extreme > _MANY_EXTREME and not is_rare
    )


def overlap(study: Study, odds: np.ndarray) -> pd.DataFrame:
    """`odds` are each row's, of being in the arm that it is not in."""
    rows = {}
    for name, treated in ARMS.items():
        own = study.rows(treated)
        size = effective_size(((1 + odds) * study.units.weights)[own])
        rows[name] = {
            "rows": int(own.sum()),
            "effective_rows": size,
            "largest_weight": 1 + odds[own].max(),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("arm")


def balance(study: Study, odds: np.ndarray) -> pd.DataFrame:
    terms = study.matrix[1:]
    spread = np.sqrt(np.einsum("ij,ij,j->i", terms, terms, study.units.weights)).clip(1e-300)

    def difference(weights: np.ndarray) -> np.ndarray:
        treated, untreated = (weights * study.rows(arm) for arm in (True, False))
        return terms @ (treated / treated.sum() - untreated / untreated.sum()) / spread

    before, after = (difference(study.units.weights * each) for each in (1, 1 + odds))
    return pd.DataFrame(
        {"before": before, "after": after.round(7) + 0.0}, pd.Index(study.design.names, name="term")
    )


def weighted_findings(study: Study, odds: np.ndarray) -> list[Finding]:
    sizes, findings = overlap(study, odds)["effective_rows"], []
    if sizes.min() < _FEWEST_EFFECTIVE:
        message = (
            f"After weighting, the {sizes.idxmin()} count for only {sizes.min():.0f} rows, so the "
            "intervals may be too narrow."
        )
        findings.append(
            Finding(
                "weights",
                "problem",
                message,
                "Drop covariates that only predict treatment, or get more data.",
            )
        )
    if study.units.cluster is not None and study.effective_count(odds) < _FEWEST_EFFECTIVE_CLUSTERS:
        message = (
            "After weighting, one cluster makes up most of an arm, so the intervals are too narrow."
        )
        findings.append(Finding("weights", "problem", message, "Get data from more clusters."))
    after = balance(study, odds)["after"].abs().sort_values(ascending=False)
    # Chance alone leaves differences of about this size.
    uneven = after.index[after > max(_IMBALANCE, 3 * np.sqrt((1 / sizes).sum()))]
    if len(uneven):
        message = (
            f"Weighting leaves the arms up to {after.iloc[0]:.2f} standard deviations apart in "
            f"{listing(uneven)}, so the bounds lean on the outcome's model."
        )
        findings.append(
            Finding("balance", "note", message, "Add squares or interactions of those terms.")
        )
    return findings


def benchmark(study: Study, groups: Mapping[str, Iterable[str]] | None) -> pd.DataFrame:
    """The Λ that each covariate, or group of them, would need had it been hidden."""
    known = list(study.design.levels)
    if groups is not None and not isinstance(groups, Mapping):
        raise InputError(
            "groups maps a name to its covariates, such as {'size': ['height', 'weight']}."
        )
    hidden = {
        name: [x] if isinstance(x, str) else list(x)
        for name, x in (groups or dict(zip(known, known, strict=True))).items()
    }
    for name in (name for names in hidden.values() for name in names if name not in known):
        raise InputError(
            f"{name!r} is not a covariate of this model.{suggestion(str(name), known)}"
        )
    y, width, rows = 1.0 * study.treated, 10.0, []
    gamma = study.logistic(y, True, width)
    for names in hidden.values():
        kept = np.array([True, *(each.isdisjoint(names) for each in study.design.sources)])
        reduced = study.logistic(y, True, width, kept, gamma[kept]) @ study.matrix[kept]
        factors = np.exp(abs(gamma @ study.matrix - reduced))
        rows.append(
            np.quantile(factors, [0.5, 0.95, 1], weights=study.units.weights, method="inverted_cdf")
        )
    table = pd.DataFrame(
        np.reshape(rows, (-1, 3)),
        pd.Index(list(hidden), name="covariate"),
        ["median", "95%", "largest"],
    )
    return table.sort_values("95%", ascending=False)
