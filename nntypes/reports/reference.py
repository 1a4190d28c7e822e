"""Reference entries on operations, types, rules and versions, for `explain` and for the docs."""

from collections.abc import Iterable, Iterator, Sequence
from string import ascii_uppercase
from typing import NamedTuple

from nntypes._plumbing.wording import count, near_miss, quote, series
from nntypes.errors import FormatError
from nntypes.hal.catalog import (
    OPERATION_SINCE,
    TYPE_FACTS,
    operand_types,
    operation_types,
    plain_name,
)
from nntypes.hal.enums import OperandType, OperationType
from nntypes.hal.versions import DRIVER_VERSIONS, HalVersion
from nntypes.reports.rule_index import RULES
from nntypes.validation.control_flow import CONDITION, LEADING_INPUTS, SUBGRAPH_INTERFACE
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.matching import type_since
from nntypes.validation.signatures.terms import ANY_RANK, Arg, Form, Types


class Table(NamedTuple):
    """Rows of text under a header."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Entry(NamedTuple):
    """A title, and then paragraphs and tables."""

    title: str
    blocks: Sequence[str | Table]


def explain(topic: str) -> Entry:
    """The entry on an operation, an operand type, a rule or a version. Raises `FormatError`."""
    name = plain_name(topic)
    if name in OperationType.__members__:
        return operation_entry(OperationType[name])
    if name in OperandType.__members__:
        return _type_entry(OperandType[name])
    if rule := RULES.get(topic.lower().strip("[]")):
        return Entry(f"{rule.name} ({rule.severity})", [rule.explanation])
    try:
        return version_entry(HalVersion(topic))
    except FormatError:
        if topic.lower().startswith(("api", "android")):
            raise
    known = [*OperationType.__members__, *OperandType.__members__, *RULES, *HalVersion]
    hint = near_miss(topic, known) or "; `nntypes explain` lists them"
    raise FormatError(f"{quote(topic)} is no operation, operand type, rule or version{hint}")


def index_entry() -> Entry:
    """Every topic that `explain` knows."""
    topics: dict[str, Iterable[object]] = {
        "Versions": HalVersion,
        "Operations": OperationType,
        "Operand types": OperandType,
        "Rules": RULES,
    }
    return Entry("Topics", [f"{kind}: {', '.join(map(str, all))}." for kind, all in topics.items()])


def version_entry(version: HalVersion) -> Entry:
    """What a version is, and what it added."""
    if version is HalVersion.CANONICAL:
        text = (
            "Not a driver interface: the form in which Android's runtime holds a model. It has all "
            "that any version has, and also POINTER values and WHILE loops over unknown sizes."
        )
        return Entry(version.label, [text])
    facts = (
        f"Feature level {version.feature_level}, on every device from API level "
        f"{version.api_level}. It has {count(len(operation_types(version)), 'operation')} and "
        f"{count(len(operand_types(version)), 'operand type')}."
    )
    if version > HalVersion.AIDL_1:
        facts += " Android 12 can get it through an update of the NNAPI module."
    older = DRIVER_VERSIONS[version.feature_level - 2] if version > HalVersion.V1_0 else None
    blocks = [facts]
    for noun, listed in (("operations", operation_types), ("operand types", operand_types)):
        now, before = listed(version), listed(older) if older else ()
        for verb, codes, others in (("New", now, before), ("Dropped", before, now)):
            if changed := [code.name for code in codes if code not in others]:
                blocks.append(f"{verb} {noun}: {', '.join(changed)}.")
    widened = [
        f"{OperationType(code)} ({', '.join(sorted(gains))})"
        for code in sorted(SIGNATURES)
        if OPERATION_SINCE[code] < version and (gains := _gains(code, version))
    ]
    if widened:
        blocks.append(f"Older operations that gained types or arguments: {', '.join(widened)}.")
    return Entry(version.label, blocks)


def _gains(code: int, version: HalVersion) -> set[str]:
    signature = SIGNATURES[code]
    args = [arg for form in signature.input_forms + signature.output_forms for arg in form.args]
    types = {str(t) for arg in args for t, since in arg.types.later.items() if since is version}
    return types | {arg.name for arg in args if arg.since is version}


def _type_entry(code: OperandType) -> Entry:
    facts = TYPE_FACTS[code]
    size = count(facts.element_size, "byte") if facts.element_size else "no fixed size"
    points = facts.zero_points
    text = (
        f"{'A tensor whose elements have' if facts.is_tensor else 'A scalar with'} {size}. Its "
        f"scale is {'free' if facts.scale == 'any' else facts.scale}, and its zero point is "
        f"{f'from {points[0]} to {points[-1]}' if points[-1] else 0}."
    )
    return Entry(code.name, [f"Code {code.value}, since {facts.since.label}.", text])


def operation_entry(code: OperationType) -> Entry:
    """An operation's signatures, with the version that each part needs."""
    blocks: list[str | Table] = [f"Code {code.value}, since {OPERATION_SINCE[code].label}."]
    if code in LEADING_INPUTS:
        leading = ", ".join(LEADING_INPUTS[code])
        blocks.append(f"Its inputs are {leading}, and then the values passed to the subgraphs.")
        return Entry(code.name, [*blocks, CONDITION.explanation, SUBGRAPH_INTERFACE.explanation])
    if code not in SIGNATURES:
        return Entry(code.name, [*blocks, "It takes any operands. The AIDL versions dropped it."])
    signature = SIGNATURES[code]
    variables = [variable for variable in signature.bindings[0] if len(variable.allowed) > 1]
    letters = dict(zip(variables, ascii_uppercase[ascii_uppercase.index("T") :], strict=False))
    if letters:
        dated = [
            (
                max(type_since(code, v, binding[v]) for v in letters),
                [binding[v].name for v in letters],
            )
            for binding in signature.bindings
        ]
        rows = [[*types, since] for since, types in sorted(dated, key=lambda row: row[0])]
        blocks.append(Table([*letters.values(), "since"], rows))
    for side, forms in (("input", signature.input_forms), ("output", signature.output_forms)):
        shorter = [form.shorter for form in forms]
        for form in forms:
            if form not in shorter:
                title = f"{side} ({form.label})" if form.label else side
                rows = list(_argument_rows(code, form, letters))
                blocks.append(Table(["#", title, "type", "notes"], rows))
    blocks += [constraint.__doc__ or "" for constraint in signature.constraints]
    return Entry(code.name, blocks)


def _argument_rows(code: int, form: Form, letters: dict[Types, str]) -> Iterator[list[str]]:
    shortest = form
    while shortest.shorter:
        shortest = shortest.shorter
    for position, arg in enumerate(form.args):
        notes = list(_notes(arg))
        if position >= len(shortest.args):
            notes.append("may be left off")
        if arg.since > OPERATION_SINCE[code]:
            notes.append(f"since {arg.since}")
        place = str(position) if form.run is None or position < form.run else f"{position}+"
        yield [
            place,
            arg.name,
            letters.get(arg.types) or arg.types.allowed[0].name,
            "; ".join(notes),
        ]


def _notes(arg: Arg) -> Iterator[str]:
    if arg.at_least is not None:
        yield f"{arg.at_least} or more"
    if arg.ranks != ANY_RANK:
        yield f"rank {arg.ranks[0]}" if len(arg.ranks) == 1 else f"rank up to {arg.ranks[-1]}"
    if arg.enum:
        yield series(f"{member.value} ({member})" for member in arg.enum)
    if arg.default is not None:
        yield f"default {arg.default}"
    if arg.optional:
        yield "may be omitted"
    if arg.quantization == "input":
        yield "quantized as the input is"
    elif arg.quantization:
        scale, zero_point = arg.quantization
        yield f"if quantized, scale {scale} and unsigned zero point {zero_point}"
