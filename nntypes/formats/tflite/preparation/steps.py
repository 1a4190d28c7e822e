"""What a rule sees of the operator that is being prepared."""

import math
import struct
from collections.abc import Sequence

from nntypes._plumbing.bulk import whole
from nntypes._plumbing.wording import sizes
from nntypes.formats.tflite.format.records import OMITTED, Operator, Subgraph, Tensor
from nntypes.formats.tflite.preparation.prepared import Shape

Numbers = tuple[float, ...]

NUMBER_CODES = {
    "bool": "?",
    "int8": "b",
    "uint8": "B",
    "int16": "h",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "float32": "f",
}
"""The `struct` code of each type whose values are followed."""

# A constant that decides a shape is small. One above this size is not read.
_LARGEST_ARGUMENT = 1024


class UnknownValueError(Exception):
    """A rule needs values that exist only when the graph runs."""


class MisfitError(Exception):
    """An operator's inputs don't fit it. The text is a clause that says how."""


def require(condition: bool, reason: str, *shapes: Sequence[int]) -> None:
    """Raise `MisfitError` unless the condition holds. `shapes` fill the reason's braces."""
    if not condition:
        raise MisfitError(reason.format(*map(sizes, shapes)))


def axis_in(axis: int, rank: int) -> int:
    """An axis counted from the first, where a negative one counts from the last."""
    if not -rank <= axis < rank:
        raise MisfitError(f"it works on axis {axis} of a tensor of rank {rank}")
    return axis % rank


class PreparingStep:
    """A graph's state while it is prepared, seen from the current `operator`.

    Inputs are taken by their position in the operator.
    """

    operator: Operator

    def __init__(self, graph: Subgraph) -> None:
        self.tensors = graph.tensors
        self.shapes = [tensor.fixed_shape for tensor in graph.tensors]
        self.computed: dict[int, Numbers] = {}
        self.folded: set[int] = set()
        self.unsized: set[int] = set()
        self._constants: dict[int, Numbers] = {}

    def has(self, position: int) -> bool:
        """Whether an optional input is given."""
        inputs = self.operator.inputs
        return position < len(inputs) and inputs[position] != OMITTED

    def index(self, position: int) -> int:
        """An input's index in the graph."""
        if not self.has(position):
            raise MisfitError(f"it lacks input {position}")
        return self.operator.inputs[position]

    def tensor(self, position: int) -> Tensor:
        """An input as the file stores it."""
        return self.tensors[self.index(position)]

    def result(self) -> Tensor:
        """The first output as the file stores it."""
        return self.tensors[self.operator.outputs[0]]

    def shape(self, position: int, rank: int | None = None) -> Shape:
        """An input's shape, which must be of `rank` if that is given."""
        shape = self.shapes[self.index(position)]
        if rank is not None and len(shape) != rank:
            raise MisfitError(f"input {position} has the shape {sizes(shape)}, not rank {rank}")
        return shape

    def all_shapes(self) -> list[Shape]:
        """The shapes of all inputs."""
        return list(map(self.shape, range(len(self.operator.inputs))))

    def require_same_start(self, first: int, second: int, axes: int) -> None:
        """Raise `MisfitError` unless two inputs have the same sizes along their first axes."""
        a, b = self.shape(first), self.shape(second)
        require(a[:axes] == b[:axes], "its inputs {} and {} don't start with the same sizes", a, b)

    def is_settled(self, position: int) -> bool:
        """Whether LiteRT has an input's values while it prepares: it is constant or folded."""
        index = self.index(position)
        return self.tensors[index].data is not None or index in self.folded

    def numbers(self, position: int) -> Numbers:
        """An input's values, flat. Raises `UnknownValueError`."""
        index = self.index(position)
        if index in self.computed:
            return self.computed[index]
        if index not in self._constants:
            tensor = self.tensors[index]
            code, length = NUMBER_CODES.get(tensor.type), math.prod(self.shapes[index])
            if tensor.data is None or tensor.sparsity or not code or length > _LARGEST_ARGUMENT:
                raise UnknownValueError
            layout = f"<{length}{code}"
            require(len(tensor.data) >= struct.calcsize(layout), f"input {position} lacks data")
            self._constants[index] = struct.unpack_from(layout, whole(tensor.data))
        return self._constants[index]

    def integers(self, position: int) -> Shape:
        """The values of an input that holds sizes, axes or indexes."""
        return tuple(map(int, self.numbers(position)))

    def integer(self, position: int) -> int:
        """The value of an input that holds one size or axis."""
        return self.integers(position)[0]

    def option(self, name: str) -> int:
        """A numeric or boolean option."""
        number: int = self.operator.options[name]
        return number
