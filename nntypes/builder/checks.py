"""Checks of what a builder is given, each of which raises or reports before anything changes."""

import math
import operator
from collections.abc import Iterable
from typing import SupportsIndex, TypeVar

from nntypes.builder.assembly import assemble
from nntypes.builder.graph import Graph, Node, Program, Value
from nntypes.errors import BuildError
from nntypes.hal.catalog import (
    code_name,
)
from nntypes.hal.enums import OperandType
from nntypes.hal.wording import quote
from nntypes.validation.control_flow import LEADING_INPUTS
from nntypes.validation.model import analyze
from nntypes.validation.operands import description_faults

_Item = TypeVar("_Item")


def check_description(value: Value, subject: str, skipping: str = "") -> None:
    """Refuse a value whose type, dimensions and quantization don't go together."""
    scales = [value.scale, *(value.channel_quant.scales if value.channel_quant else ())]
    if not all(map(math.isfinite, scales)):
        raise BuildError(f"{subject} has a scale that is not a finite float32")
    for fault in description_faults(value.operand()):
        if fault.field != skipping:
            raise BuildError(f"{subject} {fault.clause}")


def as_integer(value: object, noun: str) -> int:
    """An argument that must be an integer, Python's or numpy's."""
    if not isinstance(value, SupportsIndex) or isinstance(value, bool):
        raise BuildError(f"expected {noun}, found {quote(value)}")
    return operator.index(value)


def as_list(items: Iterable[_Item]) -> list[_Item]:
    """An argument that must be a list of integers."""
    if not isinstance(items, Iterable) or isinstance(items, str):
        raise BuildError(f"expected a list of integers, found {quote(items)}")
    return list(items)


def control_flow_faults(node: Node) -> list[str]:
    """What validation says of an IF or a WHILE in a graph of its own."""
    if node.type not in LEADING_INPUTS:
        return []
    for value in node.inputs:
        if value.type == OperandType.SUBGRAPH and value.subgraph is None:
            return [f"{code_name(node.type)} has a SUBGRAPH input that has no model yet"]
    trial = assemble(Program(Graph(nodes=[node])))
    faults = analyze(trial).findings.faults
    return [fault.message for fault in faults if fault.path.startswith("main.operations[0].")]
