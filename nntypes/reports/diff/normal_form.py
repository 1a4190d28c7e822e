"""A model without what `diff` sees through: operand indexes, storage, and left-off defaults."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from nntypes._plumbing.bulk import Bulk, pieces_of
from nntypes.errors import ConversionError, Location
from nntypes.formats.model_file import ModelFile
from nntypes.hal.base import ModelBase
from nntypes.hal.catalog import code_name, extension_prefix, is_extension
from nntypes.hal.constants import unpack
from nntypes.hal.versions import HalVersion
from nntypes.ir.arrays import is_opaque
from nntypes.ir.assembly import disassemble
from nntypes.ir.core import Block, Node, Program, Value
from nntypes.ir.source import FileOperator, Source
from nntypes.validation.control_flow import LEADING_INPUTS
from nntypes.validation.model import analyze, structural_faults
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.terms import Form

UNREAD = "options and constants"
"""The one argument that stands for those of an operator that can't be imported."""


@dataclass(eq=False, slots=True)
class Operation:
    """An operation with its arguments by name. One that is omitted or at its default has no key."""

    name: str
    index: int
    """Its index in its graph, or for an imported file that of the operator that it came from."""
    node: Node
    edges: dict[str, Value] = field(default_factory=dict)
    """The arguments that are computed or passed in."""
    constants: dict[str, Hashable] = field(default_factory=dict)
    subgraphs: dict[str, Block] = field(default_factory=dict)
    label: Hashable = None
    """Equal for two operations that are the same but for what feeds them."""


class NormalGraph(NamedTuple):
    """A graph's operations in running order, and the one that writes each value."""

    inputs: Sequence[Value]
    outputs: Sequence[Value]
    operations: list[Operation]
    writers: dict[Value, Operation]


class NormalModel:
    """A model or a file. Raises `ConversionError` if its graph is not even well formed."""

    def __init__(self, file: ModelFile) -> None:
        self._file, content = file, file.content
        self._keys: dict[Value, Hashable] = {}
        self.program = content.program if isinstance(content, Source) else _program_of(content)
        self._extensions = {entry.prefix: entry.name for entry in self.program.extensions}
        if isinstance(content, Source):
            self.main = self._of_source(content)
            self.location: Location = ("operators",)
        else:
            self.main = self.graph(self.program.main)
            self.location = (*next(iter(content.subgraphs()))[0], "operations")

    def graph(self, block: Block) -> NormalGraph:
        """One of the model's graphs."""
        operations = [self._operation(node, index) for index, node in enumerate(block.nodes)]
        return _graph(block.inputs, block.outputs, operations)

    def type_name(self, code: int) -> str:
        """An operation's or a type's name. An extension goes by its name, and not by its prefix."""
        if is_extension(code) and (extension := self._extensions.get(extension_prefix(code))):
            return f"{extension}:{code & 0xFFFF}"
        return code_name(code)

    def description(self, value: Value) -> Hashable:
        """A value's type and quantization."""
        type = self.type_name(value.type) if is_extension(value.type) else value.type
        scales = value.channel_quant and (
            value.channel_quant.scales,
            value.channel_quant.channel_dim,
        )
        return type, value.scale, value.zero_point, scales, value.extension_data

    def _operation(self, node: Node, index: int) -> Operation:
        operation = Operation(self.type_name(node.type), index, node)
        for (name, default), value in zip(argument_names(node), node.inputs, strict=True):
            if value.is_constant:
                if (key := self._key(value)) != default:
                    operation.constants[name] = key
            elif value.subgraph is not None:
                operation.subgraphs[name] = value.subgraph
            elif value.present is not False:
                operation.edges[name] = value
        return self._labelled(operation)

    def _labelled(self, operation: Operation) -> Operation:
        results = tuple(map(self.description, operation.node.outputs))
        operation.label = operation.name, *operation.edges, *operation.constants.items(), results
        return operation

    def _key(self, constant: Value) -> Hashable:
        """A scalar's number as text, so that NaN equals itself, or a tensor's description."""
        if constant.shape == () and constant.data is not None and not is_opaque(constant.type):
            return _number_key(constant.type, bytes(constant.data))
        if constant not in self._keys:
            digest = _digest(constant._contents or b"")
            self._keys[constant] = self.description(constant), constant.shape, digest
        return self._keys[constant]

    def _of_source(self, source: Source) -> NormalGraph:
        values = {i: tensor.value or Value(-1) for i, tensor in source.tensors.items()}
        operations = []
        for operator in source.operators:
            operations += [self._operation(node, operator.index) for node in operator.nodes]
            if operator.refusal:
                read = [values[index] for index in operator.inputs]
                node = Node(-1, read, [values[index] for index in operator.outputs])
                edges = {f"input {position}": value for position, value in enumerate(node.inputs)}
                unread: dict[str, Hashable] = {UNREAD: self._unread(operator)}
                operation = Operation(operator.name, operator.index, node, edges, unread)
                operations.append(self._labelled(operation))
        inputs, outputs = ([values[i] for i in side] for side in (source.inputs, source.outputs))
        return _graph(inputs, outputs, operations)

    def _unread(self, operator: FileOperator) -> Hashable:
        """What differs if an operator does. Where we can't read it, that is the whole file."""
        file = self._file
        assert isinstance(file.given, Bulk)
        graph = file.tflite.subgraphs[file.subgraph] if file.tflite else None
        if graph and operator.index < len(graph.operators):
            record = graph.operators[operator.index]
            tensors = [graph.tensors[index] for index in record.inputs if index >= 0]
            stored = [(t.type, t.shape, _digest(t.data)) for t in tensors if t.data is not None]
            if not record.subgraphs:
                return repr(record.options), bytes(record.custom_options), *stored
        return _digest(file.given)


def argument_names(node: Node) -> Sequence[tuple[str, str | None]]:
    """Each input's name, and its default as `Operation.constants` would have it."""
    count = len(node.inputs)
    if form := node.type in SIGNATURES and node.fit.inputs:
        return _names_in(form, count)
    leading = LEADING_INPUTS.get(node.type, ())
    return [(name, None) for name in (*leading, *(f"input {n}" for n in range(count)))][:count]


@lru_cache(maxsize=1024)
def _names_in(form: Form, count: int) -> list[tuple[str, str | None]]:
    def named() -> Iterator[tuple[str, str | None]]:
        for arg in form.args:
            if arg.at_least is None:
                yield arg.name, None if arg.default is None else repr(float(arg.default))
            else:
                members = range(len(form.positions(arg.name, count)))
                yield from ((f"{arg.name}[{member}]", None) for member in members)

    return list(named())


@lru_cache(maxsize=4096)
def _number_key(type: int, data: bytes) -> str:
    return repr(float(unpack(type, data)[0]))


def _digest(contents: Bulk) -> bytes:
    digest = blake2b(digest_size=16)
    for piece in pieces_of(contents):
        digest.update(piece)
    return digest.digest()


def _graph(
    inputs: Sequence[Value], outputs: Sequence[Value], operations: list[Operation]
) -> NormalGraph:
    writers = {value: operation for operation in operations for value in operation.node.outputs}
    return NormalGraph(inputs, outputs, operations, writers)


def _program_of(model: ModelBase) -> Program:
    if faults := structural_faults(analyze(model, HalVersion.CANONICAL), in_any_graph=True):
        raise ConversionError("can't compare a model whose graph is invalid", faults)
    return disassemble(model)[0]
