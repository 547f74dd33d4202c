"""The PyMC model. Every number that depends on the data is `pm.Data`, so it compiles once."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import grad_not_implemented

from latentia.inference.ops import KernelOp, Predictor, PredictorGradient
from latentia.inference.streamed import Streamed
from latentia.inference.transforms import GivenTheirScale
from latentia.models.link import formulas, kernels
from latentia.models.link.curve import LOG_ALPHA, ROUGHNESS, STEP, bends
from latentia.numerics.links import log_tails

if TYPE_CHECKING:
    from latentia.models.link.model import LinkRegression


class RowLogLikelihood(KernelOp):
    """See `kernels.row_terms`. Only the first output has a gradient."""

    kernel = kernels.row_terms
    input_dtypes = ("float64",) * 5
    output_ndims = (1, 1, 1, 1, 2)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        _, residual, _, slope, by_shape = outputs
        weighted = cotangents[0] * residual
        shape = PredictorGradient()(weighted, pt.zeros(0), by_shape, pt.zeros((0, 0)))[1]
        rest = (grad_not_implemented(self, i, inputs[i]) for i in (2, 3, 4))
        return [weighted * slope, shape, *rest]

    def in_jax(self, node: Any, traced: Callable[[Any], Any]) -> Callable[..., Any]:
        code, kind, sign, origin, log_rate, first_knot, gap = node.inputs[2].data.tolist()

        def value(eta: Any, shape: Any, _: Any, events: Any, trials: Any) -> Any:
            u = sign * eta
            if kind == formulas.POWER:
                alpha, u0, s = traced(formulas.anchor)(code, log_rate, shape[0])
                u = u0 + sign * s * (eta - origin)
            for k in range(len(shape) * (kind == formulas.SPLINE)):
                u += (
                    sign
                    * shape[k]
                    * traced(formulas.bend)(eta, first_knot + k * gap, gap, origin)[0]
                )
            logs = traced(log_tails)(code, u)[:2]
            if kind == formulas.POWER:
                logs = traced(formulas.raised)(*logs, alpha, shape[0])
            log_p, log_q = logs[:: int(sign)]
            return events * log_p + (trials - events) * log_q

        return value


class LogWays(KernelOp):
    kernel = kernels.log_ways
    input_dtypes = ("float64",) * 2
    output_ndims = (1,)

    def in_jax(self, node: Any, traced: Callable[[Any], Any]) -> Callable[..., Any]:
        from jax.scipy.special import gammaln

        return lambda some, total: (
            gammaln(total + 1) - gammaln(some + 1) - gammaln(total - some + 1)
        )


def _declare_parameters(model: "LinkRegression") -> tuple[Any, Any, Any, Any]:
    """A PyMC model of the priors, with the level, the slopes and the curve's parameters."""
    coords = {"term": model.coefficients.terms, "covariate": model.design.names}
    with pm.Model(coords={dim: labels for dim, labels in coords.items() if labels}) as pymc:
        free = {each.name: each.declare() for each in model._parameters() if each.name != STEP}
        level, slopes = model.coefficients.declare(free)
        own = pt.zeros(0)
        if model.curve.kind == "power":
            own = free[LOG_ALPHA][None]
            pm.Deterministic("alpha", pt.exp(free[LOG_ALPHA]))
        elif model.curve.kind == "spline":
            pymc.add_coord("step", range(1, model.curve.size + 1))
            transform = GivenTheirScale(*model.twin.spline_stand_in)
            own = pm.Normal(STEP, 0, free[ROUGHNESS], transform=transform, dims="step")
    return pymc, level, slopes, own


def streamed(model: "LinkRegression") -> Streamed:
    pymc, *parts = _declare_parameters(model)
    return Streamed(pymc, pt.concatenate(parts), model.likelihood)


def build(model: "LinkRegression") -> Any:
    pymc, level, slopes, own = _declare_parameters(model)
    likelihood, curve = model.likelihood, model.curve
    with pymc:
        design = pm.Data("centred_design", likelihood.covariates.matrix(), borrow=True)
        eta, _ = Predictor()(level, slopes, pt.zeros(0), design, pt.zeros((0, 0)))
        if curve.kind == "spline":
            own = bends(own, pm.Data("rise_at_origin", curve.rise_at_origin), pt)
        trials = pm.Data("trials", likelihood.trials, dims="row", borrow=True)
        events = pm.Data("events", likelihood.events, dims="row", borrow=True)
        arguments = eta, own, pm.Data("link_form", curve.form), trials
        forms = {"logp": _logp, "random": _draw, "signature": "(n),(k),(f),(n)->(n)"}
        pm.CustomDist("outcome", *arguments, **forms, observed=events, dims="row")
    return pymc


def _logp(events: Any, eta: Any, shape: Any, form: Any, trials: Any) -> Any:
    return RowLogLikelihood()(eta, shape, form, events, trials)[0] + LogWays()(events, trials)


def _draw(eta: Any, shape: Any, form: Any, trials: Any, rng: Any, size: Any) -> np.ndarray:
    batch = tuple(size or np.broadcast_shapes(eta.shape[:-1], shape.shape[:-1]))
    p, shapes = (
        np.array(np.broadcast_to(x, (*batch, x.shape[-1])), order="C").reshape(
            int(np.prod(batch)), x.shape[-1]
        )
        for x in (eta, shape)
    )
    kernels.transform(p, shapes, form.flatten(), kernels.PROBABILITY)
    return rng.binomial(trials.astype(np.int64), p.reshape(*batch, -1))
