"""A model's operands as a person reviews them: with their names, and small constants as values."""

import json
from collections.abc import Iterator

from nntypes.hal.base import ModelBase, OperandBase, SubgraphBase, count_consumers
from nntypes.hal.catalog import TYPE_FACTS
from nntypes.hal.enums import Lifetime
from nntypes.hal.memory import Packer
from nntypes.hal.values import from_bytes

MOST_ELEMENTS = 256
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class ReadableOperands:
    """The text of a model's operands, and the `operand_values` that they still need.

    A constant keeps its location wherever a value would change its bytes or hide a fault.
    """

    def __init__(self, model: ModelBase) -> None:
        self.operand_values = data = model.operand_values
        # By identity, since hashing a struct takes longer than writing it.
        self._values: dict[int, object] = {}
        self._offsets: dict[tuple[int, int], int] = {}
        kept = {}
        for _, graph in model.subgraphs():
            for operand in graph.operands:
                if operand.lifetime != Lifetime.CONSTANT_COPY:
                    continue
                start, length = span = operand.location.offset, operand.location.length
                if not 0 <= start <= start + length <= len(data):
                    self._values.clear()
                    return
                if (value := _value(operand, data)) is None:
                    kept[span] = length
                else:
                    self._values[id(operand)] = value
        # Constants that overlap could grow without bound if each got its own bytes.
        if self._values and sum(kept.values()) <= len(data):
            packer, view = Packer(), memoryview(data)
            self._offsets = {span: packer.add(view[span[0] : sum(span)]) for span in kept}
            self.operand_values = packer.contents()

    def lines(self, graph: SubgraphBase) -> Iterator[bytes]:
        """The JSON of each operand of one of the model's graphs."""
        counts = count_consumers(graph.operations, len(graph.operands))
        for operand, count in zip(graph.operands, counts, strict=True):
            place, added = operand.location, ""
            left_out = {"number_of_consumers"} if operand.number_of_consumers == count else set()
            if id(operand) in self._values:
                left_out |= {"lifetime", "location"}
                added = f',"value":{_encode(self._values[id(operand)])}'
            elif self._offsets and operand.lifetime == Lifetime.CONSTANT_COPY:
                offset = self._offsets[place.offset, place.length]
                operand = operand._changed(location=place._changed(offset=offset))
            if operand.name is not None:
                added += f',"name":{_encode(operand.name)}'
            yield operand._compact_json(left_out)[:-1] + added.encode(errors="replace") + b"}"


def _value(operand: OperandBase, data: bytes) -> object | None:
    place, facts = operand.location, TYPE_FACTS.get(operand.type)
    if place.pool_index or place.padding or place.pointer is not None:
        return None
    if facts is None or place.length > MOST_ELEMENTS * facts.element_size:
        return None
    contents = data[place.offset : place.offset + place.length]
    return from_bytes(contents, operand.type, operand.dimensions)
