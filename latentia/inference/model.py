"""What every method's model does."""

import abc
import importlib.util
import secrets
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from latentia.data.errors import InputError, check_choice, check_count
from latentia.inference.findings import Finding, FitWarning
from latentia.inference.fit import Fit
from latentia.inference.posterior import PosteriorFit
from latentia.inference.priors import Prior
from latentia.inference.sampled import COSTLY, Sampled
from latentia.numerics.threads import one_blas_thread

MAX_DRAWS = 100_000
MAX_CHAINS = 64
# Chains and first draws, by the cost that they are used below. Each chain pays for its own tuning.
_EFFORTS = {COSTLY: (4, 1000), 7 * COSTLY: (4, 500), float("inf"): (2, 650)}


class Simulation(NamedTuple):
    data: pd.DataFrame
    model: Any
    truth: pd.Series
    """The true values, under the names that `summary()` uses."""


def resolve_seed(seed: int | None) -> int:
    """The seed given, or a fresh one that the fit can record."""
    return secrets.randbits(32) if seed is None else check_count("seed", seed, 0, 2**63 - 1)


def generator(seed: int | None) -> np.random.Generator:
    return np.random.default_rng(resolve_seed(seed))


class Model[P: PosteriorFit, C: Fit](Sampled):
    """A method declared on checked data. Nothing is fitted or compiled until it is asked for."""

    title: ClassVar[str]
    classical_methods: ClassVar[tuple[str, ...]]
    """The twin's methods, the default first."""
    resampling_methods: ClassVar[tuple[str, ...]] = ()
    """Those of them that draw random numbers."""
    posterior_methods: ClassVar[tuple[str, ...]] = ("auto", "nuts", "laplace")
    devices: ClassVar[tuple[str, ...]] = ("cpu",)
    posterior_type: type[P]
    classical_type: Callable[..., C]

    arguments: dict[str, Any]
    """With `tables`, all that is needed to declare the model again, as JSON can hold it."""
    tables: dict[str, pd.DataFrame]
    priors: dict[str, Prior]

    @property
    @abc.abstractmethod
    def scale(self) -> str:
        """The scale of the summary's estimates. Those on different scales do not compare."""

    @abc.abstractmethod
    def describe(self) -> dict[str, str]:
        """The model and its data in a few labelled lines, with no individual's values."""

    @abc.abstractmethod
    def _estimate(self, method: str, seed: int | None, **options: Any) -> Any:
        """What `classical_type` is made from."""

    def _default_classical_method(self) -> str:
        return self.classical_methods[0]

    def data_findings(self) -> list[Finding]:
        """What was done to the data that every fit should mention."""
        return []

    @classmethod
    def restore(cls, arguments: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]) -> Self:
        return cls(**arguments, **tables)

    def fit(
        self,
        *,
        seed: int | None = None,
        draws: int | None = None,
        chains: int | None = None,
        method: str = "auto",
        device: str = "cpu",
        progress: bool | None = None,
    ) -> P:
        """Sample the posterior until it has converged, or warn that it has not.

        `method="auto"` is NUTS, except that large data first try "laplace", the Laplace
        approximation with importance correction, and keep it only if its checks pass.
        Giving `draws` fixes the number in each chain. `progress=None` shows a bar in a terminal
        or a notebook.
        """
        if method in self.classical_methods:
            raise InputError(f"method={method!r} is a twin's. Use fit_classical(), or --classical.")
        check_choice("method", method, self.posterior_methods)
        check_choice("device", device, self.devices)
        if device == "gpu" and not importlib.util.find_spec("jax"):
            raise InputError("device='gpu' needs JAX. Install it with: pip install 'latentia[gpu]'")
        seed, cost = resolve_seed(seed), self._gradient_cost()
        usual_chains, first = next(effort for limit, effort in _EFFORTS.items() if cost < limit)
        settings = {
            "draws": first if draws is None else check_count("draws", draws, 8, MAX_DRAWS),
            "more_draws": draws is None,
            "chains": check_count(
                "chains", usual_chains if chains is None else chains, 1, MAX_CHAINS
            ),
            "seed": seed,
        }

        from latentia.inference.progress import progress_bar

        with progress_bar(progress) as report, one_blas_thread():
            importlib.import_module("latentia.inference.sampling")  # not part of the fit's time

            began = time.perf_counter()
            result = self._sample(method, device, report, **settings)
        run = {"method": result.engine, "seed": seed, "seconds": time.perf_counter() - began}
        if device == "gpu":
            from latentia.inference.accelerated import platform

            run["device"] = platform()
        return announce(self.posterior_type(self, run, result.idata, result.measures))

    def fit_classical(self, *, method: str | None = None, seed: int | None = None) -> C:
        """Fit the frequentist twin. `seed` matters only to methods that resample."""
        return announce(self._fit_classical_quietly(method, seed))

    def _fit_classical_quietly(
        self, method: str | None = None, seed: int | None = None, **options: Any
    ) -> C:
        method = check_choice(
            "method", method or self._default_classical_method(), self.classical_methods
        )
        seed = resolve_seed(seed) if method in self.resampling_methods else None
        began = time.perf_counter()
        with one_blas_thread():
            estimate = self._estimate(method, seed, **options)
        run = {"method": method, "seed": seed, "seconds": time.perf_counter() - began}
        return self.classical_type(self, run, estimate)

    def __repr__(self) -> str:
        facts = self.describe()
        width = max(map(len, [*facts, *self.priors]))
        lines = [f"  {label:{width}}  {text}" for label, text in facts.items()]
        priors = [f"  {name:{width}}  {prior}" for name, prior in self.priors.items()]
        return "\n".join([self.title, *lines, "Priors", *priors])


def announce[F: Fit](fit: F) -> F:
    for finding in fit.findings:
        if finding.severity == "problem":
            warnings.warn(f"{finding.message} {finding.advice}", FitWarning, stacklevel=3)
    return fit
