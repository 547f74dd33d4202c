"""The catheterisation study, 5,735 × 71 with a 4 × 4 grid, and simulated data of other sizes.

The study is read from ../shared, and left out where that is absent.
"""

import json
import logging
import os
import resource
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pymc as pm

import latentia as lt
from benchmarks.common import command_seconds, print_row, smallest_ess, timed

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

    command = ["sensitivity", path, "--formula", formula, "--treatment", "rhc", "--seed", 1]
    with tempfile.TemporaryDirectory() as folder:
        caches = {"LATENTIA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
        extras = [[], [], ["--report", f"{folder}/report.html"], ["--classical"]]
        print_row("command: first run", "second", "with --report", "--classical")
        print_row(*(f"{command_seconds(command + x, os.environ | caches):.1f}" for x in extras))


def other_sizes():
    print_row(
        "rows × terms", "outcome", "posterior s", "its details", "default twin", "CAL", "peak GB"
    )
    for n in (500, 20_000, 200_000):
        for outcome in ("binary", "normal"):
            lt.SensitivityBounds.simulate(300, seed=1, outcome=outcome).model.fit(seed=1)
            model = lt.SensitivityBounds.simulate(n, seed=2, outcome=outcome, covariates=20).model
            fit, seconds = timed(model.fit, seed=1)
            twins = (timed(model.fit_classical, method=method)[1] for method in ("held_out", "cal"))
            times = (f"{x:.2f}" for x in (seconds, timed(fit.details)[1], *twins))
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
            print_row(f"{n:,} × 20", outcome, *times, f"{peak:.2f}")


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    other_sizes()
    if SHARED.is_dir():
        rhc = json.loads((SHARED / "reference.json").read_text())["studies"]["rhc"]
        catheterisation(f"survival ~ {rhc['covariates']}", SHARED / "data" / rhc["file"])
