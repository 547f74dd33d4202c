"""Simulation-based calibration of each model, and of two with a planted error.

The arguments are the number of replications, and then any words that choose among the models.
"""

import sys

import latentia as lt
from benchmarks.common import print_row


def pooled(n=400, **design):
    return lt.PooledRegression.simulate(n, seed=1, **design).model


def link(n=200, **options):
    return lt.LinkRegression.simulate(n, seed=1, **options).model


def multilevel_link():
    data = lt.LinkRegression.simulate(360, sites=6, seed=1).data
    data = data.assign(ward=data.index % 3, month=data.index // 3 % 5)
    return lt.LinkRegression("y ~ x1 + (1 | site/ward) + (1 | month)", data, link="logit")


def changed(model, **changes):
    return type(model)(**model.tables, **model.arguments | changes)


def mistaken(model, **changes):
    return {"model": model, "fit_with": changed(model, **changes)}


CASES = {
    "Pooled: Dorfman, with a spline": lambda: {"model": pooled()},
    "Pooled: 4 × 4 arrays, accuracy estimated": lambda: {
        "model": pooled(
            320,
            protocol="array",
            pool_size=4,
            max_time=None,
            sensitivity=lt.Validated(46, 50),
            specificity=lt.Validated(48, 50),
        )
    },
    "Pooled: 8 sites, mixed in pools, and a season": lambda: {
        "model": pooled(sites=8, mixed=True, season=0.5, max_time=None)
    },
    "Pooled: hierarchies of 8, dilution estimated": lambda: {
        "model": changed(pooled(protocol="hierarchical", pool_size=8), dilution="estimate")
    },
    "Pooled: one row a pool, 10 sites, dilution estimated": lambda: {
        "model": changed(
            pooled(1500, protocol="survey", pool_size=(1, 5, 20), sites=10, max_time=None),
            dilution="estimate",
        )
    },
    "Link: logit, nested and crossed sites": lambda: {"model": multilevel_link()},
    "Link: logit, 120 sites": lambda: {"model": link(1200, link="logit", sites=120)},
    "Pooled: 6 × 8 arrays": lambda: {"model": pooled(480, protocol="array", pool_size=(6, 8))},
    "Link: power": lambda: {"model": link()},
    "Link: spline": lambda: {"model": link(link="spline")},
    "Link: logit on 5,000 rows, by Laplace where it passes": lambda: {
        "model": link(5000, link="logit")
    },
    "Sensitivity: the working models": lambda: {
        "model": lt.SensitivityBounds.simulate(200, covariates=2, seed=1).model
    },
    "Planted: specificity 0.98, fitted as 0.95": lambda: mistaken(pooled(), specificity=0.95),
    "Planted: logit, fitted as cloglog": lambda: mistaken(link(link="logit"), link="cloglog"),
}

if __name__ == "__main__":
    replications = int(sys.argv[1]) if sys.argv[1:] else 300
    print_row(
        "model", "quantities", "least p-value", "90% intervals cover", "missed a check", "verdict"
    )
    for name, case in CASES.items():
        if sys.argv[2:] and not any(word in name for word in sys.argv[2:]):
            continue
        result = lt.sbc(**case(), replications=replications, seed=1)
        table, coverage = result.table, 100 * result.table["coverage_90"]
        print_row(
            name,
            len(table),
            f"{table['p_value'].min():.2g}",
            f"{coverage.min():.0f} to {coverage.max():.0f}%",
            (~result.runs["ok"]).sum(),
            "passes" if result.ok else "fails",
            *result.remarks[1:],
        )
