"""`nntypes check`."""

import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from nntypes._plumbing.wording import near_miss, quote, series
from nntypes.cli import FAILURE, FINDING, OK
from nntypes.cli.check_output import Located, Outcome, report
from nntypes.cli.files import InputFile, title_of
from nntypes.cli.terminal import progress
from nntypes.converters.formats import Format, identify
from nntypes.errors import Diagnostic, FormatError
from nntypes.hal.base import ModelBase
from nntypes.hal.json.form_errors import RULE_NAME as MALFORMED
from nntypes.hal.json.reading import kind_of
from nntypes.hal.versions import HalVersion
from nntypes.validation.model import analyze
from nntypes.validation.report import Findings

_SUFFIXES = (".json", ".tflite", ".ptl", ".pt")
_FILES_WORTH_A_BAR = 10


def execute(options: Namespace) -> int:
    """Check each file, and go on past those that can't be read."""
    ignored = _ignored_rules(options.ignore)
    request = None
    if options.request is not None:
        request = InputFile.read(options.request, options.allow_outside_paths)
    paths = dict(_model_paths(options.paths))
    outcomes, skipped = [], 0
    with progress("Checking", len(paths), wanted=len(paths) >= _FILES_WORTH_A_BAR) as advance:
        for path, was_named in paths.items():
            if outcome := _check(path, was_named, request, ignored, options):
                outcomes.append(outcome)
            else:
                skipped += 1
            advance()
    if not outcomes:
        raise FormatError(f"there is no model in {series(map(title_of, options.paths))}")
    report(outcomes, skipped, options.format, options.max_diagnostics)
    if not all(outcome.readable for outcome in outcomes):
        return FAILURE
    return OK if all(outcome.ok for outcome in outcomes) else FINDING


def _ignored_rules(options: Sequence[str]) -> set[str]:
    names = {name.strip() for option in options for name in option.split(",")} - {""}
    if names:
        from nntypes.reports.rule_index import RULES

        warnings = [name for name, rule in RULES.items() if rule.severity == "warning"]
        for name in sorted(names.difference(warnings)):
            kind = "an error" if name in RULES else "no rule"
            hint = "" if name in RULES else near_miss(name, warnings)
            hint = hint or f"; --ignore takes {series(warnings)}"
            raise FormatError(f"{quote(name)} is {kind}{hint}")
    return names


def _model_paths(paths: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Each file to check, and whether it was named, as opposed to found in a folder."""

    def unreadable(error: OSError) -> None:
        raise FormatError(f"can't read {title_of(str(error.filename))}: {error.strerror}")

    for path in paths:
        if path == "-" or not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir can raise)
            yield path, True
            continue
        for folder, folders, names in os.walk(path, onerror=unreadable):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for name in sorted(names):
                found = os.path.join(folder, name)  # noqa: PTH118 (keeps the user's spelling)
                is_wanted = name.lower().endswith(_SUFFIXES) and not name.startswith(".")
                if is_wanted and not Path(found).is_fifo():
                    yield found, found in paths


def _check(
    path: str, was_named: bool, request: InputFile | None, ignored: set[str], options: Namespace
) -> Outcome | None:
    """One file's outcome, or None for JSON that was found in a folder and is no model."""
    file = None
    try:
        file = InputFile.read(path, options.allow_outside_paths)
        opened = file.open()
    except FormatError as error:
        if file and not was_named and kind_of(file.data) is not ModelBase:
            return None
        return Outcome(path, _unreadable(path, file, error), readable=False)
    if not isinstance(opened, ModelBase) and (refusals := opened.refusals()):
        advice = "`nntypes compat` reports on the rest"
        return Outcome(path, Located.all(path, None, refusals), advice)

    model = opened if isinstance(opened, ModelBase) else opened.as_model()
    findings = analyze(model, shapes=options.shapes).findings
    diagnostics = findings.diagnostics(f"the model claims {model.hal_version}")
    text = file.data if identify(file.data) is Format.JSON else None
    found = Located.all(path, text, [d for d in diagnostics if d.rule not in ignored])
    remark = _remark(model.hal_version, findings)
    if request:
        from nntypes.validation.request import validate_request

        try:
            loaded = request.request()
        except FormatError as error:
            return Outcome(path, found + _unreadable(request.name, request, error), readable=False)
        if findings.faults or findings.needs:
            return Outcome(path, found, remark)
        diagnostics = validate_request(loaded, model).diagnostics
        found += Located.all(
            request.name, request.data, [d for d in diagnostics if d.rule not in ignored]
        )
        remark = f"checked with the request {request.title}"
    return Outcome(path, found, remark)


def _unreadable(path: str, file: InputFile | None, error: FormatError) -> list[Located]:
    if error.diagnostics:
        return Located.all(path, file.data if file else None, error.diagnostics)
    diagnostic = Diagnostic(MALFORMED, "error", "", error.reason)
    if file and error.line:
        return [Located.at(path, file.data, diagnostic, error.line, error.column or 1)]
    return [Located(path, diagnostic)]


def _remark(claim: HalVersion, findings: Findings) -> str:
    """Which version the contents need, and what to do if that is not the one claimed."""
    if findings.faults:
        return ""
    needed = findings.version
    if needed > claim:
        return (
            f"it needs {needed.label}. Run `nntypes convert --to {needed}`, or keep its version "
            f"with `nntypes convert --to {claim} --lower`"
        )
    if needed is claim or claim is HalVersion.CANONICAL:
        return f"it needs {needed.label}"
    return f"it claims {claim.label}, and needs only {needed.label}"
