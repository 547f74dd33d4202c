"""A PyTensor graph as a tape. Whatever depends on the data alone is evaluated here, once."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, blockwise, elemwise, extra_ops, math, subtensor
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from latentia.inference.ops import KernelOp
from latentia.numerics import tape
from latentia.numerics.recording import Operand, Recording, Slot, examples, is_all

# Beyond this, a product is better left to BLAS.
_LARGEST_PRODUCT = 2**20


class NoTapeError(Exception):
    """The graph needs an operation that tapes do not have."""


def record(on: Recording, given: dict[Any, Operand], outputs: Sequence[Any]) -> list[Operand]:
    """`given` has the graph's inputs."""
    known = dict(given)

    def look_up(variable: Any) -> Any:
        if variable not in known:
            is_shared = isinstance(variable, SharedVariable)
            known[variable] = variable.get_value(borrow=True) if is_shared else variable.data
        return known[variable]

    with np.errstate(all="ignore"):
        for node in toposort(outputs, blockers=given):
            inputs = [look_up(x) for x in node.inputs]
            varies = any(isinstance(x, Slot) for x in inputs)
            if varies or isinstance(node.op, OpFromGraph | CheckParameterValue):
                results = _record(node.op, node, inputs, on)
            else:
                results = _perform(node, inputs)
            known.update(zip(node.outputs, results, strict=True))
    return [x if isinstance(x, Slot) else np.asarray(x) for x in map(look_up, outputs)]


def _perform(node: Any, inputs: Sequence[Any]) -> list[Any]:
    if hasattr(node.op, "fgraph"):
        raise NoTapeError
    cells = [[None] for _ in node.outputs]
    node.op.perform(node, inputs, cells)
    return [cell[0] for cell in cells]


def _require_constant(operands: Sequence[Any]) -> None:
    if any(isinstance(x, Slot) for x in operands):
        raise NoTapeError


def _places(x: Any) -> np.ndarray:
    return np.arange(np.prod(x.shape, dtype=int)).reshape(x.shape)


@functools.singledispatch
def _record(op: Any, node: Any, inputs: list[Any], on: Recording) -> list[Any]:
    raise NoTapeError


@_record.register(KernelOp)
def _kernel(op: Any, node: Any, inputs: list[Any], on: Recording) -> list[Any]:
    results = _perform(node, examples(inputs))
    assert all(x.flags.c_contiguous for x in results)
    return on.call(type(op).kernel, inputs, [x.shape for x in results])


@_record.register(OpFromGraph)
def _inner_graph(op: Any, node: Any, inputs: list[Any], on: Recording) -> list[Any]:
    return record(on, dict(zip(op.inner_inputs, inputs, strict=True)), op.inner_outputs)


@_record.register(Shape | Shape_i)
def _shape(op: Any, node: Any, inputs: list[Any], on: Recording) -> list[Any]:
    return _perform(node, [np.broadcast_to(0.0, inputs[0].shape)])


@_record.register(basic.ScalarFromTensor | basic.TensorFromScalar | ViewOp)
def _same(op: Any, node: Any, inputs: list[Any], on: Recording) -> list[Any]:
    return inputs


@_record.register(CheckAndRaise)
def _check(op: Any, node: Any, inputs: list[Any], on: Recording) -> list[Any]:
    value, *conditions = inputs
    if not isinstance(op, CheckParameterValue):
        _require_constant(conditions)
        if not all(conditions):
            raise NoTapeError
        return [value]
    for condition in conditions:
        value = on.elementwise(tape.SWITCH, condition, value, -np.inf)
    return [value]


@_record.register(
    elemwise.DimShuffle
    | Reshape
    | SpecifyShape
    | basic.Alloc
    | basic.Split
    | subtensor.Subtensor
    | subtensor.AdvancedSubtensor
)
def _rearrangement(op: Any, node: Any, inputs: list[Any], on: Recording) -> list[Any]:
    """Run on its input's places, such an Op says where each result comes from."""
    x, *rest = inputs
    _require_constant(rest)
    return [on.take(x, np.asarray(places)) for places in _perform(node, [x.places, *rest])]


@_record.register(basic.Join | basic.MakeVector)
def _join(op: Any, node: Any, inputs: list[Any], on: Recording) -> list[Any]:
    parts = [x if isinstance(x, Slot) else np.asarray(x) for x in inputs]
    starts = np.cumsum([0, *(x.size for x in parts)])
    (sources,) = _perform(
        node, [start + _places(x) for start, x in zip(starts, parts, strict=False)]
    )
    rows = np.argsort(sources, axis=None)
    placed = [
        on.linear(x, sources.shape, rows[start : start + x.size], np.arange(x.size))
        for start, x in zip(starts, parts, strict=False)
    ]
    return [functools.reduce(functools.partial(on.elementwise, tape.ADD), placed)]


@_record.register(subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor)
def _increment(op: Any, node: Any, inputs: list[Any], on: Recording) -> list[Any]:
    x, y, *index = inputs
    _require_constant(index)
    rows = np.asarray(_places(x)[subtensor.unflatten_index_variables(index, op.idx_list)])
    counts = np.bincount(rows.ravel(), minlength=x.size).reshape(x.shape)
    is_once = op.set_instead_of_inc or getattr(op, "ignore_duplicates", False)
    if is_once and counts.max(initial=0) > 1:
        raise NoTapeError
    added = on.linear(y, x.shape, rows, np.broadcast_to(_places(y), rows.shape))
    if op.set_instead_of_inc:
        return [on.elementwise(tape.SWITCH, counts, added, x)]
    return [on.elementwise(tape.ADD, x, added)]


@_record.register(math.Sum | math.All)
def _sum(op: Any, node: Any, inputs: list[Any], on: Recording) -> list[Any]:
    x = inputs[0]
    axes = range(len(x.shape)) if op.axis is None else op.axis
    kept = tuple(size for i, size in enumerate(x.shape) if i not in axes)
    rows = np.expand_dims(np.arange(np.prod(kept, dtype=int)).reshape(kept), tuple(axes))
    if isinstance(op, math.Sum):
        return [on.linear(x, kept, rows, x.places)]
    failures = on.linear(on.elementwise(tape.EQUAL, x, 0), kept, rows, x.places)
    return [on.elementwise(tape.EQUAL, failures, 0)]


@_record.register(math.Max)
def _largest(op: Any, node: Any, inputs: list[Any], on: Recording) -> list[Any]:
    """Along one axis, such as that of a mixture's parts, by halving it."""
    x: Any = inputs[0]
    if len(axes := range(len(x.shape)) if op.axis is None else op.axis) != 1:
        raise NoTapeError
    x = on.take(x, np.moveaxis(x.places, axes[0], 0))
    while (length := x.shape[0]) > 1:
        halves = x.places[: (length + 1) // 2], x.places[length // 2 :]
        x = _DERIVED["Maximum"](on.elementwise, *(on.take(x, half) for half in halves))
    return [on.take(x, x.places[0, ...])]


@_record.register(extra_ops.CumOp)
def _running_sum(op: Any, node: Any, inputs: list[Any], on: Recording) -> list[Any]:
    x = inputs[0]
    places = np.moveaxis(x.places, op.axis, -1)
    if op.mode != "add" or x.size * places.shape[-1] > _LARGEST_PRODUCT:
        raise NoTapeError
    later, earlier = np.tril_indices(places.shape[-1])
    return [on.linear(x, x.shape, places[..., later], places[..., earlier])]


@_record.register(math.Dot | blockwise.Blockwise)
def _product(op: Any, node: Any, inputs: list[Any], on: Recording) -> list[Any]:
    """Of matrices. Where one is constant, its zeros cost nothing."""
    if not isinstance(getattr(op, "core_op", op), math.Dot) or len(inputs[0].shape) != 2:
        raise NoTapeError
    a, b = inputs
    filled = [x.size if isinstance(x, Slot) else np.count_nonzero(x) for x in inputs]
    if min(filled[0] * b.shape[1], filled[1] * a.shape[0]) > _LARGEST_PRODUCT:
        raise NoTapeError
    size, whole = (a.shape[0], b.shape[1]), (*a.shape, b.shape[1])
    if isinstance(a, Slot) and isinstance(b, Slot):
        i, k, j = np.indices(whole).reshape(3, -1)
        terms = on.elementwise(
            tape.MULTIPLY, on.take(a, a.places[i, k]), on.take(b, b.places[k, j])
        )
        return [on.linear(terms, size, i * size[1] + j, np.arange(len(i)))]
    i, k, j = np.nonzero(np.broadcast_to(b if isinstance(a, Slot) else a[..., None], whole))
    x, columns, weights = (
        (a, a.places[i, k], b[k, j]) if isinstance(a, Slot) else (b, b.places[k, j], a[i, k])
    )
    return [on.linear(x, size, i * size[1] + j, columns, weights)]


type _Apply = Callable[..., Operand]


def _power(do: _Apply, x: Operand, exponent: Operand) -> Operand:
    for whole in range(1, 5):
        if is_all(exponent, whole) or is_all(exponent, -whole):
            product = functools.reduce(functools.partial(do, tape.MULTIPLY), [x] * whole)
            return product if is_all(exponent, whole) else do(tape.DIVIDE, 1, product)
    return do(tape.POWER, x, exponent)


def _size(do: _Apply, x: Operand) -> Operand:
    return do(tape.SWITCH, do(tape.LESS, x, 0), do(tape.SUBTRACT, 0, x), x)


_DIRECT = {
    "Add": tape.ADD,
    "Sub": tape.SUBTRACT,
    "Mul": tape.MULTIPLY,
    "TrueDiv": tape.DIVIDE,
    "LT": tape.LESS,
    "LE": tape.AT_MOST,
    "EQ": tape.EQUAL,
    "Switch": tape.SWITCH,
    "Sqrt": tape.ROOT,
    "Exp": tape.EXP,
    "Log": tape.LOG,
    "Log1p": tape.LOG1P,
    "Expm1": tape.EXPM1,
    "Sigmoid": tape.SIGMOID,
    "Softplus": tape.SOFTPLUS,
    "GammaLn": tape.LOG_GAMMA,
    "Psi": tape.DIGAMMA,
    "Erf": tape.ERF,
    "Erfc": tape.ERFC,
}
_DERIVED: dict[str, _Apply] = {
    "Identity": lambda do, x: x,
    "Second": lambda do, _, x: x,
    "Neg": lambda do, x: do(tape.SUBTRACT, 0, x),
    "Reciprocal": lambda do, x: do(tape.DIVIDE, 1, x),
    "Sqr": lambda do, x: do(tape.MULTIPLY, x, x),
    "Pow": _power,
    "Abs": _size,
    "Sign": lambda do, x: do(tape.SUBTRACT, do(tape.LESS, 0, x), do(tape.LESS, x, 0)),
    "GT": lambda do, a, b: do(tape.LESS, b, a),
    "GE": lambda do, a, b: do(tape.AT_MOST, b, a),
    "NEQ": lambda do, a, b: do(tape.EQUAL, do(tape.EQUAL, a, b), 0),
    "IsNan": lambda do, x: do(tape.EQUAL, do(tape.EQUAL, x, x), 0),
    "IsInf": lambda do, x: do(tape.EQUAL, _size(do, x), np.inf),
    "Maximum": lambda do, a, b: do(tape.SWITCH, do(tape.AT_MOST, b, a), a, b),
    "Minimum": lambda do, a, b: do(tape.SWITCH, do(tape.AT_MOST, a, b), a, b),
}
_LOGICAL: dict[str, _Apply] = {
    "AND": lambda do, a, b: do(tape.MULTIPLY, a, b),
    "OR": lambda do, a, b: do(tape.SWITCH, a, 1, b),
    "Invert": lambda do, x: do(tape.EQUAL, x, 0),
}


@_record.register(elemwise.Elemwise)
def _elementwise(op: Any, node: Any, inputs: list[Any], on: Recording) -> list[Any]:
    name, dtype = type(op.scalar_op).__name__, node.outputs[0].dtype
    if name == "Add" and dtype == "bool":
        raise NoTapeError
    if name in ("Add", "Mul"):
        result = functools.reduce(functools.partial(on.elementwise, _DIRECT[name]), inputs)
    elif name in _DIRECT:
        result = on.elementwise(_DIRECT[name], *inputs)
    elif formula := _DERIVED.get(name) or (dtype == "bool" and _LOGICAL.get(name)):
        result = formula(on.elementwise, *inputs)
    elif name == "Cast" and np.can_cast(node.inputs[0].dtype, dtype):
        result = inputs[0]
    else:
        raise NoTapeError
    result = on.broadcast(result, np.broadcast_shapes(*(x.shape for x in inputs)))
    return [result if isinstance(result, Slot) else result.astype(dtype, copy=False)]
