"""The arguments of the commands for looking into things: `run`, `show`, `explain`, `schema`."""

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
from nntypes.cli.arguments.value_types import ChooseTarget, amount_of_bytes, hal_version


def add_run(commands: Commands) -> None:
    """Add `nntypes run`."""
    run = add_command(
        commands,
        "run",
        "run a model on numpy",
        "model.tflite image.npy -o out.npz",
        "model.json --random --seed 7",
    )
    run.add_argument("model", metavar="MODEL", help=MODEL_HELP)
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
    run.add_argument("--memory-limit", type=amount_of_bytes, metavar="BYTES", help="default 2G")
    run.add_argument(
        "-o", "--output", metavar="FILE", help="save out0, out1, ... in this .npz file"
    )
    add_seed(run)
    add_model_options(run)


def add_show(commands: Commands) -> None:
    """Add `nntypes show`."""
    show = add_command(
        commands,
        "show",
        "list a model, or draw its graph",
        "model.tflite",
        "model.tflite -o graph.svg",
    )
    show.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    show.add_argument(
        "--format",
        choices=["text", "dot", "svg"],
        help="default: by the output's suffix, or text; svg needs Graphviz",
    )
    show.add_argument(
        "--target", action=ChooseTarget, help=f"show how the model is split there; {TARGETS}"
    )
    show.add_argument(
        "--no-fold",
        dest="fold",
        action="store_false",
        help="draw every operator, even of a large model",
    )
    add_output(show)
    add_lossy(show)
    add_model_options(show)


def add_explain(commands: Commands) -> None:
    """Add `nntypes explain`."""
    explain = add_command(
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


def add_schema(commands: Commands) -> None:
    """Add `nntypes schema`."""
    schema = add_command(
        commands,
        "schema",
        "print the JSON Schema of a version's documents, or of a driver's profile",
        "1.3 -o nnapi-1.3.schema.json",
        "--kind profile",
    )
    schema.add_argument(
        "version", nargs="?", type=hal_version, metavar="VERSION", help=f"such as {SPELLINGS}"
    )
    schema.add_argument(
        "--kind", choices=["model", "request", "memory-desc", "profile"], default="model"
    )
    add_output(schema)
