"""How well a posterior predicts units that it has not seen."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import logsumexp

from latentia.data.errors import InputError
from latentia.inference.parametric import Values, draw_count, thinned
from latentia.numerics import psis
from latentia.numerics.chains import diagnostics
from latentia.numerics.threads import in_threads, one_blas_thread

if TYPE_CHECKING:
    from latentia.inference.evidence import Scored
    from latentia.inference.posterior import PosteriorFit

_ALWAYS_SMOOTHED = 2**22
_PILOT_DRAWS, _MOST_SUSPECTS = 64, 256
# Weights with a long tail need a log-likelihood that varies at least this much over draws.
_LEAST_SPREAD = 0.05


def each_block(scored: "Scored", values: Values, units: np.ndarray, reduce: Any) -> np.ndarray:
    """`reduce` takes log-likelihoods by draw and unit, and keeps the units as its last axis."""
    blocks = scored.blocks(units, draw_count(values))
    results = in_threads(lambda some: reduce(scored.log_likelihood(values, some)), blocks)
    return np.concatenate(list(results), axis=-1)


def _efficiency(posterior: Any) -> float:
    """The effective draws for each draw, as ArviZ averages them."""
    if posterior.sizes["chain"] == 1:
        return 1.0
    arrays = (x.to_numpy().reshape(*x.shape[:2], -1) for x in posterior.data_vars.values())
    sizes = np.concatenate([diagnostics(array)[:, 3] for array in arrays])
    return float(np.nanmean(sizes)) / (posterior.sizes["chain"] * posterior.sizes["draw"])


def leave_one_out(fit: "PosteriorFit", units: np.ndarray) -> np.ndarray:
    """The rows that `psis` names."""
    if not fit.scored.has_loo:
        raise InputError(f"This method has no LOO: {fit.scored.scores}.")
    values, efficiency = fit.values(), _efficiency(fit.idata["posterior"])
    if (draws := draw_count(values)) < psis.FEWEST_DRAWS:
        raise InputError(f"LOO needs at least {psis.FEWEST_DRAWS} draws, and this fit has {draws}.")
    return each_block(fit.scored, values, units, lambda x: psis.leave_one_out(x, efficiency))


def screened_pareto_k(fit: "PosteriorFit") -> np.ndarray:
    scored, values = fit.scored, fit.values()
    if not scored.has_loo or scored.size * draw_count(values) <= _ALWAYS_SMOOTHED:
        return fit._left_out[psis.PARETO_K]
    pilot, k = thinned(values, _PILOT_DRAWS), np.full(scored.count, np.nan)
    spread = each_block(scored, pilot, np.arange(scored.count), lambda x: x.std(axis=0))
    suspects = np.flatnonzero(spread > _LEAST_SPREAD)
    if len(suspects := np.sort(suspects[np.argsort(-spread[suspects])[:_MOST_SUSPECTS]])):
        k[suspects] = leave_one_out(fit, suspects)[psis.PARETO_K]
    return k


def held_out(fit: "PosteriorFit", units: np.ndarray, seed: int) -> tuple[np.ndarray, bool]:
    """The log predictive density of some units under a fit to the rest, and whether it is sound."""
    from latentia.inference.posterior import draws_of
    from latentia.inference.progress import silence

    whole = fit.model.evidence
    rest = whole.take(np.setdiff1d(np.arange(whole.count), units)).model
    with one_blas_thread():
        sample = rest._sample("auto", "cpu", silence, **rest._settings(seed, None, None))
    values = draws_of(sample.idata["posterior"])
    totals = each_block(whole, values, units, lambda x: logsumexp(x, axis=0))
    return totals - np.log(draw_count(values)), not sample.failed


def as_elpd(fit: "PosteriorFit", left_out: np.ndarray) -> Any:
    """ArviZ's record. Each unit's coordinate is the position of its first row in the data."""
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOO

    scored, draws = fit.scored, draw_count(fit.values())
    elpd, lppd, k = (xr.DataArray(x, {scored.dim: scored.rows}) for x in left_out)
    return ELPDDataLOO(
        elpd=float(elpd.sum(skipna=False)),
        se=float(np.sqrt(len(elpd) * elpd.var(ddof=min(1, len(elpd) - 1)))),
        p=float((lppd - elpd).sum()),
        n_samples=draws,
        n_data_points=len(elpd),
        scale="log",
        warning=bool((k > psis.good_k(draws)).any()),
        good_k=psis.good_k(draws),
        elpd_i=elpd,
        pareto_k=k,
    )
