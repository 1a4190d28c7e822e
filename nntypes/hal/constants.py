"""The bytes of a model's constant operands."""

import struct
from functools import lru_cache

from nntypes._plumbing.bulk import Bulk, Streamed, whole
from nntypes.errors import FormatError
from nntypes.hal.base import ModelBase, OperandBase
from nntypes.hal.catalog import TYPE_FACTS
from nntypes.hal.enums import Lifetime

CONSTANT_LIFETIMES = frozenset(
    {Lifetime.CONSTANT_COPY, Lifetime.CONSTANT_REFERENCE, Lifetime.POINTER}
)
COMPUTED_LIFETIMES = frozenset({Lifetime.TEMPORARY_VARIABLE, Lifetime.SUBGRAPH_OUTPUT})


class Constants:
    """Views of a valid model's constants, which map each pool once and copy nothing."""

    def __init__(self, model: ModelBase) -> None:
        self._model = model
        self._values = memoryview(model.operand_values)
        self._pools: dict[int, memoryview | str] = {}
        self._borrowed = {i: pool._borrowed for i, pool in enumerate(model.pools) if pool._borrowed}

    def read(self, operand: OperandBase) -> memoryview:
        """A constant's bytes. Raises `FormatError` where its pool can't supply them."""
        if self._borrowed and (value := self.borrowed(operand)) is not None:
            return memoryview(whole(value))
        location = operand.location
        if operand.lifetime == Lifetime.CONSTANT_COPY:
            source, name = self._values, "operandValues"
        elif operand.lifetime == Lifetime.POINTER:
            source, name = memoryview(location.pointer or b""), "the pointer"
        else:
            source, name = self._pool(location.pool_index), f"pools[{location.pool_index}]"
        end = location.offset + location.length
        if end > len(source):
            raise FormatError(f"{name} holds {len(source):,} bytes, but a value ends at {end:,}")
        return source[location.offset : end]

    def peek(self, operand: OperandBase) -> memoryview | None:
        """An operand's bytes, or None if it is no constant or they can't be read without work."""
        if operand.lifetime not in CONSTANT_LIFETIMES:
            return None
        if self._borrowed and isinstance(self.borrowed(operand), Streamed):
            return None
        try:
            return self.read(operand)
        except FormatError:
            return None

    def borrowed(self, operand: OperandBase) -> Bulk | None:
        """A constant's bytes, uncopied and perhaps not made yet, if its pool only borrows them."""
        place = operand.location
        if operand.lifetime == Lifetime.CONSTANT_REFERENCE and place.pool_index in self._borrowed:
            return self._borrowed[place.pool_index].values[place.offset]
        return None

    def _pool(self, index: int) -> memoryview:
        if index not in self._pools:
            try:
                self._pools[index] = self._model.pools[index].contents()
            except FormatError as error:
                self._pools[index] = f"pools[{index}]: {error}"
        contents = self._pools[index]
        if isinstance(contents, str):
            raise FormatError(contents)
        return contents


def unpack(operand_type: int, data: bytes | memoryview) -> tuple[float, ...]:
    """A value's elements, flat, as Python ints, floats or bools."""
    return _layout(operand_type, len(data)).unpack(data)


@lru_cache(maxsize=256)
def _layout(operand_type: int, length: int) -> struct.Struct:
    facts = TYPE_FACTS[operand_type]
    return struct.Struct(f"<{length // facts.element_size}{facts.element_format}")
