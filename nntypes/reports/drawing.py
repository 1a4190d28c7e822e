"""A picture of a model's graph, coloured by the version that each operation needs."""

import shutil
import signal
import subprocess
import textwrap
from collections.abc import Iterator, Sequence

from nntypes._plumbing.wording import printable
from nntypes.converters.lowering.partitioning import Part
from nntypes.converters.targets.choice import TargetChoice
from nntypes.errors import WriteError
from nntypes.hal.versions import HalVersion
from nntypes.reports.listing import GraphListing, OperatorListing, Port, listings
from nntypes.reports.operator_view import Subject, view_of
from nntypes.reports.parts import partition_view

# From cool and light to warm and dark. Each node also names its version, for those who can't tell.
_FILLS: dict[HalVersion | None, str] = {
    HalVersion.V1_0: "#d9f0d3",
    HalVersion.V1_1: "#d1e5f0",
    HalVersion.V1_2: "#fff2b3",
    HalVersion.V1_3: "#fdd0a2",
    None: "#f4a0a0",
}
_NEWER_FILL = "#d4b9da"
_LONGEST_NAME = 36
_LONGEST_COMPLAINT = 300
_LINE_WIDTH = 44


def to_dot(subject: Subject, /, target: TargetChoice | None = None, *, lossy: bool = False) -> str:
    """A model's or a file's graph in Graphviz's DOT. With a `target`, its parts are boxed."""
    view = view_of(subject)
    parts = [] if target is None else partition_view(view, target, lossy=lossy)
    graphs = list(listings(view))
    lines = [
        "digraph model {",
        'graph [fontname="Helvetica", fontsize=11, ranksep=0.25, nodesep=0.3, labeljust=l];',
        'node [fontname="Helvetica", fontsize=10, shape=box, style="rounded,filled"];',
        'edge [fontname="Helvetica", fontsize=9, color=gray40, fontcolor=gray25, arrowsize=0.7];',
    ]
    for graph in graphs:
        lines += _graph(graph, parts if graph.subgraph is None else [])
    lines += _legend({entry.version for graph in graphs for entry in graph.entries if entry.steps})
    return "\n  ".join(lines) + "\n}\n"


def to_svg(subject: Subject, /, target: TargetChoice | None = None, *, lossy: bool = False) -> str:
    """The picture of `to_dot` as SVG. Raises `WriteError` unless Graphviz is installed."""
    program = shutil.which("dot")
    if program is None:
        raise WriteError("an SVG needs Graphviz's `dot` on the PATH; install it, or write DOT")
    dot = to_dot(subject, target, lossy=lossy).encode()
    try:
        drawn = subprocess.run([program, "-Tsvg"], input=dot, capture_output=True, check=False)
    except OSError as error:
        raise WriteError(f"can't start Graphviz's {printable(program)}: {error.strerror}") from None
    if drawn.returncode or not drawn.stdout:
        raise WriteError(
            f"Graphviz could not draw the graph: {_failure(drawn)}. DOT can be written without it"
        )
    return drawn.stdout.decode()


def _failure(drawn: subprocess.CompletedProcess[bytes]) -> str:
    """How `dot` ended, with the end of what it said, since its warnings come before its error."""
    status = drawn.returncode
    if status < 0:
        ending = f"was ended by signal {-status} ({signal.strsignal(-status)})"
    else:
        ending = f"exited with status {status}" if status else "wrote no picture"
    said = " ".join(drawn.stderr.decode(errors="replace").split())
    said = said if len(said) <= _LONGEST_COMPLAINT else f"...{said[-_LONGEST_COMPLAINT:]}"
    return f"`dot` {ending}" + (f', saying "{printable(said)}"' if said else "")


def _label(*lines: str) -> str:
    """Lines as a DOT string. Graphviz reads backslashes and HTML entities even inside quotes."""
    escapes = {ord("\\"): "\\\\", ord('"'): '\\"', ord("&"): "&amp;"}
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines if line) + '"'


def _short(name: str | None) -> str:
    name = name or ""
    return name if len(name) <= _LONGEST_NAME else f"...{name[3 - _LONGEST_NAME :]}"


def _version(version: HalVersion | None) -> str:
    return "not in NNAPI" if version is None else version.label


def _graph(graph: GraphListing, parts: Sequence[Part]) -> Iterator[str]:
    prefix = "n" if graph.subgraph is None else f"s{graph.subgraph}_"
    drawn = {entry.position: entry for entry in graph.entries if entry.steps}
    if graph.subgraph is not None:
        yield f'subgraph cluster_{prefix} {{ label="referenced[{graph.subgraph}]"; color=gray60;'
    writers: dict[int | None, str] = {}
    for side, ports in (("in", graph.inputs), ("out", graph.outputs)):
        for position, port in enumerate(ports):
            label = _label(port.role, _short(port.name))
            yield f"{prefix}{side}{position} [label={label}, shape=oval, fillcolor=gray95];"
            if side == "in":
                writers[port.operand] = f"{prefix}in{position}"
    for entry in drawn.values():
        yield _node(f"{prefix}{entry.position}", entry)
        for step in entry.steps:
            writers.update({port.operand: f"{prefix}{entry.position}" for port in step.outputs})
    if graph.subgraph is not None:
        yield f"{prefix}entry [shape=point, style=invis]; }}"

    for number, part in enumerate(parts, 1):
        where, look = ("elsewhere", "dashed") if part.model is None else ("NNAPI", "bold")
        members = " ".join(f"{prefix}{index};" for index in part.operations if index in drawn)
        title = _label(f"part {number}: {where}")
        yield f"subgraph cluster_part{number} {{ label={title}; style={look}; {members} }}"

    reads: dict[tuple[str, int | None], Port] = {}
    for entry in drawn.values():
        node = f"{prefix}{entry.position}"
        for step in entry.steps:
            reads.update({(node, port.operand): port for port in step.inputs})
            yield from (f"{node} -> s{index}_entry [style=dotted];" for index in step.subgraphs)
    reads.update({(f"{prefix}out{i}", port.operand): port for i, port in enumerate(graph.outputs)})
    for (reader, index), port in reads.items():
        if index is not None and writers.get(index, reader) != reader:
            yield f"{writers[index]} -> {reader} [label={_label(' ' + port.form)}];"


def _node(name: str, entry: OperatorListing) -> str:
    first, last = entry.steps[0], entry.steps[-1]
    if entry.version is None or [step.name for step in entry.steps] == [entry.name]:
        about = " ".join(first.settings)
    else:
        about = "as " + ", ".join(step.name for step in entry.steps)
    version = "not in NNAPI" if entry.version is None else f"needs {entry.version}"
    label = _label(
        f"{entry.position}: {_short(entry.name)} ({version})",
        _short(last.outputs[0].name) if last.outputs else "",
        *textwrap.wrap(about[: _LINE_WIDTH * 5], _LINE_WIDTH, max_lines=4, placeholder=" ..."),
    )
    return f'{name} [label={label}, fillcolor="{_FILLS.get(entry.version, _NEWER_FILL)}"];'


def _legend(versions: set[HalVersion | None]) -> Iterator[str]:
    yield 'subgraph cluster_legend { label="oldest version that holds it"; color=gray80;'
    shown = [version for version in (*HalVersion, None) if version in versions]
    for position, version in enumerate(shown):
        fill = _FILLS.get(version, _NEWER_FILL)
        yield f'key{position} [label={_label(_version(version))}, fillcolor="{fill}", height=0.3];'
        if position:
            yield f"key{position - 1} -> key{position} [style=invis];"
    yield "}"
