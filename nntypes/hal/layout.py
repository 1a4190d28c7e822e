"""Reading operands that have a `value` or a `name`, for which the HAL has no field.

A value is laid out: its bytes join `operandValues`, and its operand gets their location.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import compress, repeat
from operator import contains
from typing import cast

from pydantic.json_schema import JsonSchemaValue
from pydantic_core import InitErrorDetails

from nntypes._plumbing.limits import MAX_RANK
from nntypes._plumbing.wording import quote
from nntypes.errors import Location
from nntypes.hal.enums import Lifetime, OperandType
from nntypes.hal.fields import EnumForm, as_integer, read_base64
from nntypes.hal.memory import Packer
from nntypes.hal.values import BadValue, to_bytes, value_schemas

Fields = dict[str, object]

_read_type = EnumForm(OperandType, "an operand type").read


def graphs_in(model: Fields, *, is_flat: bool) -> Iterator[tuple[Location, int, Fields]]:
    """Each graph's location, number and fields, in a model that may be malformed.

    Each is a copy that takes the original's place in `model`, so that it can be changed.
    """
    if is_flat:
        yield (), 0, model
        return
    if isinstance(main := model.get("main"), dict):
        model["main"] = main = dict(main)
        yield ("main",), 0, main
    if isinstance(referenced := model.get("referenced"), list | tuple):
        model["referenced"] = graphs = [dict(g) if isinstance(g, dict) else g for g in referenced]
        for index, graph in enumerate(graphs):
            if isinstance(graph, dict):
                yield ("referenced", index), index + 1, graph


class Layout:
    """Rewrites a model's JSON object with only the HAL's fields. What it nests is not changed."""

    def __init__(self, model: Fields, *, is_flat: bool) -> None:
        self.names: dict[tuple[int, int], str] = {}
        """The names that were taken out, by the number of the graph and the operand's index."""
        self.faults: list[InitErrorDetails] = []
        self._values: list[tuple[Fields, bytes]] = []
        lists = []
        for at, number, graph in graphs_in(model, is_flat=is_flat):
            if isinstance(operands := graph.get("operands"), list | tuple):
                lists.append(operands)
                graph["operands"] = operands = list(operands)
                for index in _readable(operands):
                    operands[index] = operand = dict(operands[index])
                    if "name" in operand:
                        self._take_name(operand, (*at, "operands", index, "name"), number, index)
                    if "value" in operand:
                        self._take_value(operand, (*at, "operands", index))
        if self._values:
            self._place(model, [operand for operands in lists for operand in operands])

    def _fault(self, at: Location, message: str) -> None:
        context: Fields = {"error": ValueError(message)}
        self.faults.append({"type": "value_error", "loc": at, "input": None, "ctx": context})

    def _take_name(self, operand: Fields, at: Location, graph: int, index: int) -> None:
        if isinstance(name := operand.pop("name"), str):
            self.names[graph, index] = name
        elif name is not None:
            self._fault(at, f"expected a string, found {quote(name)}")

    def _take_value(self, operand: Fields, at: Location) -> None:
        value = operand.pop("value")
        for key in ("lifetime", "location"):
            if key in operand:
                del operand[key]
                self._fault((*at, key), f'"value" stands for "{key}"; keep only one of them')
        operand["lifetime"] = "CONSTANT_COPY"
        # Pydantic reports a malformed type or malformed dimensions.
        try:
            code = _read_type(operand.get("type"))
        except ValueError:
            return
        written = operand.get("dimensions", ())
        if not isinstance(written, list | tuple) or len(written) > MAX_RANK:
            return
        dimensions = [size for size in map(as_integer, written) if type(size) is int]
        if len(dimensions) == len(written) and all(abs(size) < 2**32 for size in dimensions):
            try:
                self._values.append((operand, to_bytes(value, code, dimensions)))
            except BadValue as fault:
                self._fault((*at, "value", *fault.at), str(fault))

    def _place(self, model: Fields, written: list[object]) -> None:
        try:
            existing = read_base64(model.get("operandValues", b""))
        except ValueError:
            return
        packer, pools = Packer(), model.get("pools", ())
        # Appended bytes would hide the fault of an operand that ends past `operandValues`.
        is_pooled = any(_copied_end(operand) > len(existing) for operand in written)
        if not is_pooled:
            packer.add(existing)
        for operand, data in self._values:
            operand["location"] = place = {"offset": packer.add(data), "length": len(data)}
            if is_pooled and isinstance(pools, list | tuple):
                operand["lifetime"], place["poolIndex"] = Lifetime.CONSTANT_REFERENCE, len(pools)
        if not is_pooled:
            model["operandValues"] = packer.contents()
        elif isinstance(pools, list | tuple):
            pool = {"name": "ashmem", "size": packer.size, "data": packer.contents()}
            model["pools"] = [*pools, pool]


def describe_readable(operand: JsonSchemaValue) -> None:
    """Add `value` and `name` to the JSON Schema of an operand."""
    if "value" in operand["properties"]:
        return
    operand["properties"] |= {"value": {}, "name": {"type": ["string", "null"]}}
    operand["required"].remove("lifetime")
    placed = {"anyOf": [{"required": ["lifetime"]}, {"required": ["location"]}]}
    operand |= {
        "if": {"required": ["value"]},
        "then": {"not": placed, "anyOf": list(value_schemas())},
        "else": {"required": ["lifetime"]},
    }


def _readable(operands: list[object]) -> list[int]:
    """The indexes of the objects that have a value or a name."""
    rows = cast("list[Fields]", operands)
    if set(map(type, operands)) != {dict}:
        rows = [operand if isinstance(operand, dict) else {} for operand in operands]
    found: set[int] = set()
    for key in ("value", "name"):
        found.update(compress(range(len(rows)), map(contains, rows, repeat(key))))
    return sorted(found)


def _copied_end(operand: object) -> int:
    """Where the bytes of an operand or its JSON object end in `operandValues`, or else 0."""
    fields = operand if isinstance(operand, dict) else getattr(operand, "__dict__", {})
    lifetime, place = fields.get("lifetime"), fields.get("location")
    if place and (lifetime == Lifetime.CONSTANT_COPY or str(lifetime).upper().endswith("_COPY")):
        with suppress(TypeError, ValueError, OverflowError):
            place = dict(place)
            return int(place.get("offset", 0) + place.get("length", 0))
    return 0
