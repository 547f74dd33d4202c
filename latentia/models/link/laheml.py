"""The paper's Algorithm 1, LAHEML, as a PyMC step method.

An outcome is the event exactly when a latent e, whose distribution function is the link, is at
most the predictor. Each sweep draws every e, slice-samples log α given them, and then takes
Metropolis steps with the e integrated out. The e are never carried across those steps, so the
sweep leaves the model's own posterior invariant.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pymc as pm
from pymc.blocking import RaveledVars
from pymc.step_methods.arraystep import ArrayStep
from scipy.special import log_expit

from latentia.data.errors import InputError
from latentia.inference.binomial import kernels
from latentia.inference.binomial.curve import LOG_ALPHA, ROUGHNESS, STEP
from latentia.inference.coefficients import LEVEL
from latentia.inference.compiled import CompiledDensity
from latentia.inference.density import GradientDensity
from latentia.inference.engine import ROUNDS, Job, Sample
from latentia.inference.sampling import whitened

if TYPE_CHECKING:
    from latentia.models.link.model import LinkRegression

MAX_TRIALS = 100_000
_TUNE = 100
_ACCEPTANCE = 0.3


def check(model: "LinkRegression", device: str = "cpu") -> None:
    model.require_no_sites("method='laheml'")
    trials = int(model.observed.trials.sum())
    if device != "cpu":
        raise InputError("method='laheml' runs on device='cpu' only.")
    if trials > MAX_TRIALS:
        raise InputError(
            f"method='laheml' draws a latent value for every trial in every sweep, and takes up to "
            f"{MAX_TRIALS:,} trials, not {trials:,}. The default method gives the same posterior."
        )


class Laheml(ArrayStep):
    """For `pm.sample(step=...)`. One draw is several sweeps, more for a larger model."""

    name = "laheml"
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {
        "acceptance_rate": (float, []),
        "lp": (float, []),
    }

    def __new__(cls, regression: "LinkRegression", *_: Any) -> "Laheml":
        return super().__new__(cls, model=regression.pymc)

    def __init__(
        self, regression: "LinkRegression", density: GradientDensity | None = None
    ) -> None:
        check(regression)
        pymc, self.regression = regression.pymc, regression
        values = [pymc.rvs_to_values[variable] for variable in pymc.free_RVs]
        super().__init__(values, [])
        compile_density = functools.partial(CompiledDensity, pymc)
        self.density = density or whitened(pymc, compile_density, regression._guesses())
        self._centre, self._factor = (
            self.density.coordinates.centre,
            self.density.coordinates.factor,
        )
        self._whitening = np.linalg.inv(self._factor)

        pieces = self.density.split(np.arange(self.density.size))
        places = {v.name: piece.ravel() for v, piece in zip(pymc.free_RVs, pieces, strict=True)}
        every = np.arange(self.density.size)
        link = [i for name in (LOG_ALPHA, ROUGHNESS, STEP) for i in places.get(name, ())]
        self._alpha = places[LOG_ALPHA].item() if LOG_ALPHA in places else None
        blocks = [link] * (STEP in places) + [np.setdiff1d(every, link)] + [every] * bool(link)
        self._proposals = [self._proposal(np.asarray(block)) for block in blocks]
        self._sweeps = self.density.size
        if self._alpha is not None:
            self._inspect = self._compile_inspection(pymc, values)
        self.reset_tuning()

    def _proposal(self, block: np.ndarray) -> np.ndarray:
        """Maps normal noise to a step in z that moves one block, with its Laplace covariance."""
        columns = self._whitening[:, block]
        return np.linalg.qr(columns)[0] * 2.38 / np.sqrt(len(block))

    def _compile_inspection(self, pymc: Any, values: list[Any]) -> Callable[[np.ndarray], Any]:
        """From x to the log density of all but the outcomes, log α, the level and the terms."""
        others = [v for v in (*pymc.basic_RVs, *pymc.potentials) if v.name != "outcome"]
        named = {name: pymc[name] for name in (LOG_ALPHA, LEVEL, "beta") if name in pymc.named_vars}
        outputs = [pymc.logp(others), *pymc.replace_rvs_by_values(list(named.values()))]
        function = pm.compile(values, outputs, on_unused_input="ignore", trust_input=True)

        def inspect(x: np.ndarray) -> tuple[float, dict[str, np.ndarray]]:
            logp, *rest = function(*self.density.split(x))
            return logp, {name: value[None] for name, value in zip(named, rest, strict=True)}

        return inspect

    def reset_tuning(self) -> None:
        self.tune, self._tuned, self._log_scales = True, 0, np.zeros(len(self._proposals))

    def _draw_latents(self, point: np.ndarray) -> np.ndarray:
        """Step 1: each trial's e, from the link cut off at its predictor."""
        likelihood, curve = self.regression.likelihood, self.regression.curve
        eta = likelihood.covariates.index(point[0], point[1:-1])
        log_odds = curve.sign * curve.at(eta, kernels.LOG_ODDS, point[-1:])
        counts = np.array([likelihood.events, likelihood.trials - likelihood.events], dtype=int)
        raised, other = (np.repeat(log_odds, n) for n in counts[:: curve.sign])
        below = log_expit(raised) - self.rng.exponential(size=len(raised))
        above = np.log1p(-np.exp(log_expit(-other) - self.rng.exponential(size=len(other))))
        return kernels.power_quantile(np.append(below, above), point[-1], curve.form)

    def _slice_alpha(self, x: np.ndarray) -> np.ndarray:
        """Step 2: log α given the e, by slice sampling within a window placed at random."""
        curve, move = self.regression.curve, np.eye(len(x))[self._alpha]
        latents = self._draw_latents(self.regression.points(self._inspect(x)[1])[0])

        def height(shift: float) -> float:
            logp, values = self._inspect(x + shift * move)
            return logp + curve.at(latents, kernels.LOG_DENSITY, values[LOG_ALPHA]).sum()

        floor, width = (
            height(0.0) - self.rng.exponential(),
            4 * np.linalg.norm(move @ self._factor),
        )
        low = -width * self.rng.random()
        high = low + width
        while np.isfinite(floor) and high - low > 1e-12 * width:
            if height(shift := self.rng.uniform(low, high)) > floor:
                return x + shift * move
            low, high = (shift, high) if shift < 0 else (low, shift)
        return x

    def astep(self, point: RaveledVars, *_: Any) -> tuple[np.ndarray, list[dict[str, float]]]:
        z, accepted = self._whitening @ (point.data - self._centre), 0 * self._log_scales
        for _sweep in range(self._sweeps):
            if self._alpha is not None:
                x = self._slice_alpha(self.density.unwhiten(z))
                z = self._whitening @ (x - self._centre)
            logp = self.density(z)[0]
            for k, proposal in enumerate(self._proposals):
                step = proposal @ self.rng.normal(size=proposal.shape[1])
                candidate = z + np.exp(self._log_scales[k]) * step
                if (new := self.density(candidate)[0]) > logp - self.rng.exponential():
                    z, logp, accepted[k] = candidate, new, accepted[k] + 1 / self._sweeps
        if self.tune:
            self._tuned += 1
            self._log_scales += (accepted - _ACCEPTANCE) / np.sqrt(self._tuned)
        return self.density.unwhiten(z), [{"acceptance_rate": accepted.mean(), "lp": logp}]


def run(regression: "LinkRegression", job: Job[GradientDensity]) -> Sample:
    """Chains are lengthened until they have converged, which `pm.sample` cannot do."""
    density, step = job.density, Laheml(regression, job.density)
    step.rng = np.random.default_rng(job.seed)
    starts = density.unwhiten(step.rng.uniform(-2, 2, (job.chains, density.size)))
    chains: list[list[np.ndarray]] = [[np.append(start, [np.nan] * 2)] for start in starts]

    def extend(stage: str, draws: int) -> None:
        for done in range(draws):
            for chain in chains:
                x, (stats,) = step.astep(RaveledVars(chain[-1][:-2], ()))
                chain.append(np.append(x, [stats["acceptance_rate"], stats["lp"]]))
            job.report(stage, done / draws)

    extend("Tuning", _TUNE)
    step.stop_tuning()
    for attempt in range(ROUNDS if job.more_draws else 1):
        extend("Sampling again" if attempt else "Sampling", job.draws * 2 ** max(0, attempt - 1))
        kept = np.array(chains)[:, 1 + _TUNE :]
        stats = {"acceptance_rate": kept[..., -2], "lp": kept[..., -1]}
        result = job.judge("laheml", kept[..., :-2], stats, rounds=attempt + 1)
        if not result.failed:
            break
    return result
