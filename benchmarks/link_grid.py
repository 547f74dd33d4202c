"""The paper's Tables 1 to 6: coverage and width of 99% intervals, and the ARS, on its grid."""

import itertools
import warnings

import numpy as np
import pandas as pd

import latentia as lt
from benchmarks.common import in_parallel, print_row
from latentia.models.link.simulation import GRID

LASSO = {"shrinkage": "adaptive_lasso"}
# By the number of noise covariates: each column's name, its model, and whether it is a twin.
FITS = {
    0: {"spline": ({"link": "spline"}, False), "power": ({}, False)},
    1: {
        "spline": ({"link": "spline"}, False),
        "spline, lasso": ({"link": "spline", **LASSO}, False),
        "power": ({}, False),
    },
}
for fits in FITS.values():
    fits |= {
        "probit": ({"link": "probit"}, False),
        "logit lasso twin": ({"link": "logit", **LASSO}, True),
    }


def one_data_set(job):
    seed, (noise, *cell) = job
    design, rows = dict(zip(GRID, cell, strict=True)) | {"noise": noise}, []
    warnings.simplefilter("ignore", lt.FitWarning)
    for name, (options, is_twin) in FITS[noise].items():
        _, model, truth = lt.LinkRegression.simulate(seed=seed, **design, **options)
        fit = model.fit_classical(seed=seed) if is_twin else model.fit(seed=seed)
        table = fit.summary(0.99)
        lower, upper = (table[end].fillna(table["estimate"]) for end in ("lower", "upper"))
        new = lt.LinkRegression.simulate(seed=seed + 10**6, **design | {"n": 2000}).data
        measures = {
            "coverage": 100 * ((lower <= truth) & (truth <= upper)).mean(),
            "width": (upper - lower).mean(),
            "ARS, training rows": fit.ars().estimate,
            "ARS, new rows": fit.ars(new).estimate,
            "ok": lt.diagnose(fit).ok,
        }
        rows.append(design | {"fit": name, "seed": seed} | measures)
    return rows


def show(results, measure, by, digits):
    table = results.pivot_table(measure, by, "fit", sort=False)
    print(f"\n{measure}")
    print_row(", ".join(by), *table)
    for label, row in [*table.iterrows(), ("all", table.mean())]:
        print_row(", ".join(np.atleast_1d(label)), *(f"{x:.{digits}f}" for x in row))


if __name__ == "__main__":
    jobs = list(enumerate(itertools.product(FITS, *GRID.values())))
    every = pd.DataFrame(itertools.chain(*in_parallel(one_data_set, jobs)))
    for noise, results in every.groupby("noise"):
        print(f"\n## With {noise} noise covariates")
        show(results, "coverage", ["predictor", "true_link"], 1)
        show(results, "width", ["predictor", "true_link"], 2)
        for measure in ("ARS, training rows", "ARS, new rows"):
            show(results, measure, ["predictor"], 2)
    print(f"\n{(~every['ok']).sum()} of {len(every):,} fits failed a check")
    print(every.loc[~every["ok"], ["fit", "noise", *GRID, "seed"]].to_string(index=False))
