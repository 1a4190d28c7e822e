"""The two pictures of a model: by the versions that operators need, and as a phone splits it."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from nntypes._plumbing.wording import count, quote, series, sizes
from nntypes.backends.delegation import Delegation
from nntypes.formats.model_file import ModelFile
from nntypes.formats.tflite.format.records import OMITTED
from nntypes.formats.tflite.preparation.graphs import prepare_graph
from nntypes.hal.versions import HalVersion
from nntypes.lowering.targets.profile import DriverProfile
from nntypes.reports.delegate_report import delegation_on, graphs_in_use
from nntypes.reports.listing import GraphListing, OperatorListing, Port, listings
from nntypes.reports.operator_view import view_of
from nntypes.reports.parts import partition_view, parts_words
from nntypes.reports.picture import Box, End, GraphPicture, Look, Picture
from nntypes.reports.placement import Fate, placements
from nntypes.reports.release_table import graph_words, outcome_words, target_words

_GREEN, _BLUE, _YELLOW, _ORANGE = "#d9f0d3", "#d1e5f0", "#fff2b3", "#fdd0a2"
_PURPLE, _RED, _GREY = "#d4b9da", "#f4a0a0", "#e8e8e8"
# From cool and light to warm and dark. Each node also names its version, for those who can't tell.
_VERSION_FILLS = dict(zip(HalVersion, (_GREEN, _BLUE, _YELLOW, _ORANGE), strict=False))
_FATE_FILLS = dict(zip(Fate, (_GREEN, _BLUE, _GREY, _YELLOW, _PURPLE, _ORANGE, _RED), strict=True))
_FATE_LOOKS = {fate: Look(rank, fate.value, _FATE_FILLS[fate]) for rank, fate in enumerate(Fate)}
_LONGEST_NAME = 36


def picture_of(
    reading: ModelFile, target: HalVersion | DriverProfile | None, lossy: bool
) -> Picture:
    """The picture of a model: for a .tflite file and a target, that of what the delegate does."""
    if target and reading.tflite:
        return _as_delegated(reading, target)
    view = view_of(reading)
    parts = partition_view(view, target, lossy=lossy) if target else []
    frames = {
        index: f"part {number}: {'NNAPI' if part.on_nnapi else 'elsewhere'}"
        for number, part in enumerate(parts, 1)
        for index in part.operations
    }
    caption = [parts_words(view, target)] if target else []
    if others := [quote(each.signature) for each in reading.others()]:
        caption.append(f"The first graph only, without the signatures {series(others, 'and')}")
    graphs = [_by_version(g, frames if g.subgraph is None else {}) for g in listings(view)]
    return Picture(caption, "oldest version that holds it", graphs)


def _short(name: str | None) -> str:
    name = name or ""
    return name if len(name) <= _LONGEST_NAME else f"...{name[3 - _LONGEST_NAME :]}"


def _by_version(graph: GraphListing, frames: Mapping[int, str]) -> GraphPicture:
    def ends(ports: Iterable[Port]) -> list[End]:
        return [End(port.operand, _short(port.name), port.form) for port in ports]

    boxes = [_box(entry, frames.get(entry.position, "")) for entry in graph.entries if entry.steps]
    title = "" if graph.subgraph is None else f"referenced[{graph.subgraph}]"
    return GraphPicture(graph.subgraph, title, ends(graph.inputs), boxes, ends(graph.outputs))


def _box(entry: OperatorListing, frame: str) -> Box:
    steps, version = entry.steps, entry.version
    if version is None or [step.name for step in steps] == [entry.name]:
        about = " ".join(steps[0].settings)
    else:
        about = "as " + ", ".join(step.name for step in steps)
    if version:
        look = Look(version.feature_level, version.label, _VERSION_FILLS.get(version, _PURPLE))
    else:
        look = Look(len(HalVersion), entry.lack, _RED)
    need = f"needs {version}" if version else entry.lack
    return Box(
        {entry.position: _short(entry.name)},
        [
            f"{entry.position}: {_short(entry.name)} ({need})",
            _short(steps[-1].outputs[0].name) if steps[-1].outputs else "",
            about,
        ],
        look,
        {p.operand: p.form for step in steps for p in step.inputs if p.operand is not None},
        [p.operand for step in steps for p in step.outputs if p.operand is not None],
        frame,
        calls=[number for step in steps for number in step.subgraphs],
    )


def _as_delegated(reading: ModelFile, target: HalVersion | DriverProfile) -> Picture:
    outcome = delegation_on(reading, target)
    graphs = graphs_in_use(reading, outcome)
    caption = [f"TFLite's NNAPI delegate on {target_words(target)}"]
    caption += [outcome_words(outcome)] * (len(graphs) == 1)
    pictures = [_of_file(reading, graph, len(graphs) == 1) for graph in graphs]
    hidden = sum(len(g.operator_names) for g in graphs) - sum(len(s.boxes) for s in pictures)
    caption += [f"Not drawn: {count(hidden, 'operator')} for unpacking weights"] * bool(hidden)
    return Picture(caption, "where it runs", pictures)


def _of_file(reading: ModelFile, outcome: Delegation, is_alone: bool) -> GraphPicture:
    """One graph with the file's own operators and tensors, which are what the delegate sees."""
    assert reading.tflite
    is_entry = outcome.subgraph == reading.entry.subgraph
    prepared = prepare_graph(
        reading.tflite, outcome.subgraph, reading.entry.shapes if is_entry else None
    )
    graph = prepared.graph

    def form(index: int) -> str:
        return f"{graph.tensors[index].type} {sizes(prepared.shapes[index])}"

    # A file may write a tensor twice, so each result gets a number of its own.
    numbers, unused = list(range(len(graph.tensors))), itertools.count(len(graph.tensors))

    def ends(indexes: Sequence[int]) -> list[End]:
        return [End(numbers[i], _short(graph.tensors[i].name), form(i)) for i in indexes]

    fixed = {OMITTED, *(i for i, tensor in enumerate(graph.tensors) if tensor.data is not None)}
    inputs, boxes = ends(graph.inputs), []
    for index, (op, place) in enumerate(zip(graph.operators, placements(outcome), strict=True)):
        # Operators that only unpack weights would double the picture.
        if op.name in ("DEQUANTIZE", "DENSIFY") and fixed.issuperset(op.inputs) and not place.cause:
            fixed.update(op.outputs)
            continue
        result = graph.tensors[op.outputs[0]].name if op.outputs else ""
        reads = {numbers[tensor]: form(tensor) for tensor in op.inputs if tensor not in fixed}
        for tensor in op.outputs:
            numbers[tensor] = next(unused)
        boxes.append(
            Box(
                {index: _short(op.label)},
                [f"{index}: {_short(op.label)}", _short(result)],
                _FATE_LOOKS[place.fate],
                reads,
                [numbers[tensor] for tensor in op.outputs],
                f"partition {place.partition}: NNAPI" if place.partition else "",
                place.cause,
                op.subgraphs,
            )
        )
    title = "" if is_alone else f"{graph_words(outcome)}: {outcome_words(outcome)}"
    number = None if is_alone else outcome.subgraph
    return GraphPicture(number, title, inputs, boxes, ends(graph.outputs))
