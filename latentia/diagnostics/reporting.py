"""One HTML file that holds a whole analysis, and no individual's row."""

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd

from latentia.data.errors import check_level
from latentia.data.files import PathLike, check_writable, replacing
from latentia.diagnostics.comparison import compare
from latentia.diagnostics.diagnosis import diagnose, require_fits
from latentia.inference.fit import Fit, format_table, name_fits

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEADINGS = {
    "se": "std. error",
    "ess_bulk": "effective draws",
    "r_hat": "R-hat",
    "p_value": "p-value",
}


def _image(figure: "Figure") -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=150)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _table(frame: pd.DataFrame) -> dict[str, Any]:
    cells = format_table(frame).rename(columns=_HEADINGS).reset_index()
    return {"labels": frame.index.nlevels, "head": list(cells), "rows": cells.to_numpy().tolist()}


def report(
    *fits: Fit, path: PathLike = "report.html", level: float = 0.95, title: str | None = None
) -> Path:
    """Write a report that works offline. The first fit gives the answer; others stand beside it."""
    require_fits("report", fits)
    path, level = check_writable(path), check_level(level)
    named = name_fits(fits)
    comparison = compare(*fits, level=level) if len(fits) > 1 else None
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"image": _image, "table": _table}
    page = environment.get_template("report.html").render(
        title=title or fits[0].model.title,
        level=level,
        percent=f"{100 * level:g}%",
        fits=named,
        main=fits[0],
        diagnoses={name: diagnose(fit) for name, fit in named.items()},
        comparison=comparison if comparison and len(comparison.estimates) else None,
        models=list({repr(fit.model): fit.model for fit in fits}.values()),
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")
    return path
