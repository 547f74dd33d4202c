"""The strength of confounding at which a conclusion falls."""

import numpy as np
from scipy.interpolate import PchipInterpolator

LIMIT = 100.0
# Bounds are nearly straight in log Λ, so few values are needed to place a crossing.
SCANS = (
    np.exp([0, 0.06, 0.14, 0.25, 0.4, 0.6, 0.85, 1.15]),
    np.append(np.exp([1.5, 1.9, 2.35, 2.85, 3.4, 4.0]), LIMIT),
)


def first_crossing(lambdas: np.ndarray, margins: np.ndarray) -> float:
    """The first Λ at which a margin reaches 0. It is NaN if the margins end before that."""
    fallen = ~(margins > 0)
    if not fallen.any():
        return np.inf
    first = int(fallen.argmax())
    if np.isnan(margins[first]) or not first:
        return np.nan if np.isnan(margins[first]) else float(lambdas[0])
    known = np.isfinite(margins)
    curve = PchipInterpolator(np.log(lambdas[known]), margins[known], extrapolate=False)
    return float(np.exp(np.nanmin([*curve.roots(), np.log(lambdas[first])])))


def tipping_points(lambdas: np.ndarray, table: np.ndarray, null: float) -> np.ndarray:
    """By δ: where the estimate, the outer limit and the inner limit reach the null.

    `table` is one quantity's, by Λ, δ, end and column, and starts at Λ = 1.
    """
    is_above = table[0, 0, 0, 0] > null
    columns = (
        table[:, :, 0][..., [0, 2, 3]] - null if is_above else null - table[:, :, 1][..., [0, 3, 2]]
    )
    points = np.array(
        [[first_crossing(lambdas, x) for x in each.T] for each in columns.swapaxes(0, 1)]
    )
    # Where intervals give out, the conclusion stands only as far as the last of them.
    last = np.array([lambdas[np.isfinite(x)].max(initial=1) for x in columns[..., 1].T])
    points[:, 1] = np.where(np.isnan(points[:, 1]), np.fmin(last, points[:, 0]), points[:, 1])
    points[:, 2] = np.where(np.isnan(points[:, 2]), np.inf, points[:, 2])
    return points


def e_value(ratio: float) -> float:
    """A confounder's least risk ratio, with treatment and with outcome, that explains a ratio."""
    away = max(ratio, 1 / ratio) if ratio > 0 else np.inf
    return float(away + np.sqrt(away * (away - 1)))
