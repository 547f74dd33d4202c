"""A fit that is a point estimate with a covariance."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from latentia.data.errors import check_level, counted, listing
from latentia.inference.findings import Finding
from latentia.inference.fit import Fit, Quantity, Transform, Values

if TYPE_CHECKING:
    import xarray as xr

# f(x + ih) has h f'(x) as its imaginary part, with no rounding error however small h is.
COMPLEX_STEP = 1e-30


@dataclass(frozen=True)
class Estimate:
    values: dict[str, np.ndarray]
    """Each parameter's estimate."""
    errors: dict[str, np.ndarray]
    """Each parameter's move along a set of independent errors of variance 1, which come first."""
    labels: dict[str, list[str]]
    """The names of the elements of each vector parameter."""
    log_likelihood: float
    free_parameters: int
    converged: bool
    unbounded: list[str]
    """The terms that have no finite estimate."""


class ClassicalFit(Fit):
    kind = "classical"

    def __init__(self, model: Any, run: Mapping[str, Any], estimate: Estimate) -> None:
        super().__init__(model, run)
        self.estimate = estimate

    @property
    def label(self) -> str:
        return {"mle": "maximum likelihood", "em": "EM"}.get(self.method, self.method)

    @property
    def log_likelihood(self) -> float:
        return self.estimate.log_likelihood

    @property
    def aic(self) -> float:
        return 2 * (self.estimate.free_parameters - self.log_likelihood)

    def values(self) -> Values:
        return {name: value[None] for name, value in self.estimate.values.items()}

    def covariance(self) -> pd.DataFrame:
        """The covariance of the terms' estimates."""
        summary = self.summary()
        errors = self.estimate.errors.get(self.summary_variable, np.empty((0, 0)))
        errors = np.where(summary["se"].isna(), np.nan, errors)
        return pd.DataFrame(errors.T @ errors, index=summary.index, columns=summary.index)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Each term's estimate, standard error, Wald interval and two-sided p-value."""
        table = self.summarise(self.summary_variable, level).rename_axis("term")
        table["p_value"] = 2 * ndtr(-abs(table["estimate"] / table["se"]))
        table.loc[table.index.isin(self.estimate.unbounded)] = np.nan
        return table

    def summarise(self, name: str, level: float) -> pd.DataFrame:
        z = ndtri((1 + check_level(level)) / 2)
        value = self.estimate.values.get(name, np.empty(0))
        se = np.linalg.norm(self.estimate.errors.get(name, np.empty((0, 0))), axis=0)
        table = {"estimate": value, "se": se, "lower": value - z * se, "upper": value + z * se}
        return pd.DataFrame(table, index=self.estimate.labels.get(name, []))

    def _interval(
        self, quantity: Quantity, rows: int, level: float, transform: Transform
    ) -> Iterator[np.ndarray]:
        values, errors = self.values(), self.estimate.errors
        moved = {name: value + 1j * COMPLEX_STEP * errors[name] for name, value in values.items()}
        z = ndtri((1 + level) / 2)
        for block in self._blocks(rows, self.estimate.free_parameters):
            centre = quantity(values, block)[0]
            se = np.linalg.norm(quantity(moved, block).imag / COMPLEX_STEP, axis=0)
            yield transform(np.column_stack([centre, centre - z * se, centre + z * se]))

    def checked(self) -> str:
        parameters = counted(self.estimate.free_parameters, "parameter")
        return f"Log-likelihood {self.log_likelihood:.4f}, with {parameters}."

    def _engine_findings(self) -> list[Finding]:
        if self.estimate.unbounded:
            message = (
                f"No finite estimate exists for {listing(self.estimate.unbounded)}: the likelihood "
                "keeps rising or stays level however far out it goes, as when a group has no more "
                "positives, or negatives, than error alone would give."
            )
            advice = (
                "Merge sparse levels, drop the term, or use the posterior with a prior you trust."
            )
            return [Finding("separation", "problem", message, advice)]
        if not self.estimate.converged:
            message = "The search stopped short of the maximum, so the estimates may be wrong."
            return [
                Finding("optimum", "problem", message, "Simplify the model, or use the posterior.")
            ]
        return []

    def _to_tree(self) -> "xr.DataTree":
        import xarray as xr

        facts = vars(self.estimate).copy()
        values, errors = facts.pop("values"), facts.pop("errors")
        dims = {name: [f"{name}_dim"] * value.ndim for name, value in values.items()}
        estimate = {name: (dims[name], value) for name, value in values.items()}
        moves = {name: (["error", *dims[name]], error) for name, error in errors.items()}
        attrs = {"facts": json.dumps(facts)}
        groups = {"estimate": xr.Dataset(estimate, attrs=attrs), "errors": xr.Dataset(moves)}
        return xr.DataTree.from_dict(groups)

    @classmethod
    def _from_tree(cls, model: Any, run: Mapping[str, Any], tree: "xr.DataTree") -> Self:
        values, errors = (
            {str(name): variable.to_numpy() for name, variable in tree[group].data_vars.items()}
            for group in ("estimate", "errors")
        )
        return cls(
            model, run, Estimate(values, errors, **json.loads(tree["estimate"].attrs["facts"]))
        )
