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
    """The first Λ at which a margin reaches 0, or infinity."""
    fallen = margins <= 0
    if not fallen.any():
        return np.inf
    if not (first := int(fallen.argmax())):
        return float(lambdas[0])
    curve = PchipInterpolator(np.log(lambdas), margins, extrapolate=False)
    return float(np.exp(np.nanmin([*curve.roots(), np.log(lambdas[first])])))


def tipping_points(lambdas: np.ndarray, table: np.ndarray, null: float) -> np.ndarray:
    """By δ: where the estimate and its outer and inner limits reach the null, and the last Λ tried.

    `table` is one quantity's, by Λ, δ, end and column. It starts at Λ = 1, and the search ends
    where its intervals do.
    """
    if table[0, 0, 0, 0] > null:
        margins = table[:, :, 0][..., [0, 2, 3]] - null
    else:
        margins = null - table[:, :, 1][..., [0, 3, 2]]
    points = np.full((margins.shape[1], 4), np.nan)
    for row, each in zip(points, margins.swapaxes(0, 1), strict=True):
        if count := int(np.isfinite(each).all(axis=1).cumprod().sum()):
            row[:] = (
                *(first_crossing(lambdas[:count], x) for x in each[:count].T),
                lambdas[count - 1],
            )
    return points


def e_value(ratio: float) -> float:
    """A confounder's least risk ratio, with treatment and with outcome, that explains a ratio."""
    away = max(ratio, 1 / ratio) if ratio > 0 else np.inf
    return float(away + np.sqrt(away * (away - 1)))
