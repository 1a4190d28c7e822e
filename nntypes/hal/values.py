"""A constant's `value` as a person writes it, and its bytes."""

import math
import struct
from collections.abc import Iterator, Sequence
from itertools import chain

from pydantic.json_schema import JsonSchemaValue

from nntypes._plumbing.wording import count, quote, sizes
from nntypes.errors import Location
from nntypes.hal.catalog import TYPE_FACTS, code_name
from nntypes.hal.fields import as_integer, short_float32

_NOT_FINITE = {"NaN": math.nan, "-NaN": -math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
"""JSON has no such numbers, so they are strings."""

_SPELLINGS = {name.lower(): number for name, number in _NOT_FINITE.items()}
_SPELLINGS |= {"inf": math.inf, "-inf": -math.inf}
_FLOATS = {"e": "float16", "f": "float32"}


class BadValue(ValueError):
    """A fault in a value. `at` leads to it from the value's outermost list."""

    def __init__(self, message: str, at: Location = ()) -> None:
        super().__init__(message)
        self.at = at


def _integer_range(element_format: str) -> range:
    """The integers that an element holds, by its code in `struct`."""
    total = 1 << 8 * struct.calcsize(f"<{element_format}")
    return range(total) if element_format.isupper() else range(-total // 2, total // 2)


def to_bytes(value: object, code: int, dimensions: Sequence[int]) -> bytes:
    """The bytes of an operand's value. Raises `BadValue`."""
    facts, name = TYPE_FACTS.get(code), code_name(code)
    if facts is None or not facts.element_format:
        raise BadValue(f'{name} has no elements to write; give a "lifetime" and a "location"')
    form = facts.element_format
    if not facts.is_tensor:
        return _element(value, form, name)
    if not isinstance(value, list | tuple):
        raise BadValue(f"{name} is a tensor; expected a list, found {quote(value)}")
    if not dimensions or min(dimensions) <= 0:
        found = sizes(dimensions) if any(dimensions) else list(dimensions)
        raise BadValue(f'a tensor with a value needs every size in "dimensions", found {found}')
    is_nested = len(dimensions) > 1 and bool(value) and isinstance(value[0], list | tuple)
    shape = dimensions if is_nested else [math.prod(dimensions)]
    elements: Sequence[object] = [value]
    for depth, size in enumerate(shape):
        rows = []
        for index, row in enumerate(elements):
            if not isinstance(row, list | tuple) or len(row) != size:
                found = f"{len(row):,}" if isinstance(row, list | tuple) else quote(row)
                wanted = count(size, "element" if depth == len(shape) - 1 else "list")
                message = f"expected {wanted} for the dimensions {list(dimensions)}, found {found}"
                raise BadValue(message, _position(index, shape[:depth]))
            rows.append(row)
        elements = list(chain.from_iterable(rows))
    packed = bytearray()
    for index, element in enumerate(elements):
        try:
            packed += _element(element, form, name)
        except BadValue as fault:
            raise BadValue(str(fault), _position(index, shape)) from None
    return bytes(packed)


def _position(index: int, shape: Sequence[int]) -> Location:
    return tuple(index // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape))


def _element(value: object, form: str, name: str) -> bytes:
    if form == "?":
        if not isinstance(value, bool):
            raise BadValue(f"expected true or false for {name}, found {quote(value)}")
        return bytes([value])
    if form in _FLOATS:
        return _float(value, form, name)
    integer = as_integer(value)
    if type(integer) is not int:
        stored = ", as it is stored" * name.startswith("TENSOR_QUANT")
        raise BadValue(f"expected an integer for {name}{stored}, found {quote(value)}")
    try:
        return struct.pack(f"<{form}", integer)
    except struct.error:
        held = _integer_range(form)
        raise BadValue(f"{name} holds {held[0]} to {held[-1]}, found {quote(value)}") from None


def _float(value: object, form: str, name: str) -> bytes:
    if isinstance(value, str) and value.lower() in _SPELLINGS:
        return struct.pack(f"<{form}", _SPELLINGS[value.lower()])
    if isinstance(value, bool) or not isinstance(value, int | float):
        wanted = 'a number, "NaN", "Infinity" or "-Infinity"'
        raise BadValue(f"expected {wanted} for {name}, found {quote(value)}")
    try:
        if math.isfinite(value):
            return struct.pack(f"<{form}", float(value))
    except OverflowError:
        pass
    raise BadValue(
        f"expected a number that {_FLOATS[form]} can hold, found {quote(value)}; NaN and the "
        'infinities are strings, such as "Infinity"'
    )


def value_schemas() -> Iterator[JsonSchemaValue]:
    """For each kind of element, the JSON Schema of an operand's type and value.

    It passes over what nested lists hold, and can't count elements.
    """
    types: dict[tuple[str, bool], list[str | int]] = {}
    for code, facts in TYPE_FACTS.items():
        if facts.element_format:
            key = facts.element_format, facts.is_tensor
            types.setdefault(key, []).extend([code_name(code), int(code)])
    for (form, is_tensor), names in types.items():
        value: JsonSchemaValue = {"type": "boolean"}
        if form in _FLOATS:
            value = {"anyOf": [{"type": "number"}, {"enum": list(_NOT_FINITE)}]}
        elif form != "?":
            held = _integer_range(form)
            value = {"type": "integer", "minimum": held[0], "maximum": held[-1]}
        if is_tensor:
            value = {"type": "array", "items": {"anyOf": [value, {"type": "array"}]}}
        required = ["type", "dimensions"] if is_tensor else ["type"]
        yield {"properties": {"type": {"enum": names}, "value": value}, "required": required}


def from_bytes(data: bytes, code: int, dimensions: Sequence[int]) -> object | None:
    """The value of which `to_bytes` gives just these bytes, or None if there is none.

    That leaves out a wrong length, a NaN with a payload, and a boolean other than 0 and 1.
    """
    facts = TYPE_FACTS.get(code)
    if not (facts and facts.element_format) or facts.is_tensor != bool(dimensions):
        return None
    if min(dimensions, default=1) <= 0 or len(data) != facts.element_size * math.prod(dimensions):
        return None
    form = facts.element_format
    elements = list(struct.unpack(f"<{len(data) // facts.element_size}{form}", data))
    if form in _FLOATS:
        elements = [_short(element, form) for element in elements]
    value = elements if facts.is_tensor else elements[0]
    return value if form not in "ef?" or to_bytes(value, code, dimensions) == data else None


def _short(number: float, form: str) -> float | str:
    """A short spelling that reads back as the same float32 or float16."""
    if not math.isfinite(number):
        return "-" * (math.copysign(1, number) < 0) + ("NaN" if math.isnan(number) else "Infinity")
    if form == "f":
        return short_float32(number)
    if number.is_integer():
        return number
    exact = struct.pack("<e", number)
    shorter = (float(format(number, digits)) for digits in (".3g", ".4g", ".5g"))
    return next(short for short in shorter if struct.pack("<e", short) == exact)
