"""Checks of what a builder is given, each of which raises or reports before anything changes."""

import math

import numpy as np

from nntypes._plumbing import arguments
from nntypes._plumbing.wording import quote
from nntypes.errors import BuildError
from nntypes.hal.catalog import (
    code_name,
)
from nntypes.hal.enums import OperandType
from nntypes.hal.fields import to_float32
from nntypes.ir.assembly import assemble
from nntypes.ir.core import Block, Node, Program, Value
from nntypes.validation.control_flow import LEADING_INPUTS
from nntypes.validation.model import analyze
from nntypes.validation.operands import description_faults


def check_description(value: Value, subject: str, skipping: str = "") -> None:
    """Refuse a value whose type, dimensions and quantization don't go together."""
    scales = [value.scale, *(value.channel_quant.scales if value.channel_quant else ())]
    if not all(map(math.isfinite, scales)):
        raise BuildError(f"{subject} has a scale that is not a finite float32")
    for fault in description_faults(value.operand()):
        if fault.field != skipping:
            raise BuildError(f"{subject} {fault.clause}")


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


def control_flow_faults(node: Node) -> list[str]:
    """What validation says of an IF or a WHILE in a graph of its own."""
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
