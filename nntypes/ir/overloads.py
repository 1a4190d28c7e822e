"""Overload resolution: choosing an operation's form and types from the arguments of a call."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple, cast

import numpy as np

from nntypes._plumbing.wording import count, near_miss, series
from nntypes.errors import BuildError, FormatError
from nntypes.hal.catalog import lookup
from nntypes.hal.enums import OperandType, OperationType
from nntypes.ir.arrays import Array
from nntypes.ir.constants import natural_type
from nntypes.ir.core import Value
from nntypes.validation.shapes.call import restates_default, shortest_form
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.terms import Arg, Form, Signature, Types

_CACHE_SIZE = 4096
MAX_OUTPUTS = 2**20

Argument = Value | Array | np.generic | float | str | Sequence["Argument"] | None
"""A value; an array, list or number to make a constant of; an enum's name; or None to omit it."""


class OutputSpec(NamedTuple):
    """The type and quantization asked for in an operation's one output. The rest is inferred."""

    type: int | None = None
    scale: float | None = None
    zero_point: int | None = None


class Slot(NamedTuple):
    """One input of an operation."""

    arg: Arg
    type: OperandType
    source: int | None
    """Its place among the arguments given, by position and then by name. None for the default."""
    member: int | None
    """Its place in that argument, if that is a run of tensors."""


class Overload(NamedTuple):
    """The form and types that a call resolves to, and which argument fills each operand."""

    code: OperationType
    form: Form
    inputs: Sequence[Slot]
    outputs: Sequence[tuple[Arg, OperandType]]


_LITERALS = (int, float, str, np.number, np.bool_)

_cache: dict[Hashable, Overload] = {}


def resolve_overload(
    operation: OperationType | int | str,
    args: Sequence[Argument],
    named: Mapping[str, Argument],
    out: Sequence[Value | None] | OutputSpec | None,
) -> Overload:
    """The overload for a call, cached for all calls like it. Raises `BuildError`."""
    outputs = out if out is None or isinstance(out, OutputSpec) else [v and v.type for v in out]
    key = (
        _cache_key(operation),
        *named,
        *map(_cache_key, args),
        *map(_cache_key, named.values()),
        _cache_key(outputs),
    )
    if (found := _cache.get(key)) is None:
        if len(_cache) >= _CACHE_SIZE:
            _cache.clear()
        found = _cache[key] = _resolve(operation, args, named, out)
    return found


def _cache_key(item: object) -> object:
    """All of an argument that bears on the overload, in a form that can be hashed."""
    if isinstance(item, Value):
        return item.type if item.shape else (Value, item.type, bytes(item.data or b""))
    if isinstance(item, _LITERALS):
        return type(item), item
    if isinstance(item, (list, tuple)):
        return type(item), *map(_cache_key, item)
    return type(item), item.dtype if isinstance(item, np.ndarray) else None


def _resolve(
    operation: OperationType | int | str,
    args: Sequence[Argument],
    named: Mapping[str, Argument],
    out: Sequence[Value | None] | OutputSpec | None,
) -> Overload:
    try:
        code = lookup(OperationType, operation)
    except FormatError as error:
        raise BuildError(str(error)) from None
    if code not in SIGNATURES:
        raise BuildError(f"{code} has no named arguments; add it with add_operation")
    signature = SIGNATURES[code]
    form, given = _choose_form(code, args, named)
    spec = OutputSpec()
    if isinstance(out, OutputSpec):
        spec, out = out, [None]
    elif out is None:
        out = [None] * _output_count(code, given)
    results = next((f for f in signature.output_forms if f.fits(len(out))), None)
    if results is None:
        hint = "; add it with multi_op" if len(out) == 1 else ""
        raise BuildError(f"{code} can't have {count(len(out), 'output')}{hint}")

    slots = [(arg, item) for arg in form.args for item in _items(arg, given)]
    result_slots = [(results.arg_at(i, len(out)), value) for i, value in enumerate(out)]
    hints = [] if spec.type is None else [(results.args[0], Value(spec.type))]
    binding = _choose_types(signature, [*slots, *result_slots, *hints])
    sources = {name: place for place, name in enumerate(given)}
    inputs = [
        Slot(
            arg, binding[arg.types], sources.get(arg.name), member if _is_run(arg, given) else None
        )
        for arg in form.args
        for member in range(len(_items(arg, given)))
    ]
    return Overload(code, form, inputs, [(arg, binding[arg.types]) for arg, _ in result_slots])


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
        absent = [a.name for a in form.args if a.name not in given and _is_required(a)]
        if absent:
            missing = missing or absent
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


def _is_run(arg: Arg, given: Mapping[str, Argument]) -> bool:
    return arg.at_least is not None and isinstance(given.get(arg.name), list | tuple)


def _items(arg: Arg, given: Mapping[str, Argument]) -> Sequence[Argument]:
    item = given.get(arg.name, arg.default)
    return cast("Sequence[Argument]", item) if _is_run(arg, given) else [item]


def _choose_types(
    signature: Signature, slots: Sequence[tuple[Arg, Argument]]
) -> Mapping[Types, OperandType]:
    """Choose the signature's types that match the most of the given values.

    Arrays only break ties, since they can be converted to the type that is chosen.
    """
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
