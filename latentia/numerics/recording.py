"""Writing a tape. Operands are arrays that vary with the parameters, or constants."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from latentia.numerics import tape
from latentia.numerics.addresses import FIRST_ARGUMENT, WORDS, address_of, words_of

type Shape = tuple[int, ...]


class Slot(NamedTuple):
    """An array of floats that the tape computes."""

    number: int
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def places(self) -> np.ndarray:
        return np.arange(self.size).reshape(self.shape)


type Operand = Slot | np.ndarray


class Tape(NamedTuple):
    steps: np.ndarray
    places: np.ndarray
    scratch: int
    work: int
    """How many numbers its steps write, outside the kernels."""
    constants: list[np.ndarray]
    """What its addresses point to."""


class _Entry(NamedTuple):
    reads: list[int]
    writes: list[int]
    steps: list[tuple[int, ...]]
    work: int


def is_all(operand: Operand, value: float) -> bool:
    return not isinstance(operand, Slot) and bool((operand == value).all())


class Recording:
    """A step that is asked for twice is taken once, and one that nothing uses is left out."""

    def __init__(self, size: int) -> None:
        self.size, self.read = size, 0
        """Of the parameters; and how many numbers the kernels are given."""
        self._homes: list[Any] = []
        """For each array: a constant, or a size and any fixed offset, or None for a kernel's."""
        self._entries: list[_Entry] = []
        self._known: dict[Hashable, Any] = {}

    def _add(self, home: Any) -> int:
        self._homes.append(home)
        return len(self._homes) - 1

    def part(self, start: int, shape: Shape) -> Slot:
        """Of the numbers that scratch space starts with."""
        return Slot(self._add((math.prod(shape), start)), shape)

    def _number(self, operand: Operand, dtype: Any = float) -> int:
        if isinstance(operand, Slot):
            return operand.number
        array = np.asarray(operand, dtype=dtype, order="C")
        key = (array.dtype, array.tobytes() if array.size < 5000 else id(array))
        if key not in self._known:
            self._known[key] = self._add(array)
        return self._known[key]

    def _step(self, operation: int, size: int, shape: Shape, *inputs: int, work: int = 0) -> Slot:
        if (key := (operation, size, *inputs)) not in self._known:
            out = self._known[key] = self._add((math.prod(shape), None))
            step = (operation, size, out, *(inputs * 3)[:3])
            self._entries.append(_Entry([*inputs], [out], [step], size + work))
        return Slot(self._known[key], shape)

    def linear(
        self, x: Operand, shape: Shape, rows: Any, columns: Any, weights: Any = 1.0
    ) -> Operand:
        """Each weight times the element of x in its column is added to the element in its row."""
        rows, columns, weights = (y.ravel() for y in np.broadcast_arrays(rows, columns, weights))
        size = math.prod(shape)
        if not (isinstance(x, Slot) and len(rows)):
            values = np.take(x, columns) * weights if len(rows) else None
            return np.bincount(rows, values, size).reshape(shape).astype(float)
        if is_all(weights, 1):
            is_whole, fills = (
                np.array_equal(*y) for y in ((columns, range(x.size)), (rows, range(size)))
            )
            if is_whole and fills:
                return Slot(x.number, shape)
            if is_whole and size == 1:
                return self._step(tape.TOTAL, x.size, shape, x.number)
            if fills and x.size == 1:
                return self._step(tape.FILL, size, shape, x.number)
        entries = self._number(np.append(len(rows), np.column_stack([rows, columns])), np.int64)
        inputs = x.number, entries, self._number(weights)
        return self._step(tape.LINEAR, size, shape, *inputs, work=4 * len(rows))

    def take(self, x: Slot, places: np.ndarray) -> Operand:
        return self.linear(x, places.shape, np.arange(places.size), places.ravel())

    def broadcast(self, x: Operand, shape: Shape) -> Operand:
        if not isinstance(x, Slot):
            return np.broadcast_to(x, shape)
        return x if x.shape == shape else self.take(x, np.broadcast_to(x.places, shape))

    def elementwise(self, operation: int, *operands: Any) -> Operand:
        operands = tuple(x if isinstance(x, Slot) else np.asarray(x) for x in operands)
        shape = np.broadcast_shapes(*(x.shape for x in operands))
        if not math.prod(shape):
            return np.zeros(shape)
        if (same := _unchanged(operation, operands)) is not None:
            return self.broadcast(same, shape)
        numbers = (self._number(self.broadcast(x, shape)) for x in operands)
        return self._step(operation, math.prod(shape), shape, *numbers)

    def call(self, kernel: Any, operands: Sequence[Operand], shapes: Sequence[Shape]) -> list[Slot]:
        """`kernel` gives a tuple of contiguous arrays of floats, which have these shapes."""
        arrays = examples(operands)
        words, steps = list[int](), list[tuple[int, ...]]()
        for operand, array in zip(operands, arrays, strict=True):
            number = self._number(operand if isinstance(operand, Slot) else array, array.dtype)
            steps.append((tape.ARGUMENT, len(words), 0, number, 0, 0))
            words += words_of(array.shape, array.itemsize)
            self.read += array.size
        assert FIRST_ARGUMENT + len(words) <= WORDS
        steps.insert(
            0, (tape.PREPARE, len(words), 0, self._number(np.array(words), np.int64), 0, 0)
        )
        reads, slots = [step[3] for step in steps], [Slot(self._add(None), x) for x in shapes]
        steps.append((tape.CALL, address_of(kernel, arrays), 0, 0, 0, 0))
        starts = np.cumsum([0, *(len(words_of(shape)) for shape in shapes)])
        steps += [(tape.RESULT, i, x.number, 0, 0, 0) for i, x in zip(starts, slots, strict=False)]
        self._entries.append(_Entry(reads, [x.number for x in slots], steps, 0))
        return slots

    def finish(self, results: Sequence[Operand]) -> Tape:
        """One after another, the results are the gradient and the value."""
        start, kept, needed = self.size, [], set[int]()
        for x in results:
            source, out = self._number(x), self.part(start, x.shape).number
            kept.append(_Entry([source], [out], [(tape.COPY, x.size, out, source, 0, 0)], 0))
            start += x.size
            needed.add(source)
        assert start == 2 * self.size + 1
        for entry in reversed(self._entries):
            if needed.intersection(entry.writes):
                kept.append(entry)
                needed.update(entry.reads)
        steps = np.array([step for entry in reversed(kept) for step in entry.steps], np.int64)
        used, numbers = np.unique(steps[:, 2:], return_inverse=True)
        steps[:, 2:] = numbers
        homes = [self._homes[i] for i in used]
        places, in_scratch = np.zeros(len(homes), np.int64), np.zeros(len(homes), bool)
        for i, home in enumerate(homes):
            if isinstance(home, tuple):
                places[i], in_scratch[i] = start if home[1] is None else home[1], True
                start += home[0] * (home[1] is None)
            elif home is not None:
                places[i] = home.ctypes.data
        places[in_scratch] = 8 * (places[in_scratch] - start - 1)
        constants = [home for home in homes if isinstance(home, np.ndarray)]
        return Tape(steps, places, start + 1, sum(entry.work for entry in kept), constants)


def examples(operands: Sequence[Operand]) -> list[np.ndarray]:
    """Arrays that a kernel can be run on. A read-only one would make numba compile it again."""
    return [
        np.full(x.shape, 0.75) if isinstance(x, Slot) else np.require(x, requirements=["C", "W"])
        for x in operands
    ]


def _unchanged(operation: int, operands: Sequence[Operand]) -> Operand | None:
    """The operand that the result must equal, if there is one."""
    first, last = operands[0], operands[-1]
    if operation == tape.SWITCH and not isinstance(first, Slot):
        return operands[1] if first.all() else None if first.any() else last
    neutral = {tape.ADD: 0, tape.SUBTRACT: 0, tape.MULTIPLY: 1, tape.DIVIDE: 1}.get(operation)
    if neutral is not None and is_all(last, neutral):
        return first
    commutes = operation in (tape.ADD, tape.MULTIPLY)
    return last if commutes and is_all(first, operation == tape.MULTIPLY) else None
