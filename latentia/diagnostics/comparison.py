"""Fits side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from latentia.data.errors import InputError, listing
from latentia.diagnostics.diagnosis import diagnose, require_fits
from latentia.inference.fit import Fit, as_text, name_fits

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Comparison:
    estimates: pd.DataFrame
    """By term and fit. `shift` is the distance from the first fit, in its standard errors."""
    fits: pd.DataFrame
    """By fit: whether its checks passed, and the seconds it took."""
    level: float
    notes: tuple[str, ...]
    shown: pd.DataFrame
    """The rows of `estimates` that are printed and plotted."""

    def plot(self) -> "Figure":
        """A forest plot."""
        from latentia.inference import figures

        by_fit = self.shown.groupby("fit", sort=False)
        tables = {str(name): table.droplevel("fit") for name, table in by_fit}
        with figures.figure(7, figures.forest_height(0.7 * len(self.shown) + 1)) as figure:
            figures.draw_forest(figure.add_subplot(), tables, self.level)
        return figure

    @property
    def heading(self) -> str:
        return f"Estimates, with {100 * self.level:g}% intervals"

    def __repr__(self) -> str:
        return "\n".join([self.heading, as_text(self.shown), "", as_text(self.fits), *self.notes])


def compare(*fits: Fit, level: float = 0.95, names: Sequence[str] | None = None) -> Comparison:
    """Set the estimates of two or more fits side by side."""
    require_fits("compare", fits, least=2)
    named = name_fits(fits, names)
    scales = {name: fit.model.scale for name, fit in named.items()}
    tables = {
        name: fit.summary(level)[["estimate", "se", "lower", "upper"]]
        for name, fit in named.items()
    }
    first = next(iter(tables.values()))
    if any(table.index.names != first.index.names for table in tables.values()):
        titles = listing(dict.fromkeys(fit.model.title for fit in fits))
        raise InputError(f"These methods estimate different kinds of thing: {titles}.")
    for name, table in tables.items():
        base = first.reindex(table.index)
        shift = (table["estimate"] - base["estimate"]) / base["se"]
        table["shift"] = shift if scales[name] == fits[0].model.scale else float("nan")

    stacked = pd.concat(tables, names=["fit"])
    stacked = stacked.reorder_levels([*range(1, stacked.index.nlevels), 0])
    order = pd.factorize(stacked.index.droplevel("fit"))[0].argsort(kind="stable")
    runs = {name: {"ok": diagnose(fit).ok, "seconds": fit.seconds} for name, fit in named.items()}
    notes = []
    if len(set(scales.values())) > 1:
        each = "; ".join(f"{name}: {scale}" for name, scale in scales.items())
        notes.append(
            f"These estimates are on different scales, so compare their signs only ({each})."
        )
    overview = pd.DataFrame.from_dict(runs, orient="index").rename_axis("fit")
    estimates, brief = stacked.iloc[order], {row for fit in fits for row in fit.brief(level).index}
    shown = estimates[[row in brief for row in estimates.index.droplevel("fit")]]
    return Comparison(estimates, overview, level, tuple(notes), shown)
