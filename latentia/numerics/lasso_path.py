"""The cross-validated lasso for any smooth convex loss, with thousands of standardised terms."""

from dataclasses import dataclass

import numpy as np

from latentia.numerics.descent import descend
from latentia.numerics.regression import Loss, gram, newton

_HALVINGS = 10
_ADMITTED_AT_ONCE = 60
_MOST_STEPS = 40
_GAIN = 1e-7


@dataclass
class Lasso:
    """One fit, which moves down a path of penalties. The intercept is free, and comes first."""

    matrix: np.ndarray
    """Terms by observations, with a first row of ones."""
    loss: Loss
    weights: np.ndarray

    def __post_init__(self) -> None:
        self.weights, self.active = self.weights / self.weights.sum(), np.array([0])
        self.values = newton(self.matrix[:1].astype(float), self.loss, self.weights)[0]
        self.eta = np.full(self.matrix.shape[1], self.values[0])
        self._measure_pull()

    def _measure_pull(self) -> None:
        """How hard the data pull on each term that is at 0."""
        slopes = self.loss(self.eta)[1] * self.weights
        self.pull = abs(self.matrix @ slopes.astype(self.matrix.dtype))
        self.pull[self.active] = 0

    def solve(self, penalty: float) -> bool:
        """False if the loss has no minimum at this penalty."""
        for attempt in range(30):
            waiting = np.flatnonzero(self.pull > 1.001 * penalty)
            if attempt and not len(waiting):
                break
            admitted = waiting[
                np.argsort(-self.pull[waiting])[: max(_ADMITTED_AT_ONCE, len(self.active))]
            ]
            self.active = np.append(self.active, admitted)
            self.values = np.append(self.values, np.zeros(len(admitted)))
            if not self._settle(penalty):
                return False
            kept = (self.values != 0) | (self.active == 0)
            self.active, self.values = self.active[kept], self.values[kept]
            self._measure_pull()
        return True

    def _settle(self, penalty: float) -> bool:
        """Proximal Newton steps in the active terms."""
        terms, costs = self.matrix[self.active], np.where(self.active, penalty, 0.0)
        losses, slopes, curvatures = self.loss(self.eta)
        height = losses @ self.weights + costs @ abs(self.values)
        for _ in range(_MOST_STEPS):
            gradient = (terms @ (slopes * self.weights).astype(terms.dtype)).astype(float)
            weights = curvatures * self.weights
            curvature = gram(terms, weights * (weights > 1e-5 * weights.mean()))
            curvature[np.diag_indices(len(terms))] += 1e-4 * weights.sum() + 1e-12
            step = descend(curvature, -gradient, self.values, costs, _GAIN / 100) - self.values
            if step @ curvature @ step < _GAIN:
                return True
            move = step.astype(terms.dtype) @ terms
            for length in 0.5 ** np.arange(30):
                values, eta = self.values + length * step, self.eta + length * move
                losses, slopes, curvatures = self.loss(eta)
                if (new := losses @ self.weights + costs @ abs(values)) < height:
                    break
            else:
                return True
            self.values, self.eta, gained, height = values, eta, height - new, new
            if gained < _GAIN:
                return True
        return False

    def predict(self, matrix: np.ndarray) -> np.ndarray:
        return self.values @ matrix[self.active]


def cross_validated(
    matrix: np.ndarray, loss: Loss, weights: np.ndarray, folds: np.ndarray
) -> Lasso:
    """The penalty is halved from where every slope is 0, until the held-out loss stops falling.

    The loss should be of order 1.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        whole = Lasso(matrix, loss, weights)
        held = [weights * (folds == fold) for fold in np.unique(folds)]
        parts = [Lasso(matrix, loss, weights - each) for each in held if len(held) > 1]
        best, top = np.inf, float(whole.pull.max())
        for penalty in top * 0.5 ** np.arange((_HALVINGS + 1) * (top > 1e-7)):
            if not all(part.solve(penalty) for part in parts):
                break
            score = sum(loss(part.eta)[0] @ each for part, each in zip(parts, held, strict=False))
            before = vars(whole).copy()
            if not (score < best and whole.solve(penalty)):
                vars(whole).update(before)
                break
            best = score
    return whole
