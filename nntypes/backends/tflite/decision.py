"""The delegate's decision on a whole file, as a pure function of the file, release and options."""

from collections.abc import Iterable
from dataclasses import replace

from nntypes._plumbing.arguments import as_integer
from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.input_shapes import InputShapes, shapes_by_position
from nntypes._plumbing.wording import count
from nntypes.backends.backend import DEFAULT_PARTITION_LIMIT, RELEASES
from nntypes.backends.delegation import Delegation
from nntypes.backends.tflite.drivers import Accepts
from nntypes.backends.tflite.graph_decision import GraphDelegate
from nntypes.backends.tflite.ordering import waits
from nntypes.errors import FormatError
from nntypes.formats.tflite.format.records import TfliteFile
from nntypes.formats.tflite.preparation.graphs import prepare_graph
from nntypes.formats.tflite.preparation.prepared import PreparedGraph
from nntypes.formats.tflite.preparation.work import multiply_adds
from nntypes.hal.versions import HalVersion

# LiteRT applies no delegate to the graphs that its acceleration benchmark adds to a file.
_SKIPPED_PREFIX = "VALIDATION:"


def delegate_file(
    file: TfliteFile,
    release: HalVersion,
    *,
    max_partitions: int = DEFAULT_PARTITION_LIMIT,
    input_shapes: InputShapes | None = None,
    subgraph: int = 0,
    accepts: Accepts | None = None,
) -> Delegation:
    """What the delegate does with a file on one release, told from one graph's point of view.

    `input_shapes` resizes that graph's inputs first, as an app may. An operator goes back to the
    CPU if `accepts` is false for any of its operations. Raises `FormatError`.
    """
    return delegate_releases(
        file,
        [release],
        max_partitions=max_partitions,
        input_shapes=input_shapes,
        subgraph=subgraph,
        accepts=accepts,
    )[release]


@collector_paused()
def delegate_releases(
    file: TfliteFile,
    releases: Iterable[HalVersion] = RELEASES,
    *,
    max_partitions: int = DEFAULT_PARTITION_LIMIT,
    input_shapes: InputShapes | None = None,
    subgraph: int = 0,
    accepts: Accepts | None = None,
) -> dict[HalVersion, Delegation]:
    """As `delegate_file` for several releases, doing once the work that they share."""
    limit = as_integer(max_partitions, "a number of partitions")
    if limit < 0:
        raise FormatError(f"max_partitions is {limit}; expected a limit, or 0 for none")
    if not 0 <= subgraph < len(file.subgraphs):
        total = count(len(file.subgraphs), "subgraph")
        raise FormatError(f"there is no subgraph {subgraph}; the file has {total}")
    signatures: dict[int, list[str]] = {}
    for signature in file.signatures:
        signatures.setdefault(signature.subgraph, []).append(signature.key)

    delegates, facts, waits_for = {}, {}, waits(file)
    for index, prepared in _prepare(file, subgraph, input_shapes).items():
        delegates[index] = GraphDelegate(prepared, index, waits_for[index])
        operators = prepared.graph.operators
        names = tuple([op.label for op in operators])
        facts[index] = names, tuple([multiply_adds(op, prepared) for op in operators])

    callees = {
        index: tuple([each for op in file.subgraphs[index].operators for each in op.subgraphs])
        for index in delegates
    }
    outcomes = {}
    for release in releases:
        level = min(release, RELEASES[-1])
        decisions = {i: each.decide(level, limit, accepts) for i, each in delegates.items()}
        error = next((each.error for each in decisions.values() if each.error), None)
        findings = [] if error else [f for each in decisions.values() for f in each.findings]
        faults = [finding for finding in findings if finding.severity == "error"]
        warnings = [finding for finding in findings if finding.severity == "warning"]
        graphs = {
            index: Delegation(
                level,
                [] if error else decision.partitions,
                decision.refusals,
                error,
                faults,
                warnings,
                decision.dropped,
                *facts[index],
                index,
                tuple(signatures.get(index, ())),
                callees=callees[index],
            )
            for index, decision in decisions.items()
        }
        outcomes[release] = replace(graphs.pop(subgraph), subgraphs=graphs)
    return outcomes


def _prepare(
    file: TfliteFile, subgraph: int, input_shapes: InputShapes | None
) -> dict[int, PreparedGraph]:
    """Each graph that gets the delegate, in order. A loop's body has the shapes of its caller."""
    chosen = file.subgraphs[subgraph]
    shapes = shapes_by_position(input_shapes, [chosen.tensors[i].name for i in chosen.inputs])
    found: dict[int, PreparedGraph] = {}
    for root, graph in [(subgraph, chosen), *enumerate(file.subgraphs)]:
        if root in found or (graph is not chosen and graph.name.startswith(_SKIPPED_PREFIX)):
            continue
        pending = [(root, prepare_graph(file, root, shapes if root == subgraph else None))]
        for index, prepared in pending:
            if found.setdefault(index, prepared) is prepared:
                for caller, callees in prepared.callees.items():
                    called = prepared.graph.operators[caller].subgraphs
                    pending += [p for p in zip(called, callees, strict=True) if p[0] not in found]
    return dict(sorted(found.items()))
