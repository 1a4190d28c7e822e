"""TFLite as a target for lowering: each node's operators, or why TFLite can't express it."""

from collections.abc import Iterator

from nntypes._plumbing.wording import series
from nntypes.errors import Diagnostic
from nntypes.formats.tflite.exporter import operators  # noqa: F401 (it fills the table)
from nntypes.formats.tflite.exporter.builder import (
    EXPORTERS,
    OperatorBuilder,
    TfliteCall,
    Unsupported,
)
from nntypes.hal.catalog import code_name
from nntypes.hal.enums import OperandType, OperationType
from nntypes.hal.versions import HalVersion
from nntypes.ir.core import Node, Value, is_empty
from nntypes.lowering.catalog import rules_for
from nntypes.lowering.targets.target import Target
from nntypes.validation.control_flow import LEADING_INPUTS
from nntypes.validation.shapes.call import ShapeError
from nntypes.validation.shapes.rules import infer

TENSOR_TYPES: dict[int, str] = {
    OperandType.FLOAT32: "float32",
    OperandType.INT32: "int32",
    OperandType.UINT32: "uint32",
    OperandType.BOOL: "bool",
    OperandType.TENSOR_FLOAT32: "float32",
    OperandType.TENSOR_INT32: "int32",
    OperandType.TENSOR_BOOL8: "bool",
    OperandType.TENSOR_QUANT8_ASYMM: "uint8",
    OperandType.TENSOR_QUANT8_ASYMM_SIGNED: "int8",
    OperandType.TENSOR_QUANT8_SYMM: "int8",
    OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL: "int8",
    OperandType.TENSOR_QUANT16_SYMM: "int16",
    OperandType.TENSOR_QUANT16_ASYMM: "uint16",
}
"""The operand types that TFLite computes on. Few of its kernels take float16."""

_MISSING_ARGUMENTS = {"nchw", "pad_left", "pad_right", "pad_top", "pad_bottom"}
_LAST_AXIS_ONLY = {
    OperationType.SOFTMAX,
    OperationType.LOG_SOFTMAX,
    OperationType.L2_NORMALIZATION,
    OperationType.LOCAL_RESPONSE_NORMALIZATION,
}
_LARGEST_SIZE = 2**31 - 1


def tflite_calls(node: Node) -> list[TfliteCall]:
    """The TFLite operators that compute a node, in order. Raises `Unsupported` if none do.

    They read the node's own values, new constants and new temporaries. The node is not changed.
    IF and WHILE are not written this way, as they need the rest of the file.
    """
    if node.type not in EXPORTERS:
        raise Unsupported(code_name(node.type))
    _check_values(node)
    builder = OperatorBuilder(node)
    try:
        infer(builder)
        EXPORTERS[node.type].write(builder)
    except ShapeError as error:
        raise Unsupported(f"{builder.name} whose {error}") from None
    return builder.calls


def _check_values(node: Node) -> None:
    for value in (*node.inputs, *node.outputs):
        if value.present is False:
            if node.type in LEADING_INPUTS:
                raise Unsupported("omitted argument of a subgraph")
        elif value.subgraph is None and (missing := _unsupported_in(value)):
            raise Unsupported(missing)


def _unsupported_in(value: Value) -> str | None:
    if value.type not in TENSOR_TYPES:
        return f"kernels for {code_name(value.type)}"
    if value.region and value.data is None:
        return "constant without contents"
    if value.shape is None:
        return "sure result for a tensor of unknown rank"
    if is_empty(value):
        return "sure result for a tensor without elements"
    if max([size or 0 for size in value.shape], default=0) > _LARGEST_SIZE:
        return f"size above {_LARGEST_SIZE:,}"
    return None


class TfliteFormat(Target):
    """What LiteRT's builtin kernels compute. What they would get wrong does not fit."""

    version = HalVersion.CANONICAL
    label = "TFLite"

    def needs(self, node: Node) -> list[Diagnostic]:
        try:
            _check_values(node) if node.type in LEADING_INPUTS else tflite_calls(node)
        except Unsupported as error:
            return [error.diagnostic]
        return []

    def value_needs(self, value: Value) -> Iterator[str]:
        if missing := _unsupported_in(value):
            yield f"can't be written, as TFLite has no {missing}"

    def has(self, operation: OperationType, type: int | None = None) -> bool:
        is_known = operation in EXPORTERS or operation in LEADING_INPUTS
        return is_known and (type is None or type in TENSOR_TYPES)

    def has_argument(self, operation: int, name: str) -> bool:
        if name == "axis":
            return operation not in _LAST_AXIS_ONLY
        # Recurrent operators have no argument for their state, which they keep between runs.
        return name not in _MISSING_ARGUMENTS and not name.endswith("state_in")

    def has_type(self, type: int) -> bool:
        return type in TENSOR_TYPES or type == OperandType.SUBGRAPH


TFLITE = TfliteFormat()


def export_reference() -> Iterator[tuple[str, str]]:
    """Each operation's name, with how it is exported or that it is not."""
    for operation in OperationType:
        rewrites = [r.name for r in rules_for(operation) if operation in r.operations]
        if operation in EXPORTERS:
            yield operation.name, EXPORTERS[operation].description
        elif TFLITE.has(operation):
            yield operation.name, f"{operation}, when all that is in its subgraphs is exported."
        elif rewrites:
            yield operation.name, f"Other operators, by the rewrite {series(rewrites)}."
        else:
            yield operation.name, "Refused, unless all its inputs are constant."
