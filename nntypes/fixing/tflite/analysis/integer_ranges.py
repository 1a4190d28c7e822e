"""Range analysis: the least and greatest element that each integer tensor can ever hold.

Indexes are small, so float32 holds them exactly, and NNAPI does far more with that than with int32.
"""

import operator as arithmetic
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from nntypes._plumbing.bulk import whole
from nntypes.formats.tflite.format.records import OMITTED, Operator, Tensor
from nntypes.formats.tflite.operators import ENTRIES

Range = tuple[int, int]

EXACT_IN_FLOAT = 2**24

MOVES = {name: entry.moves for name, entry in ENTRIES.items() if entry.moves}
"""The operators whose results hold only elements of some inputs, or zeros, with those inputs."""

_PICKS = MOVES | {name: entry.picks for name, entry in ENTRIES.items() if entry.picks}
_BINARY = {
    "ADD": arithmetic.add,
    "SUB": arithmetic.sub,
    "MUL": arithmetic.mul,
    "FLOOR_DIV": arithmetic.floordiv,
}
_OF_TYPE = {"bool": (0, 1), "uint8": (0, 255), "int8": (-128, 127)}


class IntegerRanges:
    """Learns from operators in the order in which they run. It keeps only small ranges."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._tensors = tensors
        self._known: dict[int, Range | None] = {}
        self.whole_floats: set[int] = set()
        """The float32 tensors that stand in for small integers."""

    def stored(self, index: int) -> npt.NDArray[np.int64] | None:
        """A plainly stored constant of integers or truth values."""
        tensor = self._tensors[index]
        if index == OMITTED or not tensor.data or tensor.type not in ("int32", "int64", "bool"):
            return None
        dtype = np.dtype(tensor.type).newbyteorder("<")
        if (
            tensor.sparsity
            or tensor.is_variable
            or len(tensor.data) != tensor.size * dtype.itemsize
        ):
            return None
        return np.frombuffer(whole(tensor.data), dtype).astype(np.int64).reshape(tensor.shape)

    def of(self, index: int) -> Range | None:
        """A tensor's range, if float32 holds all of it exactly."""
        if index not in self._known:
            array, found = self.stored(index), _OF_TYPE.get(self._tensors[index].type)
            self._learn(index, found if array is None else (int(array.min()), int(array.max())))
        return self._known[index]

    def note(self, operator: Operator) -> None:
        """Work out the ranges of an operator's results."""
        for position, index in enumerate(operator.outputs):
            if self._tensors[index].type in ("int32", "int64") and not self._known.get(index):
                self._learn(index, self._result(operator, position))

    def _learn(self, index: int, found: Range | None) -> None:
        self._known[index] = found if found and max(map(abs, found)) <= EXACT_IN_FLOAT else None

    def _result(self, operator: Operator, position: int) -> Range | None:
        name, inputs = operator.name, operator.inputs
        if not inputs or OMITTED in inputs:
            return None
        if name in ("ARG_MAX", "ARG_MIN") or (name, position) == ("TOPK_V2", 1):
            shape = self._tensors[inputs[0]].open_shape
            axes = np.array(-1) if name == "TOPK_V2" else self.stored(inputs[-1])
            if shape and axes is not None:
                shape = (shape[int(axes.flat[0]) % len(shape)],)
            return 0, max([size or EXACT_IN_FLOAT * 2 for size in shape], default=1) - 1
        if name in _PICKS:
            ranges = list(map(self.of, inputs[_PICKS[name]]))
            bounds = [0, *(end for found in ranges if found for end in found)]
            return (min(bounds), max(bounds)) if ranges and all(ranges) else None
        if name not in _BINARY or len(inputs) != 2:
            return None
        a, b = map(self.of, inputs)
        is_plain = operator.options.get("fused_activation_function", "NONE") == "NONE"
        if not (a and b and is_plain) or (name == "FLOOR_DIV" and b[0] <= 0 <= b[1]):
            return None
        bounds = [_BINARY[name](x, y) for x in a for y in b]
        return min(bounds), max(bounds)
