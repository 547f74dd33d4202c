"""A fit that is a set of posterior draws."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from latentia.data.errors import InputError, check_level
from latentia.inference import convergence, crossvalidation
from latentia.inference.evidence import Scored
from latentia.inference.findings import Finding
from latentia.inference.parametric import ParametricFit, Quantity, Transform, Values, draw_count
from latentia.numerics.threads import in_threads

if TYPE_CHECKING:
    import xarray as xr


def draws_of(posterior: Any) -> Values:
    return {
        str(name): variable.to_numpy().reshape(
            variable.shape[0] * variable.shape[1], *variable.shape[2:]
        )
        for name, variable in posterior.data_vars.items()
    }


def describe(draws: np.ndarray, level: float) -> pd.DataFrame:
    lower, upper = np.quantile(draws, [(1 - check_level(level)) / 2, (1 + level) / 2], axis=0)
    estimate, se = draws.mean(axis=0), draws.std(axis=0, ddof=1)
    return pd.DataFrame({"estimate": estimate, "se": se, "lower": lower, "upper": upper})


class PosteriorFit(ParametricFit):
    kind = "posterior"
    numbers_a_block = 2**19
    pymc: Any = None
    """The edited model that was sampled, if one was. A saved fit does not keep it."""

    def __init__(
        self,
        model: Any,
        run: Mapping[str, Any],
        idata: "xr.DataTree",
        measures: pd.DataFrame | None = None,
    ) -> None:
        super().__init__(model, run)
        self.idata = idata
        """The draws and the sampler's statistics, as ArviZ reads them."""
        if measures is not None:
            self.convergence = measures

    @property
    def label(self) -> str:
        return "edited posterior" if self.is_edited else "posterior"

    @property
    def is_edited(self) -> bool:
        return "edited" in self.run

    @functools.cached_property
    def follows_pymc(self) -> bool:
        """Whether the draws are of the PyMC model's parameters. Those of a bootstrap may not be."""
        is_independent = convergence.INDEPENDENT in self.idata["sample_stats"].attrs
        return not is_independent or not self.model.is_model_free

    def require_pymc(self, what: str) -> None:
        if not self.follows_pymc:
            raise InputError(
                f"This posterior is a Bayesian bootstrap with no model, so it has no {what}."
            )

    @property
    def scored(self) -> Scored:
        self.require_pymc("likelihood and no LOO")
        return self.model.evidence

    def to_arviz(
        self,
        groups: Iterable[str] | None = None,
        *,
        draws: int | None = None,
        seed: int | None = None,
    ) -> "xr.DataTree":
        """A copy of `idata` with the observed data and more groups.

        The groups are "log_likelihood" and "log_prior" (by default, where the fit has them),
        "posterior_predictive", "prior" and "prior_predictive". `draws` thins each chain to that
        many. `seed` is the fit's unless given.
        """
        from latentia.inference.groups import assemble

        usual = ["log_likelihood", "log_prior"] * self.follows_pymc
        return assemble(self, usual if groups is None else groups, draws, seed)

    def posterior_predictive(
        self, draws: int | None = None, *, seed: int | None = None
    ) -> "xr.DataTree":
        """`to_arviz` with replicated outcomes."""
        return self.to_arviz(["posterior_predictive"], draws=draws, seed=seed)

    def loo(self) -> Any:
        """PSIS leave-one-out cross-validation as `az.loo` gives it, over blocks of units."""
        return crossvalidation.as_elpd(self, self._left_out)

    @functools.cached_property
    def _left_out(self) -> np.ndarray:
        return crossvalidation.leave_one_out(self, np.arange(self.scored.count))

    def pareto_k(self) -> np.ndarray:
        """That of each unit. In large data, NaN for those too light to sway the posterior."""
        return crossvalidation.screened_pareto_k(self)

    @functools.cached_property
    def convergence(self) -> pd.DataFrame:
        """R-hat and the bulk and tail effective sample sizes of every parameter."""
        is_independent = convergence.INDEPENDENT in self.idata["sample_stats"].attrs
        return convergence.measure(self.idata["posterior"], is_independent)

    def values(self) -> Values:
        return draws_of(self.idata["posterior"])

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The posterior mean, standard deviation and equal-tailed interval of each term."""
        return self.summarise(self.summary_variable, level).rename_axis("term")

    def summarise(self, name: str, level: float) -> pd.DataFrame:
        if (draws := self.values().get(name)) is None:
            return describe(np.empty((2, 0)), level).assign(ess_bulk=np.nan, r_hat=np.nan)
        measures = self.convergence.xs(name)[["ess_bulk", "r_hat"]]
        return pd.concat([describe(draws, level).set_axis(measures.index), measures], axis=1)

    def derive(self, function: Callable[[Values], np.ndarray], level: float) -> pd.DataFrame:
        return describe(function(self.values()), level)

    def _pointwise(
        self, quantity: Quantity, rows: int, level: float, transform: Transform
    ) -> Iterator[np.ndarray]:
        values = self.values()
        count = draw_count(values)
        low, high = np.rint(np.array([1 - level, 1 + level]) / 2 * (count - 1)).astype(int)

        def work(block: slice) -> np.ndarray:
            draws = np.array(quantity(values, block).T, order="C")
            means = transform(draws).mean(axis=1)
            # NumPy vectorises a partition at one place, but not at two.
            draws.partition(low, axis=1)
            lower = draws[:, low].copy()
            draws[:, low:].partition(high - low, axis=1)
            return np.column_stack([means, transform(np.column_stack([lower, draws[:, high]]))])

        return in_threads(work, self._blocks(rows, count))

    def checked(self) -> str:
        return convergence.checked(self.convergence, self.idata["sample_stats"])

    def _engine_findings(self) -> list[Finding]:
        findings = convergence.convergence_findings(self.convergence, self.idata["sample_stats"])
        if self.run.get("unverified"):
            message = "The draws came with no log density, so they may be of another model or data."
            findings.append(Finding("imported", "note", message, "Keep their sample_stats."))
        if self.run.get("device") == "cpu":
            advice = "Install JAX's build for your GPU, or use device='cpu', which is faster."
            findings.append(
                Finding("device", "note", "JAX found no GPU, and ran on the CPU.", advice)
            )
        return findings

    def _to_tree(self) -> "xr.DataTree":
        return self.idata.copy()

    @classmethod
    def _from_tree(cls, model: Any, run: Mapping[str, Any], tree: "xr.DataTree") -> Self:
        return cls(model, run, tree)
