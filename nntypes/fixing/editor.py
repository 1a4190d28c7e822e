"""What the pipeline needs of a file format: patches, and an editor that makes and runs them.

An operator is its index in the original graph, unless a docstring says otherwise.
"""

from collections.abc import Callable, Collection, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, Protocol

from nntypes.backends.backend import DEFAULT_OPTIONS, AppOptions, Phone
from nntypes.errors import Diagnostic
from nntypes.fixing.figures import CpuTime
from nntypes.formats.model_file import ModelFile
from nntypes.ir.arrays import Array
from nntypes.ir.cost import Cost
from nntypes.lowering.comparison import LOSSY_SHARE, Verification
from nntypes.lowering.engine import Rewrite, reason

Runs = Sequence[Sequence[Array]]
"""For each run, an array for each input."""

Reasons = dict[int, list[Diagnostic]]
"""Findings by operator."""

Repairs = list[tuple[int, Rewrite]]
"""The rewrites, each with its graph, that end a crash or a misreading and that no patch makes."""

NEEDS_RUNTIME = reason(
    "needs-runtime", "its replacement may round otherwise, which only nntypes[litert] can check"
)
"""Why a patch is not made if only our executor could run it."""

MAX_SLOWDOWN = 2.0


class Settings(NamedTuple):
    """The arguments of `fix` that hold for all graphs of a file."""

    phone: Phone
    lossy: bool = False
    tolerance: float = LOSSY_SHARE
    """How far a lossy rewrite may move a result, as a share of its range."""
    seed: int = 0
    options: AppOptions = DEFAULT_OPTIONS
    max_slowdown: float = MAX_SLOWDOWN
    """How many times the original's cost a graph may have, if all of it goes to NNAPI."""

    def at_any_loss(self) -> "Settings":
        """Those that find out what `lossy` reaches, and the least tolerance that it takes."""
        return self._replace(lossy=True, tolerance=1.0)


@dataclass(frozen=True, eq=False)
class Patch:
    """New operators that read and write the same tensors of the graph as some original ones."""

    replaced: Sequence[int]
    operators: Sequence[object]
    rewrites: Sequence[Rewrite]
    sources: Sequence[object] = ()
    """What to compare `operators` with. Empty if they are the originals in another form."""
    fallbacks: Reasons = field(default_factory=dict)
    """By operator, why a part of its replacement falls back to the CPU."""
    is_sensitive: bool = False
    """Whether later operators can turn the least change in its results into a large one."""
    sampled_layers: frozenset[str] = frozenset()
    """The types of the 8-bit layers that it may round otherwise, if it `is_sensitive`.

    No run can try all of a layer's inputs, so it may pass its check and yet be a step off.
    """
    needs_runtime: bool = False
    """Whether its effect on the results shows only in the app's runtime, not in our executor."""
    is_hybrid: bool = False
    """Whether it has a layer whose input the CPU rounds to 8 bits, and NNAPI does not."""
    needs_float32: Diagnostic | None = None
    """Why it goes wrong if the driver computes float32 in 16 bits, if it does."""

    @property
    def key(self) -> Hashable:
        """What is equal for this patch and the same one in a later proposal."""
        return tuple(self.replaced), tuple(self.rewrites), len(self.operators)

    @property
    def lossy(self) -> bool:
        """Whether one of its rewrites costs accuracy."""
        return any(rewrite.lossy for rewrite in self.rewrites)

    @property
    def dequantizes(self) -> bool:
        """Whether 8-bit weights became floats, so that the runtime no longer rounds the inputs."""
        return False


class Proposal(NamedTuple):
    """Patches that can all be applied together, and why other operators have none."""

    patches: list[Patch]
    unpatched: Reasons


class Strategy(NamedTuple):
    """Another way to patch a graph, which changes more of it than the first."""

    propose: Callable[[Collection[int]], Proposal]
    also_replaces: Collection[int] = ()
    may_be_smaller: bool = False
    """Whether it is worth trying even if the graph is already whole without it."""
    explains_better: bool = False
    """Whether to report its reasons if no strategy gains anything."""
    completes: bool = False
    """Whether its patches are only for operators that the first plan does not replace."""


class Checker(StrEnum):
    """What ran the two files."""

    LITERT = "LiteRT"
    ONNX_RUNTIME = "ONNX Runtime"
    EXECUTOR = "nntypes's executor"


class Check(NamedTuple):
    """The outcome of running two graphs. `verification` is None if only the original ran."""

    checker: Checker
    verification: Verification | None
    is_identical: bool = False
    """Whether every result was the very same."""
    share: float = 0.0
    """How far a result moved with any set of kernels, as a share of its range."""
    cpu_time: CpuTime | None = None
    """How long the two graphs took, if the app's runtime ran them at their full size."""

    @property
    def ok(self) -> bool:
        """Whether the new graph ran, and gave the original's results."""
        return self.verification is not None and self.verification.ok


class PatchedGraph(Protocol):
    """A graph with some patches applied and cleaned up."""

    @property
    def origins(self) -> Sequence[int]:
        """For each of its operators, the original one that it stands for."""

    @property
    def size(self) -> int:
        """About how many bytes it takes in a file."""

    def at_boundary(self, delegated: Container[int]) -> set[int]:
        """The origins of all operators but those that touch only tensors inside a partition.

        `delegated` holds indexes of this graph's own operators.
        """


class GraphEditor(Protocol):
    """Makes, applies and runs the patches of one graph."""

    @property
    def can_patch(self) -> bool:
        """False if the runtime would refuse the graph's shapes, so that no patch can help."""

    @property
    def has_dynamic_shapes(self) -> bool:
        """Whether an app may resize the graph's inputs."""

    def unsupported_alone(self) -> set[int]:
        """The operators that would meet an obstacle even with no others around them."""

    def propose(self, blocked: Collection[int]) -> Proposal:
        """The smallest patches that remove some operators' obstacles, on later releases too."""

    def drop(self, patch: Patch, why: Diagnostic) -> None:
        """Propose something else from now on: another replacement, or leaving it on the CPU."""

    def alternatives(self, blocked: set[int]) -> Iterable[Strategy]:
        """The strategies to try after `propose`, in order."""

    def apply(self, patches: Sequence[Patch]) -> PatchedGraph:
        """The graph with some patches, and with the conversions between them cleaned up."""

    def as_on_nnapi(self, patches: Sequence[Patch]) -> PatchedGraph:
        """As `apply`, but so that the CPU computes the hybrid layers of patches as NNAPI does."""

    def generalized(self, patches: Sequence[Patch]) -> Sequence[Patch]:
        """For each patch, one that also holds if an app resizes a static input, or else itself."""

    def guarded(
        self, graph: PatchedGraph, patches: Sequence[Patch]
    ) -> Iterable[tuple[PatchedGraph, Rewrite]]:
        """The ways to make a patched graph fail at input sizes where it could answer wrongly.

        There are none if it has no such sizes.
        """

    def kept_on_cpu(self, patch: Patch) -> list[Patch]:
        """What may stand in for a patch, so that NNAPI gets no operator that it fails on."""

    def compacted(self, graph: PatchedGraph, dropped: Container[int]) -> PatchedGraph:
        """A patched graph that stores its new weights in less space, with the very same values.

        `dropped` holds indexes of its own operators: those that the limit on partitions hits.
        """

    def cost(self, graph: PatchedGraph) -> tuple[Cost, Sequence[int]]:
        """What a patched graph costs, and the work of each of its operators."""

    def file_of(self, graph: PatchedGraph) -> ModelFile:
        """A patched graph as a file of its own, to ask the backend about."""

    def implicit_rewrites(self, has_patches: bool) -> list[Rewrite]:
        """What `apply` changes beside the patches. Without patches, only what may end an error."""

    def computes_constant(self, operator: int) -> bool:
        """Whether an operator's results follow from constants alone."""

    def check_patch(self, patch: Patch, *, lossy: bool) -> Check | None:
        """Run a patch beside what it replaces. None if nothing at hand can run that."""

    def check_graph(
        self,
        graph: PatchedGraph,
        inputs: Runs | None,
        *,
        lossy: bool,
        multiply_adds: int,
    ) -> Check | None:
        """Run a patched graph beside the original. None if nothing at hand can run that."""


class FileEditor(Protocol):
    """Edits the graphs of one file. `done` holds those that are patched so far, by index."""

    def graphs(self) -> Iterable[int]:
        """The graphs that can be patched, each before those that call it."""

    def edit(
        self, index: int, done: Mapping[int, PatchedGraph], warnings: Iterable[Diagnostic] = ()
    ) -> GraphEditor:
        """The editor of one graph. `warnings` are the original's, which a patch need not end."""

    @property
    def callees(self) -> Collection[int]:
        """The graphs that others run."""

    def check_callers(
        self, done: Mapping[int, PatchedGraph], inputs: Runs | None, *, lossy: bool
    ) -> Iterable[Check]:
        """Run each entry point that has callees beside the original's, if anything can run it."""

    def result(self, done: Mapping[int, PatchedGraph]) -> tuple[ModelFile, Repairs]:
        """The file, patched and repaired."""
