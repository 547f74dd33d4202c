"""A PyMC model's log density as one C function, which nutpie and the mode finder both call."""

from collections.abc import Callable
from typing import Any

import numpy as np

from latentia.inference.density import GradientDensity, Shapes, with_gradient
from latentia.inference.taping import NoTapeError, record
from latentia.inference.whitening import Coordinates
from latentia.numerics.recording import Recording, Tape
from latentia.numerics.tape import log_density

# A tape that writes more numbers than this for each gradient is slow enough to repay compiling,
# unless the kernels take longer still.
_MOST_WORK, _MOST_WORK_A_NUMBER_READ = 400_000, 2


class CompiledDensity(GradientDensity):
    def __init__(self, model: Any, shapes: Shapes) -> None:
        super().__init__(model, shapes)
        logp = model.logp()
        if (tape := self._recorded(logp)) is None:
            from latentia.inference.whole_graph import compiled_tape

            tape = compiled_tape(logp, self._values, self._shapes)
        self.tape, self._function = tape, log_density().ctypes
        self.whiten(self.coordinates)

    def _recorded(self, logp: Any) -> Tape | None:
        on = Recording(self.size)
        parts = zip(self._values, self._starts, self._shapes, strict=False)
        given: Any = {value: on.part(start, shape) for value, start, shape in parts}
        try:
            tape = on.finish(record(on, given, with_gradient(logp, self._values)))
        except (NoTapeError, NotImplementedError, ValueError, IndexError, AssertionError):
            # A graph whose shapes disagree has no density, which the compiled form reports.
            return None
        return tape if tape.work < _MOST_WORK + _MOST_WORK_A_NUMBER_READ * on.read else None

    def whiten(self, coordinates: Coordinates) -> None:
        super().whiten(coordinates)
        own, tape = coordinates, self.tape
        self._arrays = [np.array(x, float, order="C") for x in (own.centre, own.own, own.rows)]
        self._arrays.append(np.array(own.shared, np.int64))
        centre, scale, rows, shared = (array.ctypes.data for array in self._arrays)
        steps = tape.steps.ctypes.data, len(tape.steps), tape.places.ctypes.data, len(tape.places)
        self._table = np.array(
            [*steps, tape.scratch, centre, scale, shared, len(own.shared), rows], np.int64
        )

    def __call__(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        z, gradient, logp = np.ascontiguousarray(z, dtype=float), np.zeros(self.size), np.zeros(1)
        arrays = zip((z, gradient, logp, self._table), self._function.argtypes[1:], strict=True)
        failed = self._function(self.size, *(x.ctypes.data_as(kind) for x, kind in arrays))
        return (-np.inf, np.zeros(self.size)) if failed else (logp.item(), gradient)

    def for_nutpie(self, start: Callable[[int], np.ndarray]) -> Any:
        from latentia.inference.sampler import tape_model

        return tape_model(self.size, self._table, start, (self, self._arrays))
