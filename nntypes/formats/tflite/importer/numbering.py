"""A graph's tensors with their numbers, and a number of its own for each value that one holds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from nntypes.formats.refusal import Mention
from nntypes.formats.tflite.format.damage import corrupt
from nntypes.formats.tflite.format.records import Subgraph, Tensor
from nntypes.formats.tflite.format.well_formedness import overwritten_tensor


class NumberedTensor(NamedTuple):
    """A tensor of a graph. `shape` is the one stored, and `signature` has None for an open size."""

    number: int
    record: Tensor
    type: str
    shape: tuple[int, ...]
    signature: tuple[int | None, ...]
    has_rank: bool
    """False if the file gives an empty shape that may as well stand for an unknown rank."""

    @property
    def title(self) -> str:
        """The tensor as a message names it."""
        return self.record.title(self.number)

    @property
    def mention(self) -> Mention:
        """The tensor as a refusal speaks of it."""
        return Mention(self.title, self.type, self.signature)

    @property
    def size(self) -> int:
        """The number of elements in the stored shape."""
        return math.prod(self.shape)

    @property
    def is_plain_8_bit(self) -> bool:
        """Whether it holds 8-bit integers with no scale, or with the scale 0."""
        is_8_bit = self.type in ("int8", "uint8")
        return is_8_bit and not any(self.record.quantization.scales) and self.size > 0

    def with_shape(self, shape: Sequence[int]) -> "NumberedTensor":
        """The tensor once it is known to have a shape."""
        return self._replace(shape=tuple(shape), signature=tuple(shape), has_rank=True)


def numbered(number: int, tensor: Tensor) -> NumberedTensor:
    """The tensor that has a number in its graph."""
    shape = tensor.shape
    if tensor.shape_signature or -1 in shape:
        return NumberedTensor(
            number, tensor, tensor.type, tensor.fixed_shape, tensor.open_shape, bool(shape)
        )
    return NumberedTensor(number, tensor, tensor.type, shape, shape, bool(shape) or tensor.has_rank)


def written_once(graph: Subgraph) -> Subgraph:
    """The graph with a further tensor for each time that one is set anew, as LiteRT allows."""
    if overwritten_tensor(graph) is None:
        return graph
    tensors, latest, used = list(graph.tensors), dict[int, int](), set[int]()

    def read(indexes: tuple[int, ...]) -> tuple[int, ...]:
        used.update(indexes)
        return tuple(latest.get(index, index) for index in indexes)

    def write(index: int) -> int:
        if index in used:
            latest[index] = len(tensors)
            tensors.append(tensors[index]._replace(is_variable=False))
        used.add(index)
        return latest.get(index, index)

    inputs, operators = tuple(map(write, graph.inputs)), []
    for operator in graph.operators:
        for index in operator.outputs:
            if index in operator.inputs and not operator.is_custom:
                raise corrupt(
                    f"{tensors[index].title(index)} is an operator's input and its output"
                )
            if index in used and tensors[index].data is not None:
                raise corrupt(f"an operator writes to the constant {tensors[index].title(index)}")
        reads = read(operator.inputs)
        operators.append(
            operator._replace(inputs=reads, outputs=tuple(map(write, operator.outputs)))
        )
    return graph._replace(
        tensors=tensors, inputs=inputs, outputs=read(graph.outputs), operators=operators
    )
