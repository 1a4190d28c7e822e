"""A model without what `diff` sees through: operand indexes, storage, and left-off defaults."""

from array import array
from collections.abc import Hashable, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from operator import attrgetter
from typing import NamedTuple

from nntypes._plumbing.bulk import Bulk, pieces_of, whole
from nntypes.errors import ConversionError, Location
from nntypes.formats.model_file import ModelFile
from nntypes.hal.base import ModelBase, SubgraphBase
from nntypes.hal.catalog import TYPE_FACTS, code_name, extension_prefix, is_extension
from nntypes.hal.constants import COMPUTED_LIFETIMES, CONSTANT_LIFETIMES, unpack
from nntypes.hal.enums import Lifetime
from nntypes.hal.versions import HalVersion
from nntypes.ir.arrays import is_opaque
from nntypes.ir.assembly import disassemble
from nntypes.ir.core import Block, Node, Program, Value
from nntypes.ir.source import FileOperator, Source
from nntypes.validation.control_flow import LEADING_INPUTS
from nntypes.validation.model import analyze
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.matching import match
from nntypes.validation.signatures.terms import Form

UNREAD = "options and constants"
"""The one argument that stands for those of an operator that can't be imported."""

_MOST_UNHASHED_BYTES = 256
_TYPE = attrgetter("type")
_GIVEN = CONSTANT_LIFETIMES | {Lifetime.SUBGRAPH_INPUT, Lifetime.NO_VALUE, Lifetime.SUBGRAPH}


@dataclass(eq=False, slots=True)
class Operation:
    """An operation with its arguments by name. One that is omitted or at its default has no key."""

    name: str
    index: int
    """Its index in its graph, or for an imported file that of the operator that it came from."""
    node: Node
    edges: dict[str, Value]
    """The arguments that are computed or passed in."""
    constants: dict[str, Hashable]
    subgraphs: dict[str, Block]
    label: int
    """Equal for two operations that are the same but for what feeds them."""


class Scalar(NamedTuple):
    """A constant scalar. Its number is text, so that NaN equals itself."""

    type: int
    number: str


_Names = Sequence[tuple[str, tuple[Scalar, ...]]]


class NormalGraph(NamedTuple):
    """A graph's operations in running order, and the one that writes each value."""

    inputs: Sequence[Value]
    outputs: Sequence[Value]
    operations: list[Operation]
    writers: dict[Value, Operation]


class NormalModel:
    """A model or a file. Raises `ConversionError` if its graph is not even well formed.

    `labels` numbers the operations' labels, and is shared by the models that are compared.
    """

    def __init__(self, file: ModelFile, labels: dict[Hashable, int]) -> None:
        self._file, content = file, file.content
        self._labels = labels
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
        if (
            self._extensions
            and is_extension(code)
            and (extension := self._extensions.get(extension_prefix(code)))
        ):
            return f"{extension}:{code & 0xFFFF}"
        return _name_of(code)

    def description(self, value: Value) -> Hashable:
        """A value's type and quantization."""
        scale, scales = value.scale, value.channel_quant
        return (
            self.type_name(value.type)
            if self._extensions and is_extension(value.type)
            else value.type,
            scale if scale == scale else "NaN",
            value.zero_point,
            scales and (array("f", scales.scales).tobytes(), scales.channel_dim),
            value.extension_data,
        )

    def _operation(self, node: Node, index: int) -> Operation:
        edges, constants, subgraphs, keys = {}, {}, {}, self._keys
        for (name, defaults), value in zip(argument_names(node), node.inputs, strict=True):
            key = keys.get(value)
            if key is None and value.is_constant:
                key = keys[value] = self._key(value)
            if key is not None:
                if key not in defaults:
                    constants[name] = key
            elif value.subgraph is not None:
                subgraphs[name] = value.subgraph
            elif value.present is not False:
                edges[name] = value
        return self._labelled(self.type_name(node.type), index, node, edges, constants, subgraphs)

    def _labelled(
        self,
        name: str,
        index: int,
        node: Node,
        edges: dict[str, Value],
        constants: dict[str, Hashable],
        subgraphs: dict[str, Block],
    ) -> Operation:
        results = map(self.description, node.outputs)
        parts = name, *edges, *constants.items(), *results, *subgraphs
        label = self._labels.setdefault(parts, len(self._labels))
        return Operation(name, index, node, edges, constants, subgraphs, label)

    def _key(self, constant: Value) -> Hashable:
        """What two equal constants share. One without contents is known only by its offset."""
        contents, region = constant._contents, constant.region
        if constant.shape == () and (key := _scalar(constant.type, bytes(constant.data or b""))):
            return key
        identity = region.offset if contents is None and region else _digest(contents or b"")
        return self.description(constant), constant.shape, identity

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
                operations.append(
                    self._labelled(operator.name, operator.index, node, edges, unread, {})
                )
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


def argument_names(node: Node) -> _Names:
    """Each input's name, and its default in each type that it may have."""
    return _names(node.type, len(node.outputs), *map(_TYPE, node.inputs))


@lru_cache(maxsize=1024)
def _names(type: int, results: int, *types: int) -> _Names:
    count = len(types)
    if form := type in SIGNATURES and match(type, types, (None,) * results).inputs:
        return list(_names_in(form, count))
    leading = LEADING_INPUTS.get(type, ())
    return [(name, ()) for name in (*leading, *(f"input {n}" for n in range(count)))][:count]


def _names_in(form: Form, count: int) -> Iterator[tuple[str, tuple[Scalar, ...]]]:
    for arg in form.args:
        if arg.at_least is None:
            defaults = () if arg.default is None else (repr(float(arg.default)),)
            yield arg.name, tuple(Scalar(t, text) for text in defaults for t in arg.types.allowed)
        else:
            members = range(len(form.positions(arg.name, count)))
            yield from ((f"{arg.name}[{member}]", ()) for member in members)


_name_of = lru_cache(maxsize=256, typed=True)(code_name)


@lru_cache(maxsize=4096)
def _scalar(type: int, data: bytes) -> Scalar | None:
    if is_opaque(type) or len(data) != TYPE_FACTS[type].element_size:
        return None
    return Scalar(type, repr(float(unpack(type, data)[0])))


def _digest(contents: Bulk) -> bytes:
    if len(contents) <= _MOST_UNHASHED_BYTES:
        return bytes(whole(contents))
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
    """A model's graphs. They need not be valid, so long as each edge can be followed."""
    if all(_is_wired(graph) for _, graph in model.subgraphs()):
        with suppress(IndexError):  # An operand lies in a pool or a subgraph that is not there.
            return disassemble(model)[0]
    faults = analyze(model, HalVersion.CANONICAL).findings.faults
    raise ConversionError("can't compare a model whose graph is invalid", faults)


def _is_wired(graph: SubgraphBase) -> bool:
    """Whether each value is written once before it is read, and the ports are listed rightly."""
    lifetimes = [operand.lifetime for operand in graph.operands]

    def having(wanted: Set[int]) -> list[int]:
        return [index for index, lifetime in enumerate(lifetimes) if lifetime in wanted]

    ready, awaited = set(having(_GIVEN)), set(having(COMPUTED_LIFETIMES))
    for operation in graph.operations:
        if not ready.issuperset(operation.inputs):
            return False
        for index in operation.outputs:
            if index not in awaited or index in ready:
                return False
            ready.add(index)
    return (
        ready.issuperset(graph.output_indexes)
        and sorted(graph.input_indexes) == having({Lifetime.SUBGRAPH_INPUT})
        and sorted(graph.output_indexes) == having({Lifetime.SUBGRAPH_OUTPUT})
    )
