"""Adding operations by the names in their signatures, with their outputs inferred."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from nntypes._plumbing.wording import count, near_miss, series
from nntypes.errors import BuildError, FormatError
from nntypes.hal.catalog import TYPE_FACTS, lookup
from nntypes.hal.enums import OperandType, OperationType
from nntypes.hal.fields import to_float32
from nntypes.ir.arrays import Array
from nntypes.ir.constants import as_numbers, constant, natural_type, omitted
from nntypes.ir.core import Node, Value
from nntypes.validation.defaults import restates_default, shortest_form
from nntypes.validation.operands import description_faults
from nntypes.validation.shapes.call import ShapeError
from nntypes.validation.shapes.rules import infer, required_quantization
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.terms import Arg, Form, Signature, Types

MAX_OUTPUTS = 2**20

Argument = Value | Array | np.generic | float | str | Sequence["Argument"] | None
"""A value; an array, list or number to make a constant of; an enum's name; or None to omit it."""


class Wanted(NamedTuple):
    """What a caller says of an operation's one output. The rest is inferred."""

    type: int | None = None
    scale: float | None = None
    zero_point: int | None = None


class Tape:
    """Records nodes, each one checked against its signature and its shape rule.

    A call that raises `BuildError` records nothing and changes no value.
    """

    def __init__(self, origin: tuple[int, ...] = ()) -> None:
        self.origin = origin
        self.nodes: list[Node] = []

    def op(
        self,
        operation: OperationType | int | str,
        /,
        *args: Argument,
        out: Value | None = None,
        **named: Argument,
    ) -> Value:
        """Add an operation that has one output, which is `out` or else a new value.

        Arguments that are left out get their defaults, and trailing ones are left off. A new
        output takes the input's quantization, unless the operation fixes another.
        """
        return self.multi(operation, *args, out=[out], **named)[0]

    def multi(
        self,
        operation: OperationType | int | str,
        /,
        *args: Argument,
        out: Sequence[Value | None] | None = None,
        **named: Argument,
    ) -> list[Value]:
        """As `op`, for any number of outputs: by default those of the signature's first form."""
        node = make_node(operation, args, named, out)
        node.origin = self.origin
        self.nodes.append(node)
        return list(node.outputs)


def make_node(
    operation: OperationType | int | str,
    args: Sequence[Argument],
    named: Mapping[str, Argument],
    out: Sequence[Value | None] | Wanted | None,
) -> Node:
    """A checked node, whose outputs have their shapes inferred."""
    try:
        code = lookup(OperationType, operation)
    except FormatError as error:
        raise BuildError(str(error)) from None
    if code not in SIGNATURES:
        raise BuildError(f"{code} has no named arguments; add it with add_operation")
    signature = SIGNATURES[code]
    form, given = _choose_form(code, args, named)
    wanted = Wanted()
    if isinstance(out, Wanted):
        wanted, out = out, [None]
    elif out is None:
        out = [None] * _output_count(code, given)
    results = next((f for f in signature.output_forms if f.fits(len(out))), None)
    if results is None:
        hint = "; add it with multi_op" if len(out) == 1 else ""
        raise BuildError(f"{code} can't have {count(len(out), 'output')}{hint}")

    slots = [(arg, item) for arg in form.args for item in _items(arg, given)]
    result_slots = [(results.arg_at(i, len(out)), value) for i, value in enumerate(out)]
    hints = [] if wanted.type is None else [(results.args[0], Value(wanted.type))]
    binding = _choose_types(signature, [*slots, *result_slots, *hints])
    inputs: list[Value] = []
    for arg, item in slots:
        try:
            inputs.append(_to_value(arg, item, binding[arg.types], inputs))
        except (BuildError, FormatError) as error:
            raise BuildError(f"{code}'s {arg.name}: {error}") from None
    outputs = [
        value
        or _new_output(
            arg,
            binding[arg.types],
            [inputs[form.index_of[arg.like]]] if arg.like else inputs,
            wanted,
        )
        for arg, value in result_slots
    ]

    node = Node(code, inputs, outputs)
    faults = [finding.message for finding in node.findings() if finding.is_error]
    for (arg, item), value in zip([*slots, *result_slots], [*inputs, *outputs], strict=True):
        if value is not item and value.present and value.shape != ():
            faults += [f"{code}'s {arg.name} {fault}" for fault in _description_faults(value)]
    if faults:
        raise BuildError("; ".join(faults))
    try:
        for output, shape in zip(outputs, infer(node), strict=True):
            output.shape = shape
    except ShapeError as error:
        raise BuildError(f"{code}'s {error}") from None
    return node


def _description_faults(value: Value) -> list[str]:
    if value.type in TYPE_FACTS and TYPE_FACTS[value.type].scale == "positive" and not value.scale:
        return [f"is {value.type}, so it needs a scale and a zero point"]
    if value.data is not None and not len(value.data):
        return ["is empty, which a constant can't be"]
    return [fault.clause for fault in description_faults(value.operand())]


def _choose_form(
    code: OperationType, args: Sequence[Argument], named: Mapping[str, Argument]
) -> tuple[Form, dict[str, Argument]]:
    """The shortest form that takes all that is given, but for trailing defaults."""
    signature = SIGNATURES[code]
    for name in named:
        if name not in signature.args:
            hint = near_miss(name, signature.args) or f"; it takes {series(signature.args, 'and')}"
            raise BuildError(f'{code} has no argument "{name}"{hint}')
    missing: list[str] = []
    for form in _longest_forms(signature):
        given = dict(zip(form.index_of, args, strict=False))
        if len(given) < len(args) or any(n in given or n not in form.index_of for n in named):
            continue
        given.update(named)
        lacks = [a.name for a in form.args if a.name not in given and _is_required(a)]
        if lacks:
            missing = missing or lacks
            continue
        return shortest_form(form, partial(_is_default, given)), given
    if missing:
        raise BuildError(f"{code} needs {series(missing, 'and')}")
    forms = series(f"({', '.join(form.index_of)})" for form in _longest_forms(signature))
    raise BuildError(f"these arguments fit no form of {code}, which takes {forms}")


@cache
def _longest_forms(signature: Signature) -> list[Form]:
    shorter = [form.shorter for form in signature.input_forms]
    return [form for form in signature.input_forms if form not in shorter]


def _is_required(arg: Arg) -> bool:
    return arg.default is None and not arg.optional


def _is_default(given: Mapping[str, Argument], arg: Arg) -> bool:
    item = given.get(arg.name, arg.default)
    if isinstance(item, Value):
        return restates_default(arg, item)
    return isinstance(item, int | float | None) and item == arg.default


def _output_count(code: OperationType, given: Mapping[str, Argument]) -> int:
    forms = SIGNATURES[code].output_forms
    decider = given.get("splits", given.get("merge_outputs"))
    if isinstance(decider, Value):
        decider = next(iter(decider.elements() or ()), None)
    if forms[0].run is None:
        return len(next(f for f in forms if not decider or f.label == "merged").args)
    if not isinstance(decider, int | np.integer) or not 0 < decider < MAX_OUTPUTS:
        raise BuildError(f"{code}'s splits must be a constant above 0, to count its outputs")
    return int(decider)


def _items(arg: Arg, given: Mapping[str, Argument]) -> Sequence[Argument]:
    item = given.get(arg.name, arg.default)
    return item if arg.at_least is not None and isinstance(item, list | tuple) else [item]


def _choose_types(
    signature: Signature, slots: Sequence[tuple[Arg, Argument]]
) -> Mapping[Types, OperandType]:
    """The binding that fits most values, and then most arrays. Arrays can be converted."""
    values = {(arg.types, item.type) for arg, item in slots if isinstance(item, Value)}
    arrays = {
        (arg.types, natural_type(item.dtype))
        for arg, item in slots
        if isinstance(item, np.ndarray) and len(arg.types.allowed) > 1
    }
    return min(
        signature.bindings,
        key=lambda binding: [
            sum([binding[variable] != found for variable, found in known])
            for known in (values, arrays)
        ],
    )


def _to_value(arg: Arg, item: Argument, type: OperandType, before: Sequence[Value]) -> Value:
    if isinstance(item, Value):
        return item
    if item is None:
        return omitted(type)
    if isinstance(item, str) and arg.enum:
        item = lookup(arg.enum, item)
    value = constant(as_numbers(item), type)
    if arg.name == "bias" and type == OperandType.TENSOR_INT32:
        value.scale = to_float32(before[0].scale * before[1].scale)
    return value


def _new_output(arg: Arg, type: OperandType, inputs: Sequence[Value], wanted: Wanted) -> Value:
    scale, zero_point = 0.0, 0
    if TYPE_FACTS[type].scale == "positive":
        alike = ((value.scale, value.zero_point) for value in inputs if value.type == type)
        scale, zero_point = required_quantization(arg, inputs, type) or next(alike, (0.0, 0))
    return Value(
        type if wanted.type is None else wanted.type,
        None,
        scale if wanted.scale is None else wanted.scale,
        zero_point if wanted.zero_point is None else wanted.zero_point,
    )
