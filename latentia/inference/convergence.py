"""Whether chains have converged. nutpie gives no warnings, so every check is made here."""

import json
import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from latentia.data.errors import counted, listing
from latentia.inference.findings import Finding
from latentia.numerics.chains import diagnostics

MAX_RHAT = 1.01
MIN_ESS = 400
MAX_PARETO_K = 0.7
MIN_BFMI = 0.3
INDEPENDENT = "independent"
"""An attribute of `sample_stats`, for draws that come from no chain."""
DERIVED = "derived"
"""An attribute of variables that are not sampled. If one never moves, it is fixed, not stuck."""


def measure(posterior: Any, is_independent: bool = False) -> pd.DataFrame:
    """R-hat and effective sample sizes of every number in a posterior, by variable and label."""
    labels, rows = [], [np.empty((0, 3))]
    for name, variable in posterior.data_vars.items():
        values = variable.to_numpy().reshape(*variable.shape[:2], math.prod(variable.shape[2:]))
        own = (
            variable[variable.dims[2]].to_numpy() if variable.ndim == 3 else range(values.shape[2])
        )
        labels += [(name, str(label) if variable.ndim > 2 else "") for label in own]
        found = np.tile([1.0, *[values.shape[0] * values.shape[1]] * 2], (values.shape[2], 1))
        if not is_independent:
            is_fixed = (values == values[0, 0]).all(axis=(0, 1)) & (DERIVED in variable.attrs)
            found = np.where(is_fixed[:, None], found, diagnostics(values)[:, :3])
        rows.append(found)

    return pd.DataFrame(
        np.vstack(rows),
        index=pd.MultiIndex.from_tuples(labels, names=["variable", "label"]),
        columns=["r_hat", "ess_bulk", "ess_tail"],
    )


def bfmi(energy: np.ndarray) -> float:
    """The least share of a chain's variance in energy that one step covers."""
    return float(np.min(np.square(np.diff(energy)).mean(axis=1) / energy.var(axis=1, ddof=1)))


def _parts(stats: Any) -> dict[str, Any]:
    """What was recorded of each model in a posterior that joins several."""
    return json.loads(stats.attrs.get("parts", "{}"))


def checked(measures: pd.DataFrame, stats: Any) -> str:
    """What the checks measured, in a sentence. `stats` is the `sample_stats` group."""
    if parts := _parts(stats):
        return " ".join(f"The {k} model ({x['engine']}): {x['checked']}" for k, x in parts.items())
    if INDEPENDENT in stats.attrs:
        return f"{stats.sizes['chain'] * stats.sizes['draw']:,} independent draws."
    ess = measures[["ess_bulk", "ess_tail"]].min(axis=None)
    facts = [f"largest R-hat {measures['r_hat'].max():.3f}", f"fewest effective draws {ess:,.0f}"]
    if "diverging" in stats:
        facts.append(counted(int(stats["diverging"].sum()), "divergence"))
    elif "pareto_k" in stats.attrs:
        facts.append(f"Pareto k {stats.attrs['pareto_k']:.2f}")
    elif "acceptance_rate" in stats:
        facts.append(f"{float(stats['acceptance_rate'].mean()):.0%} of proposals accepted")
    if "energy" in stats:
        facts.append(f"least BFMI {bfmi(stats['energy'].to_numpy()):.2f}")
    size = f"{counted(stats.sizes['chain'], 'chain')} of {stats.sizes['draw']:,} draws"
    return f"{size}: {', '.join(facts)}."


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
    if parts := _parts(stats):
        found = ((name, Finding(**x)) for name, part in parts.items() for x in part["findings"])
        return [replace(x, message=f"In the {name} model: {x.message}") for name, x in found]
    if INDEPENDENT in stats.attrs:
        count = stats.sizes["chain"] * stats.sizes["draw"]
        message = f"With {count} draws, under {MIN_ESS}, intervals will change from run to run."
        return [Finding("ess", "problem", message, "Ask for more draws.")] * (count < MIN_ESS)
    findings = mixing_findings(measures)
    if divergences := int(np.sum(stats.get("diverging", 0))):
        message = f"{counted(divergences, 'draw')} diverged, so the posterior may be incomplete."
        advice = "Tighten the priors on what the data say little about, or simplify the model."
        findings.append(Finding("divergences", "problem", message, advice))
    if "energy" in stats and (share := bfmi(stats["energy"].to_numpy())) < MIN_BFMI:
        message = (
            f"The chains move slowly between energy levels (BFMI {share:.2f}, under {MIN_BFMI}), "
            "so they may miss the tails, and intervals may be too narrow."
        )
        advice = "Give scale parameters lighter-tailed priors, or write their effects non-centred."
        findings.append(Finding("energy", "problem", message, advice))
    k, long_tails = stats.attrs.get("pareto_k", 0), stats.attrs.get("long_tails", 0)
    if long_tails or not k < MAX_PARETO_K:
        message = (
            "The posterior is too far from normal for the Laplace approximation (Pareto k "
            f"{k:.2f}, {counted(long_tails, 'long tail')}), so its intervals may be too narrow."
        )
        findings.append(Finding("approximation", "problem", message, "Use method='nuts'."))
    return findings
