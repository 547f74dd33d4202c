"""From a PyMC model to a posterior, by whichever engine passes its own checks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from pytensor.graph.traversal import ancestors

from latentia.inference import convergence, laplace, nuts
from latentia.inference.density import Density
from latentia.inference.engine import Job, Sample
from latentia.inference.progress import Report
from latentia.inference.whitening import whiten_at_mode

type Guesses = Mapping[str, tuple[np.ndarray, np.ndarray]]
"""By free variable: where to start it and a typical step, on its unconstrained scale."""


def sample(model: Any, guesses: Guesses, method: str, report: Report, **settings: Any) -> Sample:
    """`method="auto"` tries the Laplace approximation first. `settings` are a Job's."""
    density = whitened_density(model, guesses, report)

    def judge(engine: str, x: np.ndarray, stats: dict[str, np.ndarray], **facts: Any) -> Sample:
        idata = _assemble(model, density.variables(x), stats)
        idata["sample_stats"].attrs.update(facts)
        return Sample(engine, idata, convergence.measure(idata["posterior"]))

    job = Job(density, judge, report, **settings)
    if method != "nuts":
        result = laplace.run(job, insist=method == "laplace")
        if result and (method == "laplace" or not result.failed):
            return result
    return nuts.run(job)


def whitened_density(model: Any, guesses: Guesses, report: Report) -> Density:
    def guess(variable: Any) -> tuple[np.ndarray, np.ndarray]:
        if variable.name in guesses:
            return guesses[variable.name]
        start = model.initial_point()[model.rvs_to_values[variable].name]
        return start, np.ones_like(start)

    report("Compiling", None)
    chosen = {variable.name: guess(variable) for variable in model.free_RVs}
    density = Density(model, {name: np.shape(start) for name, (start, _) in chosen.items()})
    report("Finding the mode", None)
    start, scale = (np.concatenate(part, axis=None) for part in zip(*chosen.values(), strict=True))
    whiten_at_mode(density, start, scale)
    return density


def _assemble(
    model: Any, variables: dict[str, np.ndarray], stats: dict[str, np.ndarray]
) -> xr.DataTree:
    chains, draws = stats["lp"].shape
    sample = {"chain": np.arange(chains), "draw": np.arange(draws)}

    def dims(name: str, values: np.ndarray) -> tuple[str, ...]:
        unnamed = (f"{name}_dim_{i}" for i in range(values.ndim - 2))
        return (*sample, *model.named_vars_to_dims.get(name, unnamed))

    posterior = xr.Dataset({name: (dims(name, x), x) for name, x in variables.items()}, sample)
    labels = {dim: list(model.coords[dim]) for dim in posterior.dims if model.coords.get(dim)}
    statistics = xr.Dataset({name: (tuple(sample), x) for name, x in stats.items()}, sample)
    groups = {"posterior": posterior.assign_coords(labels), "sample_stats": statistics}
    # Without the priors' numbers, PyMC cannot tell that they are the ones that were sampled with.
    upstream = set(ancestors([*model.free_RVs, *model.deterministics]))
    numbers = {v.name: v.get_value() for v in model.data_vars if v in upstream}
    constants = {
        name: ([f"{name}_dim_{i}" for i in range(x.ndim)], x) for name, x in numbers.items()
    }
    return xr.DataTree.from_dict(groups | {"constant_data": xr.Dataset(constants)})
