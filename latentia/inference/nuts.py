"""NUTS through nutpie, in whitened coordinates, run again until it has converged."""

from typing import Any

import numpy as np

from latentia.inference.density import GradientDensity
from latentia.inference.engine import ROUNDS, Job, Sample
from latentia.inference.findings import FitError
from latentia.inference.sampler import read_trace, start_nutpie
from latentia.inference.whitening import whiten_from_draws
from latentia.numerics.threads import cores

_TUNE = 100
_TARGETS = (0.9, 0.97, 0.99, 0.998)
# Under this R-hat a run is sound but short, and is added to rather than thrown away.
_NEARLY_MIXED = 1.03
# Leapfrog's error on a normal grows with the dimension. Beyond this, it pays to follow the normal
# part of the density exactly, and take steps only for the rest.
_MOST_FOR_LEAPFROG = 40
# Left to grow, a step would reach half an orbit, which only mirrors the last draw.
_EXACT_NORMAL = {"exact_normal_trajectory": True, "max_step_size": 0.7}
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


def run(job: Job[GradientDensity]) -> Sample:
    density, draws, tune = job.density, job.draws, _TUNE
    targets = iter(_TARGETS)
    target, runs = next(targets), []
    for attempt, seed in enumerate(np.random.SeedSequence(job.seed).generate_state(ROUNDS)):
        stage = "Sampling again" if attempt else "Sampling"
        settings = {"draws": draws, "tune": tune, "seed": int(seed), "target_accept": target}
        is_exact = density.size > _MOST_FOR_LEAPFROG and tune == _TUNE
        z, stats = _chains(job, stage, **settings, **(_EXACT_NORMAL if is_exact else {}))
        runs.append({"x": density.unwhiten(z), **stats})
        joined = {key: np.concatenate([each[key] for each in runs], axis=1) for key in runs[0]}
        result = job.judge("nuts", joined.pop("x"), joined, rounds=attempt + 1)
        failed = result.failed
        if not failed or not (job.more_draws or "divergences" in failed):
            break
        if "divergences" in failed:
            target = next(targets, target)
        if "divergences" in failed or not result.measures["r_hat"].max() < _NEARLY_MIXED:
            runs, tune = [], 3 * _TUNE
        if job.more_draws and failed != {"divergences"} and (attempt or not runs):
            draws *= 2
        whiten_from_draws(density, z)
    return result


def _chains(
    job: Job[GradientDensity], stage: str, **settings: Any
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    def start(seed: int) -> np.ndarray:
        return np.random.default_rng(seed).uniform(-2, 2, job.density.size)

    def show(chains: list[Any]) -> None:
        done = sum(chain.finished_draws for chain in chains)
        job.report(stage, done / sum(chain.total_draws for chain in chains))

    sampler = start_nutpie(
        job.density.for_nutpie(start),
        chains=job.chains,
        cores=min(cores(), job.chains),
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
