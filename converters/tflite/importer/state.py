"""What an import knows: of the whole file, and of each tensor of one graph."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nntypes.converters.source import Note
from nntypes.converters.tflite.importer.file import Subgraph, TensorRecord
from nntypes.converters.tflite.importer.refusal import Allowance, Refusal
from nntypes.converters.tflite.importer.tensors import declared, stored
from nntypes.ir.core import Block, Value
from nntypes.validation.shapes.call import Shape


@dataclass
class FileImport:
    """What the graphs of one file share."""

    allowance: Allowance
    subgraphs: dict[int, Block | Note] = field(default_factory=dict)
    """Each subgraph that is done, or why it is refused."""
    growth: int = 0
    """The bytes that weights gained by becoming float32."""


class Held(NamedTuple):
    """A tensor in NNAPI."""

    value: Value
    is_scalar: bool
    """It has rank 0 in the file, and so the shape [1] here."""
    bound: int = 0
    """For an int64 tensor that int32 carries, its elements lie from -bound - 1 to bound."""


class GraphImport:
    """The tensors of one graph. A constant is read from the file when it is first asked for."""

    def __init__(self, whole: FileImport, graph: Subgraph, is_main: bool) -> None:
        self.whole = whole
        self.graph = graph
        self.is_main = is_main
        self.held: dict[int, Held | Note] = {}
        self.varying: set[int] = set()
        """The tensors that are passed in or computed."""
        self.changed: dict[int, Note] = {}
        """The variables that an operator has used, each with the reason that no other can."""
        self.as_float: dict[Value, Value] = {}
        for index in graph.inputs:
            self.declare(graph.tensors[index], graph.tensors[index].signature)

    def declare(self, tensor: TensorRecord, shape: Shape) -> None:
        """Record a tensor that NNAPI is handed."""
        self.varying.add(tensor.number)
        try:
            self.held[tensor.number] = Held(declared(tensor, shape), shape == ())
        except Refusal as refusal:
            self.held[tensor.number] = refusal.note

    def __getitem__(self, index: int) -> Held:
        if index not in self.held:
            try:
                self.held[index] = self._constant(self.graph.tensors[index])
            except Refusal as refusal:
                self.held[index] = refusal.note
        held = self.changed.get(index) or self.held[index]
        if isinstance(held, Note):
            raise Refusal(*held)
        return held

    def _constant(self, tensor: TensorRecord) -> Held:
        if tensor.is_variable and not self.is_main:
            raise Refusal(
                "NNAPI keeps no state between the runs of a subgraph",
                f"{tensor.title} is a variable",
                "Pass the state in and out of the loop or branch.",
            )
        value = stored(tensor, self.whole.allowance)
        return Held(value, not tensor.shape, bound_of(value) if tensor.type == "int64" else 0)


def bound_of(constant: Value) -> int:
    """The `bound` of an int32 constant."""
    array = np.asarray(constant.array())
    return max(int(array.max()), -int(array.min()) - 1)
