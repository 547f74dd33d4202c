"""The sensitivity parameters: how far a hidden confounder may move treatment, and the outcome."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from latentia.data.errors import InputError, listing
from latentia.data.table import Table

type Setting = tuple[float | str, ...]
"""One point on an axis of the grid: numbers, or the columns that hold one for each row."""
type Number = float | np.ndarray

LARGEST_LAMBDA = 1e6
MOST_SETTINGS = 50
NO_CAP = 1e150
# By constraint: what its parameter is called, and how many numbers one setting may have.
CONSTRAINTS = {
    "emsm": ("δ", (1,)),
    "general": ("Δ", (1, 2, 4)),
    "dmsm": ("Δ", (1, 2)),
    "dv": ("δ", (1,)),
    "dv_sharp": ("δ", (1,)),
}


class Side(NamedTuple):
    """How far the other arm's mean can be from a row's own: min(share L, cap + slope mean).

    L is the smallest expected check loss at the quantile `level`.
    """

    level: Number
    share: Number
    cap: Number = NO_CAP
    slope: Number = 0.0
    is_sharp: bool = True
    """If not, the first of the two is never taken."""

    @property
    def is_null(self) -> bool:
        return not (np.any(self.share) or np.any(self.slope))


def read_settings(name: str, given: Any, sizes: tuple[int, ...]) -> list[Setting]:
    """From numbers, column names, tuples of those, or text such as "0.5:3"."""

    def part(value: Any) -> float | str:
        if not isinstance(value, str | Real) or isinstance(value, bool):
            raise InputError(f"{name} takes numbers and names of columns, not {value!r}.")
        with contextlib.suppress(ValueError):
            return float(value)
        return str(value).strip()

    def setting(value: Any) -> Setting:
        parts = value.split(":") if isinstance(value, str) else value
        return tuple(map(part, parts if isinstance(parts, Iterable) else [parts]))

    several = isinstance(given, Iterable) and not isinstance(given, str)
    settings = list(dict.fromkeys(map(setting, given if several else [given])))
    if not 0 < len(settings) <= MOST_SETTINGS:
        raise InputError(
            f"{name} must have from 1 to {MOST_SETTINGS} values, not {len(settings):,}. For one "
            "that varies by row, give the name of its column."
        )
    for each in settings:
        if len(each) not in sizes:
            counts = " or ".join(map(str, sizes))
            raise InputError(
                f"Each of {name} has {counts} part(s) here, but {label(each)} has {len(each)}."
            )
    return sorted(settings) if all(map(is_plain, settings)) else settings


def is_plain(setting: Setting) -> bool:
    return len(setting) == 1 and isinstance(setting[0], float)


def label(setting: Setting) -> str:
    return ":".join(part if isinstance(part, str) else f"{part:.12g}" for part in setting)


def labels(settings: list[Setting]) -> list[Any]:
    """Numbers if all are plain numbers, or else text."""
    return [each[0] if all(map(is_plain, settings)) else label(each) for each in settings]


def theta(delta: Number, strength: Number, multiplier: float = 1.0) -> Number:
    """The paper's conversion from δ to Ding and VanderWeele's Θ, at Λ = `strength`."""
    with np.errstate(divide="ignore"):
        return np.maximum(1, multiplier * (1 + delta * strength) / np.subtract(1, delta))


@dataclass(frozen=True)
class Grid:
    constraint: str
    lambdas: list[Setting]
    deltas: list[Setting]
    theta_multiplier: float | None
    """For Ding and VanderWeele's bounds. None where `deltas` holds Θ itself."""
    table: Table | None = None
    """Where the columns are read from."""

    @property
    def symbol(self) -> str:
        return "Θ" if self.theta_multiplier is None else CONSTRAINTS[self.constraint][0]

    @property
    def key(self) -> tuple[tuple[Setting, ...], ...]:
        return tuple(self.lambdas), tuple(self.deltas)

    @property
    def columns(self) -> list[str]:
        parts = (part for setting in (*self.lambdas, *self.deltas) for part in setting)
        return list(dict.fromkeys(part for part in parts if isinstance(part, str)))

    def over(self, lambdas: Any = None, deltas: Any = None) -> "Grid":
        """The same constraint at other values."""
        changes = {}
        if lambdas is not None:
            changes["lambdas"] = read_settings("lambdas", lambdas, (1, 2))
        if deltas is not None:
            changes["deltas"] = read_settings("deltas", deltas, CONSTRAINTS[self.constraint][1])
        return replace(self, **changes)  # type: ignore[arg-type]

    def checked(self, table: Table) -> "Grid":
        grid = replace(self, table=table)
        if unread := set(self.columns) - set(table.frame):
            raise InputError(
                f"The model did not read {listing(unread)}. Name it in lambdas= or deltas=."
            )
        for setting in self.lambdas:
            *low, high = setting
            grid._require(
                high,
                "Λ",
                1,
                LARGEST_LAMBDA,
                ": 1 means no confounding, and the odds move both ways",
            )
            for part in low:
                grid._require(part, "Λ₁", 1 / LARGEST_LAMBDA, 1, f", in the pair {label(setting)}")
        lowest, highest, hint = {
            "δ": (0, 1, ": it is the share of the worst-case bias that is kept"),
            "Δ": (0, np.inf, ""),
            "Θ": (1, np.inf, ""),
        }[self.symbol]
        for part in (part for setting in self.deltas for part in setting):
            grid._require(part, self.symbol, lowest, highest, hint)
        return grid

    def _require(
        self, part: float | str, symbol: str, lowest: float, highest: float, hint: str
    ) -> None:
        values = np.atleast_1d(self._values(part))
        wrong = ~((lowest <= values) & (values <= highest))
        if wrong.any():
            where = (
                f" (column {part!r}, {self.table.rows(wrong)})"
                if self.table and isinstance(part, str)
                else ""
            )
            name = "lambdas" if symbol.startswith("Λ") else "thetas" if symbol == "Θ" else "deltas"
            raise InputError(
                f"In {name}, {symbol} must be from {lowest:g} to {highest:,.0f}, not "
                f"{values[wrong][0]:g}{where}{hint}."
            )

    def _values(self, part: float | str) -> Any:
        return self.table.numbers(part) if self.table and isinstance(part, str) else part

    def sides(self, strength: Setting, treated: bool, sign: int) -> tuple[list[Side], np.ndarray]:
        """One arm's lower (-1) or upper (1) sides at one Λ, and how much of each every δ takes."""
        *given, highest = map(self._values, strength)
        lowest = given[0] if given else 1 / highest
        low, high = (lowest, highest) if treated else (1 / highest, 1 / lowest)
        if self.constraint == "emsm" and all(map(is_plain, self.deltas)):
            return [side("emsm", low, high, sign, [1.0])], np.array(self.deltas).T
        sides = []
        for setting in self.deltas:
            parts = [self._values(part) for part in setting]
            if self.constraint.startswith("dv") and self.theta_multiplier is not None:
                parts = [theta(parts[0], highest, self.theta_multiplier)]
            elif len(parts) == max(CONSTRAINTS[self.constraint][1]) > 1:
                half = len(parts) // 2
                parts = parts[:half] if treated else parts[half:]
            sides.append(side(self.constraint, low, high, sign, parts))
        return sides, np.eye(len(sides))


def with_no_confounding(grid: Grid) -> Grid:
    """The same grid with Λ = 1 first, which every account of a result starts from."""
    return grid if grid.lambdas[0] == (1.0,) else replace(grid, lambdas=[(1.0,), *grid.lambdas])


def side(constraint: str, low: Number, high: Number, sign: int, parts: list[Any]) -> Side:
    """`low` and `high` bound the ratio of a confounder's density in the other arm to this one's."""
    reach = (high - low) * (np.less(low, 1) & np.greater(high, 1))
    tau = np.where(reach > 0, (high - 1) / np.maximum(reach, 1e-300), 0.5)
    s = tau if sign > 0 else 1 - tau
    if constraint == "emsm":
        return Side(s, reach * parts[0])
    if constraint in ("general", "dmsm"):
        below, above = (np.minimum(part, NO_CAP) for part in (parts[0], parts[-1]))
        cap = (
            s * (1 - s) * below if constraint == "dmsm" else np.minimum(s * below, (1 - s) * above)
        )
        return Side(s, reach, reach * cap)
    inverse = 1 / parts[0]
    if constraint == "dv_sharp":
        return Side(s, reach, 0.0, reach * (1 - inverse) * s * (1 - s) / (s * inverse + 1 - s))
    ratio = high if sign > 0 else 1 / low
    factor = ratio / (ratio * inverse + 1 - inverse)
    return Side(s, 0.0, 0.0, factor - 1 if sign > 0 else 1 - 1 / factor, is_sharp=False)


def as_json(settings: list[Setting]) -> list[list[Any]]:
    """JSON has no infinity, but its text reads back as one."""
    return [["inf" if part == np.inf else part for part in setting] for setting in settings]


def declare(constraint: str, lambdas: Any, deltas: Any, thetas: Any, multiplier: Any) -> Grid:
    is_dv = constraint.startswith("dv")
    if not (isinstance(multiplier, Real) and 0 < float(multiplier) < np.inf):
        raise InputError(f"theta_multiplier must be a positive number, not {multiplier!r}.")
    if not is_dv and (thetas is not None or multiplier != 1):
        raise InputError("thetas and theta_multiplier are for constraint='dv' or 'dv_sharp'.")
    if thetas is not None and (deltas is not None or multiplier != 1):
        raise InputError("Give thetas, or deltas and a theta_multiplier to convert, not both.")
    if deltas is None and CONSTRAINTS[constraint][0] == "Δ":
        raise InputError(f"constraint={constraint!r} needs deltas, in the outcome's own units.")
    given: Mapping[bool, Any] = {
        True: (0.2, 0.5, 0.8, 1.0) if deltas is None else deltas,
        False: thetas,
    }
    grid = Grid(constraint, [], [], float(multiplier) if thetas is None else None)
    return grid.over(lambdas, given[thetas is None])
