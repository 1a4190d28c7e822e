"""`nntypes convert`."""

from argparse import Namespace

from nntypes._plumbing.wording import by_name
from nntypes.cli import FINDING, OK
from nntypes.cli.files import InputFile, is_stdout, pool_files_blamed, title_of, write_output
from nntypes.cli.terminal import Line, print_lines
from nntypes.converters.versions.conversion import convert, unchecked_convert
from nntypes.errors import FormatError
from nntypes.hal.base import ModelBase
from nntypes.hal.catalog import code_name
from nntypes.hal.json.writing import dump, dumps


def execute(options: Namespace) -> int:
    """Convert or lower one model, and write it only if all went well."""
    if not options.lower and (options.verify or options.lossy):
        raise FormatError("--verify and --lossy go with --lower")
    with InputFile.read(options.model, options.allow_outside_paths).blamed() as file:
        model = file.model()
    if options.simplify:
        from nntypes.builder.simplify import simplify

        model = simplify(model)
    account: list[Line] = []
    if options.lower:
        with pool_files_blamed(model.pools):
            result = _lower(model, options, account)
    else:
        result = (unchecked_convert if options.unchecked else convert)(model, options.to)

    if result is None:
        account.append([("Nothing was written.", "bold red")])
    elif is_stdout(options.output):
        write_output(None, dumps(result).encode())
    else:
        dump(result, options.output)
        account.append(["Wrote ", (title_of(options.output), "bold"), f" as {options.to.label}."])
    print_lines(account, to_stderr=is_stdout(options.output))
    return FINDING if result is None else OK


def _lower(model: ModelBase, options: Namespace, account: list[Line]) -> ModelBase | None:
    from nntypes.converters.lowering import lower, verify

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
        verification = verify(model, lowered, seed=options.seed or 0)
        verdict, *differences = str(verification).splitlines()
        style = "green" if verification.ok else "bold red"
        account += [[(f"{verdict.capitalize()}:", style)], *([line] for line in differences)]
        if not verification.ok:
            return None
    return lowered.model
