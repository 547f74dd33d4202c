"""Maximum marginal likelihood, and what it says of the variances and the effects."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import Bounds
from scipy.special import chdtri

from latentia.inference.classical import Estimate
from latentia.inference.multilevel.integration import (
    Conditional,
    Integral,
    Integration,
    Mode,
)
from latentia.inference.multilevel.names import BLUR, EFFECT, FREEDOM, NOISE, SD, labels
from latentia.numerics.optimize import Optimum, get_close, information, polish, remeasured

_WIDEST_SD, _WIDEST_PLAUSIBLE = 100.0, 3.0
_STEP = 1e-4
_TOLERANCE, _BLURRED_TOLERANCE = 1e-7, 5e-3
_MOST_STEPS = 10
_SHARE_OF_AN_ERROR = 1e-3
_PLAUSIBLE = np.array([0.1, 0.3, 0.5, 0.7, 0.9])


@dataclass(frozen=True)
class Fitted:
    """The random terms at a peak."""

    integration: Integration
    variances: np.ndarray
    integral: Integral

    def _moves(
        self, conditional: Conditional, point: np.ndarray, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of the variances and the effects: along each error of the point, then the variances'."""
        at, free = self.integral, np.flatnonzero(self.variances)

        def slopes(move: np.ndarray, change: np.ndarray) -> np.ndarray:
            moved = point + _SHARE_OF_AN_ERROR * move, self.variances + _SHARE_OF_AN_ERROR * change
            new = self.integration(conditional, *moved, at.mode)
            changes = (new.by_variance - at.by_variance) * self.variances
            return np.append(changes[free], new.mode.effects - at.mode.effects) / _SHARE_OF_AN_ERROR

        doublings = np.diag(self.variances)[free]
        rows = [slopes(move, 0 * self.variances) for move in errors]
        rows += [slopes(0 * point, change) for change in doublings]
        gradients, effects = np.hsplit(np.nan_to_num(rows, posinf=0, neginf=0), [len(free)])
        own = -gradients[len(errors) :]
        values, vectors = np.linalg.eigh((own + own.T) / 2)
        root = (vectors / np.sqrt(np.maximum(values, 1e-6))).T
        shares = np.vstack([gradients[: len(errors)] @ root.T @ root, root])
        direct = np.pad(effects[: len(errors)], [(0, len(free)), (0, 0)])
        return shares @ doublings, direct + shares @ effects[len(errors) :]

    def _chi_square(self) -> tuple[np.ndarray, np.ndarray]:
        """Each variance, plus some noise, is a scaled χ² with these degrees of freedom."""
        (left, *factors), integration = self.integral.covariance.kept(), self.integration
        kept = left.dense() - factors[0].T @ factors[1]
        own = integration.design.term_of[:, None] == integration.design.term_of
        first = integration.by_term(np.diag(kept)).clip(min=1e-12)
        second = integration.by_term((own * kept**2).sum(axis=1)).clip(min=1e-24)
        return (first / second - self.variances).clip(min=0), (first**2 / second).clip(min=2)

    def _own_errors(self, noise: np.ndarray, freedom: np.ndarray) -> np.ndarray:
        """Of the effects, averaged over the variances that the data allow.

        At the estimate alone, a variance that comes out too small would make them look certain.
        """
        mode, term_of = self.integral.mode, self.integration.design.term_of
        pull, total = mode.score + mode.information @ mode.effects, np.zeros((len(term_of),) * 2)
        widest = np.maximum(self.variances, (_WIDEST_PLAUSIBLE * self.integration.unit) ** 2)
        for share in _PLAUSIBLE:
            plausible = freedom * (self.variances + noise) / chdtri(freedom - 1, share) - noise
            covariance = mode.information.bent_down(plausible.clip(0, widest)[term_of])
            # `_moves` has this for every variance that is off its bound.
            shift = (covariance @ pull) * (self.variances == 0)[term_of]
            total += covariance.dense()
            total += np.outer(shift, shift) if shift.any() else 0
        root, order, rank, _ = lapack.dpstrf(np.nan_to_num(total / len(_PLAUSIBLE)), tol=0)
        return np.triu(root[:rank])[:, np.argsort(order)]

    def extend(
        self, estimate: Estimate, conditional: Conditional, point: np.ndarray, errors: np.ndarray
    ) -> Estimate:
        """Add the random terms to an estimate, whose errors are these moves of the point."""
        design, sds = self.integration.design, np.sqrt(self.variances)
        with np.errstate(all="ignore"):
            variance_moves, effect_moves = self._moves(conditional, point, errors)
        law = self._chi_square()
        effect_moves = np.vstack([effect_moves, self._own_errors(*law)])
        # To second order, a mean risk over an effect's skewed law is that over a normal law about
        # its mode with this variance.
        blur = np.nan_to_num(self.integral.covariance.diagonal) ** 2
        blur /= self.variances[design.term_of].clip(min=1e-100)
        own, moves, names = dict(estimate.values), dict(estimate.errors), dict(estimate.labels)
        for kind, (terms, effects) in labels(design).items():
            some = design.terms(kind)
            for name, value in zip((SD, NOISE, FREEDOM), (sds, *law), strict=True):
                own[name[kind]], moves[name[kind]] = value[some], np.empty((0, len(terms)))
            moves[SD[kind]] = (variance_moves / (2 * sds).clip(min=1e-100))[:, some]
            own[EFFECT[kind]] = self.integral.mode.effects[design.effects(kind)]
            moves[EFFECT[kind]] = effect_moves[:, design.effects(kind)]
            own[BLUR[kind]] = blur[design.effects(kind)]
            moves[BLUR[kind]] = np.empty((0, len(effects)))
            names |= {SD[kind]: terms, EFFECT[kind]: effects}
        count = len(effect_moves)
        return replace(
            estimate,
            values=own,
            errors={
                name: np.concatenate([x, np.zeros((count - len(x), *x.shape[1:]))])
                for name, x in moves.items()
            },
            labels=names,
            free_parameters=estimate.free_parameters + len(sds),
        )


def maximise_marginal(
    integration: Integration,
    conditional: Conditional,
    start: np.ndarray,
    bounds: Bounds,
    measured: bool = True,
    room: Bounds | None = None,
) -> tuple[Optimum, Fitted]:
    """The optimum is of the method's own parameters, with the variances profiled out.

    Unless it is `measured`, only its point and value mean anything. For `room`, see `remeasured`.
    """
    start, variances, near = integration.rough(conditional, start, bounds)
    size, best = len(start), -np.inf
    # In log(1 + variance / noise), the likelihood is close to a parabola right down to 0.
    precisions = integration.by_term(near.information.diagonal())
    noise = np.bincount(integration.design.term_of) / precisions.clip(min=1e-2)

    def integrate(both: np.ndarray, mode: Mode) -> Integral:
        with np.errstate(all="ignore"):
            return integration(conditional, both[:size], noise * np.expm1(both[size:]), mode)

    def height(both: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal near, best
        integral = integrate(both, near)
        if integral.value > best:
            near, best = integral.mode, integral.value
        by_log = integral.by_variance * noise * np.exp(both[size:])
        return integral.value, np.append(integral.gradient, by_log)

    widest = np.log1p((_WIDEST_SD * integration.unit) ** 2 / noise)

    def widen(own: Bounds) -> Bounds:
        return Bounds(np.append(own.lb, 0 * noise), np.append(own.ub, widest))

    wider = widen(bounds)
    both = get_close(height, np.append(start, np.log1p(variances / noise)), wider)

    def measure(at: np.ndarray) -> np.ndarray:
        step = max(_STEP, integration.blur / 10)
        return information(height, at, None, wider, step) if measured else np.eye(len(at))

    tolerance = _BLURRED_TOLERANCE if integration.blur else _TOLERANCE
    top = polish(height, both, wider, tolerance, _MOST_STEPS * measured, measure)
    top = remeasured(height, top, room and widen(room))
    count, whole = top.free[:size].sum(), np.nan_to_num(top.information)
    shared = whole[:count, count:]
    profiled = whole[:count, :count] - shared @ np.linalg.pinv(whole[count:, count:]) @ shared.T
    converged = top.converged and bool((top.point[size:] < widest).all())
    optimum = Optimum(top.point[:size], top.value, top.free[:size], profiled, converged, 0 * start)
    return optimum, Fitted(
        integration, noise * np.expm1(top.point[size:]), integrate(top.point, near)
    )
