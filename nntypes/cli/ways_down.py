"""The commands that get a model to a version that `convert` found too old for it."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress

from nntypes.cli import suggestions
from nntypes.cli.files import InputFile
from nntypes.cli.terminal import Line, plain
from nntypes.errors import ConversionError, Error
from nntypes.formats.detection import Format, identify
from nntypes.formats.model_file import ModelFile
from nntypes.hal.base import ModelBase
from nntypes.validation.report import NEEDS_NEWER_VERSION


def ways_down(
    model: ModelBase, file: InputFile, options: Namespace, error: ConversionError
) -> Iterator[str]:
    """Lines of advice. `--lower` is offered only once it is known to work."""
    if {found.rule for found in error.diagnostics} != {NEEDS_NEWER_VERSION.id}:
        return

    def command(name: str, *flags: str, output: str | None = None) -> str:
        return suggestions.command(name, file.name, options, *flags, output=output or "")

    rest = [*["--simplify"] * options.simplify, *["--main"] * options.main]
    rest += ["--format", options.format] if options.format else []
    if _can_lower(model, options, lossy=False):
        lower = command("convert", "--to", options.to, "--lower", *rest, output=options.output)
        yield f"To rewrite what it lacks: {lower}"
    elif _can_lower(model, options, lossy=True):
        flags = ["--to", options.to, "--lower", "--lossy", *rest]
        lower = command("convert", *flags, output=options.output)
        yield f"To rewrite what it lacks, at a cost in accuracy: {lower}"
    else:
        show = command("show", "--target", options.to)
        yield f"--lower can't rewrite all of it. To see which parts fit: {show}"
    if identify(file.data) in (Format.TFLITE, Format.ONNX):
        yield from map(plain, _for_an_app(file.reading(), options))


def _for_an_app(reading: ModelFile, options: Namespace) -> list[Line]:
    from nntypes.cli.fix_offer import fix_offer
    from nntypes.reports.gate import check_target

    if reading.tflite and check_target(reading, options.to):
        return [
            ["An app needs no conversion: TFLite's delegate takes this file whole there as it is."]
        ]
    return [
        ["An app would ship a .tflite file."],
        *fix_offer(reading, options.to, options.to, options),
    ]


def _can_lower(model: ModelBase, options: Namespace, lossy: bool) -> bool:
    from nntypes.lowering.attempt import lower

    with suppress(Error):
        lower(model, options.to, lossy=lossy)
        return True
    return False
