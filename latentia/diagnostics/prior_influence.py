"""How much of a posterior is its prior."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from latentia.data.errors import InputError, listing
from latentia.inference.display import term_name
from latentia.inference.findings import Finding
from latentia.inference.parametric import Values
from latentia.inference.posterior import PosteriorFit, draws_of

PRIOR_DRAWS = 500
SENSITIVE = 0.05
"""Kallioinen and others' threshold, and ArviZ's."""
_POWERS = 0.99, 1.01
# A normal prior pulls this far only when it is at least three standard errors from the data.
_CONFLICT = 1.5
_UNINFORMED, _HELD, _FAR = 0.8, 0.4, 3.5
_MOST_MEASURED = 50


def _columns(fit: PosteriorFit, name: str, draws: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    if name == fit.summary_variable:
        labels = list(map(term_name, fit.summary().index))
    else:
        labels = [f"{name}[{x}]" if x else name for x in fit.convergence.xs(name).index]
    return zip(labels, draws.reshape(len(draws), -1).T, strict=True)


def _top_level_log_prior(fit: PosteriorFit) -> np.ndarray:
    """Scaling an effect's prior as well as that of its scale would count the prior twice."""
    from latentia.inference import graphs, groups

    if "log_prior" in fit.idata.children:
        saved = fit.idata["log_prior"]
        lower = saved.attrs[groups.LOWER_LEVELS].split("\n")
        logps = {k: x for k, x in draws_of(saved).items() if k not in lower}
    else:
        pymc = fit.model._priors_alone
        logps = graphs.log_prior(pymc, fit.values(), but=graphs.lower_levels(pymc))
    return np.sum([x.reshape(len(x), -1).sum(axis=1) for x in logps.values()], axis=0)


def _sensitivity(x: np.ndarray, logp: np.ndarray) -> float:
    """ArviZ's, to which a test holds it. Importing its own takes longer than a whole diagnosis."""
    order = np.argsort(x)
    gaps, before, slopes = np.diff(x[order]), np.arange(1, len(x)) / len(x), []
    for power in _POWERS:
        weights = np.exp((power - 1) * logp[order])
        after = weights.cumsum()[:-1] / weights.sum()
        # The cumulative Jensen-Shannon distance, of the distribution and of the survival function.
        pairs = ((before, after), (1 - before, (1 - after).clip(min=0)))
        squares = (
            (rel_entr(p, (p + q) / 2) + rel_entr(q, (p + q) / 2)) @ gaps / ((p + q) @ gaps)
            for p, q in pairs
        )
        slopes.append(np.sqrt(max(0, *squares) / np.log(2)) / abs(np.log2(power)))
    return float(np.mean(slopes))


def power_scaling(fit: PosteriorFit) -> pd.DataFrame:
    """By parameter: the priors' `pull` in standard errors, and the `sensitivity` to their power.

    The pull is the slope of the posterior mean in that power. Sensitivity is measured for the
    reported terms, or for those of them that are pulled most.
    """
    values, logp = fit.values(), _top_level_log_prior(fit)
    logp -= logp.mean()
    columns: dict[bytes, tuple[str, np.ndarray]] = {}
    for name in sorted(
        fit.convergence.index.unique("variable"), key=lambda name: name != fit.summary_variable
    ):
        for label, x in _columns(fit, name, values[name]):
            if np.isfinite(x).all() and np.ptp(x):
                columns.setdefault(x[::16].tobytes(), (label, x))
    draws = dict(columns.values())
    pulls = [(x - x.mean()) @ logp / (len(x) * x.std()) for x in draws.values()]
    table = pd.DataFrame({"pull": pulls, "sensitivity": np.nan}, pd.Index(draws, name="term"))
    table["pull_mcse"] = logp.std() / np.sqrt(fit.convergence["ess_bulk"].median())

    reported = table["pull"].abs().reindex(list(map(term_name, fit.brief().index))).dropna()
    for label in reported.nlargest(_MOST_MEASURED).index:
        table.loc[label, "sensitivity"] = _sensitivity(draws[label], logp)
    return table


def kept_widths(fit: PosteriorFit, prior: Values) -> pd.Series:
    """The posterior's central 80% as a share of the prior's, for what users read."""
    values, shares = fit.values(), {}
    for name in (name for name in fit.model.reported if name in values):
        pairs = zip(
            _columns(fit, name, values[name]), _columns(fit, name, prior[name]), strict=True
        )
        for (label, after), (_, before) in pairs:
            widths = [np.ptp(np.quantile(x, [0.1, 0.9])) for x in (after, before)]
            shares[label] = widths[0] / widths[1]
    return pd.Series(shares, dtype=float)


def overruled(fit: PosteriorFit, kept: pd.Series) -> pd.Series:
    """How many of its standard errors the twin lies from each term that the prior holds tight.

    A prior so tight that the data cannot move it shows no pull, however far from them it is.
    """
    if not (kept > _HELD).any():
        return pd.Series(dtype=float)
    try:
        theirs = fit.model._fit_classical_quietly(seed=0).summary()
    except InputError:
        return pd.Series(dtype=float)
    ours = fit.summary()
    gaps = abs(theirs["estimate"] - ours["estimate"]) / np.hypot(theirs["se"], ours["se"])
    return gaps.reindex(kept.index[kept > _HELD]).dropna()


def findings(scaling: pd.DataFrame, kept: pd.Series, gaps: pd.Series) -> list[Finding]:
    """Each parameter is named once, under the gravest thing that is true of it."""
    found, pull = [], scaling["pull"].abs()
    conflicting = pull[pull > _CONFLICT + 3 * scaling["pull_mcse"]]
    conflicting = conflicting.combine_first(gaps[gaps > _FAR]).sort_values(ascending=False)
    if len(conflicting):
        message = (
            f"The priors and the data disagree about {listing(conflicting.index, 3, False)}: the "
            f"priors move the estimate by {conflicting.max():.1f} standard errors or more, to a "
            "value that neither supports."
        )
        advice = "Widen them with priors=, after checking the units of any that you gave."
        found.append(Finding("prior_conflict", "problem", message, advice))
    uninformed = kept[kept > _UNINFORMED].drop(conflicting.index, errors="ignore")
    if len(uninformed):
        message = (
            f"The data say little about {listing(uninformed.index, 3, False)}: the posterior is "
            "nearly as wide as the prior, so what is reported is mostly the prior."
        )
        advice = "Report it as assumed, not as found, or give a wider prior."
        found.append(Finding("uninformed", "note", message, advice))
    rest = scaling.drop([*conflicting.index, *uninformed.index], errors="ignore")
    sensitive = rest[rest["sensitivity"] > SENSITIVE + rest["pull_mcse"] / 2]
    if len(sensitive := sensitive.sort_values("sensitivity", ascending=False)):
        message = (
            f"The priors shape the answer for {listing(sensitive.index, 3, False)} (power-scaling "
            f"sensitivity {sensitive['sensitivity'].max():.2f}): weaker ones would widen the "
            f"interval, and move the estimate by about {sensitive['pull'].abs().max():.1f} "
            "standard errors."
        )
        advice = "State the priors with the result, and set it beside the twin's."
        found.append(Finding("prior_sensitivity", "note", message, advice))
    return found
