"""The PyMC model. Every number that depends on the data is `pm.Data`."""

from typing import TYPE_CHECKING, Any

import pymc as pm
import pytensor.tensor as pt

from latentia.inference.binomial.curve import LOG_ALPHA, ROUGHNESS, STEP
from latentia.inference.binomial.graph import observe
from latentia.inference.graphs import added_term
from latentia.inference.model import Term
from latentia.inference.multilevel.graph import add_effects
from latentia.inference.streamed import Streamed
from latentia.inference.transforms import GivenTheirScale
from latentia.models.link.sited import SitedSearch

if TYPE_CHECKING:
    from latentia.models.link.model import LinkRegression


def _declare_parameters(model: "LinkRegression") -> tuple[Any, dict[str, Any], list[Any]]:
    """A PyMC model of the priors, its variables, and the level, slopes and curve's parameters."""
    with pm.Model(coords=model.coefficients.coords) as pymc:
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
    return pymc, free, [level, slopes, own]


def streamed(model: "LinkRegression") -> Streamed:
    pymc, _, parts = _declare_parameters(model)
    return Streamed(pymc, pt.concatenate(parts), model.likelihood)


def build(model: "LinkRegression", term: Term | None) -> Any:
    pymc, free, parts = _declare_parameters(model)

    def extend(eta: Any) -> Any:
        if isinstance(search := model.twin.search, SitedSearch):
            eta = add_effects(eta, free, search.integration, *search.rough[1:])
        return eta + added_term(term, len(model.data), model.observed.places) if term else eta

    with pymc:
        level, slopes, own = parts
        observe(model.likelihood, level, slopes, own, extend=extend)
    return pymc
