"""What lowering and partitioning ask of the thing that a model must fit."""

from collections.abc import Container, Iterator, Sequence
from typing import Protocol

from nntypes.errors import Diagnostic
from nntypes.hal.enums import OperationType
from nntypes.hal.versions import HalVersion
from nntypes.ir.core import Node, Program, Value
from nntypes.validation.releases import ReleaseFault


class Target(Protocol):
    """Something that takes some operations and refuses others: a version, a driver, a format.

    `fits` alone decides what is kept. The `has` questions only let a rewrite choose between ways
    of writing something, and skip those that can't work.
    """

    @property
    def version(self) -> HalVersion:
        """The version that a result is written in. Nothing fits that this version lacks."""

    @property
    def label(self) -> str:
        """The target as a sentence names it."""

    def fits(self, node: Node) -> bool:
        """Whether it takes a node as it is, leaving aside any subgraphs that the node runs."""

    def needs(self, node: Node) -> list[Diagnostic]:
        """A finding for each thing that keeps a node out. It is empty if the node fits."""

    def value_needs(self, value: Value) -> Iterator[str]:
        """What keeps a value out, whatever reads it, as clauses that follow its name."""

    def hazards(self, node: Node, graph_outputs: Container[Value]) -> Sequence[ReleaseFault]:
        """The known faults that a node meets although it fits. Lowering avoids them if it can."""

    def has(self, operation: OperationType, type: int | None = None) -> bool:
        """Whether it has an operation: for tensors of one type, or else for any."""

    def has_argument(self, operation: int, name: str) -> bool:
        """Whether an operation may have an argument, with a value other than its default."""

    def has_type(self, type: int) -> bool:
        """Whether it has an operand type. Lowering replaces one that it lacks throughout."""


def fits_whole(program: Program, target: Target) -> bool:
    """Whether a target takes every node of every graph of a program as it is."""
    return all(target.fits(node) for graph in program.graphs() for node in graph.nodes)
