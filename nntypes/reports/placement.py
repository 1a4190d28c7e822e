"""Where each of a .tflite file's operators runs on one phone, and why."""

from enum import Enum
from typing import NamedTuple

from nntypes.backends.delegation import Delegation
from nntypes.errors import Consequence


class Fate(Enum):
    """What becomes of an operator, from the best to the worst. The value is for a reader."""

    DELEGATED = "on NNAPI"
    WIDENS_WEIGHTS = "on the CPU, at little cost"
    NOT_RUN = "not run, as the delegate fails"
    DROPPED = "on the CPU, over the limit on partitions"
    DOUBTFUL = "on NNAPI, perhaps with wrong results"
    REFUSED = "on the CPU"
    FAILS = "makes the delegate or Android fail"


class Placement(NamedTuple):
    """One operator's fate. `partition` counts from 1."""

    fate: Fate
    partition: int | None = None
    cause: str = ""


def placements(graph: Delegation) -> list[Placement]:
    """The placement of each operator of one graph."""
    found = [Placement(Fate.NOT_RUN)] * len(graph.operator_names)
    for number, partition in enumerate(graph.partitions, 1):
        for index in partition:
            found[index] = Placement(Fate.DELEGATED, number)
    for index in (index for partition in graph.dropped for index in partition):
        found[index] = Placement(Fate.DROPPED)
    for index, refusal in graph.refusals.items():
        if refusal.chief.consequence is Consequence.NOTE:
            found[index] = Placement(Fate.WIDENS_WEIGHTS)
        else:
            found[index] = Placement(Fate.REFUSED, None, refusal.chief.cause.summary)
    troubles = [(Fate.DOUBTFUL, each.spot, each.cause) for each in graph.warnings]
    troubles += [(Fate.FAILS, each.spot, each.cause) for each in graph.faults]
    troubles += [(Fate.FAILS, graph.error.spot, graph.error.cause)] if graph.error else []
    for fate, spot, cause in troubles:
        if spot.subgraph == graph.subgraph and spot.operator is not None:
            found[spot.operator] = Placement(fate, found[spot.operator].partition, cause.summary)
    return found
