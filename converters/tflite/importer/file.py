"""A TFLite file's graphs as plain records, checked to be well formed."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nntypes._plumbing.wording import count, quote, sizes
from nntypes.converters.refusal import Mention
from nntypes.converters.tflite.importer.flatbuffer import Buffer, Table, corrupt
from nntypes.converters.tflite.importer.schema import OPERATORS, OPTIONS, TYPES
from nntypes.errors import FormatError

OMITTED = -1
RANK_LIMIT = 32
"""Far above any rank that TFLite computes with, and within numpy's limit."""
_SCHEMA_VERSION = 3


class Level(NamedTuple):
    """One level of a sparse tensor: dense of some size, or in compressed rows."""

    size: int | None
    segments: tuple[int, ...]
    indices: tuple[int, ...]


class Sparsity(NamedTuple):
    """How a sparse constant's stored elements are laid out."""

    order: tuple[int, ...]
    block_map: tuple[int, ...]
    levels: Sequence[Level]


class Quantization(NamedTuple):
    """Scales and zero points: none, one of each, or one for each index along `axis`."""

    scales: tuple[float, ...] = ()
    zero_points: tuple[int, ...] = ()
    axis: int = 0
    is_custom: bool = False


class TensorRecord(NamedTuple):
    """A tensor. `shape` is the one stored, and `signature` has None for a size left open."""

    number: int
    name: str
    type: str
    shape: tuple[int, ...]
    signature: tuple[int | None, ...]
    has_rank: bool
    data: memoryview | None
    quantization: Quantization
    sparsity: Sparsity | None
    is_variable: bool
    is_external: bool

    @property
    def title(self) -> str:
        """The tensor as a message names it."""
        return f"tensor {self.number}" + (f" ({quote(self.name)})" if self.name else "")

    @property
    def mention(self) -> Mention:
        """The tensor as a refusal speaks of it."""
        return Mention(self.title, self.type, self.signature)

    @property
    def size(self) -> int:
        """The number of elements in the stored shape."""
        return math.prod(self.shape)


class OperatorRecord(NamedTuple):
    """An operator. `name` is the custom code of a custom one."""

    name: str
    is_custom: bool
    version: int
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    intermediates: tuple[int, ...]
    options: Mapping[str, Any]
    custom_options: memoryview

    @property
    def subgraphs(self) -> tuple[int, ...]:
        """The subgraphs that an IF or a WHILE runs."""
        return tuple(self.options[name] for name in self.options if name.endswith("_subgraph"))


class Subgraph(NamedTuple):
    """A graph, whose operators stand in the order in which they run."""

    tensors: Sequence[TensorRecord]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    operators: Sequence[OperatorRecord]


class _Code(NamedTuple):
    name: str
    is_custom: bool
    version: int


def read_subgraphs(data: bytes) -> list[Subgraph]:
    """Every graph of a file, the main one first. Raises `FormatError`."""
    if data[4:8] != b"TFL3":
        raise FormatError('this is not a TFLite file: it lacks the identifier "TFL3" at byte 4')
    model = Buffer(data).root()
    if (version := model.scalar(0, "I")) != _SCHEMA_VERSION:
        raise corrupt(f"its schema version is {version}, not {_SCHEMA_VERSION}")
    codes = list(map(_code, model.tables(1)))
    buffers = list(map(_contents, model.tables(4))) or [None]
    subgraphs = [_subgraph(table, codes, buffers) for table in model.tables(2)]
    if not subgraphs:
        raise corrupt("it has no graph")
    for subgraph in subgraphs:
        for operator in subgraph.operators:
            _check_indexes(operator.subgraphs, len(subgraphs), "subgraph")
    return subgraphs


def _check_indexes(indexes: Sequence[int], total: int, noun: str, least: int = 0) -> None:
    for index in indexes:
        if not least <= index < total:
            raise corrupt(f"it refers to {noun} {index}, but has {count(total, noun)}")


def _code(table: Table) -> _Code:
    # Old files have only the one-byte field, and new ones stop it at 127.
    code = max(table.scalar(0, "b"), table.scalar(3, "i"))
    name = OPERATORS[code] if 0 <= code < len(OPERATORS) else f"BUILTIN_{code}"
    is_custom = name == "CUSTOM"
    return _Code((is_custom and table.text(1)) or name, is_custom, table.scalar(2, "i", 1))


def _contents(table: Table) -> memoryview | None:
    # A file over 2 GiB keeps its weights after the flatbuffer. An offset of 1 is a placeholder.
    if (offset := table.scalar(1, "Q")) > 1:
        return table.buffer.span(offset, table.scalar(2, "Q")) or None
    return table.view(0) or None


def _subgraph(
    table: Table, codes: Sequence[_Code], buffers: Sequence[memoryview | None]
) -> Subgraph:
    tensors = [_tensor(number, found, buffers) for number, found in enumerate(table.tables(0))]
    operators = [_operator(found, codes) for found in table.tables(3)]
    graph = Subgraph(tensors, table.numbers(1, "i"), table.numbers(2, "i"), operators)
    _check_indexes(graph.inputs + graph.outputs, len(tensors), "tensor")
    for operator in operators:
        _check_indexes(operator.inputs + operator.intermediates, len(tensors), "tensor", OMITTED)
        _check_indexes(operator.outputs, len(tensors), "tensor")
    _check_order(graph)
    return graph


def _check_order(graph: Subgraph) -> None:
    settled: set[int] = set()
    for reads, writes in [((), graph.inputs), *((o.inputs, o.outputs) for o in graph.operators)]:
        settled.update(reads)
        for index in writes:
            if index in settled:
                raise corrupt(f"{graph.tensors[index].title} is set after it was set or read")
            settled.add(index)


def _tensor(number: int, table: Table, buffers: Sequence[memoryview | None]) -> TensorRecord:
    shape, signature = table.numbers(0, "i"), table.numbers(7, "i")
    if len(shape) > RANK_LIMIT or min(shape, default=0) < -1:
        raise corrupt(f"tensor {number} has the shape {sizes(shape)}")
    if len(signature) != len(shape):
        signature = shape
    code, buffer = table.scalar(1, "b"), table.scalar(2, "I")
    _check_indexes([buffer], len(buffers), "buffer")
    return TensorRecord(
        number,
        name=table.text(3),
        type=TYPES[code] if 0 <= code < len(TYPES) else f"type {code}",
        shape=tuple([1 if size < 0 else size for size in shape]),
        signature=tuple(
            [None if min(a, b) < 0 else a for a, b in zip(shape, signature, strict=True)]
        ),
        has_rank=bool(shape) or table.scalar(8, "?"),
        data=buffers[buffer] if buffer else None,
        quantization=_quantization(table.table(4)),
        sparsity=_sparsity(table.table(6)),
        is_variable=table.scalar(5, "?"),
        is_external=table.scalar(10, "I") != 0,
    )


def _quantization(table: Table | None) -> Quantization:
    if table is None:
        return Quantization()
    scales, zero_points = table.numbers(2, "f"), table.numbers(3, "q")
    if len(zero_points) < 2 or not scales:
        zero_points = (zero_points or (0,))[:1] * len(scales)
    if len(zero_points) != len(scales):
        raise corrupt(f"a tensor has {len(zero_points)} zero points for {len(scales)} scales")
    return Quantization(scales, zero_points, table.scalar(6, "i"), table.scalar(4, "B") != 0)


def _sparsity(table: Table | None) -> Sparsity | None:
    if table is None:
        return None
    levels = [
        Level(None, _index_vector(level, 2), _index_vector(level, 4))
        if level.scalar(0, "b")
        else Level(level.scalar(1, "i"), (), ())
        for level in table.tables(2)
    ]
    return Sparsity(table.numbers(0, "i"), table.numbers(1, "i"), levels)


def _index_vector(level: Table, slot: int) -> tuple[int, ...]:
    code, vector = {1: "i", 2: "H", 3: "B"}.get(level.scalar(slot, "B")), level.table(slot + 1)
    return vector.numbers(0, code) if code and vector else ()


def _operator(table: Table, codes: Sequence[_Code]) -> OperatorRecord:
    index = table.scalar(0, "I")
    _check_indexes([index], len(codes), "operator code")
    code = codes[index]
    return OperatorRecord(
        code.name,
        code.is_custom,
        code.version,
        inputs=table.numbers(1, "i"),
        outputs=table.numbers(2, "i"),
        intermediates=table.numbers(8, "i"),
        options={} if code.is_custom else _options(code.name, table),
        custom_options=table.view(5),
    )


def _options(name: str, operator: Table) -> dict[str, Any]:
    union_code, fields = OPTIONS.get(name, (None, ()))
    table = operator.table(4) if operator.scalar(3, "B") == union_code else None
    options: dict[str, Any] = {}
    for slot, key, code, default in fields:
        if code == "[]":
            options[key] = table.numbers(slot, "i") if table else ()
        else:
            # Without its table, TFLite takes every option for zero, whatever the schema's default.
            number = table.scalar(slot, code, default) if table else 0
            options[key] = bool(number) if code == "?" else number
    return options
