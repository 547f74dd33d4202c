"""Each twin against the packages that give the same answer. R's run where `Rscript` has them.

All start from checked data and end with estimates and standard errors. The gap is the largest
difference from our answer, in our standard errors. Arguments choose among the cases.
"""

import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import latentia as lt
from benchmarks import shapes
from benchmarks.common import TABLE_S1_BETA, chosen, figure, print_row, timed
from benchmarks.posterior_peers import weighted_tau

_SECONDS, _MOST_RUNS = 1.5, 15
_R = """if (!suppressMessages(require({package}))) quit(); d <- read.csv('{path}'); spent <- c()
while (sum(spent) < {seconds}) spent <- c(spent, system.time(answer <- {{{call}}})[3])
cat(median(spent), format(answer, digits = 12))"""


def median_run(function, prepare=tuple):
    """The last answer and the median time. A first run counts only if it is long."""
    times = []
    while sum(times) < _SECONDS and len(times) < _MOST_RUNS:
        answer, seconds = timed(function, *prepare())
        times.append(seconds)
    return answer, np.median(times[1:] or times)


def in_python(function, *arguments):
    return lambda: median_run(lambda: function(*arguments))


def in_r(package, data, call):
    def run():
        if not shutil.which("Rscript"):
            return None
        with tempfile.TemporaryDirectory() as folder:
            data.to_csv(path := Path(folder) / "data.csv")
            script = _R.format(package=package, path=path, seconds=_SECONDS, call=call)
            text = subprocess.run(["Rscript", "-e", script], capture_output=True, check=True).stdout
        numbers = np.array(text.split(), dtype=float)
        return (numbers[1:], numbers[0]) if len(numbers) else None

    return run


def with_errors(x, beta):
    """scikit-learn and glum are given these by NumPy."""
    weighted = x * np.sqrt((p := expit(x @ beta)) * (1 - p))[:, None]
    np.linalg.inv(weighted.T @ weighted)
    return beta


def by_estimator(estimator, x, y):
    fit = estimator.fit(x[:, 1:], y)
    return with_errors(x, np.append(fit.intercept_, fit.coef_))


def by_statsmodels(kind, x, y):
    fit = kind(y, x).fit(disp=0)
    assert fit.bse.size
    return fit.params


def logit(kind):
    def case(n):
        declare = shapes.link(kind, n, link="logit")
        model = declare()
        x, y = (
            sm.add_constant(np.transpose(model.likelihood.covariates.columns)),
            model.observed.events,
        )
        estimators = {
            "scikit-learn, L-BFGS": LogisticRegression(alpha=0),
            "scikit-learn, Newton": LogisticRegression(alpha=0, solver="newton-cholesky"),
            "glum": GeneralizedLinearRegressor(family="binomial", alpha=0),
        }
        peers = {name: in_python(by_estimator, each, x, y) for name, each in estimators.items()}
        return declare, table, peers | {"statsmodels": in_python(by_statsmodels, sm.Logit, x, y)}

    return case


def table(model):
    summary = model.fit_classical(seed=1).summary()
    return summary["estimate"].to_numpy(), summary["se"].to_numpy()


def probit(n):
    declare = shapes.link("plain", n, link="probit")
    data = declare().data
    x, y = sm.add_constant(data.drop(columns="y").to_numpy()), data["y"].to_numpy()
    return declare, table, {"statsmodels": in_python(by_statsmodels, sm.Probit, x, y)}


def power(n):
    """Aranda-Ordaz's second family is the reversed power logit, so the peaks are compared."""
    declare = shapes.simulated(lt.LinkRegression, n, noise=3, reverse=True)
    family = "function(p) binomial(link = ao2(p))"
    call = f"glmx({declare().formula.text}, d, family = {family})$loglik"
    return (
        declare,
        lambda x: (x.fit_classical().log_likelihood, 1),
        {"glmx": in_r("glmx", declare().data, call)},
    )


def sites(count):
    def case(n):
        declare = shapes.simulated(lt.LinkRegression, n, sites=min(count, n // 20), link="logit")
        call = "coef(summary(glmer(y ~ x1 + x2 + (1 | site), d, binomial)))[, 1]"
        return declare, table, {"lme4": in_r("lme4", declare().data, call)}

    return case


def pooled(protocol):
    def case(n):
        design = {"protocol": protocol, "beta": TABLE_S1_BETA, "max_time": None}
        declare = shapes.simulated(lt.PooledRegression, n, **design)
        retests = ", retest = retest, method = 'Xie'" * (protocol == "dorfman")
        call = (
            "invisible(capture.output(f <- gtReg('sp', result ~ z1 + z2 + z3 + z4 + z5, d, "
            f"groupn = pool, sens = 0.95, spec = 0.98, linkf = 'probit'{retests}))); f$coefficients"
        )
        return declare, table, {"binGroup2": in_r("binGroup2", declare().data, call)}

    return case


def calibrated(n):
    """With no confounding, which is all that the peer has."""
    declare = shapes.simulated(lt.SensitivityBounds, n, covariates=20, lambdas=[1], deltas=[1])
    call = "ate.nreg(d$y, d$t, as.matrix(d[paste0('x', 1:20)]))$est$diff.est[2]"

    def effect(model):
        return model.fit_classical(method="cal").summary().loc["ate"].iloc[0][["estimate", "se"]]

    return declare, effect, {"RCAL": in_r("RCAL", declare().data, call)}


def ranks(n):
    declare = shapes.simulated(lt.RankCorrelation, n, orders=2000)
    a, b = declare().data.to_numpy().T

    def by_scipy():
        options = {"permutation_type": "pairings", "n_resamples": 2000}
        return stats.permutation_test([b], lambda x: weighted_tau(a, x), **options).statistic

    return declare, lambda model: [x[0] for x in table(model)], {"SciPy": in_python(by_scipy)}


def robust_mean(d):
    """SciPy has the estimate, and NumPy makes the multiplier bootstrap."""
    declare = shapes.simulated(lt.RobustMean, 500, d=d)
    x, share = declare().data.to_numpy(), (declare().trim + 0.5) / 500

    def by_scipy():
        clipped = np.asarray(stats.mstats.winsorize(x, share, axis=0))
        multipliers = np.random.default_rng(1).normal(size=(2000 if x.size < 5e6 else 1000, len(x)))
        np.quantile(abs(multipliers @ stats.zscore(clipped)).max(axis=1), 0.95)
        return clipped.mean(axis=0)

    return declare, table, {"SciPy and NumPy": in_python(by_scipy)}


# By name: the case, and its sizes.
CASES = {
    "logit": (logit("plain"), (500, 20_000, 200_000)),
    **{f"logit, {kind}": (logit(kind), (20_000,)) for kind in shapes.KINDS},
    "probit": (probit, (500, 20_000, 200_000)),
    "power link": (power, (500, 20_000)),
    "up to 60 sites": (sites(60), (500, 14_000)),
    "2,000 sites": (sites(2000), (40_000,)),
    "pooled, master pools": (pooled("master"), (500, 10_000)),
    "pooled, Dorfman": (pooled("dorfman"), (500, 10_000)),
    "sensitivity, CAL": (calibrated, (500, 5000, 50_000)),
    "robust-mean": (robust_mean, (50, 2000, 20_000)),
    "ranks": (ranks, (100, 1000, 10_000)),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_row("twin", "size", "ms", "each peer: times ours (gap)")
    for name, (case, sizes) in CASES.items():
        for size in sizes if chosen(name, CASES) else ():
            declare, ours, peers = case(size)
            ours(declare())
            (estimate, se), seconds = median_run(ours, lambda declare=declare: [declare()])
            runs = {peer: found for peer, run in peers.items() if (found := run())}
            cells = (
                f"{peer} {figure(spent / seconds)}× ({np.max(abs(answer - estimate) / se):.0e})"
                for peer, (answer, spent) in sorted(runs.items(), key=lambda x: x[1][1])
            )
            print_row(name, f"{size:,}", figure(1000 * seconds), "; ".join(cells))
