"""Awkward data for every method. Each case takes a size, and gives a function that declares it."""

import functools

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import latentia as lt

UNKNOWN = {"sensitivity": lt.Validated(95, 100), "specificity": lt.Validated(196, 200)}


def covariates(kind, n, rng):
    """A table, and a predictor of it with a standard deviation near 0.8."""
    if kind == "50 levels":
        shares = 1 / np.arange(3, 53)
        level, x = rng.choice(50, n, p=shares / shares.sum()), rng.normal(size=(n, 3))
        table = pd.DataFrame(x).add_prefix("x").assign(region=[f"r{k:02}" for k in level])
        return table, rng.normal(0, 0.4, 50)[level] + x @ [0.5, -0.4, 0.2]
    terms = 200 if kind == "200 terms" else 12
    x = rng.normal(size=(n, terms))
    if kind == "correlated, badly scaled":
        x = 0.97 * rng.normal(size=(n, 1)) + 0.24 * x
    eta = x @ rng.normal(size=terms)
    if kind == "correlated, badly scaled":
        x = (x + 40) * np.logspace(-5, 6, terms)
    return pd.DataFrame(x).add_prefix("x"), 0.8 * eta / eta.std()


def binary(kind, n, seed):
    rng = np.random.default_rng(seed)
    table, eta = covariates(kind, n, rng)
    y = rng.random(n) < expit(eta + (-5.3 if kind == "rare" else -1))
    return table.assign(y=y.astype(int)), " + ".join(table), eta, rng


def link(kind, n, seed=1, **options):
    data, terms, _, _ = binary(kind, n, seed)
    return functools.partial(lt.LinkRegression, f"y ~ {terms}", data, **options)


def pooled(kind, n, seed=1):
    rng = np.random.default_rng(seed)
    table, eta = covariates(kind, n, rng)
    age, pool = rng.uniform(15, 60, n), np.arange(n) // 5
    risk = ndtr(0.5 * eta + np.log(age / 60) + (-2.3 if kind == "rare" else -1.1))
    infected = rng.random(n) < risk

    def tested(truth):
        return (rng.random(len(truth)) < np.where(truth, 0.95, 0.02)).astype(int)

    result = tested(np.bincount(pool, infected) > 0)[pool]
    data = table.assign(age=age, pool=pool, result=result)
    data["retest"] = pd.Series(tested(infected), dtype="Int64").where(result == 1)
    columns = {"pool": "pool", "retest": "retest", "time": "age"}
    formula, accuracy = f"result ~ {' + '.join(table)}", {"sensitivity": 0.95, "specificity": 0.98}
    return functools.partial(lt.PooledRegression, formula, data, **columns, **accuracy)


def sensitivity(kind, n, seed=1):
    data, terms, eta, rng = binary(kind, n, seed)
    data["t"] = (rng.random(n) < expit(0.6 * eta)).astype(int)
    return functools.partial(lt.SensitivityBounds, f"y ~ {terms}", data, treatment="t")


def added_value(kind, n, seed=1):
    data, terms, _, rng = binary(kind, n, seed)
    data["marker"] = 0.6 * data["y"] + rng.normal(size=n)
    return functools.partial(lt.AddedValue, f"y ~ {terms}", data, extra="marker")


def simulated(method, n, seed=1, **design):
    model = method.simulate(n, seed=seed, **design).model
    return functools.partial(method, **model.inputs, **model.arguments)


def _cases(make, size, *kinds):
    return {kind: (functools.partial(make, kind), size) for kind in kinds}


def _designs(method, size, designs):
    return {k: (functools.partial(simulated, method, **x), size) for k, x in designs.items()}


KINDS = "rare", "correlated, badly scaled", "50 levels", "200 terms"
# By method and name: the case, and its usual size.
CASES = {
    "pooled": _cases(pooled, 10_000, *KINDS)
    | _designs(
        lt.PooledRegression,
        10_000,
        {
            "pools of 1 to 50": {"pool_size": range(1, 51), "intercept": -1.9},
            "8 × 12 arrays": {"protocol": "array", "pool_size": (8, 12)},
            "unknown accuracy": UNKNOWN,
            "dilution": {"dilution": 0.5, "pool_size": 10},
            "300 sites": {"sites": 300},
        },
    ),
    "link": _cases(link, 20_000, *KINDS)
    | {
        "spline link": (functools.partial(link, "plain", link="spline"), 20_000),
        "lasso": (functools.partial(link, "plain", shrinkage="adaptive_lasso"), 20_000),
    }
    | _designs(lt.LinkRegression, 20_000, {"2,000 sites": {"sites": 2000}}),
    "sensitivity": _cases(sensitivity, 5000, *KINDS)
    | _designs(lt.SensitivityBounds, 5000, {"normal outcome": {"covariates": 20}}),
    "added-value": _cases(added_value, 5000, *KINDS),
    "robust-mean": _designs(lt.RobustMean, 20_000, {"20 long columns": {"d": 20}}),
    "blocks": _designs(
        lt.BlockClustering,
        1000,
        {"a 40 × 40 grid": {"shape": (40, 40), "gap": 2, "side_range": (3, 6)}},
    ),
    "ranks": _designs(lt.RankCorrelation, 1000, {"noisy orderings": {"orderings": 3}}),
}
