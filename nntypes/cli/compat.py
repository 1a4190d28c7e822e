"""`nntypes compat`."""

import json
import textwrap
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby

from nntypes._plumbing.wording import by_name, count, printable
from nntypes.cli import FINDING, OK
from nntypes.cli.files import InputFile
from nntypes.cli.terminal import Line, print_lines
from nntypes.converters.lowering.partitioning import Part
from nntypes.errors import listing
from nntypes.hal.struct import hal_name
from nntypes.hal.versions import HalVersion
from nntypes.reports.compatibility import Cause, Compatibility, compatibility

_MOST_CAUSES, _MOST_PARTS = 25, 20
_WIDTH = 100


def execute(options: Namespace) -> int:
    """Report on one model."""
    with InputFile.read(options.model, options.allow_outside_paths).blamed() as file:
        opened = file.open()
    result = compatibility(opened, options.target, lossy=options.lossy)
    if options.format == "json":
        print_lines([[json.dumps(_record(result), indent=2)]])
    else:
        print_lines(_text(file.title, result))
    return OK if result.fits else FINDING


def _record(result: Compatibility) -> dict[str, object]:
    record: dict[str, object] = {
        "requiredVersion": result.required_version,
        "loweredVersion": result.lowered_version,
    }
    for field in ("operations", "causes", "warnings", "diagnostics"):
        items = map(asdict, getattr(result, field))
        record[field] = [{hal_name(key): value for key, value in item.items()} for item in items]
    if result.target:
        record["target"] = result.target
        record["fits"] = result.fits
        record["operationShare"] = result.operation_share
        record["multiplyAddShare"] = result.multiply_add_share
        record["parts"] = [
            {
                "nnapi": part.on_nnapi,
                "operations": part.operations,
                "inputs": part.inputs,
                "outputs": part.outputs,
                "multiplyAdds": part.multiply_adds,
                "reasons": part.reasons,
            }
            for part in result.parts
        ]
    return record


def _release(version: HalVersion) -> str:
    if version is HalVersion.CANONICAL:
        return "Android's own runtime, as no driver can be handed it"
    return f"Android {version.android} (API {version.api_level}, HAL {version})"


def _text(title: str, result: Compatibility) -> Iterator[Line]:
    yield from _answer(title, result)
    pressing = _pressing(result)
    for heading, causes in (("What holds it back", pressing), ("Warnings", result.warnings)):
        if causes:
            yield from ([], [(heading, "bold underline")])
            for cause in causes[:_MOST_CAUSES]:
                yield from _cause(cause, result, is_warning=causes is result.warnings)
            if len(causes) > _MOST_CAUSES:
                yield [f"... and {len(causes) - _MOST_CAUSES:,} more, which --format json lists"]
        if causes is pressing and len(pressing) < len(result.causes):
            yield from ([], [("What keeps it off still older versions", "bold underline")])
            for version, milder in groupby(result.causes[len(pressing) :], lambda c: c.version):
                summaries = "; ".join(cause.summary for cause in milder)
                yield from _wrapped(
                    f"From {_release(version or HalVersion.V1_0)}: {summaries}.", "  "
                )
    if result.target and len(result.parts) > 0 and not _is_one_part(result):
        yield from _parts(result, result.target)
    yield from ([], [("This is what NNAPI can express; a phone's driver may accept less.", "dim")])


def _pressing(result: Compatibility) -> list[Cause]:
    """The causes to explain in full: those that block the target, or else those of the answer."""
    versions = [cause.version for cause in result.causes if cause.version]
    floor = max(versions, default=HalVersion.V1_0)
    if result.target and floor > result.target:
        floor = min(version for version in versions if version > result.target)
    return [cause for cause in result.causes if cause.version is None or cause.version >= floor]


def _is_one_part(result: Compatibility) -> bool:
    return len(result.parts) == 1 and result.parts[0].on_nnapi


def _answer(title: str, result: Compatibility) -> Iterator[Line]:
    required, lowered, target = result.required_version, result.lowered_version, result.target
    if required is None:
        yield [(title, "bold"), ": ", ("no Android version can hold the whole model.", "bold red")]
        if result.diagnostics:
            yield ["It is invalid:"]
            yield from ([f"  {line}"] for line in listing(result.diagnostics))
        else:
            fitting = [op.version for op in result.operations if op.version]
            refused = len(result.operations) - len(fitting)
            rest = f" The rest need {_release(max(fitting))}." if fitting else ""
            total = count(len(result.operations), "operator")
            yield [f"NNAPI can't take {refused:,} of its {total}.{rest}"]
    else:
        later = "" if required is HalVersion.CANONICAL else " or later"
        yield [(title, "bold"), " needs ", (_release(required), "bold green"), f"{later}."]
        if lowered and lowered < required:
            command = f"nntypes convert --lower --to {lowered}"
            yield ["Lowered, it fits ", (_release(lowered), "bold green"), f": {command}"]
    if target and result.fits:
        yield [(f"It fits the target, {_release(target)}.", "green")]
    elif target:
        hope = " until it is lowered" if _is_one_part(result) else ""
        yield [
            (f"It does not fit the target, {_release(target)}{',' * bool(hope)}{hope}.", "bold red")
        ]
    if target and _is_one_part(result):
        yield ["In 1 part, 100% of its operators and of its multiply-adds stay on NNAPI."]


def _wrapped(text: str, indent: str = "    ") -> Iterator[Line]:
    lines = textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + "  ",
        break_on_hyphens=False,
        break_long_words=False,
    )
    return ([line] for line in lines)


def _operators(indexes: Sequence[int], result: Compatibility) -> str:
    return by_name({index: result.operations[index].name for index in indexes}, "operator")


def _cause(cause: Cause, result: Compatibility, is_warning: bool) -> Iterator[Line]:
    if is_warning:
        yield ["  ", (printable(cause.summary), "yellow")]
    elif cause.version is None:
        yield ["  ", (printable(cause.summary), "bold"), ": ", ("no version", "red")]
    else:
        yield ["  ", (cause.summary, "bold"), ": ", (f"from {_release(cause.version)}", "yellow")]
    if cause.operations:
        yield from _wrapped(f"In {_operators(cause.operations, result)}")
    if cause.version and len(cause.operations) > 1 and cause.details:
        yield from _wrapped(f"For example, {cause.details[0]}")
    else:
        yield from (line for detail in cause.details for line in _wrapped(detail))
    lowered = [result.operations[index].lowered_version for index in cause.operations]
    is_lowerable = cause.version and lowered and all(v and v < cause.version for v in lowered)
    if cause.advice:
        yield from _wrapped(f"Fix: {cause.advice}" + " Or use --lower." * bool(is_lowerable))


def _parts(result: Compatibility, target: HalVersion) -> Iterator[Line]:
    yield from ([], [(f"Parts for {_release(target)}, once lowered", "bold underline")])
    yield [
        f"  In {count(len(result.parts), 'part')}, {_percent(result.operation_share)} of its "
        f"operators and {_percent(result.multiply_add_share)} of its multiply-adds stay on NNAPI."
    ]
    for number, part in enumerate(result.parts[:_MOST_PARTS], 1):
        yield from _part(number, part, result)
    if len(result.parts) > _MOST_PARTS:
        yield [f"  ... and {len(result.parts) - _MOST_PARTS:,} more, which --format json lists"]


def _percent(share: float) -> str:
    """A share, which reads 100% only if it is all."""
    return "100%" if share == 1 else f"{min(share, 0.999):.1%}"


def _part(number: int, part: Part, result: Compatibility) -> Iterator[Line]:
    if part.on_nnapi:
        yield [f"  {number}. ", ("NNAPI", "green"), f": {count(len(part.operations), 'operator')}"]
        return
    yield [
        f"  {number}. ",
        ("elsewhere", "red"),
        f": {_operators(part.operations, result)}",
    ]
    # A refusal was explained above, but why lowering failed was not.
    stuck = [why for index, why in part.reasons.items() if result.operations[index].version]
    for reason in list(dict.fromkeys(stuck))[:2]:
        yield from _wrapped(reason, "     ")
