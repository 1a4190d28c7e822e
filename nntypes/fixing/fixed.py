"""The result of `fix`: the file, the rewrites that made it, and what still falls back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from nntypes._plumbing.bulk import Bulk
from nntypes._plumbing.results import as_data
from nntypes.backends.delegation import Delegation
from nntypes.errors import Diagnostic
from nntypes.fixing.editor import Checker
from nntypes.fixing.figures import Change, CpuTime
from nntypes.formats.model_file import ModelFile
from nntypes.lowering.comparison import Verification
from nntypes.lowering.engine import Rewrite, summaries


@as_data()
@dataclass(frozen=True)
class FileRewrite(Rewrite):
    """A rewrite, with the indexes that its operators have in one subgraph of the original file."""

    subgraph: int = 0


@as_data()
@dataclass(frozen=True)
class LossyOutcome:
    """What `fix` reaches with `lossy=True`, and what that was measured to cost."""

    after: Delegation
    rewrites: list[FileRewrite]
    verification: Verification | None
    """How the outputs compared, with bounds for a tolerance of 1. None if they could not be run."""
    tolerance: float
    """How far a result moved, as a share of its range. That is the least `tolerance` to pass."""
    later: list[Delegation] = field(default_factory=list)
    """What each later release does with that file."""


@as_data("origins", if_set=["members"])
@dataclass(frozen=True)
class Fixed:
    """A file that can take the place of another, and that its runtime hands more of to NNAPI.

    If nothing could be gained, `data` is the original and there are no `rewrites`. It is true
    if the result is `whole`.
    """

    data: bytes = field(repr=False)
    rewrites: list[FileRewrite]
    before: Delegation
    after: Delegation
    """Its operator indexes are those of the new file. `origins` leads back to the original's."""
    origins: list[int] = field(default_factory=list, repr=False)
    """For each operator of that graph in the new file, the original's that it stands for."""
    diagnostics: list[Diagnostic] = field(default_factory=list)
    """The obstacles that are left, each followed by why no rewrite removed it.

    Their spots are the original's operators. An obstacle is the backend's own finding, and the
    reasons are under the rule "cannot-lower".
    """
    verification: Verification | None = None
    """How the outputs compare. None if nothing changed, or the file could not be run whole."""
    checked_with: Checker | None = None
    """What ran the files, or else each replaced operator beside its replacement."""
    has_open_sizes: bool = False
    """Whether inputs have dynamic shapes. Rewrites keep them, unless `input_shapes` is given."""
    with_lossy: LossyOutcome | None = None
    """What `lossy=True` would reach, if it was not given and would reach more."""
    needs_float32: list[Diagnostic] = field(default_factory=list)
    """The original's operators whose replacements go wrong in an app that sets `allow_fp16`."""
    later: list[Delegation] = field(default_factory=list)
    """What each release after the target does with the new file."""
    members: "dict[str, Fixed] | None" = None
    """For a .task bundle, the result for each model by its name there.

    `data` is then the new bundle, and `rewrites` has those of all. The other fields are those of
    the model that fares worst, so the bundle is `whole` only if every model is.
    """
    size: Change | None = None
    """The bytes of both files. For a model given as an object, `before` is its export's."""
    work: Change | None = None
    """An estimate of one run's time, in multiply-adds. It counts moving data too, and loops."""
    peak_memory: Change | None = None
    """The most bytes of activations that one run holds at once, at the stored or given shapes."""
    cpu_time: CpuTime | None = field(default=None, compare=False)
    """What verification's runs took. None unless their runtime ran both whole, at full size."""

    @property
    def whole(self) -> bool:
        """Whether the target and every later release take each signature of the new file whole."""
        return all(
            graph.whole
            for outcome in (self.after, *self.later)
            for graph in outcome.graphs.values()
            if graph is outcome or graph.signatures
        )

    def __bool__(self) -> bool:
        return self.whole

    @property
    def remaining(self) -> dict[int, list[str]]:
        """`diagnostics` as text, by the original's operator."""
        by_operator: dict[int, list[Diagnostic]] = {}
        for finding in self.diagnostics:
            by_operator.setdefault(finding.spot.operator or 0, []).append(finding)
        return {operator: summaries(found) for operator, found in by_operator.items()}


class FixedFile(NamedTuple):
    """A fixed file that is not put together yet: its weights may still lie in the original."""

    fixed: Fixed
    """All but the `data`."""
    file: ModelFile
    origins: Mapping[int, Sequence[int]]
    """For each operator of a changed graph, the original one that it stands for."""
    loss: float = 0.0
    """The least tolerance that its lossy rewrites pass with."""
    lossy_may_help: bool = False
    """Whether some rewrite was left out for what it costs in accuracy."""
    lossy: "FixedFile | None" = None
    """The result that `fixed.with_lossy` tells of."""

    def as_outcome(self) -> LossyOutcome:
        """A lossy result, as an exact one tells of it."""
        fixed = self.fixed
        return LossyOutcome(fixed.after, fixed.rewrites, fixed.verification, self.loss, fixed.later)

    @property
    def contents(self) -> Bulk:
        """The file's bytes, in pieces that can be written without being joined."""
        return cast("Bulk", self.file.given)
