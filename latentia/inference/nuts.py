"""NUTS through nutpie, in whitened coordinates, run again until it has converged."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from latentia.inference import convergence
from latentia.inference.density import Density, read_trace, start_nutpie
from latentia.inference.findings import FitError
from latentia.inference.progress import Report
from latentia.inference.whitening import whiten_at_mode, whiten_from_draws

_TUNE = 150
_TARGETS = (0.85, 0.95, 0.99, 0.998)
_ROUNDS = 4
# ArviZ's name for each of nutpie's statistics.
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "logp",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "tree_depth": "depth",
    "reached_max_treedepth": "maxdepth_reached",
    "acceptance_rate": "mean_tree_accept",
}


def sample(
    model: Any,
    guesses: Mapping[str, tuple[np.ndarray, np.ndarray]],
    *,
    draws: int,
    more_draws: bool,
    chains: int,
    seed: int,
    report: Report,
) -> tuple[xr.DataTree, pd.DataFrame]:
    """The posterior and its convergence measures. `more_draws` allows longer runs than `draws`."""
    report("Compiling", None)
    density = whitened_density(model, guesses, report)
    tune, caution = _TUNE, 0
    for attempt, round_seed in enumerate(np.random.SeedSequence(seed).generate_state(_ROUNDS)):
        stage = "Sampling again" if attempt else "Sampling"
        settings = {"draws": draws, "tune": tune, "chains": chains, "seed": int(round_seed)}
        z, stats = _run(density, stage, report, target_accept=_TARGETS[caution], **settings)
        idata = _assemble(model, density.variables(density.unwhiten(z)), stats)
        measures = convergence.measure(idata["posterior"])
        failed = {finding.check for finding in convergence.convergence_findings(measures, stats)}
        if not failed or not (more_draws or "divergences" in failed):
            break
        caution += "divergences" in failed and caution < len(_TARGETS) - 1
        draws *= 2 if more_draws and failed != {"divergences"} else 1
        tune = 2 * _TUNE
        whiten_from_draws(density, z)
    idata["sample_stats"].attrs["rounds"] = attempt + 1
    return idata, measures


def whitened_density(
    model: Any, guesses: Mapping[str, tuple[np.ndarray, np.ndarray]], report: Report
) -> Density:
    def guess(variable: Any) -> tuple[np.ndarray, np.ndarray]:
        if variable.name in guesses:
            return guesses[variable.name]
        start = model.initial_point()[model.rvs_to_values[variable].name]
        return start, np.ones_like(start)

    chosen = {variable.name: guess(variable) for variable in model.free_RVs}
    density = Density(model, {name: np.shape(start) for name, (start, _) in chosen.items()})
    report("Finding the mode", None)
    start, scale = (np.concatenate(part, axis=None) for part in zip(*chosen.values(), strict=True))
    whiten_at_mode(density, start, scale)
    return density


def _run(
    density: Density, stage: str, report: Report, **settings: Any
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    def start(seed: int) -> np.ndarray:
        return np.random.default_rng(seed).uniform(-2, 2, density.size)

    def show(chains: list[Any]) -> None:
        report(stage, sum(c.finished_draws for c in chains) / sum(c.total_draws for c in chains))

    cores = getattr(os, "process_cpu_count", os.cpu_count)() or 1
    sampler = start_nutpie(
        density.for_nutpie(start),
        cores=min(cores, settings["chains"]),
        progress_callback=show,
        **settings,
    )
    try:
        return read_trace(sampler.wait(), _STATISTICS)
    except RuntimeError as error:
        raise FitError(f"Sampling failed: {str(error).splitlines()[0]}") from None
    except KeyboardInterrupt:
        sampler.cancel()
        raise


def _assemble(
    model: Any, variables: dict[str, np.ndarray], stats: dict[str, np.ndarray]
) -> xr.DataTree:
    chains, draws = stats["diverging"].shape
    sample = {"chain": np.arange(chains), "draw": np.arange(draws)}

    def dims(name: str, values: np.ndarray) -> tuple[str, ...]:
        unnamed = (f"{name}_dim_{i}" for i in range(values.ndim - 2))
        return (*sample, *model.named_vars_to_dims.get(name, unnamed))

    posterior = xr.Dataset({name: (dims(name, x), x) for name, x in variables.items()}, sample)
    labels = {dim: list(model.coords[dim]) for dim in posterior.dims if model.coords.get(dim)}
    statistics = xr.Dataset({name: (tuple(sample), x) for name, x in stats.items()}, sample)
    groups = {"posterior": posterior.assign_coords(labels), "sample_stats": statistics}
    return xr.DataTree.from_dict(groups)
