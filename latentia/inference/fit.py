"""What a posterior and its frequentist twin have in common."""

import abc
import functools
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from latentia.data.errors import InputError
from latentia.data.files import PathLike
from latentia.inference.findings import Finding

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_FORMATS = {"ess_bulk": ".0f", "r_hat": ".3f", "p_value": ".2g", "shift": ".2f", "seconds": ".2f"}


def format_table(table: pd.DataFrame) -> pd.DataFrame:
    """A table's numbers as text, for people to read."""

    def cell(value: Any, column: str) -> str:
        if isinstance(value, str):
            return value
        if isinstance(value, int) and not isinstance(value, bool):
            return f"{value:,}"
        if isinstance(value, bool):
            return "yes" if value else "no"
        if np.isnan(value):
            return "not estimable" if column == "estimate" else ""
        return format(value, _FORMATS.get(column, "#.4g")).rstrip(".")

    cells = {column: [cell(value, column) for value in table[column]] for column in table}
    text = pd.DataFrame(cells, index=table.index)
    return text.rename(index="{:g}".format) if table.index.dtype.kind == "f" else text


def as_text(table: pd.DataFrame) -> str:
    cells = format_table(table)
    if cells.index.nlevels > 1:
        return cells.to_string()
    return cells.rename_axis(
        index=[None] * cells.index.nlevels, columns=cells.index.name
    ).to_string()


class Fit(abc.ABC):
    """A fitted model."""

    kind: ClassVar[str]

    def __init__(self, model: Any, run: Mapping[str, Any]) -> None:
        self.model = model
        self.run = dict(run)
        """How the fit was made: method, seed and seconds, and the versions once it is saved."""

    @property
    def method(self) -> str:
        return self.run["method"]

    @property
    def seed(self) -> int | None:
        return self.run["seed"]

    @property
    def seconds(self) -> float:
        return self.run["seconds"]

    @property
    def versions(self) -> dict[str, str]:
        """The versions of the libraries that made the fit."""
        packages = ("latentia", "pymc", "pytensor", "nutpie", "numba", "numpy", "scipy")
        return self.run.get("versions") or {name: version(name) for name in packages}

    @property
    @abc.abstractmethod
    def label(self) -> str:
        """What to call this kind of fit in a table or a legend."""

    @abc.abstractmethod
    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The estimate, standard error and interval of each term."""

    @abc.abstractmethod
    def plot(self, level: float = 0.95) -> "Figure":
        """The method's main picture."""

    @abc.abstractmethod
    def headline(self, level: float = 0.95) -> str:
        """The answer in a sentence or two."""

    @abc.abstractmethod
    def checked(self) -> str:
        """What the engine's checks measured, in a sentence."""

    @abc.abstractmethod
    def _engine_findings(self) -> list[Finding]: ...

    @abc.abstractmethod
    def _to_tree(self) -> "xr.DataTree": ...

    @classmethod
    @abc.abstractmethod
    def _from_tree(cls, model: Any, run: Mapping[str, Any], tree: "xr.DataTree") -> Self: ...

    def _method_findings(self) -> list[Finding]:
        return []

    def brief(self, level: float = 0.95) -> pd.DataFrame:
        """The rows of the summary that a reader wants first."""
        return self.summary(level)

    def details(self, level: float = 0.95) -> dict[str, pd.DataFrame]:
        """The method's other small tables, by name. None holds an individual's row."""
        return {}

    @functools.cached_property
    def findings(self) -> tuple[Finding, ...]:
        """What the checks that apply to this fit found, problems first."""
        found = [*self._engine_findings(), *self._method_findings(), *self.model.data_findings()]
        return tuple(sorted(found, key=lambda finding: finding.severity != "problem"))

    def save(self, path: PathLike) -> None:
        """Write the fit, with the columns of the data that it used, to one netCDF file."""
        from latentia.inference import storage

        storage.save(self, path)

    def heading(self, level: float) -> str:
        return f"{self.model.title}: {self.label}, with {100 * level:g}% intervals"

    def __repr__(self) -> str:
        summary = self.brief()
        table = [as_text(summary)] if len(summary) else []
        return "\n".join([self.heading(0.95), *table, *map(str, self.findings)])


def name_fits[F: Fit](
    fits: Sequence[F],
    names: Sequence[str] | None = None,
    label: Callable[[F], str] = lambda fit: fit.label,
) -> dict[str, F]:
    """The fits by the names given or else by their labels, numbered where those repeat."""
    if names is None:
        labels = [label(fit) for fit in fits]
        names = [x + f" {i}" * (labels.count(x) > 1) for i, x in enumerate(labels, start=1)]
    if not len(set(names)) == len(names) == len(fits):
        raise InputError(f"names must give each of the {len(fits)} fits a name of its own.")
    return dict(zip(names, fits, strict=True))
