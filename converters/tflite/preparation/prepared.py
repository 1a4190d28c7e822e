"""A graph as it stands after LiteRT has prepared its operators."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from nntypes.converters.tflite.format.records import Subgraph

Shape = tuple[int, ...]


class DynamicCause(Enum):
    """Why LiteRT can't give an operator's result a shape before it runs."""

    COMPUTED_ARGUMENT = "its shape depends on the values of an input that is not constant"
    DATA_DEPENDENT = "its shape always depends on the data"
    STRINGS = "it holds strings"
    SUBGRAPH = "the subgraphs that compute it don't give it one fixed shape"
    DYNAMIC_INPUT = "it is computed from a dynamic tensor"


class Dynamic(NamedTuple):
    """The operator that made a tensor dynamic, and why. `argument` is the tensor to blame."""

    operator: int
    cause: DynamicCause
    argument: int | None = None


class PreparedGraph(NamedTuple):
    """What is known of each tensor, by its index in `graph.tensors`.

    `shapes` are those after resizing; a dynamic tensor keeps its stored one. `dynamic` is in the
    order of the operators. LiteRT stops preparing at the first of them, and the rest is what it
    would find if the stored shapes were right. `folded` are the tensors that it computes while
    preparing, which are not constants to a delegate. `values` holds the flat contents of the small
    integer ones among them.
    """

    graph: Subgraph
    shapes: Sequence[Shape]
    dynamic: Mapping[int, Dynamic]
    folded: frozenset[int]
    values: Mapping[int, tuple[int, ...]]
