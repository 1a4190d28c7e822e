"""Fixing a .tflite file in passes, and reporting them all by the original's operators.

The first pass unrolls loops. The others run the pipeline, until it finds nothing more: a plan is
trimmed greedily, and what it writes may have patches of its own.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from nntypes.backends.backend import Backend
from nntypes.errors import Diagnostic, LimitError
from nntypes.fixing.editor import Runs, Settings
from nntypes.fixing.fixed import FileRewrite, Fixed, FixedFile
from nntypes.fixing.pipeline import run_pipeline, with_lossy_outcome
from nntypes.fixing.tflite.editor import TfliteEditor
from nntypes.fixing.tflite.loops.unrolling import Unrolled, unroll_loops
from nntypes.fixing.tflite.patching.target import DelegateTarget
from nntypes.formats.model_file import ModelFile
from nntypes.formats.tflite.format.writer import write_file
from nntypes.lowering.engine import NO_REWRITE, merged, reason

# Each pass gains something, so this is only a bound on the time.
_MOST_PASSES = 4

_NO_GAIN = reason("no-gain", "it could be written out, but that gains nothing")
_DIFFERS = reason("differs", "unrolled, it gave other results on the inputs tried")


def fix_in_passes(
    file: ModelFile, backend: Backend, settings: Settings, inputs: Runs | None
) -> FixedFile:
    """Fix a .tflite file with its constant loops unrolled, or else as it is if that is no worse."""
    assert file.tflite
    target = DelegateTarget(settings.phone, settings.options)
    unrolled = unroll_loops(file.tflite, file.entry, target)
    editor = TfliteEditor(file, settings)
    start = _unchanged(file, backend, settings)
    flat = _as_pass(unrolled, start, backend, settings) if unrolled.origins else None

    def fixed_with(own: Settings) -> FixedFile:
        passes = _Passes(editor.with_settings(own), backend, own, inputs)
        result = flat and passes.after(flat)
        if result and result.fixed.whole:
            return _with_reasons(result, unrolled, NO_REWRITE)
        plain = passes.after(start)
        assert plain
        if not result:
            return _with_reasons(plain, unrolled, _DIFFERS if flat else NO_REWRITE)
        may_help = plain.lossy_may_help or result.lossy_may_help
        best, why = (plain, _NO_GAIN) if _merit(plain) >= _merit(result) else (result, NO_REWRITE)
        return _with_reasons(best._replace(lossy_may_help=may_help), unrolled, why)

    return with_lossy_outcome(fixed_with, settings)


def _unchanged(file: ModelFile, backend: Backend, settings: Settings) -> FixedFile:
    first, *later = backend.delegations(file, settings.phone.and_later(), settings.options)
    return FixedFile(Fixed(b"", [], first, first, later=later), file, {})


def _as_pass(
    unrolled: Unrolled, start: FixedFile, backend: Backend, settings: Settings
) -> FixedFile:
    flat = _unchanged(replace(start.file, given=write_file(unrolled.file)), backend, settings)
    rewrites = [
        FileRewrite(each.name, each.operations, False, graph)
        for graph, made in unrolled.rewrites.items()
        for each in made
    ]
    fixed = replace(flat.fixed, rewrites=rewrites, before=start.fixed.before)
    return FixedFile(fixed, flat.file, unrolled.origins)


class _Passes(NamedTuple):
    """Runs the pipeline on what earlier passes made of the file that `editor` edits."""

    editor: TfliteEditor
    backend: Backend
    settings: Settings
    inputs: Runs | None

    def after(self, earlier: FixedFile) -> FixedFile | None:
        """The last result that matches the original. None if not even the first does."""
        last = self._run(earlier)
        result = self._joined(earlier, last) if earlier.fixed.rewrites else last
        # Running out of time or memory must not cost the result that is already checked.
        with suppress(LimitError):
            for _ in range(1, _MOST_PASSES):
                if not (result and last.fixed.rewrites) or result.fixed.whole:
                    break
                last = self._run(result)
                if not (last.fixed.rewrites and (joined := self._joined(result, last))):
                    break
                result = joined
        return result

    def _run(self, earlier: FixedFile) -> FixedFile:
        file, outcomes = earlier.file, [earlier.fixed.after, *earlier.fixed.later]
        editor = self.editor.of(file)
        return run_pipeline(file, outcomes, editor, self.backend, self.settings, self.inputs)

    def _joined(self, first: FixedFile, second: FixedFile) -> FixedFile | None:
        """Two passes as one. None if what each moves the results by adds up to too much."""
        both = _told_as_one(first, second)
        fixed, file = both.fixed, both.file.tflite
        assert file
        lossy = any(each.lossy for each in fixed.rewrites)
        checks = self.editor.check_file(file, both.origins, self.inputs, lossy=lossy)
        if not all(check.ok for check in checks.values()):
            return None
        if check := checks.get(fixed.before.subgraph):
            fixed = replace(
                fixed,
                verification=check.verification,
                checked_with=check.checker,
                cpu_time=check.cpu_time,
            )
        shares = [check.share for check in checks.values() if lossy]
        return both._replace(fixed=fixed, loss=max([both.loss, *shares]))


def _told_as_one(first: FixedFile, second: FixedFile) -> FixedFile:
    """The second result, with the original's operators in place of those that the first wrote."""
    old, new, entry = first.fixed, second.fixed, first.fixed.before.subgraph

    def origins(graph: int, steps: Iterable[int]) -> list[int]:
        return [first.origins[graph][i] if graph in first.origins else i for i in steps]

    def moved(findings: Iterable[Diagnostic]) -> Iterator[Diagnostic]:
        for each in findings:
            (step,) = origins(each.spot.subgraph or 0, [each.spot.operator or 0])
            yield replace(each, spot=each.spot._replace(operator=step))

    def distinct(findings: Iterable[Diagnostic]) -> list[Diagnostic]:
        return list({(each.spot, each.cause): each for each in findings}.values())

    made = [replace(r, operations=tuple(origins(r.subgraph, r.operations))) for r in new.rewrites]
    rewrites = [
        FileRewrite(each.name, each.operations, each.lossy, graph)
        for graph in sorted({each.subgraph for each in (*old.rewrites, *made)})
        for each in merged(r for r in (*old.rewrites, *made) if r.subgraph == graph)
    ]
    # Only the pass that first met an operator knows why it is as it is.
    left = list(moved(new.diagnostics))
    touched = {step for each in made if each.subgraph == entry for step in each.operations}
    untouched = {each.spot.operator for each in left} - touched
    known = [each for each in old.diagnostics if each.spot.operator in untouched]
    explained = {each.spot.operator for each in known}
    left = [*known, *(each for each in left if each.spot.operator not in explained)]
    fixed = replace(
        new,
        rewrites=rewrites,
        before=old.before,
        origins=origins(entry, new.origins),
        diagnostics=sorted(distinct(left), key=lambda each: each.spot.operator or 0),
        needs_float32=distinct([*old.needs_float32, *moved(new.needs_float32)]),
        checked_with=new.checked_with or old.checked_with,
        cpu_time=None,
    )
    return FixedFile(
        fixed,
        second.file,
        {**first.origins, **{i: origins(i, steps) for i, steps in second.origins.items()}},
        max(first.loss, second.loss),
        first.lossy_may_help or second.lossy_may_help,
    )


def _merit(result: FixedFile) -> tuple[int, list[tuple[bool, float]]]:
    """How many phones work, and then what each gets of the entry points, the target first."""
    outcomes, gains = (result.fixed.after, *result.fixed.later), []
    for outcome in outcomes:
        graphs = [each for each in outcome.graphs.values() if each is outcome or each.signatures]
        shares = [each.multiply_add_share for each in graphs if outcome.works and each.partitions]
        gains.append((all(each.whole for each in graphs), sum(shares)))
    return sum(each.works for each in outcomes), gains


def _with_reasons(result: FixedFile, unrolled: Unrolled, otherwise: Diagnostic) -> FixedFile:
    """A result that says why each loop stays. For one that could be unrolled, it is `otherwise`."""
    graph = result.fixed.before.subgraph
    reasons = {
        step: otherwise for each in unrolled.rewrites.get(graph, ()) for step in each.operations
    }
    reasons |= {step: why for (own, step), why in unrolled.refusals.items() if own == graph}
    diagnostics = [
        replace(reasons[each.spot.operator], spot=each.spot)
        if each.cause == NO_REWRITE.cause and each.spot.operator in reasons
        else each
        for each in result.fixed.diagnostics
    ]
    return result._replace(fixed=replace(result.fixed, diagnostics=diagnostics))
