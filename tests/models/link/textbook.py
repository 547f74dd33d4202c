"""The links as their definitions read, with SciPy's distributions, and in plain PyMC."""

import numpy as np
from scipy import integrate, stats

BASES = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


def power(eta, base, rate, alpha, reverse=False):
    if reverse:
        return 1 - power(-eta, base, 1 - rate, alpha)
    law = BASES[base]
    eta0, u0 = law.ppf(rate), law.ppf(rate ** (1 / alpha))
    s = law.pdf(eta0) / law.cdf(eta0) / (alpha * law.pdf(u0) / law.cdf(u0))
    return law.cdf(u0 + s * (eta - eta0)) ** alpha


def spline(eta, base, rate, steps, span, reverse=False):
    law, sign = BASES[base], -1 if reverse else 1
    knots, weights = np.linspace(*span, 8), np.exp(np.r_[0, np.cumsum(steps)])
    eta0 = sign * law.ppf(1 - rate if reverse else rate)

    def area(end):
        points = np.unique(np.r_[eta0, end, np.clip(knots, min(eta0, end), max(eta0, end))])
        return np.sign(end - eta0) * integrate.trapezoid(np.interp(points, knots, weights), points)

    g = eta0 + np.array([area(end) for end in eta]) / np.interp(eta0, knots, weights)
    return law.sf(-g) if reverse else law.cdf(g)


def probability(curve, eta, parameters):
    if curve.kind == "spline":
        return spline(eta, curve.base.name, curve.rate, parameters, curve.span, curve.reverse)
    return power(eta, curve.base.name, curve.rate, np.exp(np.sum(parameters)), curve.reverse)


def plain_power_logit(model):
    """The anchored power logit with the same priors and centring, as a PyMC user would write it."""
    import pymc as pm

    design, rate = model.design, model.curve.rate
    x = model.data[list(design.names)].to_numpy() - design.centre
    eta0 = np.log(rate / (1 - rate))
    with pm.Model() as plain:
        level = pm.Normal("level", eta0, 3)
        slope = pm.Normal("slope", 0, 2.5 / design.scale)
        alpha = pm.math.exp(pm.Normal("log_alpha", 0, 1))
        root = rate ** (1 / alpha)
        u = pm.math.logit(root) + (1 - rate) / (alpha * (1 - root)) * (level + x @ slope - eta0)
        pm.Bernoulli("y", pm.math.sigmoid(u) ** alpha, observed=model.data["y"].to_numpy())
    return plain
