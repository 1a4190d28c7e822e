"""Validation of a memory descriptor against the models that its buffer will serve."""

from collections.abc import Iterator, Sequence

from nntypes._plumbing.arguments import as_list, expect
from nntypes._plumbing.wording import count, sizes
from nntypes.errors import Location, Rule
from nntypes.hal.base import ModelBase, OperandBase
from nntypes.hal.catalog import TYPE_FACTS, code_name, is_extension
from nntypes.hal.fields import short_float32
from nntypes.hal.request import MemoryDescBase
from nntypes.hal.versions import HalVersion
from nntypes.validation import aidl
from nntypes.validation.control_flow import merge_dimensions, quantization_difference
from nntypes.validation.report import Findings, MemoryDescReport
from nntypes.validation.request import require_valid

MEMORY_ROLE = Rule(
    "memory-role",
    "A memory descriptor has at least one role. Each names an existing input or output of an "
    "existing model, once, with a probability above 0 and at most 1.",
)
MEMORY_OPERANDS = Rule(
    "memory-operands",
    "The operands of all of a descriptor's roles have the same type and quantization, and their "
    "dimensions agree with each other and with the descriptor's.",
)


def validate_memory_desc(
    desc: MemoryDescBase, models: Sequence[ModelBase] | None = None
) -> MemoryDescReport:
    """Check a memory descriptor against its models, and combine what they say of its buffer.

    Without models, this checks only its roles, and the report has no dimensions or operand.
    """
    expect(desc, MemoryDescBase, "a memory descriptor")
    if models is not None:
        models = [expect(model, ModelBase, "a model") for model in as_list(models, "models")]
    findings = Findings(desc.hal_version)
    if desc.hal_version.is_aidl:
        findings.entries += aidl.dimension_refusals(desc.dimensions)
    if not desc.input_roles and not desc.output_roles:
        message = "the descriptor has no role; it needs at least one"
        findings.add(MEMORY_ROLE.at(("inputRoles",), message))

    first, dimensions = None, desc.dimensions
    for at, operand in _role_operands(desc, models, findings):
        first = first or operand
        if difference := _difference(operand, first):
            message = f"this role's operand has {difference[0]}; the first has {difference[1]}"
            findings.add(MEMORY_OPERANDS.at(at, message))
        elif (merged := merge_dimensions(dimensions, operand.dimensions)) is None:
            message = (
                f"this role's operand has the dimensions {sizes(operand.dimensions)}; the "
                f"descriptor and the roles before it say {sizes(dimensions)}"
            )
            findings.add(MEMORY_OPERANDS.at(at, message))
        else:
            dimensions = merged
    if first and dimensions and first.type in TYPE_FACTS and not TYPE_FACTS[first.type].is_tensor:
        message = f"the dimensions are {sizes(dimensions)}; {first.type} is a scalar, with none"
        findings.add(MEMORY_OPERANDS.at(("dimensions",), message))

    if first is None or findings.faults:
        return MemoryDescReport(findings.faults)
    return MemoryDescReport(
        [],
        HalVersion.V1_3.feature_level,
        dimensions=list(dimensions),
        operand=first._changed(dimensions=dimensions),
    )


def _role_operands(
    desc: MemoryDescBase, models: Sequence[ModelBase] | None, findings: Findings
) -> Iterator[tuple[Location, OperandBase]]:
    valid: dict[int, bool] = {}
    for side, roles in (("input", desc.input_roles), ("output", desc.output_roles)):
        seen: set[tuple[int, int]] = set()
        for position, role in enumerate(roles):
            at, number = (f"{side}Roles", position), role.model_index
            repeated = f"{side} {role.io_index} of model {number} already has a role"
            if not 0 < role.probability <= 1:
                field = "frequency" if desc.hal_version is HalVersion.V1_3 else "probability"
                value = short_float32(role.probability)
                message = f"the {field} is {value}; it must be above 0 and at most 1"
                findings.add(MEMORY_ROLE.at((*at, field), message))
            if models is None:
                if min(number, role.io_index) < 0:
                    field = "modelIndex" if number < 0 else "ioIndex"
                    findings.add(MEMORY_ROLE.at((*at, field), "an index can't be negative"))
                elif (number, role.io_index) in seen:
                    findings.add(MEMORY_ROLE.at(at, repeated))
                seen.add((number, role.io_index))
                continue
            if not 0 <= number < len(models):
                message = (
                    f"there is no model {number} among the {count(len(models), 'model')} given"
                )
                findings.add(MEMORY_ROLE.at((*at, "modelIndex"), message))
                continue
            if number not in valid:
                valid[number] = require_valid(models[number], f"model {number}", findings)
            graph = models[number].main
            indexes = graph.input_indexes if side == "input" else graph.output_indexes
            if not 0 <= role.io_index < len(indexes):
                message = f"there is no {side} {role.io_index}; model {number} has {len(indexes)}"
                findings.add(MEMORY_ROLE.at((*at, "ioIndex"), message))
            elif (number, role.io_index) in seen:
                findings.add(MEMORY_ROLE.at(at, repeated))
            elif valid[number]:
                seen.add((number, role.io_index))
                yield at, graph.operands[indexes[role.io_index]]


def _difference(operand: OperandBase, first: OperandBase) -> tuple[str, str] | None:
    if operand.type != first.type:
        return f"the type {code_name(operand.type)}", code_name(first.type)
    # Only its driver can compare an extension's data.
    return None if is_extension(first.type) else quantization_difference(operand, first)
