"""Whether chains have converged. nutpie gives no warnings, so every check is made here."""

from typing import Any

import numpy as np
import pandas as pd

from latentia.data.errors import counted, listing
from latentia.inference.findings import Finding
from latentia.numerics.chains import diagnostics

MAX_RHAT = 1.01
MIN_ESS = 400
MAX_PARETO_K = 0.7


def measure(posterior: Any) -> pd.DataFrame:
    """R-hat and effective sample sizes of every number in a posterior, by variable and label."""
    labels, columns = [], []
    for name, variable in posterior.data_vars.items():
        values = variable.to_numpy().reshape(*variable.shape[:2], -1)
        own = (
            variable[variable.dims[2]].to_numpy() if variable.ndim == 3 else range(values.shape[2])
        )
        labels += [(name, str(label) if variable.ndim > 2 else "") for label in own]
        columns += list(np.moveaxis(values, 2, 0))

    return pd.DataFrame(
        [diagnostics(draws) for draws in columns],
        index=pd.MultiIndex.from_tuples(labels, names=["variable", "label"]),
        columns=["r_hat", "ess_bulk", "ess_tail"],
    )


def checked(measures: pd.DataFrame, stats: Any) -> str:
    """What the checks measured, in a sentence. `stats` is the `sample_stats` group."""
    if "diverging" in stats:
        own = counted(int(stats["diverging"].sum()), "divergence")
    elif "pareto_k" in stats.attrs:
        own = f"Pareto k {stats.attrs['pareto_k']:.2f}"
    else:
        own = f"{float(stats['acceptance_rate'].mean()):.0%} of proposals accepted"
    ess = measures[["ess_bulk", "ess_tail"]].min(axis=None)
    return (
        f"{counted(stats.sizes['chain'], 'chain')} of {stats.sizes['draw']:,} draws: largest "
        f"R-hat {measures['r_hat'].max():.3f}, fewest effective draws {ess:,.0f}, {own}."
    )


def mixing_findings(measures: pd.DataFrame) -> list[Finding]:
    def names(failing: pd.Series) -> str:
        pairs = measures.index[failing]
        return listing((f"{name}[{label}]" if label else name for name, label in pairs), 3, False)

    findings = []
    unmixed = ~(measures["r_hat"] <= MAX_RHAT)
    if unmixed.any():
        message = (
            f"The chains disagree about {names(unmixed)}: R-hat reaches "
            f"{measures['r_hat'].max():.3f}, above {MAX_RHAT}, so the estimates may be wrong."
        )
        advice = "Ask for more draws; if that fails, simplify the model or tighten its priors."
        findings.append(Finding("r_hat", "problem", message, advice))
    ess = measures[["ess_bulk", "ess_tail"]].min(axis=1, skipna=False)
    if not (ess >= MIN_ESS).all():
        message = (
            f"There are too few effective draws of {names(~(ess >= MIN_ESS))}: {ess.min():.0f}, "
            f"under {MIN_ESS}, so intervals will change from run to run."
        )
        findings.append(Finding("ess", "problem", message, "Ask for more draws."))
    return findings


def convergence_findings(measures: pd.DataFrame, stats: Any) -> list[Finding]:
    findings = mixing_findings(measures)
    if divergences := int(np.sum(stats.get("diverging", 0))):
        message = f"{counted(divergences, 'draw')} diverged, so the posterior may be incomplete."
        advice = "Tighten the priors on what the data say little about, or simplify the model."
        findings.append(Finding("divergences", "problem", message, advice))
    k, long_tails = stats.attrs.get("pareto_k", 0), stats.attrs.get("long_tails", 0)
    if long_tails or not k < MAX_PARETO_K:
        message = (
            "The posterior is too far from normal for the Laplace approximation (Pareto k "
            f"{k:.2f}, {counted(long_tails, 'long tail')}), so its intervals may be too narrow."
        )
        findings.append(Finding("approximation", "problem", message, "Use method='nuts'."))
    return findings
