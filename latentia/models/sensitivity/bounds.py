"""Bounds on each quantity, as arrays by quantity, Λ, δ and end (min, max)."""

import abc
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

QUANTITIES = ("mu1", "mu0", "ate", "att", "ratio")
ENDS = ("min", "max")
AXES = ("quantity", "Lambda", "delta", "bound")
OUTWARDS = np.array([-1, 1])
# A mean under this share of the outcome's is 0 but for the solvers' tolerances.
_NEGLIGIBLE = 1e-4


def contrasts(parts: np.ndarray, with_ratio: bool) -> np.ndarray:
    """From a last axis of six parts to a first axis of quantities and a last of ends.

    The parts are the ends of mu1, those of mu0, the mean outcome and the share treated. One
    distribution attains an end of mu1 with the opposite end of mu0, so contrasts are sharp.
    """
    mu1, mu0, mean, share = parts[..., :2], parts[..., 2:4], parts[..., 4:5], parts[..., 5:]
    opposite = mu0[..., ::-1]
    quantities = [mu1, mu0, mu1 - opposite, (mean - opposite) / share]
    if with_ratio:
        with np.errstate(divide="ignore", invalid="ignore"):
            quantities.append(
                np.where(opposite.real > _NEGLIGIBLE * mean.real, mu1 / opposite, np.nan)
            )
    return np.array(quantities)


def spread_flags(flags: np.ndarray, with_ratio: bool) -> np.ndarray:
    """From a flag on each end of mu1 and mu0 to one on each quantity that rests on it."""
    mu1, mu0 = flags[..., :2], flags[..., 2:4]
    either = mu1 | mu0[..., ::-1]
    return np.array([mu1, mu0, either, mu0[..., ::-1], *[either] * with_ratio])


class Bounds(abc.ABC):
    thin: np.ndarray
    """Where too few rows lie beyond the quantile for the method's interval to hold."""
    declines: bool = True
    """Whether it then gives none."""

    @property
    @abc.abstractmethod
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The estimates and their standard errors."""

    @property
    def middle(self) -> np.ndarray:
        """An estimate that a long tail does not move."""
        return self.moments[0]

    @abc.abstractmethod
    def _limits(self, level: float) -> np.ndarray: ...

    def table(self, level: float) -> np.ndarray:
        """Estimate, se, lower and upper, along a last axis."""
        table = np.stack([*self.moments, *self._limits(level)], axis=-1)
        table[self.thin & self.declines, 1:] = np.nan
        return table


@dataclass(frozen=True)
class Draws(Bounds):
    draws: np.ndarray
    """With a leading axis of draws."""
    thin: np.ndarray

    @property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.draws.mean(axis=0), self.draws.std(axis=0, ddof=1)

    @property
    def middle(self) -> np.ndarray:
        return np.median(self.draws, axis=0)

    def _limits(self, level: float) -> np.ndarray:
        return np.quantile(self.draws, [(1 - level) / 2, (1 + level) / 2], axis=0)


@dataclass(frozen=True)
class Wald(Bounds):
    estimate: np.ndarray
    se: np.ndarray
    jump_down: np.ndarray
    jump_up: np.ndarray
    """How much the variance grows for each unit that the true bound lies that way."""
    thin: np.ndarray
    degrees_of_freedom: float
    declines: bool

    @property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.estimate, self.se

    def _limits(self, level: float) -> np.ndarray:
        """Each limit solves (limit − estimate)² = z² (se² + jump |limit − estimate|)."""
        z = stdtrit(self.degrees_of_freedom, (1 + level) / 2)
        lean = z**2 * np.array([self.jump_down, self.jump_up]) / 2
        moves = ((lean + np.hypot(lean, z * self.se)).T * OUTWARDS).T
        limits = self.estimate + moves
        if self.declines and len(self.estimate) == len(QUANTITIES):
            # The paper's interval for a ratio is symmetric, and with few events reaches below 0.
            ratio = self.estimate[-1]
            with np.errstate(all="ignore"):
                limits[:, -1] = np.where(
                    ratio > 0, ratio * np.exp(moves[:, -1] / ratio), limits[:, -1]
                )
        return limits
