"""PyTorch's serialized NNAPI model: tables of 32-bit words, and then their variable parts."""

import math
import struct
from collections.abc import Sequence

from nntypes._plumbing.limits import MAX_EXPANSION, MAX_RANK
from nntypes.errors import FormatError
from nntypes.hal import canonical
from nntypes.hal.catalog import TYPE_FACTS
from nntypes.hal.enums import OperandType, OperationType
from nntypes.ir.assembly import assemble
from nntypes.ir.core import Block, Node, Program, Value
from nntypes.validation.shapes.call import declared_shape

_VERSION = 1
_IMMEDIATE, _IN_WEIGHTS = 0, 2
_OPERAND_TYPES: dict[int, int] = {code: code for code in OperandType}
_OPERATION_TYPES: dict[int, int] = {code: code for code in OperationType}


def _corrupt(cause: str) -> FormatError:
    return FormatError(f"the NNAPI model in this PyTorch file is corrupt: {cause}; export it again")


class _Cursor:
    def __init__(self, data: bytes) -> None:
        self._data = memoryview(data)
        self._position = 0

    def take(self, length: int) -> memoryview:
        """The next bytes. What follows them starts at a whole word."""
        start = self._position
        if not 0 <= length <= len(self._data) - start:
            raise _corrupt("it ends before its tables do")
        self._position += length + -length % 4
        return self._data[start : start + length]

    def words(self, count: int) -> list[int]:
        return [word for (word,) in self.rows("<i", count)]

    def rows(self, layout: str, count: int) -> list[tuple[int, ...]]:
        return list(struct.iter_unpack(layout, self.take(count * struct.calcsize(layout))))


def read_blob(blob: bytes, weights: Sequence[bytes], relaxed: bool) -> canonical.Model:
    """The model that a blob describes. Sizes that PyTorch fills in at load time stay unknown."""
    cursor = _Cursor(blob)
    version, *counts = cursor.words(6)
    operand_count, value_count, operation_count, input_count, output_count = counts
    if version != _VERSION:
        raise FormatError(f"the file's NNAPI model has format {version}; only {_VERSION} is known")
    operand_rows = cursor.rows("<iifi", operand_count)
    value_rows = cursor.rows("<3i", value_count)
    operation_rows = cursor.rows("<3i", operation_count)
    values = [_operand(cursor, *row) for row in operand_rows]

    def operands(indexes: Sequence[int]) -> list[Value]:
        if stray := [index for index in indexes if not 0 <= index < len(values)]:
            raise _corrupt(f"it names operand {stray[0]}, but has {len(values)}")
        return [values[index] for index in indexes]

    for index, source, length in value_rows:
        (value,) = operands([index])
        value.data = _contents(source, cursor.take(length), weights) or None
        value.present = value.data is not None
    held = len(blob) + sum(map(len, weights))
    if sum(len(value.data or b"") for value in values) > held * MAX_EXPANSION:
        raise _corrupt("its constants repeat the same weights out of all proportion")
    nodes = [
        Node(
            _OPERATION_TYPES.get(code, code),
            operands(cursor.words(reads)),
            operands(cursor.words(writes)),
        )
        for code, reads, writes in operation_rows
    ]
    inputs, outputs = operands(cursor.words(input_count)), operands(cursor.words(output_count))
    return assemble(Program(Block(inputs, nodes, outputs), relaxed), values)


def _operand(cursor: _Cursor, code: int, rank: int, scale: float, zero_point: int) -> Value:
    dimensions = cursor.words(rank)
    if rank > MAX_RANK or min(dimensions, default=0) < 0 or not math.isfinite(scale):
        raise _corrupt("an operand has an impossible shape or scale")
    if not dimensions and code in TYPE_FACTS and TYPE_FACTS[code].is_tensor:
        dimensions = [1]
    return Value(
        _OPERAND_TYPES.get(code, code), declared_shape(code, dimensions), scale, zero_point
    )


def _contents(source: int, payload: memoryview, weights: Sequence[bytes]) -> memoryview:
    if source == _IMMEDIATE:
        return payload
    if source != _IN_WEIGHTS or len(payload) != 12:
        raise _corrupt("a constant is stored in a way that PyTorch can't load either")
    number, offset, length = struct.unpack("<3I", payload)
    if number >= len(weights) or offset + length > len(weights[number]):
        raise _corrupt(f"a constant lies outside weight tensor {number}")
    return memoryview(weights[number])[offset : offset + length]
