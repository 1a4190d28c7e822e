"""What an import knows: of the whole file, and of each tensor of one graph."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nntypes.converters.refusal import Refusal, over_budget
from nntypes.converters.source import Note
from nntypes.converters.tflite.importer.file import Subgraph, TensorRecord
from nntypes.converters.tflite.importer.tensors import declared, stored
from nntypes.ir.budget import Budget, OverBudget
from nntypes.ir.core import Block, Value
from nntypes.validation.shapes.call import Shape


@dataclass
class FileImport:
    """What the graphs of one file share."""

    budget: Budget
    subgraphs: dict[int, Block | Note] = field(default_factory=dict)
    """Each subgraph that is done, or why it is refused."""
    widened: dict[Value, Value] = field(default_factory=dict)
    """The float32 form of each float16 or 8-bit constant that has needed one."""
    signed: dict[Value, Value] = field(default_factory=dict)
    """The int8 form of each uint8 constant that holds int8 weights."""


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
        held = self.find(index)
        if isinstance(held, Note):
            raise Refusal(*held)
        return held

    def find(self, index: int) -> Held | Note:
        """What holds a tensor now, or why nothing can."""
        if index not in self.held:
            try:
                self.held[index] = self._constant(self.graph.tensors[index])
            except Refusal as refusal:
                self.held[index] = refusal.note
            except OverBudget as error:
                self.held[index] = over_budget(error).note
        return self.changed.get(index) or self.held[index]

    def _constant(self, tensor: TensorRecord) -> Held:
        if tensor.is_variable and not self.is_main:
            raise Refusal(
                "NNAPI keeps no state between the runs of a subgraph",
                f"{tensor.title} is a variable",
                "Pass the state in and out of the loop or branch.",
            )
        value = stored(tensor, self.whole.budget)
        return Held(value, not tensor.shape, bound_of(value) if tensor.type == "int64" else 0)


def bound_of(constant: Value) -> int:
    """The `bound` of an int32 constant."""
    array = np.asarray(constant.array())
    return max(int(array.max()), -int(array.min()) - 1)
