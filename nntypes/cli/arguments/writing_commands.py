"""The arguments of the commands that write a model: `fix` and `convert`."""

from nntypes._plumbing.suffixes import OutputFormat
from nntypes.cli.arguments.common import (
    MODEL_HELP,
    SPELLINGS,
    TARGETS,
    Commands,
    add_command,
    add_lossy,
    add_output,
    add_seed,
)
from nntypes.cli.arguments.model_options import add_model_options
from nntypes.cli.arguments.value_types import (
    ChooseTarget,
    percentage,
)


def add_fix(commands: Commands) -> None:
    """Add `nntypes fix`."""
    fix = add_command(
        commands,
        "fix",
        "write a .tflite file that an older phone accelerates, in place of one that it does not",
        "model.tflite --target android-10 -o fixed.tflite",
        "model.onnx --target android-9 --input-shape 0=1,3,224,224 --min-share 95 -o model.tflite",
    )
    fix.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    fix.add_argument("--target", action=ChooseTarget, required=True, help=TARGETS)
    fix.add_argument("-o", "--output", required=True, metavar="FILE", help="the new .tflite file")
    fix.add_argument(
        "--min-share",
        type=percentage,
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
    add_seed(fix)
    add_lossy(fix)
    fix.add_argument(
        "--tolerance",
        type=percentage,
        metavar="PERCENT",
        help="with --lossy: how far a result may move, as a share of its range (default: 5)",
    )
    add_model_options(fix)


def add_convert(commands: Commands) -> None:
    """Add `nntypes convert`."""
    convert = add_command(
        commands,
        "convert",
        "write a model in another version's form, as a .tflite file, or as C",
        "model.tflite --to 1.3 -o model.json",
        "model.json --to api-28 --lower --verify -o old.json",
        "model.json -o model.tflite",
        "model.json --main -o test_case.c",
        "model.tflite --to api-29 --parts parts/",
    )
    convert.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    convert.add_argument(
        "--to",
        action=ChooseTarget,
        metavar="TARGET",
        help=f"such as {SPELLINGS}, or a driver's profile; needed for JSON",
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
    way = convert.add_mutually_exclusive_group()
    way.add_argument("--lower", action="store_true", help="rewrite what the version lacks")
    way.add_argument("--unchecked", action="store_true", help="don't validate")
    convert.add_argument(
        "--simplify", action="store_true", help="first drop defaults and dead operands"
    )
    convert.add_argument(
        "--verify",
        action="store_true",
        help="with --lower: run both models, and write nothing if their results differ too much",
    )
    add_output(convert)
    add_seed(convert)
    add_lossy(convert)
    add_model_options(convert)
