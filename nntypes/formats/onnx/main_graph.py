"""An ONNX file as a `Source`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from onnx import ModelProto

from nntypes._plumbing.bulk import Piece
from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.input_shapes import InputShapes
from nntypes._plumbing.wording import quote
from nntypes.errors import BuildError, Diagnostic
from nntypes.formats.onnx.file import (
    OnnxOperator,
    given_names,
    needed_names,
    operators_of,
    opsets_of,
    parse,
    text,
)
from nntypes.formats.onnx.fusing import LAYERS, fused
from nntypes.formats.onnx.outside import Outsiders, refused_work
from nntypes.formats.onnx.provider import provider_summary, without_way_out
from nntypes.formats.onnx.quantizing import quantized
from nntypes.formats.onnx.stored import Store, damaged
from nntypes.formats.onnx.tensors import (
    INT64,
    Absent,
    Held,
    Known,
    View,
    declared_of,
    from_outside,
    is_byte,
    mention,
)
from nntypes.formats.onnx.translation import Namespace, Translator, stored_tensors
from nntypes.formats.onnx.wiring import End, Wiring
from nntypes.formats.onnx.workshop import Workshop
from nntypes.formats.refusal import Refusal, explain
from nntypes.hal.json.reading import Folder
from nntypes.ir.budget import Budget
from nntypes.ir.patterns.moves import copy
from nntypes.ir.source import FileOperator, Source
from nntypes.ir.traversal import live_nodes
from nntypes.rules import IMPORT_DIFFERS, IMPORT_NOTE, MALFORMED_OPERATOR

_STAYS_IN_FLOATS = IMPORT_NOTE.because(
    "a layer with quantized weights is computed in float32",
    advice="Quantize its input and its result too, and weights per channel as symmetric int8.",
)


def import_model(
    data: Piece, folder: Folder, input_shapes: InputShapes | None, borrowing: bool
) -> Source:
    """As `read_onnx`.

    An operator whose work another's nodes do has none of its own, and names that one as its `host`.
    Between two imported operators a tensor may be rearranged, and its name then says so. What a
    refused operator reads and writes, and the model's inputs and outputs, are as in the file.
    """
    with collector_paused(), np.errstate(all="ignore"):
        return _MainGraph(parse(data), len(data), Store(folder, borrowing), input_shapes).source()


class _MainGraph:
    def __init__(
        self, model: ModelProto, size: int, store: Store, input_shapes: InputShapes | None
    ) -> None:
        graph = model.graph
        self.records = operators_of(graph.node, given_names(graph))
        self.is_reordered = any(record.position != i for i, record in enumerate(self.records))
        self.space = Namespace(stored_tensors(graph, store), opsets_of(model))
        self.shop = Workshop(store, Budget.for_file(size + store.external_bytes))
        self.translator = Translator(model, self.shop)
        names = dict.fromkeys(text(each.name) for each in graph.input)
        self.inputs = [name for name in names if name not in self.space.tensors]
        self.outputs = [text(each.name) for each in graph.output]
        self.outsiders = Outsiders(model, self.records, self.inputs, input_shapes)
        self.wiring = Wiring()
        self.writers = {name: i for i, record in enumerate(self.records) for name in record.outputs}

    def source(self) -> Source:
        tensors, wiring = self.space.tensors, self.wiring
        for name in self.inputs:
            wiring.inputs.append(
                self._admit(name, from_outside(name, self.outsiders.input(name, tensors)))
            )
        for name in self.outputs:
            if not name or (name not in tensors and name not in self.writers):
                raise damaged(f"nothing writes its output {quote(name)}")
        needed = needed_names(self.records, self.outputs) - {""}
        for index, record in enumerate(self.records):
            wiring.operators.append(FileOperator(index, record.name, [], []))
            if not needed.isdisjoint(record.outputs):
                self._import(record, wiring.operators[-1], needed)
        taken = {*wiring.inputs, *wiring.refused_results()}
        wiring.outputs = [self._output(name, taken) for name in self.outputs]

        kept = wiring.kept()
        nodes = fused(live_nodes(self.shop.tape.nodes, kept), kept, self.shop)
        nodes = live_nodes(quantized(nodes, kept, self.shop), kept)
        for node in nodes:
            if node.type in LAYERS and node.inputs[1] in self.shop.grids:
                operator = wiring.operators[node.origin[0]]
                operator.warnings = list(dict.fromkeys([*operator.warnings, _STAYS_IN_FLOATS]))
        source = wiring.source(nodes, self.shop.tape.budget)
        self._find_hosts(source.operators)
        summary = provider_summary(source.operators, has_given_shapes=bool(self.outsiders.given))
        return replace(source, warnings=[summary, *self._file_notes()])

    def _admit(self, name: str, held: View | Absent) -> End:
        """Take in a tensor that comes from outside NNAPI."""
        self.space.tensors[name] = held
        if isinstance(held, View):
            for axis, size in enumerate(held.shape):
                self.shop.carriers.setdefault(size, (held, axis))
            if is_byte(held):
                self.shop.unread.add(held.value)
        return self.wiring.label(name, held)

    def _import(self, record: OnnxOperator, operator: FileOperator, needed: set[str]) -> None:
        tensors = self.space.tensors
        self.shop.tape.origin, self.translator.warnings = (operator.index,), []
        try:
            with self.shop.undone_on_error():
                self.translator.translate(record, self.space, needed)
        except Refusal as refusal:
            operator.refusal = refusal.note
            self.translator.warnings = without_way_out(self.translator.warnings)
            read = [self._for_outside(n) for n in record.reads if not isinstance(tensors[n], Known)]
            types = self.outsiders.results(record, tensors, self.translator.warnings)
            written = [self._admit(name, from_outside(name, each)) for name, each in types.items()]
            self.wiring.refused[operator.index] = read, written
            operator.refused_multiply_adds = refused_work(record, tensors)
        else:
            for name in record.outputs:
                if isinstance(view := tensors.get(name), View) and view.value.name is None:
                    self.wiring.label(name, view)
        operator.warnings = list(dict.fromkeys(self.translator.warnings))

    def _as_in_file(self, name: str) -> View:
        held = self.space.tensors[name]
        if isinstance(held, Absent):
            raise Refusal.of(held.note)
        try:
            with self.shop.undone_on_error():
                return self.shop.as_in_file(held)
        except BuildError as error:
            said = [mention(name, declared_of(held))]
            raise explain(error, "OUTPUT", said, said) from None

    def _for_outside(self, name: str) -> End:
        """What a refused operator reads: a tensor as in the file, or failing that as it is held."""
        held = self.space.tensors[name]
        assert not isinstance(held, Known)
        with suppress(Refusal):
            held = self._as_in_file(name)
        return self.wiring.label(name, held)

    def _output(self, name: str, outside: set[End]) -> End:
        """What holds an output. The operator that gives it copies it, if no operation would."""
        held, writer = self.space.tensors[name], self.writers.get(name)
        if writer is not None and writer in self.wiring.refused and not isinstance(held, Known):
            return self.wiring.label(name, held)
        if writer is None and isinstance(held, Known):
            writer = len(self.wiring.operators)
            self.wiring.operators.append(FileOperator(writer, "OUTPUT", [], []))
        self.shop.tape.origin = () if writer is None else (writer,)
        try:
            view = self._as_in_file(name)
        except Refusal as refusal:
            return self._refused_output(name, held, refusal.note)
        if writer is not None and (view.value.is_constant or view.value in outside):
            view = replace(view, value=copy(self.shop.tape, view.value))
        outside.add(view.value)
        return self.wiring.label(name, view, renames=writer is not None)

    def _refused_output(self, name: str, held: Held, note: Diagnostic) -> End:
        index, result = len(self.wiring.operators), Absent(note, declared_of(held))
        self.wiring.operators.append(FileOperator(index, "OUTPUT", [], [], refusal=note))
        read = [] if isinstance(held, Known) else [self.wiring.label(name, held)]
        self.wiring.refused[index] = read, [self.wiring.label(name, result)]
        return result

    def _find_hosts(self, operators: Sequence[FileOperator]) -> None:
        """Put each operator that has no nodes with one that it was fused into, or lies beside."""
        hosts = {i: op.index for op in operators for node in op.nodes for i in node.origin[1:]}
        hosts |= {op.index: op.index for op in operators if op.nodes}
        tensors = self.space.tensors
        edges = [
            (self.writers[name], index)
            for index, record in enumerate(self.records)
            if any(isinstance(tensors.get(output), View) for output in record.outputs)
            for name in record.reads
            if name in self.writers and isinstance(tensors.get(name), View)
        ]
        for known, other in (*edges, *((reader, writer) for writer, reader in reversed(edges))):
            if known in hosts and not operators[other].refusal:
                hosts.setdefault(other, hosts[known])
        for operator in operators:
            if not operator.nodes:
                operator.host = hosts.get(operator.index)

    def _file_notes(self) -> list[Diagnostic]:
        notes = []
        held = [(name, self.space.tensors[name]) for name in self.inputs]
        if wide := [name for name, each in held if isinstance(each, View) and each.dtype == INT64]:
            notes.append(
                IMPORT_DIFFERS.because(
                    "NNAPI has no int64 tensors, so int32 takes their place",
                    f"the input {quote(wide[0])} is one",
                    "Pass int32, and keep the model's integers within its range.",
                )
            )
        if self.is_reordered:
            notes.append(
                MALFORMED_OPERATOR.because(
                    "the file's operators are not in an order in which they can run",
                    "they are numbered here in one that is",
                    "Sort them, as ONNX demands.",
                )
            )
        return notes
