"""The Laplace approximation with importance correction, for posteriors that are nearly normal.

Draws from a Student t at the mode are weighed by the true density, at one evaluation each. The
weights then drive a Metropolis chain, which gives draws of equal weight whose effective number
ArviZ can measure.
"""

import numpy as np

from latentia.inference.engine import ROUNDS, Job, Sample
from latentia.numerics import psis

_PILOT = 200
# Below this share of useful draws the chains stick, and NUTS is the surer and cheaper way.
_LEAST_EFFICIENCY = 0.75
# Where draws are weighed in batches, one step of NUTS costs as much as many of them.
_LEAST_IN_BATCHES = 0.35
_TRIAL_ROUNDS = 2
# Where the log density keeps this close to a normal's, lighter-tailed proposals are tried first.
_ALL_BUT_NORMAL = 0.15
# By how much the log density must have fallen at 4 and 8 standard deviations. A normal's falls by
# 8 and 32.
_PROBES = {4.0: 4.0, 8.0: 10.0}


def run(job: Job, insist: bool) -> Sample | None:
    """None if a short trial shows that the approximation is poor, unless `insist` is set."""
    rng = np.random.default_rng(job.seed)
    long_tails = _count_long_tails(job)
    if long_tails and not insist:
        return None
    efficiency, misfit = _centre_on_a_pilot(job, rng)
    if not (
        insist or efficiency > (_LEAST_IN_BATCHES if job.density.batched else _LEAST_EFFICIENCY)
    ):
        return None

    if misfit < _ALL_BUT_NORMAL and not long_tails:
        result = _sample(job, rng, insist, long_tails, is_normal=True)
        if "approximation" not in result.failed:
            return result
    return _sample(job, rng, insist, long_tails, is_normal=False)


def _sample(
    job: Job, rng: np.random.Generator, insist: bool, long_tails: int, is_normal: bool
) -> Sample:
    batches = []
    rounds = ROUNDS if insist or job.density.batched else _TRIAL_ROUNDS
    for attempt in range(rounds if job.more_draws else 1):
        shape = job.chains, job.draws * 2 ** max(0, attempt - 1)
        batches.append(_propose(job, rng, shape, is_normal))
        z, logp, log_weight = (np.concatenate(part, axis=1) for part in zip(*batches, strict=True))
        kept = np.arange(job.chains)[:, None], _metropolis(log_weight, rng)
        stats = {"lp": logp[kept], "proposal_log_weight": log_weight}
        facts = {"pareto_k": _pareto_k(log_weight), "long_tails": long_tails, "rounds": attempt + 1}
        result = job.judge("laplace", job.density.unwhiten(z[kept]), stats, **facts)
        if not result.failed or "approximation" in result.failed:
            break
    return result


def _centre_on_a_pilot(job: Job, rng: np.random.Generator) -> tuple[float, float]:
    """Move the proposals from the mode towards the mean.

    Returns the share that will be useful, and the spread of the log density about a normal's.

    With many parameters, a slight skew in each shows up mostly as a tilt in the log weights.
    """
    density = job.density
    z, logp, log_weight = _propose(job, rng, (_PILOT + 4 * density.size,))
    misfit = np.inf
    if np.isfinite(logp).all():
        excess = logp + (z**2).sum(axis=1) / 2
        # A draw far down a steep side would pull the line towards itself.
        excess = np.clip(excess - np.median(excess), -3, 3)
        tilt = np.linalg.lstsq(z - z.mean(axis=0), excess)[0]
        density.whiten(density.coordinates.centred_at(tilt))
        log_weight, misfit = log_weight - z @ tilt, np.std(excess - z @ tilt)
    weight = np.exp(log_weight - log_weight.max())
    return weight.mean() ** 2 / np.mean(weight**2), misfit


def _count_long_tails(job: Job) -> int:
    """Probe beyond where proposals land: Pareto k cannot see a shelf that none of them reaches."""
    factor = job.density.coordinates.factor
    axes = factor / np.linalg.norm(factor, axis=1, keepdims=True)
    steps = np.multiply.outer(list(_PROBES), np.concatenate([axes, -axes]))
    logp = _evaluate(job, "Probing the tails", np.vstack([np.zeros(len(axes)), *steps]))
    falls = logp[0] - logp[1:].reshape(len(steps), -1)
    return int((falls < np.array(list(_PROBES.values()))[:, None]).any(axis=0).sum())


def _evaluate(job: Job, stage: str, z: np.ndarray) -> np.ndarray:
    logp = job.density.many(z.reshape(-1, z.shape[-1]), lambda share: job.report(stage, share))
    return logp.reshape(z.shape[:-1])


def _propose(
    job: Job, rng: np.random.Generator, shape: tuple[int, ...], is_normal: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whitened proposals, their log density, and their log importance weight."""
    size = job.density.size
    # Tails heavy enough to bound the weights, yet light enough to waste few draws.
    freedom = (5 + 2 * size) * (4 if is_normal else 1)
    z = rng.normal(size=(*shape, size)) * np.sqrt(freedom / rng.chisquare(freedom, (*shape, 1)))
    logp = _evaluate(job, "Weighing draws", z)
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
    if len(finite) < psis.FEWEST_DRAWS:
        return np.inf
    # A log-likelihood's negative is its log weight.
    return psis.leave_one_out(-finite[:, None], 1.0)[psis.PARETO_K].item()
