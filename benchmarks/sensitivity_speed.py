"""The catheterisation study, 5,735 × 71 with a 4 × 4 grid.

The study is read from ../shared, and left out where that is absent.
"""

import json
import logging
import warnings
from pathlib import Path

import numpy as np
import pymc as pm

import latentia as lt
from benchmarks.common import print_row, smallest_ess, timed

SHARED = Path(__file__).parents[2] / "shared" / "methods" / "sensitivity"
SEEDS = (1, 2, 3)


def plain_pymc(model):
    """The three logistic regressions, with the same priors and centring. It derives no bounds."""
    study = model.study
    x, t = study.matrix[1:].T, study.treated
    with pm.Model() as plain:
        for name, rows, y in (
            ("treatment", t | ~t, t),
            ("treated", t, study.y),
            ("untreated", ~t, study.y),
        ):
            eta = pm.Normal(f"{name}_intercept", 0, 2.5) + x[rows] @ pm.Normal(
                f"{name}_slope", shape=x.shape[1]
            )
            pm.Bernoulli(name, logit_p=eta, observed=y[rows].astype(int))
    return plain


def catheterisation(formula, path):
    def fresh():
        return lt.SensitivityBounds(formula, path, treatment="rhc")

    twins = {
        "default twin": {},
        "CAL": {"method": "cal"},
        "RCAL, all interactions": {"method": "rcal", "interactions": True},
    }
    fresh().fit(seed=0).model.fit_classical(method="cal").model.fit_classical(method="rcal", seed=0)
    print_row("catheterisation", "seconds, by seed")
    for name, options in twins.items():
        print_row(
            name,
            ", ".join(f"{timed(fresh().fit_classical, seed=s, **options)[1]:.2f}" for s in SEEDS),
        )
    rates = []
    pm.sample(10, tune=10, model=plain_pymc(fresh()), quiet=True, compute_convergence_checks=False)
    for seed in SEEDS:
        fit, seconds = timed(fresh().fit, seed=seed)
        idata, plain = timed(pm.sample, model=plain_pymc(fit.model), random_seed=seed, quiet=True)
        theirs, sampling = smallest_ess(idata), idata["posterior"].attrs["sampling_time"]
        rates.append(
            [seconds, smallest_ess(fit.idata) / seconds, theirs / plain, theirs / sampling]
        )
    seconds, ours, *others = np.mean(rates, axis=0)
    print_row("posterior s", "ESS/s", "plain pm.sample", "plain, sampling alone")
    print_row(
        f"{seconds:.1f}", f"{ours:.0f}", *(f"{rate:.0f} ({ours / rate:.0f}×)" for rate in others)
    )


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    if SHARED.is_dir():
        rhc = json.loads((SHARED / "reference.json").read_text())["studies"]["rhc"]
        catheterisation(f"survival ~ {rhc['covariates']}", SHARED / "data" / rhc["file"])
