"""Rules for how values flow through one graph: its inputs, outputs, writes and reads."""

from collections.abc import Sequence, Set
from itertools import compress

from nntypes._plumbing.wording import count
from nntypes.errors import Rule
from nntypes.hal import structs
from nntypes.hal.base import count_consumers
from nntypes.hal.catalog import code_name
from nntypes.hal.constants import COMPUTED_LIFETIMES, CONSTANT_LIFETIMES
from nntypes.hal.enums import Lifetime
from nntypes.hal.versions import HalVersion
from nntypes.validation.operations import INDEX
from nntypes.validation.scope import Scope

EMPTY_GRAPH = Rule("empty-graph", "A graph has at least one operand and one operation.")
INPUTS_AND_OUTPUTS = Rule(
    "inputs-and-outputs",
    "`inputIndexes` lists each operand that has the input lifetime, once, and no other operand. "
    "`outputIndexes` does the same for outputs.",
)
SINGLE_WRITE = Rule(
    "single-write",
    "An operation writes only temporaries and outputs, and no operand is written twice.",
)
NEVER_WRITTEN = Rule("never-written", "Each temporary and each output is written by an operation.")
EXECUTION_ORDER = Rule(
    "execution-order",
    "Operations stand in the order in which they run, so each one comes after those that write "
    "its inputs. A graph with a cycle has no such order.",
)
CONSUMER_COUNT = Rule(
    "consumer-count",
    "In 1.0 to 1.3, `numberOfConsumers` is the number of times that operations list the operand "
    "as an input. Leave the field out to have it counted.",
)

_GIVEN = frozenset({Lifetime.SUBGRAPH_INPUT, *CONSTANT_LIFETIMES})
_ADD_A_COPY = "add a copy, such as a RESHAPE to the same shape, and list the copy as the output"


def check_dataflow(scope: Scope) -> None:
    """Check the wiring of a graph."""
    graph = scope.graph
    for field, noun, items in (
        ("operands", "operand", graph.operands),
        ("operations", "operation", graph.operations),
    ):
        if not items:
            scope.add(EMPTY_GRAPH.at((field,), f"the graph has no {noun}; it needs at least one"))
    if not graph.operands:
        return
    lifetimes = scope.lifetimes
    sides = (
        ("inputIndexes", graph.input_indexes, Lifetime.SUBGRAPH_INPUT),
        ("outputIndexes", graph.output_indexes, Lifetime.SUBGRAPH_OUTPUT),
    )
    strays = [_check_listed(scope, lifetimes, *side) for side in sides]
    for (field, indexes, lifetime), stray_count in zip(sides, strays, strict=True):
        unlisted = sorted(_having({lifetime}, lifetimes).difference(indexes, scope.bad_lifetime))
        for index in _unexplained(unlisted, stray_count):
            message = f"{scope.operand(index)} is {lifetimes[index]}, but is not in {field}"
            scope.add(INPUTS_AND_OUTPUTS.at(("operands", index, "lifetime"), message))
            scope.bad_lifetime.add(index)
    if graph.operations:
        _check_order(scope, lifetimes)
        _check_consumers(scope)


def _having(wanted: Set[int], lifetimes: list[int]) -> set[int]:
    return set(compress(range(len(lifetimes)), map(wanted.__contains__, lifetimes)))


def _unexplained(missed: list[int], stray_count: int) -> list[int]:
    """The operands to report as never listed or written.

    There are none if as many wrong indexes were reported already, as those may be the cause.
    """
    return missed if len(missed) > stray_count else []


def _check_listed(
    scope: Scope, lifetimes: list[int], field: str, indexes: Sequence[int], lifetime: Lifetime
) -> int:
    """Check the entries of a list of inputs or outputs, and count those at fault."""
    before = len(scope.findings.entries)
    seen: set[int] = set()
    for position, index in enumerate(indexes):
        if not 0 <= index < len(lifetimes):
            message = f"there is no operand {index}; the graph has {len(lifetimes):,}"
            scope.add(INDEX.at((field, position), message))
        elif index in seen:
            message = f"{scope.operand(index)} is listed twice; it may be listed once"
            if lifetime == Lifetime.SUBGRAPH_OUTPUT:
                message += f". To return it twice, {_ADD_A_COPY}"
            scope.add(INPUTS_AND_OUTPUTS.at((field, position), message))
        elif lifetimes[index] != lifetime and index not in scope.bad_lifetime:
            wanted = structs(scope.model.hal_version).OperandLifeTime(lifetime)
            message = f"{scope.operand(index)} is {lifetimes[index]}; here it must be {wanted}"
            if lifetime == Lifetime.SUBGRAPH_OUTPUT and lifetimes[index] in _GIVEN:
                message += f". To return it, {_ADD_A_COPY}"
            elif (
                lifetimes[index] == Lifetime.SUBGRAPH_OUTPUT and index in scope.graph.output_indexes
            ):
                message += f". To return an input, {_ADD_A_COPY}"
            scope.add(INPUTS_AND_OUTPUTS.at((field, position), message))
            scope.bad_lifetime.add(index)
        seen.add(index)
    return len(scope.findings.entries) - before


def _check_order(scope: Scope, lifetimes: list[int]) -> None:
    operations = scope.graph.operations
    awaited = _having(COMPUTED_LIFETIMES, lifetimes) - scope.bad_lifetime
    writers: dict[int, int] = {}
    early_reads: dict[int, tuple[int, int]] = {}
    stray_writes = 0
    for step, operation in enumerate(operations):
        if not awaited.isdisjoint(operation.inputs):
            for position, index in enumerate(operation.inputs):
                if index in awaited:
                    early_reads.setdefault(index, (step, position))
        for position, index in enumerate(operation.outputs):
            if index in awaited:
                awaited.remove(index)
                writers[index] = step
            elif index not in scope.bad_lifetime:
                stray_writes += 1
                scope.matches[step] = None
                if index in writers:
                    reason = f"operation {writers[index]} already wrote; it may be written once"
                elif 0 <= index < len(lifetimes):
                    reason = f"is {lifetimes[index]}; only temporaries and outputs are written"
                else:
                    continue
                message = (
                    f"{code_name(operation.type)} writes {scope.operand(index)}, which {reason}"
                )
                scope.add(SINGLE_WRITE.at(("operations", step, "outputs", position), message))

    for index, (step, position) in early_reads.items():
        if index in writers:
            name, writer = code_name(operations[step].type), writers[index]
            source = "it writes itself" if writer == step else f"operation {writer} writes later"
            message = (
                f"{name} reads {scope.operand(index)}, which {source}; an operation must come "
                "after those that write its inputs"
            )
            scope.add(EXECUTION_ORDER.at(("operations", step, "inputs", position), message))
    for index in _unexplained(sorted(awaited), stray_writes + scope.miscounted_outputs):
        message = f"{scope.operand(index)} is {lifetimes[index]}, but no operation writes it"
        scope.add(NEVER_WRITTEN.at(("operands", index), message))


def _check_consumers(scope: Scope) -> None:
    claims = scope.consumer_claims
    if scope.model.hal_version > HalVersion.V1_3:
        return
    reads = count_consumers(scope.graph.operations, len(claims))
    if reads == claims:
        return
    gaps = {i: claim - reads[i] for i, claim in enumerate(claims) if claim is not None}
    stray_reads = sum(len(op.inputs) for op in scope.graph.operations) - sum(reads)
    short = [index for index, gap in gaps.items() if gap > 0]
    over = [index for index, gap in gaps.items() if gap < 0]
    for index in sorted(over + _unexplained(short, stray_reads + scope.miscounted_inputs)):
        message = (
            f"{scope.operand(index)} has numberOfConsumers {claims[index]}, but is read "
            f"{count(reads[index], 'time')}; correct the field or leave it out"
        )
        scope.add(CONSUMER_COUNT.at(("operands", index, "numberOfConsumers"), message))
