"""How a log-likelihood bends in the effects, from nothing but each row's score.

Rows of different groups are independent, so one move of the predictor probes every group at once:
the first move shifts each group's first effect, the second its second, and so on.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from latentia.data.varying import Varying
from latentia.inference.multilevel.arrow import Covariance, Information

type Shifted = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]
"""A shift of each row's predictor gives the value, the gradient in the other parameters, and the
score of each row."""

_FIRST_STEP, _SECOND_STEP = 1e-4, 2e-3


def _apart(sites: np.ndarray, group: np.ndarray | None, size: int) -> np.ndarray:
    """Which effects are left out of the whole rows: sites of which no two meet in a group."""
    is_apart = np.zeros(size, dtype=bool)
    is_apart[sites] = True
    if group is not None and len(sites):
        members = sparse.csr_array((np.ones(len(sites), dtype=bool), (sites, group)))
        meetings = members @ members.T
        for site, others in enumerate(np.split(meetings.indices, meetings.indptr[1:-1])):
            if is_apart[site]:
                is_apart[others[others != site]] = False
    return is_apart


class Curvature:
    def __init__(self, varying: Varying, group: np.ndarray | None, blur: float) -> None:
        """Without `group`, every row is independent of the rest.

        Where the curvature has jumps, it is averaged over moves of `blur` in the predictor.
        """
        self.steps = max(blur, _FIRST_STEP), max(blur / 2, _SECOND_STEP)
        self.places, self.loads = varying.entries()
        self.size, rows = varying.size, np.arange(self.places.shape[1])
        self.moved, self.moves = self.places, self.loads
        turns = np.broadcast_to(np.arange(len(self.places))[:, None], self.places.shape)
        if group is not None:
            pairs = group.astype(np.int64) * self.size + self.places
            cells, cell_of = np.unique(pairs, return_inverse=True)
            owner, effect = np.divmod(cells, self.size)
            turn = np.arange(len(cells)) - np.searchsorted(owner, owner)
            moved = np.zeros((turn.max() + 1, owner[-1] + 1), dtype=np.int32)
            moved[turn, owner] = effect
            self.moved, self.moves = moved[:, group], np.zeros((len(moved), len(rows)))
            self.moves[(turns := turn[cell_of]), rows] = self.loads
        finest = max(len(varying.sites) - 1, 0)
        self._finest = varying.sites[finest:].ravel()
        self._own_move = (turns[finest] * len(rows) + rows)[: len(self._finest)]
        self._shared = np.flatnonzero(~_apart(self._finest, group, self.size))
        self._design = self._by_row(self.places, self.loads).T.tocsr()[self._shared]

    def _by_row(self, places: np.ndarray, numbers: np.ndarray) -> sparse.csr_array:
        starts = np.arange(0, places.size + 1, len(places))
        shape = places.shape[1], self.size
        return sparse.csr_array((numbers.T.ravel(), places.T.ravel(), starts), shape)

    def along(self, shifted: Shifted, move: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slope of the gradient, and of the scores, along a move of the rows' predictors."""
        step = self.steps[0] / float(abs(move).max(initial=1e-100))
        above, below = shifted(step * move), shifted(-step * move)
        return (above[1] - below[1]) / (2 * step), (above[2] - below[2]) / (2 * step)

    def information(self, shifted: Shifted) -> Information:
        """Minus the Hessian in the effects."""
        falls = np.array([-self.along(shifted, move)[1] for move in self.moves])
        rows = (self._design @ self._by_row(self.moved, falls)).toarray()
        rows[:, self._shared] = (rows[:, self._shared] + rows[:, self._shared].T) / 2
        own = np.bincount(self._finest, falls.take(self._own_move), self.size).astype(float)
        own[self._shared] = 0
        return Information(own, self._shared, rows)

    def sharpening(self, shifted: Shifted, covariance: Covariance) -> tuple[np.ndarray, np.ndarray]:
        """The gradient of trace(covariance @ information): in the other parameters, and by row."""
        gradients, scores = [], np.zeros(self.places.shape[1])
        for moved, move in zip(self.moved, self.moves, strict=True):
            partner = (self.loads * covariance.at(self.places, moved)).sum(axis=0)
            weight = abs(partner).max(initial=1e-100)
            first, second = self.steps[1] * move, self.steps[1] * partner / weight
            for one, other in ((1, 1), (-1, -1), (1, -1), (-1, 1)):
                _, gradient, score = shifted(one * first + other * second)
                share = -one * other * weight / (2 * self.steps[1]) ** 2
                gradients.append(share * gradient)
                scores += share * score
        return np.sum(gradients, axis=0), scores
