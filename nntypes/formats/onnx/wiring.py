"""Sharing finished nodes out among a file's operators, and numbering the tensors between those."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from nntypes.formats.boundaries import block_of, connect_outputs, refuse_inputs
from nntypes.formats.onnx.element_order import Layout
from nntypes.formats.onnx.operators.windows import NHWC
from nntypes.formats.onnx.tensors import INT64, Absent, View
from nntypes.formats.refusal import Refusal
from nntypes.ir.budget import Budget
from nntypes.ir.core import Node, Program, Value
from nntypes.ir.source import FileOperator, FileTensor, Source, SourceFormat

End = Value | Absent
"""What stands for a tensor where it enters or leaves NNAPI."""


@dataclass
class Wiring:
    """A file's operators, and the tensors at the edges of what is imported."""

    operators: list[FileOperator] = field(default_factory=list)
    inputs: list[End] = field(default_factory=list)
    outputs: list[End] = field(default_factory=list)
    refused: dict[int, tuple[list[End], list[End]]] = field(default_factory=dict)
    """What each refused operator reads and writes."""
    _labels: dict[End, FileTensor] = field(default_factory=dict)

    def label(self, name: str, held: View | Absent, *, renames: bool = False) -> End:
        """Note which tensor of the file this is. Its first name stays, unless it `renames`."""
        if isinstance(held, Absent):
            self._labels.setdefault(held, FileTensor(name, None))
            return held
        value, shape = held.value, held.shape
        if value in self._labels and not renames:
            return value
        if held.layout.stored == (shape or (1,)) and held.layout.is_in_order:
            dtype = INT64 if held.dtype == INT64 else None
            self._labels[value] = FileTensor(name, value, dtype, None if shape else ())
        else:
            is_image = len(shape) == 4 and held.layout == Layout.of(shape, NHWC)
            name = f"{name} ({'NHWC' if is_image else 'rearranged'})"
        value.name = name
        return value

    def refused_results(self) -> Iterator[End]:
        """All that refused operators write."""
        return (end for _, written in self.refused.values() for end in written)

    def kept(self) -> set[Value]:
        """The values that something outside NNAPI reads."""
        read = [end for ends, _ in self.refused.values() for end in ends]
        return {end for end in (*read, *self.outputs) if isinstance(end, Value)}

    def source(self, nodes: Sequence[Node], budget: Budget) -> Source:
        """The source in which each node belongs to the first operator of its origin."""
        numbers: dict[End, int] = {}

        def numbered(ends: Sequence[End]) -> list[int]:
            return [numbers.setdefault(end, len(numbers)) for end in ends]

        owned: list[list[Node]] = [[] for _ in self.operators]
        for node in nodes:
            owned[node.origin[0]].append(node)
        reads = list(map(_read_by, owned))
        shared = self.kept().union(*reads)
        inputs = numbered(self.inputs)
        for operator, own, read in zip(self.operators, owned, reads, strict=True):
            written = [value for node in own for value in node.outputs if value in shared]
            taken, given = self.refused.get(operator.index, (read, written))
            operator.nodes, operator.inputs, operator.outputs = (
                own,
                numbered(taken),
                numbered(given),
            )
        wanted, ends = numbered(self.outputs), list(numbers)
        tensors = {index: self._tensor(end) for index, end in enumerate(ends)}

        def value_of(index: int) -> Value:
            if isinstance(end := ends[index], Absent):
                raise Refusal.of(end.note)
            return end

        refuse_inputs(
            self.operators, {numbers[e]: e.note for e in self.inputs if isinstance(e, Absent)}
        )
        outputs = connect_outputs(self.operators, tensors, wanted, value_of, budget)
        program = Program(block_of(self.operators, tensors, inputs, outputs))
        return Source(SourceFormat.ONNX, program, self.operators, tensors, inputs, outputs)

    def _tensor(self, end: End) -> FileTensor:
        if isinstance(end, Absent) or end in self._labels:
            return self._labels[end]
        return FileTensor(end.name, end)


def _read_by(nodes: Sequence[Node]) -> list[Value]:
    """The computed values that reach some nodes from outside them."""
    written = {value for node in nodes for value in node.outputs}
    read = dict.fromkeys(value for node in nodes for value in node.inputs)
    return [v for v in read if not (v in written or v.is_constant or v.present is False)]
