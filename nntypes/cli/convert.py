"""`nntypes convert`."""

from argparse import Namespace
from collections.abc import Iterator

from nntypes._plumbing.progress import stage
from nntypes._plumbing.suffixes import OutputFormat
from nntypes._plumbing.wording import by_name, series
from nntypes.cli import FINDING, OK
from nntypes.cli.convert_output import pool_files_of, write_model, write_parts
from nntypes.cli.files import InputFile, given_runs, is_stdout, pool_files_blamed
from nntypes.cli.overwriting import model_format
from nntypes.cli.progress_display import PATIENCE, progress_shown
from nntypes.cli.terminal import Line, print_lines
from nntypes.cli.ways_down import ways_down
from nntypes.converters.conversion import convert, unchecked_convert
from nntypes.errors import ConversionError, FormatError
from nntypes.hal.base import ModelBase
from nntypes.hal.catalog import code_name
from nntypes.hal.versions import HalVersion


@progress_shown(PATIENCE)
def execute(options: Namespace) -> int:
    """Convert, lower or export one model, and write it only if all went well."""
    format = model_format(options)
    assert format is not None
    if misuse := next(_misuses(options, format), None):
        raise FormatError(misuse)
    with InputFile.model_in(options).blamed() as file:
        subject = file.open() if options.parts else file.model()
    if options.parts:
        return write_parts(subject, format, options)
    assert isinstance(subject, ModelBase)
    model = subject
    if options.simplify:
        from nntypes.builder.simplify import simplify

        model = simplify(model)
    account: list[Line] = []
    result: ModelBase | None = model
    if options.lower:
        with pool_files_blamed(model.pools):
            result = _lower(model, options, account)
    elif options.to:
        try:
            with stage("Converting"):
                result = (unchecked_convert if options.unchecked else convert)(model, options.to)
        except ConversionError as error:
            lines = [f"nntypes: {error}", *ways_down(model, file, options, error)]
            print_lines(([line] for line in lines), to_stderr=True)
            return FINDING

    if result is None:
        account.append([("Nothing was written.", "bold red")])
    else:
        with pool_files_blamed(model.pools):
            account += write_model(result, format, options, pool_files_of(model))
    print_lines(account, to_stderr=is_stdout(options.output))
    return FINDING if result is None else OK


def _misuses(options: Namespace, format: OutputFormat) -> Iterator[str]:
    is_rewritten = options.lower or options.parts
    if options.to is None and (is_rewritten or options.unchecked or format is OutputFormat.JSON):
        yield "name the version with --to; only a plain export to .tflite or C needs none"
    if not isinstance(options.to, HalVersion | None) and not is_rewritten:
        yield "a driver's profile goes with --lower or --parts"
    if options.parts:
        given = ["output", "verify", "simplify", "unchecked", "weights", "inputs"]
        if strangers := [f"--{name}" for name in given if getattr(options, name)]:
            yield f"--parts does not go with {series(strangers)}"
    if not is_rewritten and (options.verify or options.lossy):
        yield "--verify and --lossy go with --lower"
    if format is not OutputFormat.C and (options.main or options.weights):
        yield "--main and --weights go with an output in C"
    if options.inputs and not (options.verify or options.main):
        yield "--inputs goes with --verify or --main"
    if options.main and len(options.inputs) > 1:
        yield "--main stores one file of --inputs"
    if options.main and options.inputs and options.lower:
        yield "--lower may change the inputs' types, so lower first, and then add --main --inputs"


def _lower(model: ModelBase, options: Namespace, account: list[Line]) -> ModelBase | None:
    from nntypes.lowering.attempt import lower
    from nntypes.lowering.verification import verify

    lowered = lower(model, options.to, lossy=options.lossy)
    changes = [*lowered.input_changes, *lowered.output_changes]
    rewrites = []
    for rewrite in lowered.rewrites:
        names = {step: code_name(model.main.operations[step].type) for step in rewrite.operations}
        title = rewrite.name + " (lossy)" * rewrite.lossy
        rewrites.append(f"{title}: {by_name(names, 'operation')}" if names else title)
    for title, items in (("Rewrites:", rewrites), ("Changed types:", changes)):
        if items:
            account += [[(title, "bold")], *([f"  {item}"] for item in items)]
    if not lowered.rewrites:
        account.append(["The model fits as it is, so nothing was rewritten."])
    if lowered.warnings:
        account.append([("No rewrite avoids these faults in the lowered model:", "bold yellow")])
        account += [[f"  {found.path}: {found.message}"] for found in lowered.warnings]
    if options.verify:
        verification = verify(
            model,
            lowered,
            seed=options.seed or 0,
            inputs=given_runs(options.inputs, model.main.input_names),
        )
        verdict, *differences = str(verification).splitlines()
        style = "green" if verification.ok else "bold red"
        account += [[(f"{verdict.capitalize()}:", style)], *([line] for line in differences)]
        if not verification.ok:
            return None
    return lowered.model
