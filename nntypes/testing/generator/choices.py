"""What there is to draw from: the operations and types of a version that a caller allows."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from nntypes.hal.catalog import OEM_OPERAND_TYPES, operand_types
from nntypes.hal.enums import OperandType, OperationType
from nntypes.hal.versions import HalVersion
from nntypes.testing.generator.arguments import QUANTIZATION
from nntypes.validation.queries import computes_on, supports
from nntypes.validation.shapes.call import SHAPE_RULES, Call, OperandFacts, ShapeError
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.matching import type_since
from nntypes.validation.signatures.shorthand import Q8_SIGNED
from nntypes.validation.signatures.terms import Types

Binding = Mapping[Types, OperandType]

HIGHEST_RANK = 5
_DATA_ARGUMENTS = ("input", "inputs", "a", "values", "scores", "heatmap", "deltas", "value")


class Choices(NamedTuple):
    """The operations that a model may have, each with the types that it may compute on."""

    version: HalVersion
    types: Mapping[OperationType, tuple[OperandType, ...]]


@cache
def runnable_types(code: OperationType, version: HalVersion) -> tuple[OperandType, ...]:
    """The types that `supports` allows for an operation, less those that nothing can run."""
    return tuple(
        type
        for type in operand_types(version)
        if supports(code, version, type)
        and type not in OEM_OPERAND_TYPES
        # Android's validator takes this, and its executor has no kernel for it.
        and (code, type) != (OperationType.DIV, Q8_SIGNED)
    )


@cache
def bindings(
    code: OperationType, version: HalVersion, type: OperandType, allowed: tuple[OperandType, ...]
) -> list[Binding]:
    """The ways to give an operation a type, with as few others as can be that aren't `allowed`."""
    signature = SIGNATURES[code]
    args = [arg for form in signature.input_forms + signature.output_forms for arg in form.args]
    args = [arg for arg in args if arg.since <= version]
    valid = [
        binding
        for binding in signature.bindings
        if all(type_since(code, arg.types, binding[arg.types]) <= version for arg in args)
    ]
    main = next(arg.types for arg in args if arg.name == computes_on(code))
    found = [b for b in valid if b[main] == type] or [b for b in valid if type in b.values()]
    others = [len(set(binding.values()).difference(allowed)) for binding in found]
    return [binding for binding, count in zip(found, others, strict=True) if count == min(others)]


@cache
def data_argument(code: OperationType) -> str:
    """The name of the argument by which an operation is joined to a graph."""
    return next(name for name in _DATA_ARGUMENTS if name in SIGNATURES[code].args)


@cache
def data_ranks(code: OperationType) -> list[int]:
    """The ranks that an operation's shape rule takes for that argument, if all else is unknown."""
    signature, name, ranks = SIGNATURES[code], data_argument(code), []
    inputs, outputs = (
        [OperandFacts(signature.bindings[0][arg.types]) for arg in forms[0].args]
        for forms in (signature.input_forms, signature.output_forms)
    )
    for arg, operand in zip(signature.input_forms[0].args, inputs, strict=True):
        operand.present = None
        operand.scale, operand.zero_point = QUANTIZATION.get(code, arg.name) or (0.0, 0)
    call = Call(code, inputs, outputs)
    call[name].present = True
    for rank in range(1, HIGHEST_RANK + 1):
        call[name].shape = (None,) * rank
        with suppress(ShapeError):
            SHAPE_RULES[code](call)
            ranks.append(rank)
    return [rank for rank in ranks if rank in signature.args[name].ranks]
