"""The monotone baseline: exp(alpha(t)) is a sum of I-splines with weights of at least 0."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from latentia.data.errors import InputError, check_count, listing
from latentia.data.table import Table
from latentia.numerics.splines import ispline_basis, linear_weights

MAX_INTERIOR_KNOTS = 50
# New people will be a little younger or older than any fitted. They take the curve's end value.
_SLACK = 0.01
STEP = "log_rate_step"
"""The change in log weight, against the neutral weights, from one spline to the next."""


@dataclass(frozen=True)
class Baseline:
    column: str
    knots: np.ndarray
    """Both ends included."""
    degree: int
    has_constant: bool
    """Whether the first basis function is 1, for those infected before the lowest knot."""
    reference: float
    """The time at which the weighted sum is held to 1, so that its scale is the intercept."""

    def basis(self, times: np.ndarray) -> np.ndarray:
        splines = ispline_basis(times.clip(*self.knots[[0, -1]]), self.knots, self.degree)
        return np.vstack([np.ones(len(times)), splines]) if self.has_constant else splines

    @property
    def reference_basis(self) -> np.ndarray:
        return self.basis(np.array([self.reference]))[:, 0]

    @property
    def neutral_weights(self) -> np.ndarray:
        """The weights under which the sum grows in proportion to time."""
        weights = linear_weights(self.knots, self.degree)
        if self.has_constant:
            span = self.knots[-1] - self.knots[0]
            weights = np.insert(weights, 0, np.clip(self.knots[0], weights[0] / 2, span))
        return weights / (weights @ self.reference_basis)

    def covers(self, times: np.ndarray, slack: float = _SLACK) -> np.ndarray:
        margin = slack * (self.knots[-1] - self.knots[0])
        return (times >= self.knots[0] - margin) & (times <= self.knots[-1] + margin)

    def check_range(
        self, times: np.ndarray, where: Any = None, slack: float = _SLACK
    ) -> np.ndarray:
        """`where` names the rows of a mask."""
        outside = ~self.covers(times, slack)
        if outside.any():
            values = listing(map("{:g}".format, np.unique(times[outside])), quoted=False)
            values += f" ({where(outside)})" if where else ""
            raise InputError(
                f"The baseline covers {self.column!r} from {self.knots[0]:g} to "
                f"{self.knots[-1]:g}, not {values}. It is not extrapolated: stay within that "
                "range, or give knots= that reach further."
            )
        return times


def choose_baseline(
    table: Table,
    column: str,
    knots: int | Sequence[float] | None,
    weights: np.ndarray | None,
    information: int,
) -> Baseline:
    """`information` is the number of tests with the rarer result."""
    times = table.numbers(column)
    if (times < 0).any():
        raise InputError(
            f"Column {column!r} is negative in {table.rows(times < 0)}, but it is a time since "
            "birth or since exposure began."
        )
    distinct = np.unique(times)
    if len(distinct) < 2:
        raise InputError(f"Column {column!r} has one value, so it shows no curve. Leave out time=.")
    degree = min(3, len(distinct) - 1)

    def quantiles(shares: Any) -> np.ndarray:
        return np.quantile(times, shares, weights=weights, method="inverted_cdf")

    if knots is None or isinstance(knots, Integral):
        if knots is None:
            knots = min(int(np.clip(information ** (1 / 3) / 3, 1, 3)), len(distinct) - 1 - degree)
        interior = check_count("knots", knots, 0, MAX_INTERIOR_KNOTS)
        inner = quantiles(np.arange(1, interior + 1) / (interior + 1))
        placed = np.unique([distinct[0], *inner, distinct[-1]])
    else:
        placed = _check_knots(knots)
    reference = max(float(quantiles(0.5)), distinct[1])
    baseline = Baseline(column, placed, degree, bool(distinct[0] == placed[0]), reference)
    baseline.check_range(times, table.rows, slack=0)
    return baseline


def _check_knots(knots: Any) -> np.ndarray:
    try:
        placed = np.array(knots, dtype=float)
    except (TypeError, ValueError):
        placed = np.empty(0)
    sized = placed.ndim == 1 and 2 <= len(placed) <= MAX_INTERIOR_KNOTS + 2
    if not (sized and np.isfinite(placed).all() and (np.diff(placed) > 0).all()):
        raise InputError(
            f"knots must be a number of interior knots up to {MAX_INTERIOR_KNOTS}, or rising times "
            f"that include both ends, such as [0, 20, 40, 90], not {knots!r}."
        )
    return placed
