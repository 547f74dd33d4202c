"""From a PyMC model to a posterior, by whichever engine passes its own checks."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from pytensor.graph.traversal import ancestors

from latentia.inference import convergence, laplace, nuts
from latentia.inference.compiled import CompiledDensity
from latentia.inference.density import Density, GradientDensity, Shapes
from latentia.inference.engine import Job, Sample
from latentia.inference.graphs import labelled, lower_levels, spreads
from latentia.inference.progress import Report, silence
from latentia.inference.streamed import Streamed, StreamedDensity
from latentia.inference.transforms import GivenTheirScales
from latentia.inference.whitening import whiten_at_mode

type Guesses = Mapping[str, tuple[np.ndarray, np.ndarray]]
"""By free variable: where to start it and a typical step, on its unconstrained scale."""

_MOST_EFFECTS_SHARED = 100


@dataclass(frozen=True)
class Target:
    """A posterior to be sampled."""

    pymc: Callable[[], Any]
    """Gives the whole model, which holds the design matrix and so is built only if needed."""
    guesses: Guesses
    streamed: Streamed | None = None
    """The same posterior in a form that suits the Laplace approximation better."""
    density: Callable[[Any, Shapes], GradientDensity] = CompiledDensity
    engine: Callable[[Job], Sample] = nuts.run
    """What draws from it where the Laplace approximation does not."""


def sample(target: Target, method: str, report: Report, **settings: Any) -> Sample:
    """`method="auto"` tries the Laplace approximation first. `settings` are a Job's."""

    def prepare(model: Any, make: Callable[[Shapes], Density]) -> Job:
        density = whitened(model, make, target.guesses, report)

        def judge(engine: str, x: np.ndarray, stats: dict[str, np.ndarray], **facts: Any) -> Sample:
            idata = _assemble(model, density.variables(x), stats)
            idata["sample_stats"].attrs.update(facts)
            return Sample(engine, idata, convergence.measure(idata["posterior"]))

        return Job(density, judge, report, **settings)

    @functools.cache
    def whole() -> Job:
        return prepare(target.pymc(), functools.partial(target.density, target.pymc()))

    if method in ("auto", "laplace"):
        if parts := target.streamed:
            job = prepare(parts.priors, functools.partial(StreamedDensity, parts))
        else:
            job = whole()
        result = laplace.run(job, insist=method == "laplace")
        if result and (method == "laplace" or not result.failed):
            return result
    return target.engine(whole())


def whitened[D: Density](
    model: Any, make: Callable[[Shapes], D], guesses: Guesses, report: Report = silence
) -> D:
    """The density that `make` gives, whitened at its mode."""

    def guess(variable: Any) -> tuple[np.ndarray, np.ndarray]:
        if variable.name in guesses:
            return guesses[variable.name]
        start = model.initial_point()[model.rvs_to_values[variable].name]
        return start, np.ones_like(start)

    report("Compiling", None)
    chosen = {variable.name: guess(variable) for variable in model.free_RVs}
    density = make({name: np.shape(start) for name, (start, _) in chosen.items()})
    report("Finding the mode", None)
    start, scale = (np.concatenate(part, axis=None) for part in zip(*chosen.values(), strict=True))
    # The joint mode of a user's effects and their spread lies down a funnel, far from any draw.
    own = {x.name for x in spreads(model)} - set(guesses)
    own = own if own and set(lower_levels(model)) - set(guesses) else set()
    held = [np.full(np.size(x), name in own) for name, (x, _) in chosen.items()]
    apart = [np.full(np.size(x), _stand_apart(model, name, x)) for name, (x, _) in chosen.items()]
    whiten_at_mode(density, start, scale, np.concatenate(held), np.concatenate(apart))
    return density


def _stand_apart(model: Any, name: str, start: np.ndarray) -> bool:
    is_standard = isinstance(model.rvs_to_transforms[model[name]], GivenTheirScales)
    return is_standard and np.size(start) > _MOST_EFFECTS_SHARED


def _assemble(
    model: Any, variables: dict[str, np.ndarray], stats: dict[str, np.ndarray]
) -> xr.DataTree:
    chains, draws = stats["lp"].shape
    sample = {"chain": np.arange(chains), "draw": np.arange(draws)}
    statistics = xr.Dataset({name: (tuple(sample), x) for name, x in stats.items()}, sample)
    groups = {"posterior": labelled(model, variables), "sample_stats": statistics}
    # Without the priors' numbers, PyMC cannot tell that they are the ones that were sampled with.
    upstream = set(ancestors([*model.free_RVs, *model.deterministics]))
    numbers = {v.name: v.get_value() for v in model.data_vars if v in upstream}
    constants = {
        name: ([f"{name}_dim_{i}" for i in range(x.ndim)], x) for name, x in numbers.items()
    }
    return xr.DataTree.from_dict(groups | {"constant_data": xr.Dataset(constants)})
