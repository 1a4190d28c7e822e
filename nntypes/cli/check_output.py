"""The four formats in which `check` reports."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nntypes import __version__
from nntypes._plumbing.wording import count, printable, series
from nntypes.cli.files import title_of
from nntypes.cli.terminal import Line, print_lines
from nntypes.errors import Diagnostic, Severity
from nntypes.hal.json.positions import locate
from nntypes.hal.json.text import to_utf8

_BEFORE, _WIDTH = 60, 120
_MOST_SKIPPED = 10
_MOST_SARIF_RESULTS = 25_000
"""GitHub refuses an upload that has more in one run."""
_STYLES: dict[Severity, str] = {"error": "bold red", "warning": "bold yellow"}


class Located(NamedTuple):
    """A diagnostic in a file. In JSON it has a line, a column, and an excerpt around its value."""

    file: str
    diagnostic: Diagnostic
    line: int | None = None
    column: int | None = None
    excerpt: tuple[str, str, str] = ("", "", "")
    """The text before the value, of the value, and after it, cut to one line of a screen."""

    @classmethod
    def all(cls, file: str, data: bytes | None, found: Sequence[Diagnostic]) -> list["Located"]:
        """Diagnostics placed by their paths in a file's JSON, if it is JSON."""
        if data is None or not found:
            return [cls(file, diagnostic) for diagnostic in found]
        text = to_utf8(data).decode()
        positions = locate(text, {diagnostic.path for diagnostic in found})
        located = []
        for diagnostic in found:
            line, column, start, end = positions[diagnostic.path]
            located.append(cls(file, diagnostic, line, column, _excerpt(text, column, start, end)))
        return sorted(located, key=lambda item: (item.line, item.column))

    @classmethod
    def at(cls, file: str, data: bytes, found: Diagnostic, line: int, column: int) -> "Located":
        """A diagnostic whose place is known, in text that may not be JSON."""
        text = to_utf8(data).decode(errors="replace").split("\n", line - 1)[-1]
        return cls(file, found, line, column, _excerpt(text, column, column - 1, column))


def _excerpt(text: str, column: int, start: int, end: int) -> tuple[str, str, str]:
    shown = min(column - 1, _BEFORE)
    before = ("..." if shown < column - 1 else "") + text[start - shown : start]
    rest, *more = text[start : start + _WIDTH - shown + 1].split("\n", 1)
    is_cut = not more and len(rest) > _WIDTH - shown
    rest = rest.rstrip("\r")
    return before, rest[: end - start], rest[end - start :] + "..." * is_cut


class Outcome(NamedTuple):
    """What was found in one model file, with a remark on the file as a whole."""

    file: str
    found: list[Located]
    remark: str = ""
    readable: bool = True
    is_for_target: bool = False
    """Whether the remark is the verdict for a target."""

    @property
    def ok(self) -> bool:
        """Whether there is no error."""
        return all(item.diagnostic.severity != "error" for item in self.found)


def report(outcomes: Sequence[Outcome], skipped: int, format: str, limit: int) -> None:
    """Print the outcomes in one of the formats."""
    if format == "text":
        for outcome in outcomes:
            print_lines(_text(outcome, limit), to_stderr=not outcome.readable)
        if len(outcomes) + skipped > 1:
            print_lines([[_totals(outcomes, skipped)]])
    elif format == "github":
        print_lines([_annotation(item)] for outcome in outcomes for item in outcome.found)
    elif format == "sarif":
        found = [item for outcome in outcomes for item in outcome.found]
        kept, notes = _most_severe(found, _MOST_SARIF_RESULTS), []
        if len(kept) < len(found):
            notes.append(
                f"Only {len(kept):,} of {len(found):,} results are listed, errors first, as GitHub "
                "takes no more. --format json lists them all."
            )
        print_lines(([f"nntypes: {note}"] for note in notes), to_stderr=True)
        print_lines([[json.dumps(_sarif(kept, notes), indent=2)]])
    else:
        print_lines([[json.dumps(list(map(_record, outcomes)), indent=2)]])


def report_skipped(skipped: Mapping[str, str], *, to_stderr: bool) -> None:
    """Say what a search of folders passed over, with the reason for each."""
    by_reason: dict[str, list[str]] = {}
    for path, reason in skipped.items():
        by_reason.setdefault(reason, []).append(title_of(path))
    for reason, titles in by_reason.items():
        if len(titles) > _MOST_SKIPPED:
            titles[_MOST_SKIPPED:] = [f"{len(titles) - _MOST_SKIPPED:,} more"]
        print_lines([[f"Skipped {series(titles, 'and')}: {reason}."]], to_stderr=to_stderr)


def _most_severe(found: list[Located], limit: int) -> list[Located]:
    """All the findings; or if a limit above 0 is passed, that many, with the errors first."""
    if 0 < limit < len(found):
        return sorted(found, key=lambda item: item.diagnostic.severity != "error")[:limit]
    return found


def _text(outcome: Outcome, limit: int) -> Iterator[Line]:
    shown = _most_severe(outcome.found, limit)
    for file, found, line, column, excerpt in shown:
        style = _STYLES[found.severity]
        place = title_of(file) + (f":{line}:{column}" if line else "")
        path = f"{found.path}: " if found.path else ""
        label = ("warning: " * (found.severity == "warning"), style)
        yield [(place, "bold"), f": {path}", label, found.message, " ", (f"[{found.rule}]", style)]
        if line and any(excerpt):
            before, value, after = (printable(part.replace("\t", " ")) for part in excerpt)
            yield [(f"{line:5} | ", "dim"), before, (value, style), after]
            yield [
                (f"{'':{len(f'{line:5}')}} | ", "dim"),
                " " * len(before),
                ("^" * max(len(value), 1), style),
            ]
    if hidden := len(outcome.found) - len(shown):
        rules = Counter(item.diagnostic.rule for item in outcome.found).most_common()
        tally = ", ".join(f"{number:,} {rule}" for rule, number in rules)
        yield [f"... and {hidden:,} more, which --max-diagnostics 0 shows. In all: {tally}."]
    if outcome.readable:
        severities = Counter(item.diagnostic.severity for item in outcome.found)
        words = ["ok"] * outcome.ok + [count(severities[s], s) for s in _STYLES if severities[s]]
        verdict = (", ".join(words), "green" if outcome.ok else _STYLES["error"])
        remark = f"; {outcome.remark}" if outcome.remark else ""
        yield [(title_of(outcome.file), "bold"), ": ", verdict, remark]


def _totals(outcomes: Sequence[Outcome], skipped: int) -> str:
    kinds = Counter(
        "ok" if each.ok else "with errors" if each.readable else "unreadable" for each in outcomes
    )
    tally = ", ".join(f"{number:,} {kind}" for kind, number in kinds.items())
    others = f" Skipped {count(skipped, 'JSON file')} of other kinds." if skipped else ""
    return f"Checked {count(len(outcomes), 'file')}{f': {tally}' * bool(tally)}.{others}"


def _record(outcome: Outcome) -> dict[str, object]:
    diagnostics = [
        {
            **{
                key: getattr(item.diagnostic, key)
                for key in ("rule", "severity", "path", "message")
            },
            "file": item.file,
            "line": item.line,
            "column": item.column,
        }
        for item in outcome.found
    ]
    verdict = {"summary": outcome.remark} if outcome.is_for_target else {}
    return {"file": outcome.file, "ok": outcome.ok, **verdict, "diagnostics": diagnostics}


def _sentence(found: Diagnostic) -> str:
    return f"{found.path}: {found.message}" if found.path else found.message


def _annotation(item: Located) -> str:
    """A GitHub Actions workflow command, escaped so that no text can start another."""

    def escape(text: object, special: str = "%\r\n") -> str:
        return str(text).translate({ord(c): f"%{ord(c):02X}" for c in special})

    found = item.diagnostic
    fields = {"file": item.file, "line": item.line, "col": item.column, "title": found.rule}
    in_field = "%\r\n:,"
    listed = ",".join(f"{key}={escape(value, in_field)}" for key, value in fields.items() if value)
    return f"::{found.severity} {listed}::{escape(_sentence(found))}"


def _sarif(found: Sequence[Located], notes: Sequence[str]) -> dict[str, object]:
    from urllib.parse import quote_from_bytes

    from nntypes.reports.rule_index import RULES

    def result(item: Located) -> dict[str, object]:
        path = Path(item.file)
        relative = quote_from_bytes(path.as_posix().encode(errors="surrogateescape"))
        # GitHub wants a region even in a binary file, which gets its first character.
        line, column = item.line or 1, item.column or 1
        place = {
            "artifactLocation": {"uri": path.as_uri() if path.is_absolute() else relative},
            "region": {
                "startLine": line,
                "startColumn": column,
                "endLine": line,
                "endColumn": column + max(len(item.excerpt[1]), 1),
            },
        }
        return {
            "ruleId": item.diagnostic.rule,
            "level": item.diagnostic.severity,
            "message": {"text": _sentence(item.diagnostic)},
            "locations": [{"physicalLocation": place}],
        }

    rules = [
        {
            "id": rule.id,
            "shortDescription": {"text": rule.id.replace("-", " ").capitalize()},
            "fullDescription": {"text": rule.summary},
            "help": {"text": rule.summary, "markdown": rule.summary},
            "defaultConfiguration": {"level": rule.consequence.severity},
        }
        for rule in RULES.values()
    ]
    notifications = [{"level": "warning", "message": {"text": note}} for note in notes]
    run = {
        "tool": {"driver": {"name": "nntypes", "version": __version__, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "results": list(map(result, found)),
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return {"$schema": schema, "version": "2.1.0", "runs": [run]}
