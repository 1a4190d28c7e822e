"""Verification: which patches must go, because they can't be shown to keep a graph's results.

Each patch is run beside the operators that it replaces, and then the whole graph beside the
original. While the whole differs, groups of patches are dropped, the most suspect first.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from operator import is_
from typing import NamedTuple

from nntypes._plumbing.progress import stage
from nntypes.errors import Diagnostic
from nntypes.fixing.editor import Check, Checker, GraphEditor, Patch, Runs, Settings
from nntypes.fixing.selection import Candidate
from nntypes.lowering.engine import Rewrite, reason

_ROUNDING = (
    "its replacement rounds a little differently, which changed the model's results too much"
)

_DIFFERS = reason("differs", "its replacement gave other results on the inputs tried")
_GROWS = reason("rounding-grows", _ROUNDING)
_GROWS_UNLESS_LOSSY = reason("rounding-grows", f"{_ROUNDING} (--lossy allows more)")
_UNCHECKED = reason("unchecked", "nothing here can run it, so a replacement could not be checked")
_UNSEEN = reason(
    "needs-runtime", "its replacement may round otherwise, which only nntypes[litert] can check"
)


class _Suspects(NamedTuple):
    """Patches to drop together, and why."""

    patches: Collection[Patch]
    reason: Diagnostic
    may_turn_lossy: bool = False
    """Whether they can stay as lossy patches, if the graph is then within the tolerance."""


class Verifier:
    """Verifies one selection after another, each a part of the one before."""

    def __init__(self, editor: GraphEditor, settings: Settings, inputs: Runs | None) -> None:
        self._editor, self._settings, self._inputs = editor, settings, inputs
        self._alone: dict[Patch, Check | None] = {}
        self._suspects: Iterator[_Suspects] | None = None
        self._has_given_up = False
        self._last: tuple[tuple[Candidate, bool], Check | None] | None = None
        """The latest run of the whole graph, which is slow and may be asked for again."""
        self.check: Check | None = None
        """How the whole graph compared, if it could be run."""
        self.checker: Checker | None = None
        """What ran the whole graph, or else its patches, once a selection has passed."""
        self.turned_lossy: list[Rewrite] = []
        """The rewrites that only round differently, but whose effect on this graph is lossy."""

    def failures(self, best: Candidate) -> dict[Patch, Diagnostic]:
        """The patches to drop next, and why. Empty once the selection can be written."""
        if self._has_given_up:
            return {}
        if self._suspects is None:
            self._check_alone(best)
            self._suspects = self._by_suspicion(best.patches)
        if failures := self._failures_alone(best):
            return failures

        self.check = self._check_whole(best)
        alone = [self._alone[patch] for patch in best.patches if patch in self._alone]
        if self.check.ok if self.check else all(alone):
            self.checker = next((each.checker for each in (self.check, *alone) if each), None)
            return {}
        for patches, why, may_turn_lossy in self._suspects:
            if suspects := [patch for patch in best.patches if patch in patches]:
                if may_turn_lossy and self._passes_as_lossy(best, suspects):
                    return {}
                too_lossy = self._too_lossy(self.check) or why
                return {p: too_lossy if p.lossy or may_turn_lossy else why for p in suspects}
        self.check, self._has_given_up = None, True
        return dict.fromkeys(best.patches, _DIFFERS)

    def _check_alone(self, best: Candidate) -> None:
        replacements = [patch for patch in best.patches if patch.sources]
        with stage("Checking each rewrite", len(replacements)) as checking:
            for checking.done, patch in enumerate(replacements):
                self._alone[patch] = self._editor.check_patch(patch)
        if self._inputs and any(p.lossy for p in replacements) and self._check_whole(best):
            # Random inputs prove little about these, so the caller's own decide.
            self._alone = {patch: found for patch, found in self._alone.items() if not patch.lossy}

    def _failures_alone(self, best: Candidate) -> dict[Patch, Diagnostic]:
        """The patches that must go whatever the whole graph gives."""
        alone = {patch: self._alone[patch] for patch in best.patches if patch in self._alone}
        if unverifiable := self._editor.unverifiable(best.patches, alone):
            return dict.fromkeys(unverifiable, _UNSEEN)
        return {
            patch: (self._too_lossy(check) if patch.lossy else None) or _DIFFERS
            for patch, check in alone.items()
            if check and not check.ok
        }

    def _by_suspicion(self, patches: Sequence[Patch]) -> Iterator[_Suspects]:
        alone, lossy = self._alone, self._settings.lossy
        yield _Suspects({patch for patch, check in alone.items() if not check}, _UNCHECKED)
        inexact = {patch for patch, check in alone.items() if check and not check.is_identical}
        yield _Suspects(inexact, _GROWS if lossy else _GROWS_UNLESS_LOSSY, may_turn_lossy=lossy)
        yield _Suspects({patch for patch in patches if patch.lossy or patch.dequantizes}, _GROWS)
        yield _Suspects(alone, _DIFFERS)

    def _passes_as_lossy(self, best: Candidate, patches: Iterable[Patch]) -> bool:
        self.check = self._check_whole(best, lossy=True)
        if not (self.check and self.check.ok):
            return False
        self.checker = self.check.checker
        self.turned_lossy = [replace(each, lossy=True) for p in patches for each in p.rewrites]
        return True

    def _check_whole(self, best: Candidate, *, lossy: bool = False) -> Check | None:
        """`lossy` holds the graph to the tolerance even if it has no lossy rewrite."""
        lossy = lossy or any(patch.lossy for patch in best.patches)
        if self._last is None or not all(map(is_, (best, lossy), self._last[0])):
            check = self._editor.check_graph(
                best.graph,
                self._inputs,
                lossy=lossy,
                dequantized=any(patch.dequantizes for patch in best.patches),
                multiply_adds=sum(best.delegation.multiply_adds),
            )
            self._last = (best, lossy), check
        return self._last[1]

    def _too_lossy(self, check: Check | None) -> Diagnostic | None:
        """Why a lossy patch was dropped, if a greater tolerance might have kept it."""
        verification = check.verification if check else None
        if verification is None:
            return None
        beyond = [each for each in verification.differences if not each.ok]
        if not beyond or any(math.isinf(each.largest) for each in beyond):
            return None
        agreement = [a for a in verification.agreements if a.position == beyond[0].position]
        inputs = "random inputs" if verification.seeded else "the given inputs"
        return reason(
            "beyond-tolerance",
            f"its lossy replacement costs more than the {self._settings.tolerance * 100:g}% that "
            f"--tolerance (tolerance=) allows. On {inputs}, "
            + "; ".join(map(str, [beyond[0], *agreement])),
        )
