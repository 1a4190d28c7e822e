"""What an export needs of a whole graph, beyond each node's operators, to keep its results."""

from collections import Counter
from collections.abc import Iterator

from nntypes.errors import Diagnostic, Location
from nntypes.formats.tflite.exporter.builder import TfliteCall
from nntypes.hal.catalog import code_name
from nntypes.hal.enums import OperationType
from nntypes.ir.core import Block, Node, Program, Value
from nntypes.ir.infinities import observed_clamps, possibly_infinite
from nntypes.ir.patterns.ties import stable_top_k_at
from nntypes.ir.ranges import Ranges
from nntypes.ir.tape import Tape
from nntypes.lowering.sensitivity import sensitive_values
from nntypes.rules import CANNOT_EXPORT
from nntypes.validation.signatures.shorthand import F16, F32


def lost_clamps(program: Program, location: Location) -> Iterator[Diagnostic]:
    """A finding for each operation whose clamp to the largest float a later one depends on.

    XNNPACK, which LiteRT uses by default, gives an infinity there. `location` is the main graph's.
    """
    for graph in program.graphs():
        is_main = graph is program.main
        for clamp, observer in observed_clamps(graph.nodes):
            place = (*location, "operations", clamp.origin[0]) if is_main else ()
            yield CANNOT_EXPORT.at(
                place,
                f"{code_name(clamp.type)}{'' if is_main else ', in a subgraph,'} stops at the "
                "largest float on Android and gives an infinity in LiteRT, and a later "
                f"{code_name(observer.type)} can tell the two apart. Keep its result finite, or "
                "accept that with --lossy (lossy=True)",
            )


def bound_quantized_floats(graph: Block) -> None:
    """Clamp each QUANTIZE's input that can be infinite, as LiteRT leaves that undefined."""
    if not any(node.type == OperationType.QUANTIZE for node in graph.nodes):
        return
    infinite, ranges, tape = possibly_infinite(graph.nodes), Ranges({}), Tape()
    for node in graph.nodes:
        if node.type == OperationType.QUANTIZE and (x := node.inputs[0]) in infinite:
            tape.origin, (low, high) = node.origin, ranges.of(node.outputs[0])
            if x.type != F32:
                x = tape.op("CAST", x, out=Value(F32))
            node.inputs = [tape.op("MAXIMUM", tape.op("MINIMUM", x, [high]), [low])]
        tape.nodes.append(node)
    graph.nodes = tape.nodes


def plain_top_ks(graph: Block) -> dict[Node, list[TfliteCall]]:
    """Shorter operators for the nodes of each TOPK_V2 that need not run backwards.

    That is one whose indexes are unused, and one that an import has already turned around.
    """
    tops = [node for node in graph.nodes if node.type == OperationType.TOPK_V2]
    if not tops:
        return {}
    uses = Counter([*graph.outputs, *(value for node in graph.nodes for value in node.inputs)])
    calls = {
        top: [TfliteCall("TOPK_V2", top.inputs, top.outputs, {})]
        for top in tops
        if not uses[top.outputs[1]]
    }
    producers = {value: node for node in graph.nodes for value in node.outputs}
    for last in graph.nodes:
        if found := stable_top_k_at(last, producers):
            first, top = found
            if uses[first.outputs[0]] == uses[top.outputs[1]] == 1:
                inputs, outputs = [first.inputs[0], top.inputs[1]], [top.outputs[0], *last.outputs]
                calls |= {first: [], top: [TfliteCall("TOPK_V2", inputs, outputs, {})], last: []}
    return calls


def float16_roundings(program: Program) -> set[tuple[int, ...]]:
    """The origins of the main graph's CASTs to float16 whose rounding can flip a later result.

    The rest of float16 is computed in float32, but these have to round.
    """
    casts = [
        node
        for node in program.main.nodes
        if node.type == OperationType.CAST and node.outputs[0].type == F16 != node.inputs[0].type
    ]
    sensitive = sensitive_values(program) if casts else set()
    return {node.origin for node in casts if node.outputs[0] in sensitive}
