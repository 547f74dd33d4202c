"""What an engine is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd
import xarray as xr

from latentia.inference.convergence import convergence_findings
from latentia.inference.density import Density
from latentia.inference.progress import Report

ROUNDS = 4
"""The most times that an engine samples before it gives up."""


@dataclass(frozen=True)
class Sample:
    engine: str
    idata: xr.DataTree
    measures: pd.DataFrame

    @property
    def failed(self) -> set[str]:
        """The names of the checks that it fails."""
        findings = convergence_findings(self.measures, self.idata["sample_stats"])
        return {finding.check for finding in findings}


@dataclass(frozen=True)
class Job[D: Density]:
    density: D
    """Whitened at the mode."""
    judge: Callable[..., Sample]
    """Takes the engine's name, its unconstrained draws, their statistics, and facts to record."""
    report: Report
    draws: int
    more_draws: bool
    """Whether chains may be longer than `draws`."""
    chains: int
    seed: int
