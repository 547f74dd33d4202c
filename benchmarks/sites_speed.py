"""Random intercepts: the posterior at 60 clinics against plain PyMC, centred and not."""

import logging

import numpy as np
import pymc as pm

import latentia as lt
from benchmarks.common import TABLE_S1_BETA, median_seconds, print_row, smallest_ess, timed
from tests.models.pooled.textbook import plain_pymc

UNKNOWN = {"sensitivity": lt.Validated(95, 100), "specificity": lt.Validated(196, 200)}
SHARED = ["centred_intercept", "slope", "site_sd", "sensitivity", "specificity", "log_rate_step"]


def clinics():
    """The least bulk ESS of any parameter but the site effects. The first data set only warms."""
    print_row("seed", "fit", "seconds", "ESS a second", "sampling alone", "divergences")
    for seed in (0, 11, 12):
        design = {"sites": 60, "beta": TABLE_S1_BETA, **UNKNOWN}
        data, model, _ = lt.PooledRegression.simulate(14_000, seed=seed, **design)
        fit, seconds = timed(model.fit, seed=seed)
        ours, stats = smallest_ess(fit.idata, SHARED) / seconds, fit.idata["sample_stats"]
        print_row(seed, "ours", f"{seconds:.1f}", f"{ours:.0f}", "", int(stats["diverging"].sum()))
        for centred in (False, True):
            with plain_pymc(model, data, 5, centred):
                options = {} if seed else {"draws": 10, "tune": 10}
                idata, seconds = timed(pm.sample, random_seed=seed, progressbar=False, **options)
            rates = smallest_ess(idata, SHARED) / np.array(
                [seconds, idata["posterior"].attrs["sampling_time"]]
            )
            print_row(
                seed,
                "plain, centred" if centred else "plain, non-centred",
                f"{seconds:.0f}",
                *(f"{rate:.1f} ({ours / rate:.0f}×)" for rate in rates),
                int(idata["sample_stats"]["diverging"].sum()),
            )
        print_row(seed, "twin", f"{median_seconds(model.fit_classical, 1):.2f}", "", "", "")


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    clinics()
