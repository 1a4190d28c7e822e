"""`nntypes check`."""

import math
from argparse import Namespace
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.progress import stage
from nntypes._plumbing.wording import near_miss, quote, series
from nntypes.cli import FAILURE, FINDING, OK, suggestions
from nntypes.cli.check_output import Located, Outcome, report, report_skipped
from nntypes.cli.files import InputFile, title_of
from nntypes.cli.model_search import search
from nntypes.cli.progress_display import progress_shown
from nntypes.errors import ConversionError, Diagnostic, FormatError, Rule
from nntypes.formats.detection import Format, identify
from nntypes.formats.model_file import ModelFile
from nntypes.formats.onnx import INSTALL_COMMAND, MissingExtra, require_extra
from nntypes.hal.base import ModelBase
from nntypes.hal.json.reading import kind_of
from nntypes.hal.versions import HalVersion
from nntypes.rules import MALFORMED
from nntypes.validation import aidl
from nntypes.validation.model import analyze

_FILES_WORTH_A_BAR = 10


class _Judged(NamedTuple):
    diagnostics: list[Diagnostic]
    remark: str


def execute(options: Namespace) -> int:
    """Check each file, and go on past those that can't be read."""
    if options.min_share is not None and not options.target:
        raise FormatError("--min-share goes with --target")
    ignored = _ignored_rules(options.ignore)
    request = None
    if options.request is not None:
        request = InputFile.read(options.request, options.allow_outside_paths)
    paths, skipped = search(options.paths)
    outcomes, other_json = [], 0
    patience = 0 if len(paths) >= _FILES_WORTH_A_BAR else math.inf
    with progress_shown(patience), stage("Checking", len(paths)) as checking:
        for path, was_named in paths.items():
            file, may_skip = None, options.only_models or not was_named
            try:
                if may_skip and path.lower().endswith(".onnx"):
                    require_extra()  # Without it, even a Git LFS pointer of that name is skipped.
                file = InputFile.model_in(options, path)
                outcomes.append(_check(file, request, ignored, options))
            except (FormatError, ConversionError) as error:
                if may_skip and isinstance(error, MissingExtra):
                    skipped[path] = f"reading ONNX takes an extra, which `{INSTALL_COMMAND}` adds"
                elif may_skip and file and kind_of(file.text) is not ModelBase:
                    other_json += 1
                else:
                    outcomes.append(Outcome(path, _unreadable(path, file, error), readable=False))
            checking.done += 1
    report_skipped(skipped, to_stderr=options.format != "text" or not outcomes)
    if not (outcomes or options.only_models):
        raise FormatError(f"there is no model in {series(map(title_of, options.paths))}")
    report(outcomes, other_json, options.format, options.max_diagnostics)
    if not all(outcome.readable for outcome in outcomes):
        return FAILURE
    return OK if all(outcome.ok for outcome in outcomes) else FINDING


def _ignored_rules(options: Sequence[str]) -> set[str]:
    names = {name.strip() for option in options for name in option.split(",")} - {""}
    if names:
        from nntypes.reports.rule_index import RULES

        warnings = [name for name, rule in RULES.items() if rule.consequence.severity == "warning"]
        for name in sorted(names.difference(warnings)):
            kind = "an error" if name in RULES else "no rule"
            hint = "" if name in RULES else near_miss(name, warnings)
            hint = hint or f"; --ignore takes {series(warnings)}"
            raise FormatError(f"{quote(name)} is {kind}{hint}")
    return names


@collector_paused()
def _check(
    file: InputFile, request: InputFile | None, ignored: set[str], options: Namespace
) -> Outcome:
    """One file's outcome. Raises if the file can't be read, or not with the options given."""

    def located(name: str, text: bytes | None, found: Iterable[Diagnostic]) -> list[Located]:
        return Located.all(name, text, [each for each in found if each.rule not in ignored])

    reading = file.reading()
    judged = (_for_target if options.target else _for_claim)(file, reading, options)
    is_json = identify(file.data) is Format.JSON
    found = located(file.name, file.text if is_json else None, judged.diagnostics)
    outcome = Outcome(file.name, found, judged.remark, is_for_target=bool(options.target))
    if request is None:
        return outcome
    from nntypes.validation.request import validate_request

    try:
        loaded = request.request()
    except FormatError as error:
        return Outcome(file.name, found + _unreadable(request.name, request, error), readable=False)
    if not outcome.ok:
        return outcome
    diagnostics = validate_request(loaded, reading.hollow_model()).diagnostics
    remark = (
        f"{judged.remark}; " * bool(options.target) + f"checked with the request {request.title}"
    )
    found += located(request.name, request.text, diagnostics)
    return outcome._replace(found=found, remark=remark)


def _for_target(file: InputFile, reading: ModelFile, options: Namespace) -> _Judged:
    from nntypes.reports.gate import check_target

    verdict = check_target(
        reading, options.target, min_share=options.min_share, shapes=options.shapes
    )
    return _Judged(verdict.diagnostics, verdict.summary)


def _for_claim(file: InputFile, reading: ModelFile, options: Namespace) -> _Judged:
    """The faults of every signature, for the version that the model claims."""
    found: list[Diagnostic] = []
    needed, is_refused, is_sound = HalVersion.V1_0, False, True
    for each in (reading, *reading.others()):
        diagnostics = [] if isinstance(each.content, ModelBase) else each.content.refusals()
        is_refused |= bool(diagnostics)
        if not diagnostics:
            model = each.hollow_model()
            # An import has inferred each operation's shapes, though not across subgraphs.
            is_inferred = model is not each.content and not model.referenced
            findings = analyze(model, shapes=options.shapes and not is_inferred).findings
            diagnostics = findings.diagnostics(f"the model claims {model.hal_version}")
            needed, is_sound = max(needed, findings.version), is_sound and not findings.faults
        found += diagnostics if each is reading else [_in_signature(d, each) for d in diagnostics]
    if is_refused:
        return _Judged(
            found, f"`{suggestions.command('compat', file.name, options)}` reports on the rest"
        )
    return _Judged(found, _remark(file, model, needed, options) if is_sound else "")


def _in_signature(found: Diagnostic, reading: ModelFile) -> Diagnostic:
    path = ".".join(filter(None, [f"subgraphs[{reading.entry.subgraph}]", found.path]))
    message = f"signature {quote(reading.signature)}: {found.message}"
    return Rule(found.rule, "", consequence=found.consequence).at(path, message)


def _unreadable(
    path: str, file: InputFile | None, error: FormatError | ConversionError
) -> list[Located]:
    if isinstance(error, ConversionError):
        return Located.all(path, None, [MALFORMED.at("", error.message), *error.diagnostics])
    if error.diagnostics:
        return Located.all(path, file.text if file else None, error.diagnostics)
    diagnostic = MALFORMED.at("", error.reason)
    if file and error.line:
        return [Located.at(path, file.text, diagnostic, error.line, error.column or 1)]
    return [Located(path, diagnostic)]


def _remark(file: InputFile, model: ModelBase, needed: HalVersion, options: Namespace) -> str:
    """Which version the contents need, and what to do if that is not the one claimed."""
    claim = model.hal_version
    if needed is claim or claim is HalVersion.CANONICAL:
        return f"it needs {needed.label}"
    if needed < claim:
        return f"it claims {claim.label}, and needs only {needed.label}"
    to = HalVersion.CANONICAL if needed.is_aidl and any(aidl.model_refusals(model)) else needed
    output = suggestions.new_file(file.name, to, ".json")
    convert = suggestions.command(f"convert --to {to}", file.name, options, output=output)
    # Only lowering can tell whether the claim can be kept, and checking JSON does not wait for it.
    compat = suggestions.command("compat", file.name, options)
    return (
        f"it needs {needed.label}. Run `{convert}`, or `{compat}` to see how far it can be lowered"
    )
