"""The files that `nntypes convert` writes: one model, or each part of one."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from nntypes._plumbing.files import Drafts, FilePath
from nntypes._plumbing.suffixes import OutputFormat
from nntypes._plumbing.wording import by_name, count, printable, quote
from nntypes.cli import FINDING, OK
from nntypes.cli.files import given_runs, is_stdout, title_of, write_output
from nntypes.cli.overwriting import keep_inputs
from nntypes.cli.terminal import Line, print_lines
from nntypes.errors import FormatError, WriteError
from nntypes.formats.ndk.options import COptions
from nntypes.formats.saving import default_weights_file, encoded
from nntypes.hal.base import ModelBase

if TYPE_CHECKING:
    from nntypes.ir.source import Source
    from nntypes.lowering.partitioning import Part


def pool_files_of(model: ModelBase) -> list[Path]:
    """The files that a model's weights are read from."""
    files: list[Path] = []
    for pool in model.pools:
        # A path that leads nowhere is reported if its contents are needed.
        with suppress(FormatError):
            files += filter(None, [pool.file()])
    return files


def write_model(
    model: ModelBase, format: OutputFormat, options: Namespace, pool_files: list[Path]
) -> list[Line]:
    """Write a model, and any side file, to `-o` or standard output. Returns an account of that."""
    output = None if is_stdout(options.output) else options.output
    c = _c_options(model, output, options) if format is OutputFormat.C else COptions()
    if output:
        keep_inputs(output, pool_files)
    if c.weights_file:
        keep_inputs(c.weights_file, [options.model, *options.inputs, *pool_files])
        if output and Path(output).resolve() == Path(c.weights_file).resolve():
            raise WriteError(f"the source and the weights can't both go in {title_of(output)}")
    with Drafts() as drafts:
        contents = encoded(model, format, output, c, drafts)
        side_files = drafts.paths or filter(None, [c.weights_file])
        if output:
            drafts.add(output, contents)
        else:
            write_output(None, contents)
    forms = {OutputFormat.JSON: model.hal_version.label, OutputFormat.TFLITE: "TFLite"}
    written = [(output, f" as {forms.get(format, 'C')}.")]
    written += [(str(path), " with its weights.") for path in side_files]
    return [["Wrote ", (title_of(path), "bold"), rest] for path, rest in written if path]


def _c_options(model: ModelBase, output: FilePath | None, options: Namespace) -> COptions:
    from nntypes.runtime.sampling import random_inputs

    weights_file = options.weights or (default_weights_file(model, output) if output else None)
    if not options.main:
        return COptions(weights_file)
    (inputs,) = given_runs(options.inputs, model.main.input_names) or [
        [*random_inputs(model, options.seed or 0)]
    ]
    return COptions(weights_file, True, inputs)


def write_parts(subject: "ModelBase | Source", format: OutputFormat, options: Namespace) -> int:
    """Write each part that fits the target, all or none, and print an account of every part."""
    from nntypes.reports.operator_view import view_of
    from nntypes.reports.parts import partition_view

    view = view_of(subject)
    parts = partition_view(view, options.to, lossy=options.lossy)
    assert view.source is not None
    models = {number: part.model for number, part in enumerate(parts, 1) if part.model}
    paths = {number: Path(options.parts, f"part-{number}.{format}") for number in models}
    inputs = [options.model, *(pool_files_of(subject) if isinstance(subject, ModelBase) else ())]
    with Drafts() as drafts:
        for number, model in models.items():
            drafts.make_folder(options.parts)
            is_c = format is OutputFormat.C
            c = _c_options(model, paths[number], options) if is_c else COptions()
            for path in filter(None, [paths[number], c.weights_file]):
                keep_inputs(path, inputs)
            drafts.add(paths[number], encoded(model, format, paths[number], c, drafts))
    account: list[Line] = []
    for number, part in enumerate(parts, 1):
        place = title_of(str(paths[number])) if number in paths else "elsewhere"
        account += _part_lines(f"{number}. {place}", part, view.source)
    summary = f"Wrote {len(models):,} of {count(len(parts), 'part')}, for {options.to.label}."
    print_lines([*account, [summary if models else "Nothing was written, as no part fits."]])
    return OK if models else FINDING


def _part_lines(title: str, part: "Part", source: "Source") -> Iterator[Line]:
    names = {index: source.operators[index].name for index in part.operations}
    yield [(title, "bold"), f": {by_name(names, 'operator')}"]
    for verb, indexes in ("reads", part.inputs), ("writes", part.outputs):
        named = [(index, source.tensors[index].name) for index in indexes]
        tensors = [f"{index} ({quote(name)})" if name else str(index) for index, name in named]
        yield [f"   {verb} tensor{'s' * (len(tensors) != 1)} {', '.join(tensors) or 'none'}"]
    for reason in dict.fromkeys(part.reasons.values()):
        yield [f"   {printable(reason)}"]
