"""A graph as it stands after LiteRT has prepared its operators."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from nntypes.formats.tflite.format.records import Subgraph

Shape = tuple[int, ...]


class DynamicCause(Enum):
    """Why LiteRT gives an operator's result no shape until it runs."""

    COMPUTED_ARGUMENT = "its shape depends on the values of an input that is not constant"
    OPEN_SIZE = "the file leaves a size of its input open"
    DATA_DEPENDENT = "its shape always depends on the data"
    NO_RANK = "LiteRT takes a shape of rank 0 for an unknown one here"
    STRINGS = "it holds strings, a table or a list"
    SUBGRAPH = "the subgraphs that compute it don't give it one fixed shape"


class Dynamic(NamedTuple):
    """The operator that made a tensor dynamic, and why. `argument` is the tensor to blame.

    `operator` is None for a graph's output that no operator sets.
    """

    operator: int | None
    cause: DynamicCause
    argument: int | None = None


class Misfit(NamedTuple):
    """An operator that LiteRT can't run on the shapes of its inputs. `reason` is a clause."""

    operator: int
    reason: str


class PreparedGraph(NamedTuple):
    """What is known of each tensor, by its index in `graph.tensors`."""

    graph: Subgraph
    shapes: Sequence[Shape]
    """The shapes after resizing. A dynamic tensor has the one that it will get when it runs."""
    dynamic: Mapping[int, Dynamic]
    """The tensors that keep a delegate out, in the order of the operators that make them."""
    folded: frozenset[int]
    """The tensors that LiteRT computes while preparing. A delegate does not see constants there."""
    values: Mapping[int, tuple[int, ...]]
    """The flat contents of the small integer results that follow from constants and shapes alone,
    whether LiteRT folds them or not."""
    unsized: frozenset[int] = frozenset()
    """The tensors whose shapes depend on the data, so that `shapes` has only a guess."""
    misfit: Misfit | None = None
    """The first operator whose inputs don't fit it. Types and quantization are not judged."""
    callees: Mapping[int, Sequence["PreparedGraph"]] = {}
    """By operator, the subgraphs that it runs, prepared for the shapes that it gives them."""
