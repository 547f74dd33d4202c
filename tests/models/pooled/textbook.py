"""Slow, obvious versions of the pooled model, as oracles."""

import itertools

import numpy as np
from scipy import special, stats

LOG_TAILS = {
    "probit": lambda eta: (stats.norm.logcdf(eta), stats.norm.logsf(eta)),
    "logit": lambda eta: (special.log_expit(eta), special.log_expit(-eta)),
    "cloglog": lambda eta: (
        np.where(eta < -40, eta, np.log(-np.expm1(-np.exp(np.maximum(eta, -40))))),
        -np.exp(eta),
    ),
}


def enumerate_statuses(eta, link, members, results, se, sp):
    """The log-likelihood and each person's risk, by a sum over all 2^n statuses."""
    status = np.array(list(itertools.product([False, True], repeat=len(eta))))
    log_p, log_q = LOG_TAILS[link](np.asarray(eta, dtype=float))
    log_joint = np.where(status, log_p, log_q).sum(axis=1)
    for people, result, sensitivity, specificity in zip(members, results, se, sp, strict=True):
        chances = (sensitivity, 1 - specificity) if result else (1 - sensitivity, specificity)
        with np.errstate(divide="ignore"):
            log_joint += np.log(np.where(status[:, list(people)].any(axis=1), *chances))
    total = special.logsumexp(log_joint)
    return total, np.exp(log_joint - total) @ status


def plain_pymc(model, data, size):
    """A simulated probit programme with pools of one size, written plainly in PyMC.

    It has the same priors, knots and parameters as `model`, centring included.
    """
    import pymc as pm

    names, baseline = list(model.design.names), model.baseline
    x = data[names].to_numpy(float) - data[names].mean().to_numpy()
    basis = baseline.basis(data["age"].to_numpy()).T
    se, sp = model.arguments["sensitivity"], model.arguments["specificity"]
    result = data["result"].to_numpy()[::size]
    with pm.Model() as plain:
        level = pm.Normal("centred_intercept", *model.priors["centred_intercept"].parameters)
        slope = pm.Normal("slope", 0, [model.priors[name].parameters[1] for name in names])
        step = pm.Normal("log_rate_step", 0, 1, shape=basis.shape[1] - 1)
        weights = baseline.neutral_weights * pm.math.exp(pm.math.concatenate([[0], step.cumsum()]))
        curve = basis @ weights / (baseline.reference_basis @ weights)
        p = pm.math.invprobit(level + x @ slope + pm.math.log(curve)).reshape((-1, size))
        if "retest" not in data:
            clear = (1 - p).prod(axis=1)
            pm.Bernoulli("result", se * (1 - clear) + (1 - sp) * clear, observed=result)
            return plain
        retest = data["retest"].to_numpy(float, na_value=np.nan).reshape(-1, size)
        infected = p * np.select([retest == 1, retest == 0], [se, 1 - se], 1)
        healthy = (1 - p) * np.select([retest == 1, retest == 0], [1 - sp, sp], 1)
        clear, anything = healthy.prod(axis=1), (healthy + infected).prod(axis=1)
        a, b = np.where(result, se, 1 - se), np.where(result, 1 - sp, sp)
        pm.Potential("result", pm.math.log(a * (anything - clear) + b * clear).sum())
    return plain
