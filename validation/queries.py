"""What each version allows, answered from the validator's own tables and without a model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import TypeVar

from nntypes._plumbing.results import as_data
from nntypes.errors import FormatError
from nntypes.hal.catalog import (
    OPERATION_SINCE,
    TYPE_FACTS,
    as_operand_type,
    operand_types,
    operation_types,
)
from nntypes.hal.enums import OperandType, OperationType
from nntypes.hal.versions import HalVersion
from nntypes.validation.control_flow import LEADING_INPUTS
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.matching import type_since
from nntypes.validation.signatures.terms import Arg, Signature

_Item = TypeVar("_Item")


@as_data()
@dataclass(frozen=True)
class FormArgument:
    """One input or output of an operation, as one version has it."""

    name: str
    types: tuple[OperandType, ...]
    """Every type that it can have in that version, in the order of their codes."""
    optional: bool
    """Whether its operand may have no value. It still takes its place in the list."""
    since: HalVersion
    """The first version in which the operation has this argument."""
    at_least: int | None = None
    """If it stands for any number of operands, as CONCATENATION's inputs do, the fewest."""


@as_data()
@dataclass(frozen=True)
class OperationForm:
    """One complete list of inputs and outputs that an operation can have."""

    label: str
    """What sets it apart, such as "implicit" or "explicit" padding; often empty."""
    inputs: tuple[FormArgument, ...]
    outputs: tuple[FormArgument, ...]
    combinations: tuple[tuple[OperandType, ...], ...] = ()
    """The types that go together: each row has one for every input, and then every output.

    It is empty for IF, WHILE and OEM_OPERATION, whose values need not share a type.
    """


@as_data()
@dataclass(frozen=True)
class SignatureGain:
    """What an operation takes in a newer version, and did not in an older one."""

    operation: OperationType
    types: tuple[OperandType, ...]
    """The tensor types for which `supports` is true in the newer version only."""
    arguments: tuple[str, ...]
    """The names of its new inputs and outputs."""


@as_data()
@dataclass(frozen=True)
class VersionChanges:
    """How a newer version differs from an older one."""

    older: HalVersion
    newer: HalVersion
    operations: tuple[OperationType, ...]
    """The operations that came."""
    operand_types: tuple[OperandType, ...]
    """The operand types that came."""
    gains: tuple[SignatureGain, ...]
    """What each operation of `signatures` gained."""
    dropped_operations: tuple[OperationType, ...]
    dropped_operand_types: tuple[OperandType, ...]

    @property
    def signatures(self) -> tuple[OperationType, ...]:
        """The operations that both versions have, and that take more in the newer one."""
        return tuple(gain.operation for gain in self.gains)

    def _dump_signatures(self) -> tuple[SignatureGain, ...]:
        return self.gains


def supports(
    operation: OperationType | int | str,
    version: HalVersion | str | int,
    operand_type: OperandType | int | str | None = None,
) -> bool:
    """Whether a version has an operation; with `operand_type`, on tensors of that type.

    "float32", "float16", "uint8", "int8" and the like name the tensor types. The type is that of
    the tensor that the operation computes on, or of another whose type can be chosen apart from
    it, such as QUANTIZE's output. Raises `FormatError` for an unknown name or version.
    """
    code, version = _operation(operation), HalVersion(version)
    if operand_type is None:
        return bool(_forms(code, version))
    return as_operand_type(operand_type) in supported_types(code, version)


def supported_since(
    operation: OperationType | int | str, operand_type: OperandType | int | str
) -> HalVersion | None:
    """The first version that `supports` an operation on a type, or None if none does."""
    return next((each for each in HalVersion if supports(operation, each, operand_type)), None)


def signatures(
    operation: OperationType | int | str, version: HalVersion | str | int = HalVersion.CANONICAL
) -> tuple[OperationForm, ...]:
    """Every form that an operation can have in a version, or none if the version lacks it.

    Raises `FormatError` for an unknown name or version.
    """
    return _forms(_operation(operation), HalVersion(version))


def changes(older: HalVersion | str | int, newer: HalVersion | str | int) -> VersionChanges:
    """What came, grew and went between two versions. Raises `FormatError` if they are reversed."""
    older, newer = HalVersion(older), HalVersion(newer)
    if older > newer:
        raise FormatError(f"{older.label} is newer than {newer.label}; give the older one first")
    before, after = operation_types(older), operation_types(newer)
    gains = [_gain(code, older, newer) for code in before if code in SIGNATURES]
    return VersionChanges(
        older,
        newer,
        operations=_without(after, before),
        operand_types=_without(operand_types(newer), operand_types(older)),
        gains=tuple(gain for gain in gains if gain.types or gain.arguments),
        dropped_operations=_without(before, after),
        dropped_operand_types=_without(operand_types(older), operand_types(newer)),
    )


@cache
def computes_on(code: OperationType) -> str:
    """The name of the argument that an operation computes on.

    It is the one called "input", or else the first tensor that can have several types, so that a
    condition, a shape or a list of indexes is passed over.
    """
    if code not in SIGNATURES:
        return "inputs"
    form = _forms(code, HalVersion.CANONICAL)[0]
    tensors = [each for each in form.inputs + form.outputs if TYPE_FACTS[each.types[0]].is_tensor]
    return min(tensors, key=lambda each: (each.name != "input", len(each.types) == 1)).name


@cache
def computed_types(code: OperationType, version: HalVersion) -> tuple[OperandType, ...]:
    """The types that a version allows for the argument that `computes_on` names."""
    return _types_of({computes_on(code)}, code, version)


@cache
def supported_types(code: OperationType, version: HalVersion) -> tuple[OperandType, ...]:
    """The types that `supports` allows: `computed_types`, and those chosen apart from them."""
    names = {main := computes_on(code)}
    for form in _forms(code, HalVersion.CANONICAL):
        arguments = [each.name for each in form.inputs + form.outputs]
        columns = dict(zip(arguments, zip(*form.combinations, strict=True), strict=False))
        for name, column in columns.items():
            # A bias or a list of boxes only follows from the main type, and is no choice.
            if len(set(zip(columns[main], column, strict=True))) > len(set(columns[main])):
                names.add(name)
    return _types_of(names, code, version)


def _types_of(names: set[str], code: OperationType, version: HalVersion) -> tuple[OperandType, ...]:
    arguments = [each for form in _forms(code, version) for each in form.inputs + form.outputs]
    return tuple(sorted({t for each in arguments if each.name in names for t in each.types}))


def _operation(key: object) -> OperationType:
    return OperationType.of(key, "an operation")


def _without(items: tuple[_Item, ...], others: tuple[_Item, ...]) -> tuple[_Item, ...]:
    return tuple(item for item in items if item not in others)


@cache
def _forms(code: OperationType, version: HalVersion) -> tuple[OperationForm, ...]:
    if code not in operation_types(version):
        return ()
    if code in SIGNATURES:
        return tuple(_listed_forms(code, SIGNATURES[code], version))
    return (_variadic_form(code, version),)


def _listed_forms(
    code: OperationType, signature: Signature, version: HalVersion
) -> Iterator[OperationForm]:
    def since(arg: Arg) -> HalVersion:
        return max(arg.since, OPERATION_SINCE[code])

    for inputs, outputs in product(signature.input_forms, signature.output_forms):
        args = inputs.args + outputs.args
        rows = {
            tuple(binding[arg.types] for arg in args)
            for binding in signature.bindings
            if all(type_since(code, arg.types, binding[arg.types]) <= version for arg in args)
        }
        if rows and max(map(since, args)) <= version:
            columns = [tuple(sorted(set(column))) for column in zip(*rows, strict=True)]
            described = tuple(
                FormArgument(arg.name, types, arg.optional, since(arg), arg.at_least)
                for arg, types in zip(args, columns, strict=True)
            )
            split, label = len(inputs.args), inputs.label or outputs.label
            yield OperationForm(label, described[:split], described[split:], tuple(sorted(rows)))


def _variadic_form(code: OperationType, version: HalVersion) -> OperationForm:
    """The form of IF, WHILE or OEM_OPERATION, which take any number of values of any types."""
    since, types, fewest = OPERATION_SINCE[code], operand_types(version), 0
    leading = [
        FormArgument(name, (OperandType.SUBGRAPH,), False, since)
        for name in LEADING_INPUTS.get(code, ())
    ]
    if code is OperationType.IF:
        leading[0] = FormArgument(leading[0].name, (OperandType.TENSOR_BOOL8,), False, since)
    if leading:
        types = _without(types, (OperandType.SUBGRAPH,))
    if code is OperationType.WHILE:
        fewest = 1
        if version is not HalVersion.CANONICAL:
            # A driver's loop carries only values of known size.
            types = tuple(each for each in types if TYPE_FACTS[each].element_size)
    inputs = FormArgument("inputs", types, False, since, fewest)
    outputs = FormArgument("outputs", types, False, since, 1 if leading else 0)
    return OperationForm("", (*leading, inputs), (outputs,))


def _gain(code: OperationType, older: HalVersion, newer: HalVersion) -> SignatureGain:
    before, after = (
        tuple({each.name: None for form in _forms(code, v) for each in form.inputs + form.outputs})
        for v in (older, newer)
    )
    types = _without(supported_types(code, newer), supported_types(code, older))
    return SignatureGain(code, types, _without(after, before))
