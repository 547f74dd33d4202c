"""`plan_pools`, and the plan that it returns."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentia.data.errors import InputError, check_count, check_level, listing
from latentia.inference.display import Block, Displayed
from latentia.models.pooled.accuracy import Given
from latentia.models.pooled.outlook import Outlook
from latentia.models.pooled.planning import measures
from latentia.models.pooled.planning.designs import (
    DORFMAN,
    INDIVIDUAL,
    LARGEST_POOL,
    Design,
    every_design,
    named_designs,
)
from latentia.models.pooled.planning.protocols import Screening
from latentia.models.pooled.planning.risk_pools import RiskPools
from latentia.models.pooled.planning.sample_size import sample_sizes, some_sizes, verdict
from latentia.models.pooled.planning.sources import read_outlook, read_share

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plan_pools(
    source: Any,
    *,
    sensitivity: Given | None = None,
    specificity: Given | None = None,
    dilution: float | None = None,
    max_size: int = 32,
    min_sensitivity: float | None = None,
    precision: float | None = None,
    data: Any = None,
    level: float = 0.95,
) -> "Plan":
    """Compare individual, Dorfman, three-stage and array testing, and find the best size of each.

    Args:
        source: a prevalence, each person's risk, or the fit of a `PooledRegression`.
        sensitivity, specificity: a number, `Validated`, or a mapping of these for "pool" and
            "individual". With `dilution`, they override a fit's.
        max_size: the most specimens in one test.
        min_sensitivity: the share of cases that a design must find. By default, dilution may cost
            a design a tenth of its sensitivity.
        precision: the half-width wanted of an interval for the prevalence, for `sample_size`.
        data: the people to be tested, if they are not those of the fit.
    """
    max_size, level = check_count("max_size", max_size, 2, LARGEST_POOL), check_level(level)
    if min_sensitivity is not None:
        min_sensitivity = read_share("min_sensitivity", min_sensitivity, may_be_one=True)
    if precision is not None:
        precision = read_share("precision", precision)
    outlook = read_outlook(source, sensitivity, specificity, dilution, data)
    return Plan(outlook, max_size, min_sensitivity, precision, level)


class Plan(Displayed):
    designs: pd.DataFrame
    """Every design that was considered."""
    table: pd.DataFrame
    """Of each protocol's eligible designs, the one with the fewest tests a person."""
    best: pd.Series
    """The row of `table` with the fewest tests for each case found."""
    sample_size: pd.DataFrame | None
    """By pool size, if a precision was asked for."""

    def __init__(
        self,
        outlook: Outlook,
        max_size: int,
        min_sensitivity: float | None,
        precision: float | None,
        level: float,
    ) -> None:
        self.max_size, self.min_sensitivity = max_size, min_sensitivity
        self.precision, self.level = precision, level
        self.is_uncertain = len(outlook.prevalence) > 1
        self._screening = screening = Screening(outlook)
        # No protocol finds more cases than its last, individual test does.
        alone = outlook.sensitivity[:, 1].mean()
        if alone < measures.sensitivity_floor(alone, min_sensitivity):
            raise InputError(
                f"No design reaches a min_sensitivity of {min_sensitivity:g}: even individual "
                f"testing finds only {alone:.4g} of cases."
            )

        designs = list(every_design(max_size))
        self.designs = measures.design_table(screening, designs, min_sensitivity, level)
        eligible = self.designs["eligible"].to_numpy()
        places = [i for i in measures.cheapest(self.designs, "protocol") if eligible[i]]
        self.table = self.designs.iloc[places].drop(columns="eligible")
        winner = int(self.table["tests_per_case"].argmin())
        self.best = self.table.reset_index().iloc[winner].rename("best")
        self._best_design = designs[places[winner]]
        self.sample_size = (
            sample_sizes(screening, precision, max_size, level) if precision else None
        )

    @cached_property
    def pools(self) -> RiskPools | None:
        """Dorfman pools formed by predicted risk, where people's risks are known."""
        risks = self._screening.outlook.risks
        if risks is None:
            return None
        rivals = self.table[self.table.index.isin([INDIVIDUAL, DORFMAN])]
        random_size = int(rivals["pool_size"].iloc[rivals["tests_per_case"].argmin()])
        return RiskPools(
            self._screening, risks, self.max_size, random_size, self.min_sensitivity, self.level
        )

    def design(
        self,
        protocol: str,
        size: int | None = None,
        subpools: int | Sequence[int] | None = None,
    ) -> pd.DataFrame:
        """One design's figures with their intervals, whether or not it is under the cap.

        `subpools` is their number or their sizes. Without it, the best split is taken.
        """
        named = named_designs(protocol, size, subpools)
        table = measures.design_table(self._screening, named, self.min_sensitivity, self.level)
        return self._figures(named[measures.cheapest(table, "protocol")[0]])

    def _figures(self, design: Design) -> pd.DataFrame:
        screening = self._screening
        figures = measures.measure(screening.rates(design), screening.prevalence, self.level)
        rows = pd.Index(measures.MEASURES, name="quantity")
        table = pd.DataFrame(figures, rows, measures.SUMMARY)
        table.attrs["design"] = str(design)
        return table

    def plot(self) -> "Figure":
        from latentia.models.pooled.planning.plots import overview

        return overview(self)

    def assumptions(self) -> dict[str, str]:
        def stated(draws: np.ndarray) -> str:
            mean, lower, upper = measures.summarise(draws[None], self.level)[0]
            return f"{mean:.4g}" + f" ({lower:.4g} to {upper:.4g})" * bool(lower < upper)

        def by_assay(draws: np.ndarray) -> str:
            pools, singly = map(stated, draws.T)
            return pools if pools == singly else f"{pools} in pools, {singly} singly"

        outlook = self._screening.outlook
        facts = {
            "prevalence": stated(outlook.prevalence),
            "sensitivity": by_assay(outlook.sensitivity),
            "specificity": by_assay(outlook.specificity),
            "dilution": stated(outlook.dilution) if outlook.dilution.any() else "none assumed",
        }
        return facts | ({"intervals": f"{100 * self.level:g}%"} if self.is_uncertain else {})

    @property
    def headline(self) -> str:
        tests, sensitivity = self.best["tests_per_person"], self.best["sensitivity"]
        if self._best_design.protocol == INDIVIDUAL:
            return "Best: individual testing. No eligible pooling needs fewer tests a case found."
        return (
            f"Best: {self._best_design}, with {tests:.3g} tests a person. It finds "
            f"{sensitivity:.1%} of cases, and individual testing "
            f"{self.table.at[INDIVIDUAL, 'sensitivity']:.1%}."
        )

    @property
    def notes(self) -> list[str]:
        """What limited the choice."""
        notes = []
        if barred := int((~self.designs["eligible"]).sum()):
            why = (
                f"lose over {measures.DILUTION_LOSS:.0%} of their sensitivity to dilution"
                if self.min_sensitivity is None
                else f"find under {100 * self.min_sensitivity:g}% of cases"
            )
            lost = self.designs.index.unique().difference(self.table.index, sort=False)
            among = f", with all those of {listing(lost)}" * bool(len(lost))
            notes.append(
                f"Left out: the {barred:,} of {len(self.designs):,} designs that {why}{among}."
            )
        if self.best["pool_size"] == self.max_size:
            notes.append(
                f"The best size is the cap of {self.max_size}; larger pools may save more."
            )
        return notes

    def _blocks_shown(self) -> list[Block]:
        blocks: list[Block] = [
            f"Plan for pools of up to {self.max_size}",
            self.assumptions(),
            " ",
            self.table[["pool_size", "subpools", *measures.MEASURES]],
            f"\n{self.headline}",
            *self.notes,
        ]
        if self.is_uncertain:
            blocks.append(self._figures(self._best_design))
        if self.pools is not None:
            blocks += [f"\n{self.pools.headline}", self.pools.shown]
        if self.sample_size is not None:
            blocks += [f"\n{self.sample_size_verdict}", some_sizes(self.sample_size)]
        return blocks

    @property
    def sample_size_verdict(self) -> str | None:
        if self.sample_size is None or self.precision is None:
            return None
        return verdict(self.sample_size, self.precision, self.level)
