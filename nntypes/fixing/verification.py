"""Verification: which patches must go, because they can't be shown to keep a graph's results.

Each patch is run beside the operators that it replaces, and then the whole graph beside the
original. While the whole differs, groups of patches are dropped, the most suspect first.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from operator import is_
from typing import NamedTuple

from nntypes._plumbing.progress import stage
from nntypes.errors import Diagnostic
from nntypes.fixing.editor import NEEDS_RUNTIME, Check, Checker, GraphEditor, Patch, Runs, Settings
from nntypes.fixing.scoring import Candidate
from nntypes.lowering.comparison import LOSSY_SHARE
from nntypes.lowering.engine import NEEDS_LOSSY, Rewrite, reason

ROUNDING_GROWS = "rounding-grows"
"""The id of the cause that the whole graph gave other results with a patch that only rounds."""

_ROUNDING = (
    "its replacement rounds a little differently, which changed the model's results too much"
)

_DIFFERS = reason("differs", "its replacement gave other results on the inputs tried")
_GROWS = reason(ROUNDING_GROWS, _ROUNDING)
_GROWS_UNLESS_LOSSY = reason(ROUNDING_GROWS, f"{_ROUNDING} (--lossy allows more)")
_MAGNIFIED = reason(
    "rounding-may-grow",
    "its replacement rounds a little differently, which later operators can magnify (--lossy "
    "allows more)",
)
_UNROUNDED = reason(
    NEEDS_LOSSY,
    "NNAPI does not round a hybrid layer's input as the CPU does, which moves this model's results "
    f"by over {LOSSY_SHARE:.0%}, so it needs --lossy (lossy=True) and a tolerance",
)
_UNCHECKED = reason("unchecked", "nothing here can run it, so a replacement could not be checked")

INEXACT = frozenset((ROUNDING_GROWS, _MAGNIFIED.cause.id, _DIFFERS.cause.id))
"""The ids of the causes that a run has shown a patch to change some result."""
LOSSY_MAY_REMOVE = INEXACT | {NEEDS_LOSSY}
"""The ids of the causes that another run with `lossy` may not meet."""


class _Suspects(NamedTuple):
    """Patches to drop together, and why."""

    patches: Collection[Patch]
    reason: Diagnostic
    may_turn_lossy: bool = False
    """Whether they can stay as lossy patches, if the graph is then within the tolerance."""


class Verifier:
    """Verifies one selection after another, and runs each patch only once."""

    def __init__(self, editor: GraphEditor, settings: Settings, inputs: Runs | None) -> None:
        self._editor, self._settings, self._inputs = editor, settings, inputs
        self._alone: dict[Patch, Check | None] = {}
        self._lossy: set[Patch] = set()
        """The patches that are held to the tolerance: lossy ones, and those that turn out so."""
        self._last: tuple[tuple[Candidate, bool], Check | None] | None = None
        """The latest run of the whole graph, which is slow and may be asked for again."""
        self._passed_alone = 0.0
        """The most that a lossy patch moved by. A run that allows less would choose otherwise."""
        self.has_failed = False
        """Whether the graph differs even without patches, so that the original must stay."""
        self.check: Check | None = None
        """How the whole graph compared, if it could be run, once a selection has passed."""
        self.checker: Checker | None = None
        """What ran the whole graph, or else its patches."""
        self.loss = 0.0
        """The least tolerance that it passes with."""
        self.turned_lossy: list[Rewrite] = []
        """The rewrites that only round differently, but whose effect on this graph is lossy."""

    def failures(self, best: Candidate) -> dict[Patch, Diagnostic]:
        """The patches to drop next, and why. Empty once the selection passes or `has_failed`."""
        self._check_alone(best)
        if failures := self._failures_alone(best):
            return failures

        check = self._check_whole(best)
        if not (check and check.checker is Checker.LITERT):
            for patch in best.patches:
                if patch.dequantizes and patch not in self._alone:
                    self._alone[patch] = self._editor.check_patch(patch, lossy=True)
            if failures := self._failures_alone(best):
                return failures
        if check.ok if check else all(self._checks_alone(best).values()):
            return self._passed(best, check)
        for patches, why, may_turn_lossy in self._by_suspicion(best.patches):
            if suspects := [patch for patch in best.patches if patch in patches]:
                if may_turn_lossy:
                    self._lossy.update(suspects)
                    if (check := self._check_whole(best)) and check.ok:
                        return self._passed(best, check)
                too_lossy = self._too_lossy(check) or why
                return {p: too_lossy if p in self._lossy else why for p in suspects}
        self.has_failed = not best.patches
        return dict.fromkeys(best.patches, _DIFFERS)

    def _passed(self, best: Candidate, check: Check | None) -> dict[Patch, Diagnostic]:
        """Accept a selection that matches on the CPU, unless it moves too far on NNAPI alone."""
        hybrid, unrounded = [patch for patch in best.patches if patch.is_hybrid], None
        if hybrid:
            unrounded = self._editor.check_graph(
                self._editor.as_on_nnapi(best.patches),
                self._inputs,
                lossy=True,
                multiply_adds=sum(best.delegations[0].multiply_adds),
            )
        if unrounded and not unrounded.ok:
            too_lossy = self._too_lossy(unrounded) if self._settings.lossy else None
            return dict.fromkeys(hybrid, too_lossy or _UNROUNDED)
        if unrounded and unrounded.share > LOSSY_SHARE:
            self._lossy.update(hybrid)
        alone, lossy = self._checks_alone(best), self._lossy.intersection(best.patches)
        self.check = check
        self.checker = next((each.checker for each in (check, *alone.values()) if each), None)
        if lossy:
            self.loss = max([self._passed_alone, *(c.share for c in (check, unrounded) if c)])
        self.turned_lossy = [
            replace(each, lossy=True)
            for patch in best.patches
            if patch in lossy and not patch.lossy
            for each in patch.rewrites
        ]
        return {}

    def _checks_alone(self, best: Candidate) -> dict[Patch, Check | None]:
        return {patch: self._alone[patch] for patch in best.patches if patch in self._alone}

    def _check_alone(self, best: Candidate) -> None:
        self._lossy.update(patch for patch in best.patches if patch.lossy)
        replacements = [p for p in best.patches if p.sources and p not in self._alone]
        with stage("Checking each rewrite", len(replacements)) as checking:
            for checking.done, patch in enumerate(replacements):
                check = self._editor.check_patch(patch, lossy=patch.lossy)
                if self._settings.lossy and not patch.lossy and _is_inexact(patch, check):
                    self._lossy.add(patch)
                    check = self._editor.check_patch(patch, lossy=True)
                self._alone[patch] = check
        if self._inputs and self._lossy.intersection(best.patches) and self._check_whole(best):
            # Random inputs prove little about these, so the caller's own decide.
            self._alone = {p: found for p, found in self._alone.items() if p not in self._lossy}

    def _failures_alone(self, best: Candidate) -> dict[Patch, Diagnostic]:
        """The patches that must go whatever the whole graph gives."""
        failures = {}
        for patch, check in self._checks_alone(best).items():
            if check and patch.needs_runtime and check.checker is Checker.EXECUTOR:
                failures[patch] = NEEDS_RUNTIME
            elif check and patch in self._lossy and not check.ok:
                failures[patch] = self._too_lossy(check) or _DIFFERS
            elif check and patch not in self._lossy and _is_inexact(patch, check):
                failures[patch] = _MAGNIFIED if check.ok else _DIFFERS
            elif check and patch in self._lossy:
                self._passed_alone = max(self._passed_alone, check.share)
        return failures

    def _by_suspicion(self, patches: Sequence[Patch]) -> Iterator[_Suspects]:
        alone, lossy = self._alone, self._settings.lossy
        yield _Suspects({patch for patch, check in alone.items() if not check}, _UNCHECKED)
        # What is left after these is what a run without `lossy` starts from.
        yield _Suspects(set(self._lossy), _GROWS)
        inexact = {patch for patch, check in alone.items() if check and not check.is_identical}
        sampled = {patch for patch in patches if patch.sampled_layers}
        rounding = {patch for patch in patches if any(each.rounds for each in patch.rewrites)}
        for each in inexact, sampled, rounding:
            yield _Suspects(each, _GROWS if lossy else _GROWS_UNLESS_LOSSY, may_turn_lossy=lossy)
        yield _Suspects(alone, _DIFFERS)

    def _check_whole(self, best: Candidate) -> Check | None:
        lossy = not self._lossy.isdisjoint(best.patches)
        if self._last is None or not all(map(is_, (best, lossy), self._last[0])):
            work = sum(best.delegations[0].multiply_adds)
            check = self._editor.check_graph(
                best.graph, self._inputs, lossy=lossy, multiply_adds=work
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
        worst = max(beyond, key=lambda each: each.share)
        agreement = [a for a in verification.agreements if a.position == worst.position]
        inputs = "random inputs" if verification.seeded else "the given inputs"
        moved = f" by {worst.share:.1%} of its range" * math.isfinite(worst.share)
        return reason(
            "beyond-tolerance",
            f"its lossy replacement costs more than the {self._settings.tolerance * 100:g}% that "
            f"--tolerance (tolerance=) allows. On {inputs} it moves a result{moved}, in "
            + "; ".join(map(str, [worst, *agreement])),
        )


def _is_inexact(patch: Patch, check: Check | None) -> bool:
    """Whether a patch is beyond rounding, or rounds differently where later operators mind."""
    return check is not None and (not check.ok or (patch.is_sensitive and not check.is_identical))
