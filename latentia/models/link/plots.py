"""Pictures of a link fit."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator

from latentia.inference import figures
from latentia.inference.binomial.curve import Curve
from latentia.inference.binomial.kernels import DENSITY, PROBABILITY
from latentia.numerics.links import LINKS

if TYPE_CHECKING:
    from latentia.models.link.results import LinkFit

_USUAL = {"logit": "--", "probit": ":", "cloglog": "-."}
_FURTHEST = 1e-4
_TAILS = np.array([1e-9, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1])


def overview(fit: "LinkFit", level: float) -> Figure:
    model, names = fit.model, list(fit.model.design.names)
    top = figures.forest_height(max(1, len(names)))
    with figures.figure(9, top + 3.8 * bool(names)) as figure:
        grid = figure.add_gridspec(1 + bool(names), 2, height_ratios=[top - 1, *[3] * bool(names)])
        axes, summary = figure.add_subplot(grid[0, :]), fit.summary(level)
        figures.draw_forest(axes, {fit.label: summary.loc[names] if names else summary}, level)
        axes.set_title(f"Coefficients ({model.scale})")
        if names:
            _draw_link(figure.add_subplot(grid[1, 0]), fit, level)
            _draw_calibration(
                figure.add_subplot(grid[1, 1]), fit.calibration(level=level), level, True
            )
    return figure


def link(fit: "LinkFit", level: float) -> Figure:
    panels = [_draw_link] + [_draw_alpha] * (fit.model.curve.kind != "fixed")
    with figures.figure(1 + 4.2 * len(panels), 4) as figure:
        for i, draw in enumerate(panels, start=1):
            draw(figure.add_subplot(1, len(panels), i), fit, level)
    return figure


def calibration(table: pd.DataFrame, level: float, on_training_rows: bool) -> Figure:
    with figures.figure(5, 4.6) as figure:
        _draw_calibration(figure.add_subplot(), table, level, on_training_rows)
    return figure


def _draw_link(axes: Any, fit: "LinkFit", level: float) -> None:
    """Each usual link is shifted and stretched to agree with the fitted one at the base rate."""
    curve, fitted = fit.model.curve, fit.link_curve(level=level)
    grid, own = fitted.index.to_numpy(), replace(fit.model.curve, kind="fixed")
    furthest = min(_FURTHEST, curve.rate / 10, (1 - curve.rate) / 10)
    shown = fitted.clip(furthest / 100, 1 - furthest / 100)
    figures.draw_band(axes, shown, curve.name, level if curve.kind != "fixed" else None)
    for colour, (name, style) in zip(figures.COLOURS[1:], _USUAL.items(), strict=False):
        if name != curve.name:
            usual = Curve(LINKS[name], False, curve.rate)
            stretch = own.at(own.origin, DENSITY) / usual.at(usual.origin, DENSITY)
            p = usual.at(usual.origin + stretch * (grid - own.origin), PROBABILITY)
            axes.plot(
                grid, p.clip(furthest / 100, 1 - furthest / 100), style, color=colour, label=name
            )
    axes.set_yscale("logit")
    axes.set_ylim(*np.clip([shown["lower"].min(), shown["upper"].max()], furthest, 1 - furthest))
    low, high = axes.get_ylim()
    ticks = np.concatenate([_TAILS, [0.5], 1 - _TAILS[::-1]])
    if ((low <= ticks) & (ticks <= high)).sum() < 4:
        ticks = np.concatenate([np.outer(_TAILS, [1, 2, 5]).ravel(), [0.3, 0.4]])
        ticks = np.unique(np.concatenate([ticks, 1 - ticks]))
    axes.yaxis.set(major_locator=FixedLocator(ticks.tolist()), minor_locator=NullLocator())
    axes.yaxis.set_major_formatter(figures.percent_tick)
    axes.set(
        title="The link, against the usual ones",
        xlabel="Predictor",
        ylabel="Probability (log-odds scale)",
    )
    axes.legend(loc="upper left")


def _draw_alpha(axes: Any, fit: "LinkFit", level: float) -> None:
    model, table = fit.model, fit.alpha_curve(level=level).clip(1e-3, 1e3)
    figures.draw_band(axes, table, "α", level)
    axes.axhline(1, color="#999999", linewidth=0.8)
    axes.set_yscale("log")
    axes.set_ylim(np.clip(table["lower"].min(), 0.01, 0.5), np.clip(table["upper"].max(), 2, 100))
    axes.yaxis.set(
        major_locator=FixedLocator([0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 100]),
        minor_locator=NullLocator(),
    )
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set(
        title=f"Each row's α (1 where the {model.curve.base_name} link is right)",
        xlabel="Predictor",
    )
    axes.legend(loc="best")


def _draw_calibration(axes: Any, table: pd.DataFrame, level: float, on_training_rows: bool) -> None:
    colour, top = figures.COLOURS[0], 1.04 * table[["predicted", "upper"]].to_numpy().max()
    axes.plot([0, 1], [0, 1], color="#999999", linewidth=0.8)
    axes.vlines(table["predicted"], table["lower"], table["upper"], color=colour)
    axes.plot(table["predicted"], table["observed"], "o", color=colour, markersize=4, clip_on=False)
    axes.set(xlim=(0, min(top, 1)), ylim=(0, min(top, 1)), xlabel="Predicted probability")
    axes.set_ylabel(f"Observed share, with {figures.percent(level)} interval")
    axes.set_title(f"Calibration on {'the training' if on_training_rows else 'new'} rows")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(figures.percent_tick)
