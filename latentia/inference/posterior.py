"""A fit that is a set of posterior draws."""

import functools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from latentia.data.errors import check_level, counted
from latentia.inference import convergence
from latentia.inference.findings import Finding
from latentia.inference.fit import Fit, Quantity, Transform, Values

if TYPE_CHECKING:
    import xarray as xr


class PosteriorFit(Fit):
    kind = "posterior"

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
        return "posterior"

    @functools.cached_property
    def convergence(self) -> pd.DataFrame:
        """R-hat and the bulk and tail effective sample sizes of every parameter."""
        return convergence.measure(self.idata["posterior"])

    def values(self) -> Values:
        return {
            str(name): variable.to_numpy().reshape(-1, *variable.shape[2:])
            for name, variable in self.idata["posterior"].data_vars.items()
        }

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The posterior mean, standard deviation and equal-tailed interval of each term."""
        return self.summarise(self.summary_variable, level).rename_axis("term")

    def summarise(self, name: str, level: float) -> pd.DataFrame:
        tails = [(1 - check_level(level)) / 2, (1 + level) / 2]
        columns = ["estimate", "se", "lower", "upper", "ess_bulk", "r_hat"]
        if (draws := self.values().get(name)) is None:
            return pd.DataFrame(columns=columns, dtype=float)
        measures = self.convergence.xs(name)
        numbers = [
            draws.mean(axis=0),
            draws.std(axis=0, ddof=1),
            *np.quantile(draws, tails, axis=0),
        ]
        numbers += [measures["ess_bulk"], measures["r_hat"]]
        return pd.DataFrame(np.transpose(numbers), index=measures.index, columns=columns)

    def _interval(
        self, quantity: Quantity, rows: int, level: float, transform: Transform
    ) -> Iterator[np.ndarray]:
        values = self.values()
        count = len(next(iter(values.values())))
        places = np.rint(np.array([1 - level, 1 + level]) / 2 * (count - 1)).astype(int)
        for block in self._blocks(rows, count):
            # Sorting is vectorised, and beats a partial sort at these sizes.
            draws = np.sort(transform(np.ascontiguousarray(quantity(values, block).T)), axis=1)
            yield np.column_stack([draws.mean(axis=1), draws[:, places]])

    def checked(self) -> str:
        stats, measures = self.idata["sample_stats"], self.convergence
        if "diverging" in stats:
            own = counted(int(stats["diverging"].sum()), "divergence")
        else:
            own = f"Pareto k {stats.attrs['pareto_k']:.2f}"
        ess = measures[["ess_bulk", "ess_tail"]].min(axis=None)
        return (
            f"{counted(stats.sizes['chain'], 'chain')} of {stats.sizes['draw']:,} draws: largest "
            f"R-hat {measures['r_hat'].max():.3f}, fewest effective draws {ess:,.0f}, {own}."
        )

    def _engine_findings(self) -> list[Finding]:
        return convergence.convergence_findings(self.convergence, self.idata["sample_stats"])

    def _to_tree(self) -> "xr.DataTree":
        return self.idata.copy()

    @classmethod
    def _from_tree(cls, model: Any, run: Mapping[str, Any], tree: "xr.DataTree") -> Self:
        return cls(model, run, tree)
