"""`nntypes compat`, and its text on what a file's backend does. `compat_nnapi` has the rest."""

import math
from argparse import Namespace
from collections.abc import Iterator
from itertools import takewhile

from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.wording import quote, series
from nntypes.backends.delegation import Delegation
from nntypes.cli import FINDING, OK, suggestions
from nntypes.cli.compat_nnapi import NAME_A_TARGET, NnapiText, release_name
from nntypes.cli.files import InputFile, title_of
from nntypes.cli.terminal import Line, aligned, heading, print_json, print_lines, truncated, wrapped
from nntypes.errors import Consequence
from nntypes.formats.model_file import ModelFile
from nntypes.reports.causes import CauseKind
from nntypes.reports.compatibility import Compatibility, compatibility
from nntypes.reports.compatibility_json import compatibility_record
from nntypes.reports.delegate_report import (
    DelegateCause,
    describe_graph,
    describe_outcome,
    describe_releases,
    describe_target,
    describe_work,
    entry_points,
    passes,
    release_table,
    worst_of,
)

_SCREEN = 40

_CONSEQUENCES = {
    Consequence.ERROR: ("Stops the delegate", "bold red"),
    Consequence.FAULT: ("Fails in NNAPI", "bold red"),
    Consequence.WRONG: ("May give wrong results", "bold yellow"),
    Consequence.REFUSED: ("Left to the CPU", "bold"),
    Consequence.DROPPED: ("Left to the CPU", "bold"),
}
_MOST_NAMED = 2


@collector_paused()
def execute(options: Namespace) -> int:
    """Report on one model."""
    with InputFile.model_in(options).named_in_errors() as file:
        model_file = file.model_file()
        result = compatibility(model_file, options.target, lossy=options.lossy)
    if options.format == "json":
        print_json(compatibility_record(result))
    else:
        text = (_DelegateText if result.delegate else NnapiText)(result, model_file, options)
        print_lines(text.lines(math.inf if options.verbose else _SCREEN))
    return OK if result.fits else FINDING


class _DelegateText:
    """The text on a file that has a backend: what phones do with it, and then what NNAPI could."""

    def __init__(self, result: Compatibility, file: ModelFile, options: Namespace) -> None:
        assert result.delegate
        self._result, self._report, self._options = result, result.delegate, options
        self._file = file
        self._graphs = {
            release: entry_points(outcome, options.signature)
            for release, outcome in self._report.releases.items()
        }

    def lines(self, room: float) -> list[Line]:
        """The answer, the table of releases, and as many causes as there is room for."""
        tables = self._tables()
        start = [*self._answer(), *truncated(room / 2, tables, len(tables), "table")]
        answers = self._result.signatures or {"": self._result}
        expressible = [self._expressible(key, answer) for key, answer in answers.items()]
        end = [
            *self._offer(),
            *heading("What NNAPI could express, for an app that builds the model itself"),
            *truncated(room / 5, expressible, len(expressible), "signature"),
            *self._exit_note(),
            [],
            *wrapped(self._caveat(), "", "dim"),
        ]
        return [*start, *self._causes(room - len(start) - len(end)), *end]

    def _caveat(self) -> str:
        return (
            f"This follows the delegate of {self._report.follows} with its default options; an app "
            f"with an older {self._result.format} should upgrade first. A phone's driver may "
            "accept less."
        )

    def _answer(self) -> Iterator[Line]:
        title, target = (title_of(self._options.model), "bold"), self._report.target
        if target:
            graphs = entry_points(target, self._options.signature)
            worst = worst_of(graphs)
            style = "bold green" if worst.whole else "bold red"
            is_alone = len(graphs) == 1 or worst.whole or worst.error or worst.faults
            verdict = ("" if is_alone else f"{describe_graph(worst)}: ") + describe_outcome(worst)
            yield [title, f" on {describe_target(self._options.target)}: ", (verdict, style), "."]
            return
        whole = [release for release, graphs in self._graphs.items() if passes(graphs)]
        newest = list(takewhile(whole.__contains__, reversed(self._graphs)))
        if not whole:
            yield [title, " goes to NNAPI whole on ", ("no Android release", "bold red"), "."]
        else:
            is_tail = len(newest) == len(whole)
            words = f"Android {whole[0].android} and later" if is_tail else describe_releases(whole)
            yield [title, " goes to NNAPI whole on ", (words, "bold green"), "."]

    def _tables(self) -> list[list[Line]]:
        """One for each entry point, and for a verbose report each loop's and branch's graph too."""
        first = next(iter(self._report.releases.values()))
        shown = entry_points(first, self._options.signature)
        if self._options.verbose and self._options.signature is None:
            shown += [graph for graph in first.subgraphs.values() if not graph.signatures]
        return [self._table(graph, is_alone=len(shown) == 1) for graph in shown]

    def _table(self, graph: Delegation, is_alone: bool) -> list[Line]:
        def of(outcome: Delegation) -> Delegation:
            return outcome.subgraphs.get(graph.subgraph, outcome)

        profile, target = self._result.profile, self._report.target
        column = {release: of(outcome) for release, outcome in self._report.releases.items()}
        rows = release_table(column, target=None if profile else self._result.target)
        if profile and target:
            rows.append([f"{describe_target(profile)} (target)", describe_outcome(of(target))])
        subject = "it" if is_alone else describe_graph(graph)
        title = f"What {self._report.backend} does with {subject}"
        lines = [*heading(title), *([f"  {line}"] for line in aligned(rows))]
        split = next(
            (each for each in reversed(column.values()) if each.partitions and each.refusals), None
        )
        if dequantizing := split and sum(
            each.chief.consequence is Consequence.NOTE for each in split.refusals.values()
        ):
            note = (
                f"Of those on the CPU, {dequantizing:,} only widen float16 weights, at little cost."
            )
            lines += wrapped(note, "  ", "dim")
        return lines

    def _causes(self, room: float) -> list[Line]:
        causes = self._report.causes
        shown = [cause for cause in causes if cause.is_chief or self._options.verbose]
        if not shown:
            return []
        where = f" on {describe_target(self._options.target)}" if self._report.target else ""
        blocks = truncated(room - 2, map(self._cause, shown), len(causes), "cause")
        return [*heading(f"Why{where}, the costliest first"), *blocks]

    def _cause(self, cause: DelegateCause) -> list[Line]:
        consequence, style = _CONSEQUENCES[cause.consequence]
        where = "" if self._report.target else f" on {describe_releases(cause.releases)}"
        has_work = cause.multiply_add_share and cause.consequence is not Consequence.ERROR
        work = f": {describe_work(cause.multiply_add_share)}" if has_work else ""
        example = "For example, " * (len(cause.operators) > 1)
        return [
            *wrapped(f"{consequence}{where}: {cause.summary}", "  ", style),
            *wrapped(f"In {cause.place}{work}"),
            *(wrapped(f"{example}{cause.detail}") if cause.detail else ()),
            *wrapped(f"Way out: {cause.advice}"),
        ]

    def _offer(self) -> list[Line]:
        """What `fix` would make of the file, and its command if that is a gain."""
        options, target = self._options, self._report.target
        if not target:
            is_whole = all(map(passes, self._graphs.values()))
            return [] if is_whole else [[], [NAME_A_TARGET]]
        if passes(entry_points(target, options.signature)):
            return []
        spelling = suggestions.target_as_given(options)
        return [[], *suggestions.fix_offer(self._file, options.target, spelling, options)]

    def _expressible(self, key: str, result: Compatibility) -> list[Line]:
        options, lead = self._options, ""
        if self._result.signatures:
            lead = f"Signature {quote(key)}: " if key else "The first graph: "
            is_first = key == next(iter(self._result.signatures))
            shapes = options.input_shapes if is_first else None
            options = Namespace(
                **vars(options) | {"signature": key or None, "input_shapes": shapes}
            )
        text, required = NnapiText(result, self._file, options), result.required_version
        if required:
            words = f"All of it, from {release_name(required)}."
        else:
            refusals = [cause for cause in result.causes if cause.version is None]
            causes = [cause.summary for cause in refusals]
            named = series(causes[:_MOST_NAMED] + ["more"] * (len(causes) > _MOST_NAMED), "and")
            words = f"{text.describe_refusals()} In the way: {named}."
            words += f" {refusals[0].advice}" if len(refusals) == 1 else ""
        lowering = text.lowering()
        lines = wrapped(lead + words + (f" Lowered, for {lowering[0]}:" if lowering else ""), "  ")
        lines += [[f"    {lowering[1]}"]] if lowering else []
        if options.verbose:
            return lines + text.reasons(float("inf"))
        for warning in [c for c in result.warnings if c.kind is CauseKind.DIFFERS][:1]:
            lines += wrapped(f"Its results could differ: {warning.summary}.", "  ")
        return lines

    def _exit_note(self) -> list[Line]:
        """A word on the exit status, where the delegate's answer would suggest the other one."""
        target = self._report.target
        if not target or self._result.fits == passes(entry_points(target, self._options.signature)):
            return []
        return wrapped(
            "The exit status follows this part. That of check follows the delegate.", "  "
        )
