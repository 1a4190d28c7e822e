"""A model as a person reads it: names, shapes, quantization and decoded arguments."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from nntypes._plumbing.wording import count, printable, quote, sizes
from nntypes.hal.base import OperandBase
from nntypes.hal.catalog import TYPE_FACTS, code_name
from nntypes.hal.constants import CONSTANT_LIFETIMES, Constants, unpack
from nntypes.hal.enums import Lifetime, OperandType
from nntypes.hal.fields import short_float32
from nntypes.hal.versions import HalVersion
from nntypes.ir.source import FileOperator, Source
from nntypes.reports.causes import CauseKind, kind_of
from nntypes.reports.operator_view import OperatorView
from nntypes.validation.control_flow import LEADING_INPUTS
from nntypes.validation.scope import Scope
from nntypes.validation.shapes.call import declared_shape
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.matching import match
from nntypes.validation.signatures.terms import Arg

_MOST_ELEMENTS = 8
_REFUSALS = {CauseKind.OUR_LIMIT: "not imported by nntypes", CauseKind.MALFORMED: "invalid"}
_SHORT_TYPES: dict[int, str] = {
    OperandType.TENSOR_FLOAT32: "float32",
    OperandType.TENSOR_FLOAT16: "float16",
    OperandType.TENSOR_INT32: "int32",
    OperandType.TENSOR_BOOL8: "bool",
    OperandType.TENSOR_QUANT8_ASYMM: "uint8",
    OperandType.TENSOR_QUANT8_ASYMM_SIGNED: "int8",
    OperandType.TENSOR_QUANT8_SYMM: "int8 symmetric",
    OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL: "int8 per-channel",
    OperandType.TENSOR_QUANT16_ASYMM: "uint16",
    OperandType.TENSOR_QUANT16_SYMM: "int16 symmetric",
    OperandType.TENSOR_OEM_BYTE: "opaque",
}


class Port(NamedTuple):
    """An operand in its role, as text. `operand` is its index, or None for a constant."""

    role: str
    operand: int | None
    name: str | None
    form: str
    """Its type and shape."""
    notes: str
    """Its quantization, and whether it is a constant."""

    def __str__(self) -> str:
        words = [
            "" if self.operand is None else f"%{self.operand}",
            quote(self.name) if self.name else "",
        ]
        return " ".join(filter(None, [*words, self.form, self.notes]))


class OperationListing(NamedTuple):
    """One NNAPI operation, or what a refused operator reads and writes."""

    name: str
    inputs: list[Port]
    arguments: list[str]
    """The small constant arguments, as `name=value`."""
    outputs: list[Port]
    subgraphs: list[int]


class OperatorListing(NamedTuple):
    """One operator of the file, with the operations that compute it."""

    position: int
    name: str
    version: HalVersion | None
    operations: list[OperationListing]
    remark: str
    refusal: str = ""
    """If it has no version, why not, in two or three words."""


class GraphListing(NamedTuple):
    """One graph. `subgraph` is its index in `referenced`, or None for the main one."""

    subgraph: int | None
    inputs: list[Port]
    entries: list[OperatorListing]
    outputs: list[Port]


def listings(view: OperatorView) -> Iterator[GraphListing]:
    """The main graph and then each referenced one, valid or not. All text is safe to print."""
    constants = Constants(view.model)
    for scope in view.analysis.scopes:
        lister = _GraphLister(scope, constants)
        steps = list(map(lister.operation, range(len(scope.graph.operations))))
        if scope.index is None:
            entries = [
                OperatorListing(
                    op.index,
                    printable(op.name),
                    version,
                    [],
                    _remark(op),
                    _REFUSALS.get(kind_of(op.refusal), "not in NNAPI") if op.refusal else "",
                )
                for op, version in zip(view.operators, view.operator_versions, strict=True)
            ]
            for owner, step in zip(view.owners, steps, strict=True):
                entries[owner].operations.append(step)
            if view.source and view.operands is not None:
                yield _with_file_tensors(entries, view.source, view.operands, lister)
                continue
        else:
            versions = map(HalVersion.at_level, scope.operation_levels)
            entries = [
                OperatorListing(position, step.name, version, [step], "")
                for position, (step, version) in enumerate(zip(steps, versions, strict=True))
            ]
        inputs, outputs = (
            [lister.port(f"{side} {position}", index) for position, index in enumerate(indexes)]
            for side, indexes in (
                ("input", scope.graph.input_indexes),
                ("output", scope.graph.output_indexes),
            )
        )
        yield GraphListing(scope.index, inputs, entries, outputs)


def _remark(operator: FileOperator) -> str:
    if operator.refusal:
        return operator.refusal.sentence
    return "" if operator.host is None else f"part of operator {operator.host}"


def _with_file_tensors(
    entries: list[OperatorListing],
    source: Source,
    operands: Mapping[int, int],
    lister: "_GraphLister",
) -> GraphListing:
    """An imported file's main graph, with its refused operators and its own inputs and outputs."""
    untyped: dict[int, int] = {}

    def ports(side: str, tensors: Sequence[int]) -> list[Port]:
        found = []
        for position, tensor in enumerate(tensors):
            role = f"{side} {position}"
            if tensor in operands:
                found.append(lister.port(role, operands[tensor]))
            else:
                number = untyped.setdefault(tensor, lister.operand_count + len(untyped))
                found.append(Port(role, number, source.tensors[tensor].name, "no NNAPI type", ""))
        return found

    for entry, op in zip(entries, source.operators, strict=True):
        if op.refusal:
            inputs, outputs = ports("input", op.inputs), ports("output", op.outputs)
            entry.operations.append(OperationListing(entry.name, inputs, [], outputs, []))
    return GraphListing(
        None, ports("input", source.inputs), entries, ports("output", source.outputs)
    )


class _GraphLister:
    def __init__(self, scope: Scope, constants: Constants) -> None:
        self._scope = scope
        self._constants = constants
        self.operand_count = len(scope.graph.operands)

    def _operand(self, index: int) -> OperandBase | None:
        operands = self._scope.graph.operands
        return operands[index] if 0 <= index < len(operands) else None

    def operation(self, position: int) -> OperationListing:
        operation = self._scope.graph.operations[position]
        sides = operation.inputs, operation.outputs
        input_args: Sequence[Arg | None] = [None] * len(sides[0])
        output_args: Sequence[Arg | None] = [None] * len(sides[1])
        if operation.type in SIGNATURES:
            types = [tuple(getattr(self._operand(i), "type", None) for i in side) for side in sides]
            fit = match(operation.type, *types)
            input_args, output_args = (
                [form.arg_at(i, len(side)) if form else None for i in range(len(side))]
                for form, side in zip((fit.inputs, fit.outputs), sides, strict=True)
            )
        leading = dict(enumerate(LEADING_INPUTS.get(operation.type, ())))
        step = OperationListing(code_name(operation.type), [], [], [], [])
        for place, (arg, index) in enumerate(zip(input_args, operation.inputs, strict=True)):
            role = arg.name if arg else leading.get(place, f"input {place}")
            if index in self._scope.references:
                step.subgraphs.append(self._scope.references[index])
                step.arguments.append(f"{role}=referenced[{step.subgraphs[-1]}]")
            elif getattr(self._operand(index), "lifetime", None) == Lifetime.NO_VALUE:
                continue
            elif (value := self._argument(arg, index)) is not None:
                step.arguments.append(f"{role}={value}")
            else:
                step.inputs.append(self.port(role, index))
        for place, (arg, index) in enumerate(zip(output_args, operation.outputs, strict=True)):
            step.outputs.append(self.port(arg.name if arg else f"output {place}", index))
        return step

    def _argument(self, arg: Arg | None, index: int) -> str | None:
        """A constant scalar, or a short list of plain integers, as text."""
        operand = self._operand(index)
        if operand is None or index in self._scope.faulty or operand.byte_size is None:
            return None
        is_scalar = not TYPE_FACTS[operand.type].is_tensor
        is_list = (
            arg and arg.types.allowed == (OperandType.TENSOR_INT32,) and "bias" not in arg.name
        )
        data = self._constants.peek(operand) if is_scalar or is_list else None
        if data is None or len(data) > _MOST_ELEMENTS * 4:
            return None
        elements = unpack(operand.type, data)
        if not is_scalar:
            return str(list(elements))
        (value,) = elements
        if arg and arg.enum and value in list(arg.enum):
            return arg.enum(int(value)).name
        return str(short_float32(value) if isinstance(value, float) else value).lower()

    def port(self, role: str, index: int) -> Port:
        operand = self._operand(index)
        if operand is None:
            return Port(role, index, None, "missing", "")
        inferred = self._scope.shapes
        shape = inferred[index] if inferred else declared_shape(operand.type, operand.dimensions)
        form = _SHORT_TYPES.get(operand.type) or code_name(operand.type)
        form += " [unknown rank]" if shape is None else f" {sizes(shape)}" if shape else ""
        notes = []
        if params := operand.channel_quant:
            notes.append(
                f"{count(len(params.scales), 'scale')} along dimension {params.channel_dim}"
            )
        elif operand.scale:
            notes.append(f"scale {operand.scale:.4g}, zero point {operand.zero_point}")
        is_constant = operand.lifetime in CONSTANT_LIFETIMES
        notes += ["constant"] * is_constant
        name = self._scope.graph.operand_name(index)
        bracketed = f"({', '.join(notes)})" if notes else ""
        return Port(role, None if is_constant else index, name, form, bracketed)
