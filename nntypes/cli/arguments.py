"""Every command's arguments and help. Nothing here imports the code that runs a command."""

import argparse
import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from nntypes import __version__
from nntypes._plumbing.files import OutputFormat
from nntypes.errors import FormatError
from nntypes.hal.versions import HalVersion

_Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

_MODEL_HELP = "a .tflite, .onnx, .ptl, .pt or JSON file, or - for standard input"
_SPELLINGS = "1.2, aidl-2, fl3, api-29 or android-10"
_TARGETS = f"such as {_SPELLINGS}, or a driver's profile"

_SHAPE = re.compile(
    r"(?:(.+)=)?\s*[\[(]?\s*([0-9]{1,20}(?:\s*[,x]\s*[0-9]{1,20})*)?[\s,]*[\])]?", re.S
)

_UNITS = {"": 0, "K": 10, "M": 20, "G": 30, "T": 40}


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """A command line's options. Bad usage and --help raise `SystemExit`."""
    root, commands = parsers()
    if arguments and arguments[0] in commands:
        # Only a parser without subcommands takes options between its files.
        start = argparse.Namespace(command=arguments[0])
        return commands[arguments[0]].parse_intermixed_args(arguments[1:], start)
    return root.parse_args(arguments)


def parsers() -> tuple[argparse.ArgumentParser, Mapping[str, argparse.ArgumentParser]]:
    """The parser of the whole command line, and each command's."""
    root = argparse.ArgumentParser(
        prog="nntypes",
        description="Check, fix, convert and run models for Android's NNAPI, without a phone.",
        epilog=(
            "example:\n  nntypes compat model.tflite\n\n"
            "exit status: 0 if all is well, 1 for a finding about the model, and 2 if the\n"
            "command could not do its job."
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    root.add_argument("--version", action="version", version=f"nntypes {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_check(commands)
    _add_compat(commands)
    _add_fix(commands)
    _add_convert(commands)
    _add_run(commands)
    _add_show(commands)
    _add_explain(commands)
    _add_schema(commands)
    return root, commands.choices


def _add_check(commands: _Commands) -> None:
    check = _add_command(
        commands,
        "check",
        "report every fault in models, for the version that each claims or for a target",
        "model.json",
        "models/ --target android-10 --min-share 95",
        "models/ --format github",
        "model.json --request request.json",
    )
    check.add_argument("paths", nargs="+", metavar="PATH", help=f"{_MODEL_HELP}; or a folder")
    check.add_argument(
        "--target",
        action=_ChooseTarget,
        help="fail unless the delegate takes a .tflite file whole there, or another model fits; "
        + _TARGETS,
    )
    check.add_argument(
        "--min-share",
        type=_percentage,
        metavar="PERCENT",
        help="with --target: also pass a .tflite file if so much of its multiply-adds go to NNAPI",
    )
    check.add_argument(
        "--only-models",
        action="store_true",
        help="skip JSON that is no model even where it is named, as it is skipped in a folder",
    )
    check.add_argument("--request", metavar="FILE", help="also check this request against each")
    check.add_argument("--format", choices=["text", "json", "github", "sarif"], default="text")
    check.add_argument(
        "--no-shapes",
        dest="shapes",
        action="store_false",
        help="give Android's bare verdict, without the faults that it only finds at run time",
    )
    check.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="RULE",
        help="switch off a rule that only warns; repeat it, or separate names with commas",
    )
    check.add_argument(
        "--max-diagnostics",
        type=_whole_number,
        default=30,
        metavar="N",
        help="how many to show for each file as text (default 30; 0 shows all)",
    )
    _add_model_options(check)


def _add_compat(commands: _Commands) -> None:
    compat = _add_command(
        commands,
        "compat",
        "say what each Android release does with a model, and what holds it back",
        "model.tflite",
        "model.tflite --target api-29",
    )
    compat.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    compat.add_argument(
        "--target",
        action=_ChooseTarget,
        help=f"report on this one, and exit 1 unless NNAPI can express the model there; {_TARGETS}",
    )
    compat.add_argument("--verbose", action="store_true", help="show all, not just a screenful")
    compat.add_argument("--format", choices=["text", "json"], default="text")
    _add_lossy(compat)
    _add_model_options(compat)


def _add_fix(commands: _Commands) -> None:
    fix = _add_command(
        commands,
        "fix",
        "write a .tflite file that an older phone accelerates, in place of one that it does not",
        "model.tflite --target android-10 -o fixed.tflite",
        "model.onnx --target android-9 --input-shape 0=1,3,224,224 --min-share 95 -o model.tflite",
    )
    fix.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    fix.add_argument("--target", action=_ChooseTarget, required=True, help=_TARGETS)
    fix.add_argument("-o", "--output", required=True, metavar="FILE", help="the new .tflite file")
    fix.add_argument(
        "--min-share",
        type=_percentage,
        metavar="PERCENT",
        help="also exit 0 if the result is not whole, but so much of its multiply-adds go to NNAPI",
    )
    fix.add_argument(
        "--inputs",
        action="append",
        default=[],
        metavar="FILE",
        help="a .npz file of inputs to check the result on, not random ones; once for each run",
    )
    _add_seed(fix)
    _add_lossy(fix)
    fix.add_argument(
        "--tolerance",
        type=_percentage,
        metavar="PERCENT",
        help="with --lossy: how far a result may move, as a share of its range (default: 5)",
    )
    _add_model_options(fix)


def _add_convert(commands: _Commands) -> None:
    convert = _add_command(
        commands,
        "convert",
        "write a model in another version's form, as a .tflite file, or as C",
        "model.tflite --to 1.3 -o model.json",
        "model.json --to api-28 --lower --verify -o old.json",
        "model.json -o model.tflite",
        "model.json --main -o test_case.c",
        "model.tflite --to api-29 --parts parts/",
    )
    convert.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    convert.add_argument(
        "--to",
        action=_ChooseTarget,
        metavar="TARGET",
        help=f"such as {_SPELLINGS}, or a driver's profile; needed for JSON",
    )
    convert.add_argument(
        "--format",
        choices=[format.value for format in OutputFormat],
        help="default: by the output's suffix, or json",
    )
    convert.add_argument(
        "--parts", metavar="FOLDER", help="write each part that the target can hold, lowered"
    )
    convert.add_argument(
        "--inputs",
        action="append",
        default=[],
        metavar="FILE",
        help="a .npz file of inputs, not random ones: for --main, or for each run of --verify",
    )
    convert.add_argument(
        "--main", action="store_true", help="in C: add a program that runs and checks the model"
    )
    convert.add_argument(
        "--weights",
        metavar="FILE",
        help="in C: put the weights in this file (default: OUTPUT.weights if above 1 MiB)",
    )
    mode = convert.add_mutually_exclusive_group()
    mode.add_argument("--lower", action="store_true", help="rewrite what the version lacks")
    mode.add_argument("--unchecked", action="store_true", help="don't validate")
    convert.add_argument(
        "--simplify", action="store_true", help="first drop defaults and dead operands"
    )
    convert.add_argument(
        "--verify",
        action="store_true",
        help="with --lower: run both models, and write nothing if their results differ too much",
    )
    _add_output(convert)
    _add_seed(convert)
    _add_lossy(convert)
    _add_model_options(convert)


def _add_run(commands: _Commands) -> None:
    run = _add_command(
        commands,
        "run",
        "run a model on numpy",
        "model.tflite image.npy -o out.npz",
        "model.json --random --seed 7",
    )
    run.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    run.add_argument(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help="a .npy file for each input ('none' omits one), or a .npz file with in0, in1, ...",
    )
    origin = run.add_mutually_exclusive_group()
    origin.add_argument("--random", action="store_true", help="use seeded random inputs")
    origin.add_argument("--request", metavar="FILE", help="take the inputs from a request's pools")
    run.add_argument(
        "--tensors", action="store_true", help="also save each operand N written, as tN"
    )
    run.add_argument("--loop-timeout", type=float, metavar="SECONDS", help="default 2, at most 15")
    run.add_argument("--memory-limit", type=_amount_of_bytes, metavar="BYTES", help="default 2G")
    run.add_argument(
        "-o", "--output", metavar="FILE", help="save out0, out1, ... in this .npz file"
    )
    _add_seed(run)
    _add_model_options(run)


def _add_show(commands: _Commands) -> None:
    show = _add_command(
        commands,
        "show",
        "list a model, or draw its graph",
        "model.tflite",
        "model.tflite -o graph.svg",
    )
    show.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    show.add_argument(
        "--format",
        choices=["text", "dot", "svg"],
        help="default: by the output's suffix, or text; svg needs Graphviz",
    )
    show.add_argument(
        "--target", action=_ChooseTarget, help=f"show how the model is split there; {_TARGETS}"
    )
    show.add_argument(
        "--no-fold",
        dest="fold",
        action="store_false",
        help="draw every operator, even of a large model",
    )
    _add_output(show)
    _add_lossy(show)
    _add_model_options(show)


def _add_explain(commands: _Commands) -> None:
    explain = _add_command(
        commands,
        "explain",
        "describe an operation, a type, a rule, a version, or an error from a phone's log",
        "CONV_2D",
        "needs-newer-version",
        "api-29",
        "1.2 1.3",
        "ANEURALNETWORKS_BAD_DATA",
    )
    explain.add_argument("topic", nargs="?", metavar="TOPIC", help="without one, list them all")
    explain.add_argument(
        "newer", nargs="?", metavar="NEWER", help="after a version: what changed up to this one"
    )
    explain.add_argument("--format", choices=["text", "json"], default="text")


def _add_schema(commands: _Commands) -> None:
    schema = _add_command(
        commands,
        "schema",
        "print the JSON Schema of a version's documents, or of a driver's profile",
        "1.3 -o nnapi-1.3.schema.json",
        "--kind profile",
    )
    schema.add_argument(
        "version", nargs="?", type=_hal_version, metavar="VERSION", help=f"such as {_SPELLINGS}"
    )
    schema.add_argument(
        "--kind", choices=["model", "request", "memory-desc", "profile"], default="model"
    )
    _add_output(schema)


def _add_command(
    commands: _Commands, name: str, summary: str, *examples: str
) -> argparse.ArgumentParser:
    """A new command's parser, whose help ends in examples of its arguments."""
    return commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog="examples:" + "".join(f"\n  nntypes {name} {line}" for line in examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def _add_output(parser: argparse.ArgumentParser) -> None:
    """Add `--output`, for a command that writes to standard output without it."""
    parser.add_argument("-o", "--output", metavar="FILE", help="default: standard output")


def _add_seed(parser: argparse.ArgumentParser) -> None:
    """Add `--seed`, for a command that makes random inputs."""
    parser.add_argument(
        "--seed", type=_whole_number, metavar="N", help="of the random inputs (default 0)"
    )


def _add_lossy(parser: argparse.ArgumentParser) -> None:
    """Add `--lossy`, for a command that lowers."""
    parser.add_argument(
        "--lossy", action="store_true", help="when lowering, allow rewrites that cost accuracy"
    )


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `InputFile.model_in` reads."""
    parser.add_argument(
        "--input-shape",
        dest="input_shapes",
        action=_AddShape,
        metavar="NAME=1,128,128,3",
        help="give sizes to an input, by its name or position (default 0); repeat it for others",
    )
    parser.add_argument("--signature", metavar="NAME", help="this entry point of a .tflite file")
    parser.add_argument(
        "--allow-outside-paths",
        action="store_true",
        help="let a pool's path lead out of the document's folder",
    )


class _AddShape(argparse.Action):
    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: str | Sequence[object] | None,
        option_string: str | None = None,
    ) -> None:
        match = _SHAPE.fullmatch(str(values))
        if not (match and match[2]):
            message = f"expected an input's sizes, as in image=1,128,128,3, found {values!r}"
            raise argparse.ArgumentError(self, message)
        name, shape = match[1] or "0", [int(size) for size in re.findall("[0-9]+", match[2])]
        shapes = getattr(namespace, self.dest) or {}
        if shapes.get(name, shape) != shape:
            raise argparse.ArgumentError(self, f"the input {name!r} is given two shapes")
        setattr(namespace, self.dest, shapes | {name: shape})


def _hal_version(text: str) -> HalVersion:
    """A version in any of its spellings."""
    try:
        return HalVersion(text)
    except FormatError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _whole_number(text: str) -> int:
    """An integer of 0 or more."""
    if not re.fullmatch(r"[0-9]{1,20}", text):
        raise argparse.ArgumentTypeError(f"expected a whole number of 0 or more, found {text!r}")
    return int(text)


def _percentage(text: str) -> float:
    """A percentage as a share from 0 to 1."""
    match = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]{1,20})?)%?", text)
    if not match or float(match[1]) > 100:
        raise argparse.ArgumentTypeError(f"expected a percentage from 0 to 100, found {text!r}")
    return float(f"{match[1]}e-2")


def _amount_of_bytes(text: str) -> int:
    """A number of bytes, which may have a unit such as M or GiB."""
    match = re.fullmatch(r"([0-9]{1,20})\s*([KMGT]?)I?B?", text.upper())
    if not match:
        raise argparse.ArgumentTypeError(f"expected bytes, such as 512M or 4G, found {text!r}")
    return int(match[1]) << _UNITS[match[2]]


class _ChooseTarget(argparse.Action):
    """Stores a version or a driver's profile, and as `target_text` how it was spelt."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: str | Sequence[object] | None,
        option_string: str | None = None,
    ) -> None:
        from nntypes.lowering.targets.choice import chosen

        try:
            setattr(namespace, self.dest, chosen(str(values)))
        except FormatError as error:
            raise argparse.ArgumentError(self, str(error)) from None
        namespace.target_text = values
