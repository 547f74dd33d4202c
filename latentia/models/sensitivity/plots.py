"""Pictures of a sensitivity analysis."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from latentia.data.errors import InputError
from latentia.inference import figures
from latentia.models.sensitivity.grid import label, labels
from latentia.models.sensitivity.results import NULLS

if TYPE_CHECKING:
    from latentia.models.sensitivity.results import SensitivityFit

_NAMES = {
    "mu1": "Mean if all were treated",
    "mu0": "Mean if none were treated",
    "ate": "Average treatment effect",
    "att": "Average effect on the treated",
    "ratio": "Ratio of means",
}
_LAMBDA = "Λ: the most that a hidden confounder changes the odds of treatment"
_MOST_BANDS = 5


def against_lambda(fit: "SensitivityFit", level: float, quantity: str) -> Figure:
    grid = fit.model.grid
    table = fit.declared.table(level)[fit.model.quantities.index(quantity)]
    names = labels(grid.lambdas)
    is_curve = len(names) > 1 and isinstance(names[0], float)
    x = np.array(names if is_curve else range(len(names)), dtype=float)
    shown = np.unique(np.linspace(0, len(grid.deltas) - 1, _MOST_BANDS).round().astype(int))[::-1]
    with figures.figure(8.5, 4.4) as figure:
        axes: Any = figure.add_subplot()
        interval = f"{figures.percent(level)} interval"
        for rank, j in enumerate(shown):
            low, high, name = (
                table[:, j, 0],
                table[:, j, 1],
                f"{grid.symbol} = {label(grid.deltas[j])}",
            )
            colour = figures.shade(0.25 + 0.75 * rank / max(len(shown) - 1, 2))
            if is_curve:
                axes.fill_between(x, low[:, 0], high[:, 0], color=colour, lw=0, label=name)
                style = {"color": figures.COLOURS[1], "label": f"{interval},\n{name}"}
                axes.plot(
                    np.r_[x, np.nan, x], np.r_[low[:, 2], np.nan, high[:, 3]], "--", **style
                ) if not rank else None
            else:
                place = x + 0.7 * ((len(shown) - 1) / 2 - rank) / len(shown)
                axes.vlines(
                    place,
                    low[:, 2],
                    high[:, 3],
                    figures.COLOURS[1],
                    label=None if rank else interval,
                )
                axes.vlines(place, low[:, 0], high[:, 0], colour, lw=9, label=name)
                axes.plot(place, low[:, 0], "_", color=colour, markersize=9)
        if quantity in NULLS:
            axes.axhline(NULLS[quantity], color="#333333", linewidth=0.8)
        if is_curve:
            _lambda_axis(axes, x)
        else:
            axes.set_xticks(x, [label(each) for each in grid.lambdas])
            axes.set_xlim(-0.6, len(x) - 0.4)
        axes.set(title=f"{_NAMES[quantity]}: bounds under hidden confounding", xlabel=_LAMBDA)
        axes.set_ylabel(f"Bounds, and {interval}")
        figure.legend(loc="outside right center")
    return figure


def _lambda_axis(axes: Any, lambdas: np.ndarray) -> None:
    axes.set_xscale("log")
    ticks = lambdas[np.unique(np.linspace(0, len(lambdas) - 1, 8).round().astype(int))]
    axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlim(lambdas[0], lambdas[-1])


def contour(fit: "SensitivityFit", level: float, quantity: str, place: int) -> Figure:
    declared = fit.model.grid
    own = np.unique([1.0, *labels(declared.lambdas)])
    lambdas = own if fit.method == "rcal" else np.geomspace(1, own[-1], 12)
    ends = (0.0, 1.0) if declared.symbol == "δ" else (declared.deltas[0][0], declared.deltas[-1][0])
    if not ends[0] < ends[1] < np.inf:  # type: ignore[operator]
        raise InputError(f"A contour needs two or more finite values of {declared.symbol}.")
    deltas, null = np.linspace(float(ends[0]), float(ends[1]), 11), NULLS[quantity]
    table = fit.searched(declared.over(lambdas, deltas)).table(level)[place]
    if np.isnan(table[0, 0, 0, 0]):
        raise InputError("The mean without treatment may be 0, so the ratio has no contour.")
    end = int(table[0, 0, 0, 0] < null)
    bound, limit = table[:, :, end, 0].T, table[:, :, end, 2 + end].T
    with figures.figure(7.5, 4.8) as figure:
        axes, keys = figure.add_subplot(), []
        lines = axes.contour(
            lambdas, deltas, bound, 8, colors="#999999", linewidths=0.7, linestyles="-"
        )
        _lambda_axis(axes, own)
        axes.clabel(
            lines,
            [x for x in lines.levels if not np.isclose(x, null)],
            fontsize=8,
            colors="#555555",
        )
        marks: Any = (
            (bound, "-", "The bound reaches no effect"),
            (limit, "--", f"The {figures.percent(level)} interval does"),
        )
        for values, style, name in marks:
            if np.nanmin(values) < null < np.nanmax(values):
                axes.contour(
                    lambdas, deltas, values, [null], colors=figures.COLOURS[1], linestyles=style
                )
                keys.append(Line2D([], [], color=figures.COLOURS[1], linestyle=style, label=name))
        axes.set(title=f"{_NAMES[quantity]}: {('lower', 'upper')[end]} bound", xlabel=_LAMBDA)
        axes.set_ylabel(f"{declared.symbol}: how far it can move the outcome")
        if keys:
            figure.legend(handles=keys, loc="outside lower center", ncols=2)
    return figure
