"""Whether outcomes simulated from a model look like the real ones."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from latentia.inference.evidence import Check, Evidence
from latentia.inference.findings import Finding
from latentia.inference.parametric import Values, draw_count, pick

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Source = Literal["prior", "posterior", "estimate"]

REPLICATES = 200
MOST_OBSERVATIONS = 30_000
"""Larger data are checked on a sample. A misfit that needs more rows to show hardly matters."""
_CLEAR = 4.0
_LEAST_RATIO = 1.2
_OFF_AVERAGE = (
    "The model is off on average, and so are its predictions.",
    "Check that it has an intercept, and that any priors you gave suit the data.",
)


@dataclass(frozen=True)
class Outcome:
    """One check's statistic, in the data and in the replicates."""

    check: Check
    source: Source
    observed: float
    replicated: np.ndarray
    is_misfit: bool
    """Whether it is the root mean square of groups' standardised totals, of which 1 is usual."""

    @property
    def distance(self) -> float:
        """From the replicates, in their standard deviations."""
        spread = np.hypot(self.replicated.std(), 0.01 if self.is_misfit else self.check.grain)
        gap = self.observed - self.replicated.mean()
        return float((gap if self.is_misfit else abs(gap)) / max(spread, 1e-300))

    @property
    def fails(self) -> bool:
        is_outside = not self.replicated.min() <= self.observed <= self.replicated.max()
        is_large = not self.is_misfit or self.observed > _LEAST_RATIO * self.replicated.mean()
        return is_outside and is_large and self.distance > _CLEAR

    @property
    def name(self) -> str:
        return f"misfit in {self.check.name}" if self.is_misfit else self.check.name

    def finding(self) -> Finding:
        check, (low, high) = self.check, np.quantile(self.replicated, [0.025, 0.975])
        gap = f"{self.observed:.3g} in the data, and {low:.3g} to {high:.3g} in simulations"
        if self.source == "prior":
            message = (
                f"The priors all but rule out these data: {check.name} is {gap} from the priors. "
                "They will pull the answer away from the data."
            )
            advice = "Check the units of the priors that you gave, or widen them."
            return Finding("prior_predictive", "note", message, advice)
        if self.is_misfit:
            gap = f"the gaps are {self.observed / self.replicated.mean():.1f} times those of chance"
        effect, advice = (check.effect, check.advice) if check.effect else _OFF_AVERAGE
        message = f"The model does not reproduce {check.name}: {gap}. {effect}"
        return Finding("posterior_predictive", check.severity, message, advice)


def _outcome(check: Check, source: Source, observed: np.ndarray, others: np.ndarray) -> Outcome:
    every = np.concatenate([observed, others], dtype=float)
    if is_misfit := every.ndim > 1:
        variance = every.var(axis=0) + check.grain**2 + 1e-300
        every = np.sqrt(((every - every.mean(axis=0)) ** 2 / variance).mean(axis=1))
    return Outcome(check, source, float(every[0]), every[1:], is_misfit)


def run(evidence: Evidence, values: Values, source: Source) -> list[Outcome]:
    """The priors are asked only about the overall level, since they say nothing of patterns."""
    values = pick(values, np.linspace(0, draw_count(values) - 1, REPLICATES).astype(int))
    observed, replicated = evidence.observed, evidence.draw(values, np.random.default_rng(0))
    # Checks add up observations, which is quickest with each one's draws side by side.
    replicated = {
        name: np.asfortranarray(x, float) if x.ndim == 2 else x for name, x in replicated.items()
    }
    worst: dict[str, Outcome] = {}
    for check in (*evidence.levels(), *(() if source == "prior" else evidence.patterns(values))):
        outcome = _outcome(check, source, check.measure(observed), check.measure(replicated))
        family = check.family or check.name
        worst[family] = max(
            worst.get(family, outcome), outcome, key=lambda x: (x.fails, x.distance)
        )
    return list(worst.values())


def table(outcomes: tuple[Outcome, ...]) -> pd.DataFrame:
    rows = [(x.observed, *np.quantile(x.replicated, [0.025, 0.975]), not x.fails) for x in outcomes]
    index = pd.MultiIndex.from_tuples(
        [(x.source, x.name) for x in outcomes], names=["simulated from", "statistic"]
    )
    return pd.DataFrame(rows, index, ["observed", "2.5%", "97.5%", "ok"])


def plot(outcomes: tuple[Outcome, ...]) -> "Figure":
    import textwrap

    from latentia.inference import figures

    with figures.panels(len(outcomes), 2.2) as (figure, panels):
        for axes, outcome in zip(panels, outcomes, strict=True):
            colour = "#b5bdc4" if outcome.source == "prior" else figures.shade(0.5)
            bins = min(20, len(np.unique(outcome.replicated)))
            label = f"simulated from the {outcome.source}"
            axes.hist(outcome.replicated, bins, color=colour, histtype="stepfilled", label=label)
            axes.axvline(outcome.observed, color=figures.COLOURS[1], label="the data")
            name = outcome.name.removeprefix("the ")
            axes.set_title(textwrap.fill(name[0].upper() + name[1:], 36), fontsize=9.5)
            axes.locator_params(axis="x", nbins=4)
            axes.yaxis.set_visible(False)
            axes.spines["left"].set_visible(False)
        figures.shared_legend(figure)
    return figure
