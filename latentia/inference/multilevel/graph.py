"""The random terms in a PyMC model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from latentia.data.random_terms import SITE
from latentia.inference.multilevel.arrow import Information
from latentia.inference.multilevel.integration import Integration, Mode
from latentia.inference.multilevel.names import EFFECT, SD, labels
from latentia.inference.ops import AddSites, linear_predictor
from latentia.inference.transforms import GivenTheirScales


def _coordinates(
    information: np.ndarray, pull: np.ndarray, term_of: np.ndarray, variances: np.ndarray
) -> GivenTheirScales:
    """Each term's stand-in has the finer terms integrated out, at their rough variances."""
    coarse = int(np.searchsorted(term_of, term_of[-1]))
    precisions, pulls, coupling = np.empty(len(pull)), pull.copy(), np.zeros((coarse, len(pull)))
    for term in np.unique(term_of)[::-1]:
        own, rest = term_of[: len(pull)] == term, term_of[: len(pull)] < term
        places, shared = np.flatnonzero(own), information[np.ix_(rest, own)]
        precisions[places], pulls[places] = np.diag(information)[own].clip(min=0), pull[own]
        coupling[: len(shared), places] = shared
        if not rest.any():
            break
        block, prior = information[np.ix_(own, own)], np.full(len(places), variances[term])
        passed_on = shared @ Information.of(block).bent_down(prior).dense()
        information = information[np.ix_(rest, rest)] - passed_on @ shared.T
        pull = pull[rest] - passed_on @ pull[own]
    return GivenTheirScales(precisions, pulls, coupling, int(np.ptp(term_of)))


def add_effects(
    eta: Any, free: Mapping[str, Any], integration: Integration, variances: np.ndarray, near: Mode
) -> Any:
    """Declare the effects in the open model, whose spreads are among `free`."""
    design, varying, pymc = integration.design, integration.varying, pm.modelcontext(None)
    for kind, (_, names) in labels(design).items():
        own = design.effects(kind)
        information, term_of = near.information.dense()[own, own], design.term_of[own]
        pull = near.score[own] + information @ near.effects[own]
        pymc.add_coord(kind, names)
        spread = free[SD[kind]][pm.Data(f"{kind}_term_of", term_of - term_of[0])]
        transform = _coordinates(information, pull, term_of, variances)
        effects = pm.Normal(EFFECT[kind], 0, spread, transform=transform, dims=kind)
        if kind == SITE:
            eta = AddSites()(eta, effects, pm.Data("row_site", varying.sites, borrow=True))
        else:
            curves = pm.Data("smooth_curves", varying.curves, borrow=True)
            eta += linear_predictor(pt.zeros(1), effects, curves)
    return eta
