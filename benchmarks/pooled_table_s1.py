"""Table S.1 of Fang, Hu, Li, Wang, McMahan and Tebbs, with 500 replications.

The supplement does not give the sample size, the baseline or the times. 17,500 people, α(t) = log t
and times uniform on (0, 0.5) give its censoring rate and its standard errors.
"""

import functools

import numpy as np

import latentia as lt
from benchmarks.common import TABLE_S1_BETA, in_parallel, print_row

REPLICATIONS = 500
DESIGNS = {
    "pools of 1 to 4": {"n": 17_500, "protocol": "master", "pool_size": (1, 2, 3, 4)},
    "same people, singly": {"n": 17_500, "protocol": "individual"},
    "same tests, singly": {"n": 7_000, "protocol": "individual"},
}
# Spread, standard error and coverage for each design, averaged over the five coefficients.
PUBLISHED = {
    (1.0, 1.0): [(0.045, 0.045, 95.0), (0.033, 0.033, 94.4), (0.052, 0.052, 94.8)],
    (0.9, 0.95): [(0.059, 0.057, 94.5), (0.046, 0.045, 94.1), (0.072, 0.071, 95.0)],
    (0.85, 0.85): [(0.079, 0.076, 94.2), (0.064, 0.063, 94.4), (0.102, 0.100, 94.5)],
}


def replicate(seed, **design):
    paper = {"beta": TABLE_S1_BETA, "max_time": 0.5, "intercept": np.log(0.5)}
    _, model, truth = lt.PooledRegression.simulate(seed=seed, **paper, **design)
    fit = model.fit_classical()
    summary = fit.summary()
    covered = (summary["lower"] < truth) & (truth < summary["upper"])
    return summary["estimate"] - truth, summary["se"], covered, [not lt.diagnose(fit).ok] * 5


if __name__ == "__main__":
    print_row("Se, Sp", "design", "largest bias", "spread", "standard error", "coverage", "failed")
    for row, ((se, sp), published) in enumerate(PUBLISHED.items()):
        for column, (name, design) in enumerate(DESIGNS.items()):
            seeds = (3 * row + column) * REPLICATIONS + np.arange(REPLICATIONS)
            run = functools.partial(replicate, sensitivity=se, specificity=sp, **design)
            runs = in_parallel(run, seeds)
            error, errors, covered, failed = np.moveaxis(np.array(runs, dtype=float), 1, 0)
            theirs = published[column]
            print_row(
                f"{se:g}, {sp:g}",
                name,
                f"{abs(error.mean(axis=0)).max():.3f}",
                f"{error.std(axis=0, ddof=1).mean():.3f} ({theirs[0]:.3f})",
                f"{errors.mean():.3f} ({theirs[1]:.3f})",
                f"{100 * covered.mean():.1f} ({theirs[2]:.1f})",
                int(failed[:, 0].sum()),
            )
