"""Pictures of a pooled fit."""

from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from latentia.inference import figures

if TYPE_CHECKING:
    from latentia.models.pooled.results import PooledFit


def overview(fit: "PooledFit", level: float) -> Figure:
    terms = len(fit.model.design.names)
    panels: list[Any] = [_draw_effects] * bool(terms) + [_draw_onset] * bool(fit.model.baseline)
    height = max(figures.forest_height(max(terms, 1)), 3.6 * bool(fit.model.baseline))
    with figures.figure(6 + 3 * (len(panels) > 1), height) as figure:
        for i, draw in enumerate(panels or [_draw_prevalence], start=1):
            draw(figure.add_subplot(1, max(1, len(panels)), i), fit, level)
    return figure


def _draw_effects(axes: Any, fit: "PooledFit", level: float) -> None:
    figures.draw_forest(
        axes, {fit.label: fit.summary(level).loc[list(fit.model.design.names)]}, level
    )
    axes.set_title(f"Effect on risk ({fit.model.scale} scale)")


def _draw_onset(axes: Any, fit: "PooledFit", level: float) -> None:
    infected = 1 - fit.baseline_survival(level=level, at="mean")
    figures.draw_band(axes, infected, fit.label, level)
    axes.set_title("Share infected" + " at average covariates" * bool(fit.model.design.names))
    axes.set_xlabel(infected.index.name)
    axes.set_ylim(0, min(1, axes.get_ylim()[1]))
    axes.yaxis.set_major_formatter(figures.percent_tick)
    axes.legend(loc="best")


def _draw_prevalence(axes: Any, fit: "PooledFit", level: float) -> None:
    figures.draw_forest(axes, {fit.label: fit.details(level)["prevalence"]}, level)
    axes.set_title("Prevalence")
    axes.xaxis.set_major_formatter(figures.percent_tick)
