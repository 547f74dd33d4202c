"""A PyMC model's log density through JAX, on a GPU where JAX has one."""

import functools
import types
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytensor.tensor as pt
from numba.extending import is_jitted
from pytensor.compile import SharedVariable, mode
from pytensor.graph import FunctionGraph, graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.link.jax.dispatch import jax_funcify

from latentia.inference.density import GradientDensity, Progress, Shapes, never_raising
from latentia.inference.ops import KernelOp
from latentia.inference.sampler import python_model
from latentia.numerics import special

# Larger data are arguments: XLA takes far longer to compile them in than to use them.
_LARGEST_CONSTANT = 64
_NUMBERS_A_BATCH = {"cpu": 2**21, "gpu": 2**28}
_MOST_A_BATCH = 64


def _complement(log_p: Any) -> tuple[Any, Any]:
    rest, likely = -jnp.expm1(log_p), log_p > -0.7
    return rest, jnp.where(likely, jnp.log(rest), jnp.log1p(-jnp.exp(jnp.minimum(log_p, -0.5))))


_SPECIAL = {
    special.select: jnp.where,
    special.exp: jnp.exp,
    special.log: jnp.log,
    special.log1p: jnp.log1p,
    special.complement: _complement,
    special.mills_ratio: lambda z: np.sqrt(np.pi / 2) * jax.scipy.special.erfcx(z / np.sqrt(2)),
}


@functools.cache
def traced(formula: Any) -> Callable[..., Any]:
    """A numba formula for one number as a JAX function of arrays: only its leaves are replaced."""
    if formula in _SPECIAL:
        return _SPECIAL[formula]
    source = formula.py_func
    scope = source.__globals__
    called = {name: scope[name] for name in source.__code__.co_names if is_jitted(scope.get(name))}
    return types.FunctionType(source.__code__, scope | {k: traced(f) for k, f in called.items()})


@jax_funcify.register(KernelOp)
def _funcify(op: KernelOp, node: Any, **_: Any) -> Callable[..., Any]:
    first = op.in_jax(node, traced)
    # JAX takes its own derivatives, so the other outputs are never read.
    return (
        first if len(node.outputs) == 1 else lambda *x: (first(*x), *[None] * len(node.outputs[1:]))
    )


def platform() -> str:
    return jax.default_backend()


class JaxDensity(GradientDensity):
    batched = True

    def __init__(self, model: Any, shapes: Shapes) -> None:
        super().__init__(model, shapes)
        logp = never_raising(model.logp())
        data = {
            v: v.get_value(borrow=True) for v in ancestors([logp]) if isinstance(v, SharedVariable)
        }
        large = {v: v.type() for v, x in data.items() if np.size(x) > _LARGEST_CONSTANT}
        small = {v: pt.constant(x, dtype=v.dtype) for v, x in data.items() if v not in large}
        logp = graph_replace(logp, large | small)
        graph = FunctionGraph([*self._values, *large.values()], [logp], clone=True)
        mode.JAX.optimizer.rewrite(graph)
        function = jax_funcify(graph)

        def evaluate(x: Any, arrays: list[Any]) -> Any:
            return function(*self.split(x), *arrays)[0]

        self._arrays = [jax.device_put(data[v]) for v in large]
        self._with_gradient = jax.jit(jax.value_and_grad(evaluate))
        self._batch = jax.jit(jax.vmap(evaluate, (0, None)))
        rows = max((max(array.shape) for array in self._arrays), default=1)
        room = _NUMBERS_A_BATCH.get(platform(), _NUMBERS_A_BATCH["gpu"])
        self._batch_size = int(np.clip(room // rows, 1, _MOST_A_BATCH))

    def __call__(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = jax.device_get(self._with_gradient(self.unwhiten(z), self._arrays))
        usable = np.isfinite(value + gradient.sum())
        if not usable:
            return -np.inf, np.zeros(self.size)
        return float(value), self.coordinates.pull_back(gradient)

    def many(self, z: np.ndarray, progress: Progress) -> np.ndarray:
        # A shorter last batch would be compiled again.
        shape = (-(-len(z) // self._batch_size), self._batch_size, self.size)
        batches, results = np.resize(self.unwhiten(z), shape), []
        for done, batch in enumerate(batches):
            results.append(np.asarray(self._batch(batch, self._arrays)))
            progress(done / len(batches))
        logp = np.concatenate(results)[: len(z)]
        return np.where(np.isfinite(logp), logp, -np.inf)

    def for_nutpie(self, start: Callable[[int], np.ndarray]) -> Any:
        return python_model(self.size, self, start)
