"""The Laplace approximation with importance correction, for posteriors that are nearly normal.

Draws from a Student t at the mode are weighed by the true density, at one evaluation each. The
weights then drive a Metropolis chain, which gives draws of equal weight whose effective number
ArviZ can measure.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from arviz_stats.base import array_stats

from latentia.inference.engine import ROUNDS, Job, Sample, cores

_PILOT = 200
_LEAST_EFFICIENCY = 0.25


def run(job: Job, insist: bool) -> Sample | None:
    """None if a short trial shows that the weights are too uneven, unless `insist` is set."""
    rng = np.random.default_rng(job.seed)
    if not insist:
        log_weight = _propose(job, rng, (_PILOT,))[2]
        weight = np.exp(log_weight - log_weight.max())
        if not weight.mean() ** 2 > _LEAST_EFFICIENCY * np.mean(weight**2):
            return None

    batches = []
    for attempt in range(ROUNDS if job.more_draws else 1):
        batches.append(_propose(job, rng, (job.chains, job.draws * 2 ** max(0, attempt - 1))))
        z, logp, log_weight = (np.concatenate(part, axis=1) for part in zip(*batches, strict=True))
        kept = np.arange(job.chains)[:, None], _metropolis(log_weight, rng)
        stats = {"lp": logp[kept], "proposal_log_weight": log_weight}
        facts = {"pareto_k": _pareto_k(log_weight), "rounds": attempt + 1}
        result = job.judge("laplace", job.density.unwhiten(z[kept]), stats, **facts)
        if not result.failed or "pareto_k" in result.failed:
            break
    return result


def _propose(
    job: Job, rng: np.random.Generator, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whitened proposals, their log density, and their log importance weight."""
    size = job.density.size
    # Tails heavy enough to bound the weights, yet light enough to waste few draws.
    freedom = 5 + 2 * size
    z = rng.normal(size=(*shape, size)) * np.sqrt(freedom / rng.chisquare(freedom, (*shape, 1)))
    logp = np.empty(shape)
    pool = ThreadPoolExecutor(cores())
    try:
        for done, (value, _) in enumerate(pool.map(job.density, z.reshape(-1, size))):
            logp.flat[done] = value
            job.report("Weighing draws", done / logp.size)
    finally:
        pool.shutdown(cancel_futures=True)
    return z, logp, logp + (freedom + size) / 2 * np.log1p((z**2).sum(axis=-1) / freedom)


def _metropolis(log_weight: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which proposal each chain holds at each step. Each starts at one drawn by weight."""
    chains = np.arange(len(log_weight))
    held = np.empty(log_weight.shape, dtype=np.intp)
    current = np.argmax(log_weight + rng.gumbel(size=log_weight.shape), axis=1)
    bids = log_weight + rng.exponential(size=log_weight.shape)
    for step in range(log_weight.shape[1]):
        held[:, step] = current = np.where(
            bids[:, step] > log_weight[chains, current], step, current
        )
    return held


def _pareto_k(log_weight: np.ndarray) -> float:
    finite = log_weight[np.isfinite(log_weight)]
    # ArviZ takes log-likelihoods, whose negatives are its log weights.
    return float(array_stats.psislw(-finite)[1]) if len(finite) >= 100 else np.inf
