"""A graph that suits no tape, compiled by PyTensor into a single kernel.

The kernel reads every array through a table of addresses and shapes, so the same graph with other
data reuses its machine code, from memory or from disk.
"""

import hashlib
import itertools
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, graph_replace
from pytensor.graph.traversal import toposort
from pytensor.link.numba.dispatch.basic import numba_njit

from latentia.inference.density import with_gradient
from latentia.inference.ops import DATA_CONSTANT
from latentia.numerics.addresses import address_of, pointer
from latentia.numerics.jit import ForCallers, kernel
from latentia.numerics.recording import Recording, Tape

_SOURCE = """
def {name}(x, table):
    results, out = graph({arguments}), np.empty(x.size + 1)
    {gather}
    out[x.size] = results[-1].item()
    return (out,)
"""
_kernels: dict[str, Any] = {}


def _describe_graph(output: Any, values: list[Any]) -> tuple[str, list[Any]]:
    """A fingerprint of all but the graph's data, and its data in a fixed order."""
    numbers = {variable: i for i, variable in enumerate(values)}
    shared = []
    parts: list[Any] = [pm.__version__, pytensor.__version__, [str(v.type) for v in values]]
    for node in toposort([output]):
        for variable in node.inputs:
            if variable not in numbers:
                numbers[variable] = len(numbers)
                parts.append(str(variable.type))
                if isinstance(variable, SharedVariable) or variable.name == DATA_CONSTANT:
                    shared.append(variable)
                elif isinstance(variable, Constant):
                    data = variable.data
                    parts.append(data.tobytes() if isinstance(data, np.ndarray) else repr(data))
        properties = [str(getattr(node.op, key)) for key in getattr(node.op, "__props__", ())]
        parts.append((type(node.op).__name__, str(node.op), properties))
        parts.append([numbers[variable] for variable in node.inputs])
        # Inner graphs and plain Python functions are invisible here, so such Ops are never reused.
        if hasattr(node.op, "fgraph") or type(node.op).__name__ == "FromFunctionOp":
            parts.append(np.random.default_rng().bytes(16))
        for variable in node.outputs:
            numbers[variable] = len(numbers)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24], shared


def _jit_graph(logp: Any, values: list[Any], shared: list[Any]) -> Any:
    inputs = [variable.type() for variable in shared]
    *gradients, logp = with_gradient(
        graph_replace(logp, dict(zip(shared, inputs, strict=True))), values
    )
    outputs = [*(gradient.ravel() for gradient in gradients), logp]
    function = pm.compile([*values, *inputs], outputs, mode="NUMBA", on_unused_input="ignore")
    # PyTensor wraps the graph for its own cache, and each wrapping would compile all of it again.
    jitted = function.vm.jit_fn
    bare = jitted.py_func.__globals__.get("jitable_func", jitted).py_func
    return numba_njit(bare, pipeline_class=ForCallers)


def _source(name: str, values: list[Any], shared: list[Any]) -> str:
    """The table has each array's place and then its shape."""
    entry = (f"table[{i}]" for i in itertools.count())
    arguments, gather = [], []
    for i, variable in enumerate([*values, *shared]):
        place, *sizes = itertools.islice(entry, 1 + variable.ndim)
        shape = f"({''.join(f'{size}, ' for size in sizes)})"
        if i < len(values):
            arguments.append(f"x[{place} : {place} + {' * '.join(['1', *sizes])}].reshape({shape})")
            gather.append(f"for i in range(results[{i}].size):")
            gather.append(f"    out[{place} + i] = results[{i}][i]")
        else:
            arguments.append(f"carray(pointer({place}), {shape}, np.dtype('{variable.dtype}'))")
    return _SOURCE.format(name=name, arguments=", ".join(arguments), gather="\n    ".join(gather))


def _kernel_of(name: str, logp: Any, values: list[Any], shared: list[Any]) -> Any:
    scope = {"__name__": __name__, "np": np, "carray": numba.carray, "pointer": pointer}
    exec(compile(_source(name, values, shared), "<generated>", "exec"), scope)
    function = kernel(scope[name])
    arguments = np.zeros(0), np.zeros(0, np.int64)
    if not function._cache.load_overload(tuple(map(numba.typeof, arguments)), function.targetctx):
        # The whole is cached here, and PyTensor's cache of the parts does not survive damage.
        with pytensor.config.change_flags(numba__cache=False):
            scope["graph"] = _jit_graph(logp, values, shared)
            address_of(function, arguments)
    return function


def compiled_tape(logp: Any, values: list[Any], shapes: Sequence[tuple[int, ...]]) -> Tape:
    fingerprint, shared = _describe_graph(logp, values)
    if fingerprint not in _kernels:
        _kernels[fingerprint] = _kernel_of(f"logp_{fingerprint}", logp, values, shared)
    data = (v.data if isinstance(v, Constant) else v.get_value(borrow=True) for v in shared)
    arrays, table, size = [np.asarray(array, order="C") for array in data], [], 0
    for shape in shapes:
        table += [size, *shape]
        size += int(np.prod(shape))
    for array in arrays:
        table += [array.ctypes.data, *array.shape]
    on = Recording(size)
    inputs = on.part(0, (size,)), np.array(table, dtype=np.int64)
    tape = on.finish(on.call(_kernels[fingerprint], inputs, [(size + 1,)]))
    return tape._replace(constants=tape.constants + arrays)
