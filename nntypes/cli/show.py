"""`nntypes show`."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from nntypes._plumbing.wording import count, printable, quote
from nntypes.cli import OK
from nntypes.cli.files import InputFile, is_stdout, write_output
from nntypes.cli.terminal import Line, plain, print_lines
from nntypes.converters.lowering.partitioning import Part
from nntypes.errors import FormatError
from nntypes.reports.compatibility import holding_versions
from nntypes.reports.drawing import to_dot, to_svg
from nntypes.reports.listing import OperatorListing, Port, listings
from nntypes.reports.operator_view import OperatorView, view_of
from nntypes.reports.parts import partition_view

_FORMATS = {".dot": "dot", ".gv": "dot", ".svg": "svg"}
_OTHER_PICTURES = (".png", ".jpg", ".jpeg", ".pdf")


def execute(options: Namespace) -> int:
    """List or draw one model, valid or not."""
    suffix = Path(options.output or "").suffix.lower()
    if suffix in _OTHER_PICTURES and not options.format:
        raise FormatError(f"can't draw {quote(suffix)}; write .svg, or .dot for Graphviz to draw")
    with InputFile.read(options.model, options.allow_outside_paths).blamed() as file:
        opened = file.open()
    format = options.format or _FORMATS.get(suffix, "text")
    if format != "text":
        picture = (to_dot if format == "dot" else to_svg)(
            opened, options.target, lossy=options.lossy
        )
        write_output(options.output, picture.encode())
        return OK
    view = view_of(opened)
    parts = partition_view(view, options.target, lossy=options.lossy) if options.target else []
    lines = _text(file.title, view, parts)
    if is_stdout(options.output):
        print_lines(lines)
    else:
        write_output(options.output, "".join(f"{plain(line)}\n" for line in lines).encode())
    return OK


def _text(title: str, view: OperatorView, parts: Sequence[Part]) -> Iterator[Line]:
    versions = holding_versions(view)
    need = (
        f"needs {versions[0].label}" if versions else "no version holds it (see `nntypes compat`)"
    )
    yield [(title, "bold"), f": {count(len(view.operators), 'operator')}; {need}"]
    places = {
        index: f"  part {number}, {'elsewhere' if part.model is None else 'on NNAPI'}"
        for number, part in enumerate(parts, 1)
        for index in part.operations
    }
    for graph in listings(view):
        if graph.subgraph is not None:
            yield from ([], [(f"referenced[{graph.subgraph}]", "bold underline")])
        yield []
        yield from _ports(graph.inputs, "")
        for entry in graph.entries:
            yield from _entry(
                entry, places.get(entry.position, "") if graph.subgraph is None else ""
            )
        yield []
        yield from _ports(graph.outputs, "")


def _entry(entry: OperatorListing, place: str) -> Iterator[Line]:
    version = (f"[{entry.version}]", "yellow") if entry.version else ("[no version]", "bold red")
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
