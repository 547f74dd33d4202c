"""A PyMC model's log density as the engines see it: a function of one vector.

The vector z is whitened. `coordinates` give the model's own unconstrained parameters, x.
"""

import abc
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.graph import rewrite_graph
from pytensor.graph.rewriting.basic import node_rewriter, out2in

from latentia.inference.graphs import vectorise
from latentia.inference.whitening import Coordinates
from latentia.numerics.optimize import information, maximise
from latentia.numerics.threads import in_threads

type Shapes = Mapping[str, tuple[int, ...]]
"""Of each free variable."""
type Progress = Callable[[float], None]
"""Takes the share of the work that is done."""

# A mode often sits on the kink of a lasso's prior, where the curvature says nothing of the width.
_BESIDE = 1e-3


def never_raising(logp: Any) -> Any:
    """A log density that is minus infinity where its parameters are not allowed."""
    rewrite = out2in(local_check_parameter_to_ninf_switch)
    return rewrite_graph(logp, include=(), custom_rewrite=rewrite, clone=False)


@node_rewriter([pt.log1p])
def _log_of_the_rest(graph: Any, node: Any) -> list[Any] | None:
    """PyTensor leaves log(1 − sigmoid) as it is until after the gradient has been taken."""
    product = node.inputs[0].owner
    if not (product and product.op == pt.mul and len(product.inputs) == 2):
        return None
    factor, share = product.inputs
    is_negated = np.all(getattr(factor, "data", 0) == -1)
    if not (is_negated and share.owner and share.owner.op == pt.sigmoid):
        return None
    result = -pt.softplus(share.owner.inputs[0])
    return [result] if result.type == node.outputs[0].type else None


def with_gradient(logp: Any, values: Sequence[Any]) -> list[Any]:
    """The gradient in each value, and then the log density, in forms that do not overflow."""
    logp = rewrite_graph(logp, ["canonicalize", "stabilize"], out2in(_log_of_the_rest), clone=True)
    return [*pt.grad(logp, list(values)), logp]


class Density(abc.ABC):
    batched: ClassVar[bool] = False
    """Whether `many` costs far less for each point than a gradient does."""

    def __init__(self, model: Any, shapes: Shapes) -> None:
        self.model = model
        self._values = [model.rvs_to_values[variable] for variable in model.free_RVs]
        self._shapes = [shapes[variable.name] for variable in model.free_RVs]
        self._starts = np.cumsum([0, *(np.prod(shape, dtype=int) for shape in self._shapes)])
        self.size = int(self._starts[-1])
        self.coordinates = Coordinates.scaled(np.zeros(self.size), np.ones(self.size))

    @abc.abstractmethod
    def many(self, z: np.ndarray, progress: Progress) -> np.ndarray:
        """The log density at each row of z."""

    @abc.abstractmethod
    def find_mode(self) -> tuple[np.ndarray, float, np.ndarray]:
        """The highest z, searching from 0, with the log density and minus its Hessian there."""

    def whiten(self, coordinates: Coordinates) -> None:
        self.coordinates = coordinates

    def unwhiten(self, z: np.ndarray) -> np.ndarray:
        return self.coordinates(z)

    def split(self, x: Any) -> list[Any]:
        """The value of each free variable. Leading axes are kept."""
        return [
            x[..., start:end].reshape((*x.shape[:-1], *shape))
            for start, end, shape in zip(self._starts, self._starts[1:], self._shapes, strict=False)
        ]

    def _vectorise(self, outputs: Sequence[Any]) -> Callable[[np.ndarray], list[np.ndarray]]:
        """Graphs of the value variables, as a NumPy function of many x. Nothing is compiled."""
        function = vectorise(self._values, outputs)
        return lambda x: function(self.split(x))

    @functools.cached_property
    def _constrain(self) -> tuple[list[str], Any]:
        named = [*self.model.free_RVs, *self.model.deterministics]
        return [v.name for v in named], self._vectorise(self.model.replace_rvs_by_values(named))

    def variables(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """The model's named variables at points x, of shape (chain, draw, size)."""
        names, function = self._constrain
        return {
            name: result.reshape(*x.shape[:2], *result.shape[1:])
            for name, result in zip(names, function(x.reshape(-1, self.size)), strict=True)
        }


class GradientDensity(Density):
    """One that NUTS can sample."""

    @abc.abstractmethod
    def __call__(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        """The log density and its gradient."""

    @abc.abstractmethod
    def for_nutpie(self, start: Callable[[int], np.ndarray]) -> Any:
        """A model for `nutpie.sample` that stores z. `start` maps a seed to a chain's first z."""

    def many(self, z: np.ndarray, progress: Progress) -> np.ndarray:
        logp = np.empty(len(z))
        for done, (value, _) in enumerate(in_threads(self, z)):
            logp[done] = value
            progress(done / len(z))
        return logp

    def find_mode(self) -> tuple[np.ndarray, float, np.ndarray]:
        mode = maximise(
            self, np.zeros(self.size), None, 1e-3, lambda z: information(self, z + _BESIDE)
        )
        return mode.point, mode.value, mode.information
