"""Each posterior against the same model in plain PyMC, or against a loop that refits.

Arguments choose among the cases and the sizes, as in `pooled usual`.
"""

import logging
import warnings

import numpy as np
import pymc as pm
from scipy import stats
from sklearn.linear_model import LogisticRegression

import latentia as lt
from benchmarks.common import SIZES, TABLE_S1_BETA, chosen, figure, print_row, smallest_ess, timed
from tests.models.link.textbook import plain_power_logit
from tests.models.pooled.textbook import plain_pymc

_SECONDS_A_LOOP = 2.0


def pooled(protocol):
    def make(n, seed):
        data, model, _ = lt.PooledRegression.simulate(
            n, protocol=protocol, beta=TABLE_S1_BETA, seed=seed
        )
        return model, {}, plain_pymc(model, data, 5)

    return make


def plain_logit(name, x, y, level=2.5, slopes=1.0):
    eta = pm.Normal(f"{name}_level", 0, level) + x @ pm.Normal(
        f"{name}_slope", 0, slopes, shape=x.shape[1]
    )
    pm.Bernoulli(name, logit_p=eta, observed=y.astype(int))


def link(kind):
    def make(n, seed):
        beta = np.random.default_rng(seed).normal(0, 0.3, 20)
        data, model, _ = lt.LinkRegression.simulate(n, seed=seed, beta=beta, link=kind)
        if kind == "power":
            return model, {}, plain_power_logit(model)
        x = data[list(model.design.names)].to_numpy() - model.design.centre
        with pm.Model() as plain:
            plain_logit("y", x, data["y"].to_numpy(), 3, 2.5 / model.design.scale)
        return model, {}, plain

    return make


def sensitivity(n, seed):
    """The peer has the three regressions, and derives no bounds from them."""
    model = lt.SensitivityBounds.simulate(n, seed=seed, covariates=20, outcome="binary").model
    x, t, y = model.study.matrix[1:].T, model.study.treated, model.study.y
    with pm.Model() as plain:
        for name, rows, outcome in (("t", t | ~t, t), ("y1", t, y), ("y0", ~t, y)):
            plain_logit(name, x[rows], outcome[rows])
    return model, {}, plain


def own_graph(method, fitting, design):
    """These have no kernel, so their PyMC model is already plain."""

    def make(size, seed):
        model = method.simulate(seed=seed, **design(size)).model
        return model, fitting, model.pymc.copy()

    return make


# By name: the small and usual sizes, and what makes the model, its options and its peer.
SAMPLED = {
    "pooled, master pools": (500, 10_000, pooled("master")),
    "pooled, Dorfman": (500, 10_000, pooled("dorfman")),
    "link, logit": (500, 20_000, link("logit")),
    "link, power": (500, 20_000, link("power")),
    "sensitivity": (500, 5000, sensitivity),
    "blocks": (400, 4000, own_graph(lt.BlockClustering, {}, lambda d: {"shape": d})),
    "ranks, noisy": (
        30,
        300,
        own_graph(lt.RankCorrelation, {}, lambda n: {"n": n, "orderings": 3}),
    ),
    "robust-mean, Student": (
        2,
        5,
        own_graph(lt.RobustMean, {"method": "nuts"}, lambda d: {"n": 500, "d": d}),
    ),
}


def against_pymc(make, size, seed):
    """Effective draws a second: of `fit()`, with and without what it derives from its draws; and
    of `pm.sample`, with and without what it compiles at each call.
    """
    model, options, plain = make(size, seed)
    derive, deriving = model._derive, []

    def timed_derive(*arguments):
        sample, seconds = timed(derive, *arguments)
        deriving.append(seconds)
        return sample

    model._derive = timed_derive
    fit, seconds = timed(model.fit, seed=seed, **options)
    idata, theirs = timed(pm.sample, model=plain, random_seed=seed, quiet=True)
    # The groups of a mixture can swap, so chains that are judged together would seem stuck.
    judged = ["sigma", "active", "slab"] if "slab" in idata["posterior"] else None
    ours, ess = smallest_ess(fit.idata, judged), smallest_ess(idata, judged)
    sampling = idata["posterior"].attrs["sampling_time"]
    return seconds, ours / seconds, ours / (seconds - sum(deriving)), ess / theirs, ess / sampling


def added_value(n, rng):
    data, model, _ = lt.AddedValue.simulate(n, seed=1)
    y, windows = data["y"].to_numpy(), model.windows
    designs = [data[terms].to_numpy() for terms in (["x1", "x2"], ["x1", "x2", "marker"])]
    fits = [LogisticRegression(alpha=0, warm_start=True) for _ in designs]

    def refit():
        w = rng.exponential(size=n)
        p1, p2 = (f.fit(x, y, w).predict_proba(x)[:, 1] for f, x in zip(fits, designs, strict=True))
        inside = w * (abs(p1 - windows.scores[:, None]) <= windows.width)
        return inside @ ((y - p1) ** 2 - (y - p2) ** 2) / inside.sum(axis=1)

    return model, refit


def robust_mean(d, rng):
    model = lt.RobustMean.simulate(500, d=d, seed=1).model
    x, k = model.data.to_numpy(), model.trim

    def refit():
        ordered = np.sort(x[rng.integers(len(x), size=len(x))], axis=0)
        return ordered.clip(ordered[k], ordered[-k - 1]).mean(axis=0)

    return model, refit


def weighted_tau(a, b):
    weights = 1 / a + 1 / b
    return stats.weightedtau(a, b, np.arange(len(a)), weights.__getitem__, False).statistic


def ranks(n, rng):
    data, model, _ = lt.RankCorrelation.simulate(n, seed=1)
    both = data.to_numpy()
    return model, lambda: weighted_tau(*stats.rankdata(both[rng.integers(n, size=n)], axis=0).T)


RESAMPLED = {
    "added-value": (500, 2000, added_value),
    "robust-mean": (50, 2000, robust_mean),
    "ranks": (100, 1000, ranks),
}


def replicates_a_second(refit):
    refit()
    spent, count = 0.0, 0
    while spent < _SECONDS_A_LOOP:
        spent, count = spent + timed(refit)[1], count + 1
    return count / spent


def cases(table):
    for name, (small, usual, make) in table.items():
        sizes = dict(zip(SIZES, (small, usual, 10 * usual), strict=True))
        if chosen(name, SAMPLED | RESAMPLED):
            yield name, make, small, {k: x for k, x in sizes.items() if chosen(k, SIZES)}


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    print_row(
        "posterior",
        "size",
        "fit() s",
        "ESS/s",
        "peer: all of its call",
        "sampling alone",
        "ours underived",
    )
    for name, make, small, sizes in cases(SAMPLED):
        against_pymc(make, small, 0)  # fills both caches
        for size in sizes.values():
            seconds, ours, underived, *theirs = against_pymc(make, size, 11)
            ratios = (f"{figure(rate)} ({figure(ours / rate)}×)" for rate in theirs)
            alike = f"{figure(underived / theirs[0])}×"
            print_row(name, f"{size:,}", figure(seconds), figure(ours), *ratios, alike)
    print_row("bootstrap", "size", "fit() s", "draws a second", "a loop's")
    for name, make, small, sizes in cases(RESAMPLED):
        make(small, None)[0].fit(seed=1)
        for size in sizes.values():
            model, refit = make(size, np.random.default_rng(1))
            fit, seconds = timed(model.fit, seed=1)
            draws = fit.idata["posterior"].sizes["chain"] * fit.idata["posterior"].sizes["draw"]
            rate = replicates_a_second(refit)
            ratio = f"{figure(rate)} ({figure(draws / seconds / rate)}×)"
            print_row(name, f"{size:,}", figure(seconds), figure(draws / seconds), ratio)
