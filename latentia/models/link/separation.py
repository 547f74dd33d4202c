"""Which terms have no finite maximum-likelihood estimate.

That is so when some move of the coefficients fits a set of rows ever better, and leaves all the
others as they are. A fit shows which rows could be in that set, and a linear program settles it.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import null_space
from scipy.optimize import linprog

from latentia.models.link.search import Search

# A row that is fitted worse than this, in log-likelihood, is not one of the separated.
_MISFIT = 0.05
_NEGLIGIBLE = 1e-10
_MOST_ROWS = 5000


def unbounded_moves(search: Search, point: np.ndarray) -> np.ndarray:
    """A basis for the moves that the data do not bound, one a row. `point` is the usual GLM's."""
    likelihood, axes = search.likelihood, search.axes
    terms = likelihood.terms(np.empty(0))

    def sort_rows(rows: slice, matrix: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, ...]:
        misfit = -terms(eta, rows).value
        return misfit, np.linalg.qr(_along(axes, matrix[:, misfit > _MISFIT]), mode="r")

    misfits, triangles = zip(*likelihood.each_block(point, sort_rows), strict=True)
    misfit, free = np.concatenate(misfits), _unseen_by(np.vstack(triangles))
    if not free.size or (misfit <= _MISFIT).all():
        return (axes @ free).T

    def moves(matrix: np.ndarray) -> np.ndarray:
        along = _along(axes, matrix)
        return along @ free / np.linalg.norm(along, axis=1, keepdims=True).clip(1e-300)

    sizes = likelihood.each_block(point, lambda _, matrix, __: abs(moves(matrix)).max(axis=1))
    moved = np.flatnonzero((np.concatenate(sizes) > 1e3 * _NEGLIGIBLE) & (misfit <= _MISFIT))
    # The rows that fit worst are the ones that can stand in a move's way.
    moved = moved[np.argsort(-misfit[moved])[:_MOST_ROWS]]
    signs = np.where(likelihood.events[moved] > 0, 1.0, -1.0)
    gains = moves(likelihood.covariates.matrix(moved)) * signs[:, None]
    return (axes @ free @ _unseen_by(gains[~_can_gain(gains)])).T


def _along(axes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """How far each row's predictor goes along each axis."""
    return axes[0] + matrix.T @ axes[1:]


def _unseen_by(rows: np.ndarray) -> np.ndarray:
    """The moves that change none of these rows, one a column."""
    return null_space(np.linalg.qr(rows, mode="r"), _NEGLIGIBLE)


def _can_gain(gains: np.ndarray) -> np.ndarray:
    """Which rows some move improves while it harms none."""
    rows, size = gains.shape
    result = linprog(
        np.append(np.zeros(size), -np.ones(rows)),
        A_ub=sparse.hstack([sparse.csr_array(-gains), sparse.eye_array(rows)]),
        b_ub=np.zeros(rows),
        bounds=[(None, None)] * size + [(0, 1)] * rows,
    )
    return result.x[size:] > 0.5 if result.success else np.ones(rows, dtype=bool)
