"""`nntypes show`."""

from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nntypes._plumbing.wording import count, printable, quote
from nntypes.backends.delegation import Delegation
from nntypes.cli import OK
from nntypes.cli.files import InputFile, is_stdout, write_output
from nntypes.cli.screen_layout import heading
from nntypes.cli.terminal import Line, plain, print_lines
from nntypes.errors import FormatError
from nntypes.ir.source import SourceFormat
from nntypes.reports.causes import CauseKind, kind_of
from nntypes.reports.compatibility import holding_versions
from nntypes.reports.delegate_report import delegation_on
from nntypes.reports.drawing import drawn, to_dot
from nntypes.reports.listing import OperatorListing, Port, listings
from nntypes.reports.operator_view import OperatorView, view_of
from nntypes.reports.parts import partition_view, parts_words
from nntypes.reports.placement import placements
from nntypes.reports.release_table import outcome_words, target_words

_FORMATS = {".dot": "dot", ".gv": "dot", ".svg": "svg"}
_OTHER_PICTURES = (".png", ".jpg", ".jpeg", ".pdf")


class _Split(NamedTuple):
    """How a target splits a graph: in a line, and for each operator."""

    title: str
    places: Mapping[int, str]


def execute(options: Namespace) -> int:
    """List or draw one model, valid or not."""
    suffix = Path(options.output or "").suffix.lower()
    if suffix in _OTHER_PICTURES and not options.format:
        raise FormatError(f"can't draw {quote(suffix)}; write .svg, or .dot for Graphviz to draw")
    format = options.format or _FORMATS.get(suffix, "text")
    with InputFile.model_in(options).blamed() as file:
        reading = file.reading()
        if format != "text":
            dot = to_dot(reading, options.target, lossy=options.lossy, fold=options.fold)
        else:
            views = [(each, view_of(each)) for each in (reading, *reading.others())]
    if format != "text":
        write_output(options.output, (dot if format == "dot" else drawn(dot)).encode())
        return OK
    outcome = delegation_on(reading, options.target) if options.target and reading.tflite else None
    lines: list[Line] = []
    for each, view in views:
        signature = (
            f", signature {quote(each.entry.signature)}"
            if len(views) > 1 and each.entry.signature
            else ""
        )
        if outcome:
            split = _as_delegated(outcome.subgraphs.get(each.entry.subgraph, outcome), options)
        else:
            split = _as_lowered(view, options) if options.target else _Split("", {})
        lines += [*[[]] * bool(lines), *_text(file.title + signature, view, split)]
    if is_stdout(options.output):
        print_lines(lines)
    else:
        write_output(options.output, "".join(f"{plain(line)}\n" for line in lines).encode())
    return OK


def _as_delegated(graph: Delegation, options: Namespace) -> _Split:
    places = {
        index: f"partition {partition}, " * bool(partition)
        + fate.value
        + f": {cause}" * bool(cause)
        for index, (fate, partition, cause) in enumerate(placements(graph))
    }
    phone = target_words(options.target)
    return _Split(f"With TFLite's NNAPI delegate on {phone}: {outcome_words(graph)}", places)


def _as_lowered(view: OperatorView, options: Namespace) -> _Split:
    inside = (
        "on NNAPI" if view.source and view.source.format is SourceFormat.NNAPI else "expressible"
    )
    places = {
        index: f"part {number}, {inside if part.on_nnapi else 'elsewhere'}"
        for number, part in enumerate(partition_view(view, options.target, lossy=options.lossy), 1)
        for index in part.operations
    }
    return _Split(parts_words(view, options.target), places)


def _text(title: str, view: OperatorView, split: _Split) -> Iterator[Line]:
    if versions := holding_versions(view):
        need = f"needs {versions[0].label}"
    elif {kind_of(op.refusal) for op in view.operators if op.refusal} == {CauseKind.OUR_LIMIT}:
        need = "nntypes does not import all of it"
    else:
        need = "no version holds it"
    yield [(title, "bold"), f": {count(len(view.operators), 'operator')}; {need}"]
    yield from [[split.title]] if split.title else ()
    for graph in listings(view):
        if graph.subgraph is not None:
            yield from heading(f"referenced[{graph.subgraph}]")
        yield []
        yield from _ports(graph.inputs, "")
        for entry in graph.entries:
            place = split.places.get(entry.position) if graph.subgraph is None else None
            yield from _entry(entry, f"  {place}" if place else "")
        yield []
        yield from _ports(graph.outputs, "")


def _entry(entry: OperatorListing, place: str) -> Iterator[Line]:
    version = (f"[{entry.version}]", "yellow") if entry.version else (f"[{entry.lack}]", "bold red")
    yield [f"{entry.position:4}  ", (entry.name, "bold"), " ", version, place]
    if entry.remark or not entry.steps:
        yield ["        ", (printable(entry.remark) or "its result is a constant", "dim")]
    for step in entry.steps:
        indent = " " * 8
        if entry.version and (len(entry.steps) > 1 or step.name != entry.name):
            yield [indent, "as ", (step.name, "bold")]
            indent += "  "
        yield from _ports(step.inputs, indent)
        if step.settings:
            yield [indent, (" ".join(step.settings), "cyan")]
        yield from _ports(step.outputs, f"{indent}-> ")


def _ports(ports: Sequence[Port], indent: str) -> Iterator[Line]:
    return ([indent, (f"{port.role}:", "dim"), f" {port}"] for port in ports)
