"""Arrays and compiled kernels by their addresses, for code that is compiled before they exist.

numba passes an array as 64-bit words, and returns a tuple of arrays as the same words in a row.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

WORDS = 128
"""Every call passes this many. The caller clears them away, so a kernel may read fewer."""
FIRST_ARGUMENT = 2
"""The words before it say where the result and any error go."""
OWNER, DATA = 0, 4
"""Among an array's words."""


def words_of(shape: Sequence[int], itemsize: int = 8) -> list[int]:
    """Those of a contiguous array that nothing owns, with its address left at 0."""
    strides = [itemsize * int(np.prod(shape[i + 1 :])) for i in range(len(shape))]
    return [0, 0, int(np.prod(shape)), itemsize, 0, *shape, *strides]


def address_of(kernel: Any, arguments: Sequence[np.ndarray]) -> int:
    """That of the kernel's machine code for arrays like these. They must be writeable."""
    kernel.compile(signature := tuple(map(numba.typeof, arguments)))
    compiled = kernel.overloads[signature]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def _cast_to(kind: Any) -> Any:
    @intrinsic
    def cast(typing_context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(kind))

        return kind(types.int64), generate

    return cast


FLOATS, INTEGERS = types.CPointer(types.float64), types.CPointer(types.int64)
pointer, floats, integers = map(_cast_to, (types.voidptr, FLOATS, INTEGERS))


@intrinsic
def call(typing_context: Any, address: Any, words: Any) -> Any:
    """Run a kernel. The status is 0 unless it raised an error."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        values = [builder.load(builder.gep(arguments[1], [word(i)])) for i in range(WORDS)]
        form = ir.FunctionType(ir.IntType(32), [word] * WORDS)
        return builder.call(builder.inttoptr(arguments[0], form.as_pointer()), values)

    return types.int32(types.int64, INTEGERS), generate


@intrinsic
def release(typing_context: Any, owner: Any) -> Any:
    """Give up an array that a kernel returned. An owner of 0 is ignored."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = types.MemInfoPointer(types.voidptr)
        value = builder.inttoptr(arguments[0], context.get_value_type(kind))
        context.nrt.decref(builder, kind, value)
        return context.get_dummy_value()

    return types.none(types.int64), generate
