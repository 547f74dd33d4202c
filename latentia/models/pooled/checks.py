"""The checks that are particular to pooled regression."""

from typing import TYPE_CHECKING

import numpy as np

from latentia.data.errors import listing
from latentia.inference import coefficients
from latentia.inference.findings import Finding
from latentia.models.pooled import sweep

if TYPE_CHECKING:
    from latentia.models.pooled.results import PooledFit

# The data have "added little" if they leave this share of the validation study's uncertainty.
_BARELY_NARROWED = 0.85
_CLEAR_FALL = 4.0


def uninformed_accuracy(fit: "PooledFit") -> list[Finding]:
    """Each spread is set against what the validation specimens alone would give at that value."""
    if not any(each.unknown for each in fit.model.accuracies):
        return []
    table = fit.accuracy()
    p = table["estimate"]
    specimens = {k: v.total for each in fit.model.accuracies for k, v in each.unknown.items()}
    alone = np.sqrt(p * (1 - p) / (np.array([specimens[label] for label in table.index]) + 3))
    labels = table.index[~(table["se"] < _BARELY_NARROWED * alone)]
    if labels.empty:
        return []
    message = (
        f"The tests say little about {listing(labels, quoted=False)}: the estimate rests on the "
        "validation counts, and the coefficients are only as right as those are."
    )
    advice = "Retesting with the same assay, negative pools too, would let the data check it."
    return [Finding("accuracy", "note", message, advice)]


def falling_prevalence(fit: "PooledFit") -> list[Finding]:
    """A one-sided score test for a downward slope that starts at one of the knots."""
    model, cohort = fit.model, fit.model.cohort
    if model.baseline is None:
        return []
    score = model.sweep({name: x.mean(axis=0) for name, x in fit.values().items()}, sweep.SCORE)
    for knot in model.baseline.knots[:-1]:
        beyond = np.maximum(model.times - knot, 0)
        beyond -= cohort.total(beyond) / cohort.people
        by_group = np.bincount(cohort.layout.group, score * beyond)
        # One case's worth of variance keeps a fit with no residuals from looking decisive.
        variance = cohort.total(by_group**2) + beyond.var()
        if cohort.total(by_group) < -_CLEAR_FALL * np.sqrt(variance):
            column = model.baseline.column
            message = (
                f"Prevalence seems to fall somewhere above {column} {knot:.3g}, which a curve of "
                "onset cannot do, so the curve and its band mislead."
            )
            advice = f"Leave out time=, and put bs({column}, df=4) in the formula."
            return [Finding("falling_prevalence", "problem", message, advice)]
    return []


def held_by_prior(fit: "PooledFit") -> list[Finding]:
    """Terms that the likelihood alone would send to infinity."""
    model = fit.model
    spread = fit.summary()["se"].reindex(model.design.names) * model.design.scale / model.link.unit
    has_both_results = model.cohort.positives and model.cohort.negatives
    # Only a wide posterior can be hiding a flat likelihood, so large fits skip the search.
    if has_both_results and len(spread) and (spread < 0.25).all():
        return []
    return coefficients.held_by_prior(model._fit_classical_quietly().estimate.unbounded)
