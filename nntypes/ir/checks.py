"""Argument checks that `ModelBuilder` and `Graph` share. They run before anything changes."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from nntypes._plumbing import arguments
from nntypes._plumbing.limits import MAX_RANK
from nntypes._plumbing.wording import quote, sizes
from nntypes.errors import BuildError, FormatError
from nntypes.hal.catalog import TYPE_FACTS, Code, byte_size, code_name, lookup
from nntypes.hal.enums import OperandType
from nntypes.hal.fields import to_float32
from nntypes.hal.memory import MAX_OFFSET
from nntypes.ir.arrays import Numbers
from nntypes.ir.assembly import assemble
from nntypes.ir.constants import constant
from nntypes.ir.core import Block, Node, Program, Value
from nntypes.ir.tape import OutputSpec
from nntypes.validation.control_flow import LEADING_INPUTS
from nntypes.validation.model import analyze
from nntypes.validation.operands import description_faults
from nntypes.validation.shapes.call import declared_shape


def check_description(value: Value, subject: str, skipping: str = "") -> None:
    """Refuse a value whose type, dimensions and quantization don't go together."""
    scales = [value.scale, *(value.channel_quant.scales if value.channel_quant else ())]
    if not all(map(math.isfinite, scales)):
        raise BuildError(f"{subject} has a scale that is not a finite float32")
    for fault in description_faults(value.operand()):
        if fault.path != skipping:
            raise BuildError(f"{subject} {fault.detail}")


def as_integer(value: object, noun: str) -> int:
    """An argument that must be an integer."""
    return arguments.as_integer(value, noun, BuildError)


def as_indexes(items: object) -> list[int]:
    """An argument that must be a list of operands' indexes."""
    listed = arguments.as_list(items, "indexes", BuildError)
    return [as_integer(item, "an operand's index") for item in listed]


def as_scale(value: object) -> float:
    """An argument that must be one number that float32 can hold."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if not isinstance(value, int | float | np.integer | np.floating):
        raise BuildError(f"expected a number for the scale, found {quote(value)}")
    # An integer can be too large to become a float at all.
    is_huge = isinstance(value, int) and value.bit_length() > 128
    if is_huge or not math.isfinite(scale := to_float32(float(value))):
        raise BuildError("the scale must be a finite float32")
    return scale


def as_name(value: object) -> str | None:
    """An argument that must be a value's name, or None."""
    return None if value is None else arguments.expect(value, str, "text for a name", BuildError)


def known_code(enum: type[Code], key: int | str) -> Code:
    """An argument that must be the name or the code of one of Android's types or operations."""
    try:
        return lookup(enum, key if isinstance(key, str) else as_integer(key, "a name or a code"))
    except FormatError as error:
        raise BuildError(str(error)) from None


def checked_value(
    code: int, dimensions: Iterable[int | None], scale: float, zero_point: int, name: str | None
) -> Value:
    """A value that has no contents yet, from a caller's description of it."""
    known = [
        0 if size is None else as_integer(size, "a size")
        for size in arguments.as_list(dimensions, "sizes", BuildError)
    ]
    element_size = TYPE_FACTS[code].element_size if code in TYPE_FACTS else 1
    if len(known) > MAX_RANK or min(known, default=0) < 0:
        raise BuildError(f"expected up to {MAX_RANK} sizes of 0 or more, found {sizes(known)}")
    if element_size * math.prod(filter(None, known)) > MAX_OFFSET:
        raise BuildError(f"an operand of {sizes(known)} takes more than the 4 GiB that one can")
    zero_point = as_integer(zero_point, "a zero point")
    value = Value(code, declared_shape(code, known), as_scale(scale), zero_point)
    value.name = as_name(name)
    # Per-channel scales come with a later call.
    check_description(value, "the operand", skipping="extraParams")
    return value


def checked_constant(
    value: Numbers,
    code: int | None,
    scale: float | Sequence[float],
    zero_point: int,
    channel_dim: int,
    name: str | None,
) -> Value:
    """A constant, from a caller's array and description of it."""
    if code is not None and byte_size(code, [1]) is None:
        raise BuildError("an opaque value needs add_operand and set_operand_value")
    zero_point = as_integer(zero_point, "a zero point")
    made = constant(value, code, scale, zero_point, as_integer(channel_dim, "a dimension"))
    made.name = as_name(name)
    check_description(made, "the constant")
    if not made.data:
        raise BuildError("a constant can't be empty")
    return made


def output_spec(code: int | None, scale: float | None, zero_point: int | None) -> OutputSpec:
    """The type and quantization that a caller asks for in an operation's output."""
    return OutputSpec(
        code,
        None if scale is None else as_scale(scale),
        None if zero_point is None else as_integer(zero_point, "a zero point"),
    )


def control_flow_faults(node: Node) -> list[str]:
    """The validator's messages for an IF or a WHILE, checked in a graph of its own."""
    if node.type not in LEADING_INPUTS:
        return []
    for value in node.inputs:
        if value.type == OperandType.SUBGRAPH and value.subgraph is None:
            return [f"{code_name(node.type)} has a SUBGRAPH input that has no model yet"]
    inputs = [_interface_of(value) if value.subgraph else value for value in node.inputs]
    trial = assemble(Program(Block(nodes=[Node(node.type, inputs, node.outputs)])))
    found = analyze(trial).scopes[0].operation_diagnostics
    return [fault.message for _, fault in found if fault.severity == "error"]


def _interface_of(value: Value) -> Value:
    """A stand-in for a SUBGRAPH value, whose graph has only its inputs and outputs."""
    assert value.subgraph is not None
    stand_in = value.like(())
    stand_in.subgraph = Block(value.subgraph.inputs, [], value.subgraph.outputs)
    return stand_in
