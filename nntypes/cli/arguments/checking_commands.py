"""The arguments of the commands that judge a model: `check` and `compat`."""

from nntypes.cli.arguments.common import MODEL_HELP, TARGETS, Commands, add_command, add_lossy
from nntypes.cli.arguments.model_options import add_model_options
from nntypes.cli.arguments.value_types import ChooseTarget, percentage, whole_number


def add_check(commands: Commands) -> None:
    """Add `nntypes check`."""
    check = add_command(
        commands,
        "check",
        "report every fault in models, for the version that each claims or for a target",
        "model.json",
        "models/ --target android-10 --min-share 95",
        "models/ --format github",
        "model.json --request request.json",
    )
    check.add_argument("paths", nargs="+", metavar="PATH", help=f"{MODEL_HELP}; or a folder")
    check.add_argument(
        "--target",
        action=ChooseTarget,
        help="fail unless the delegate takes a .tflite file whole there, or another model fits; "
        + TARGETS,
    )
    check.add_argument(
        "--min-share",
        type=percentage,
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
        type=whole_number,
        default=30,
        metavar="N",
        help="how many to show for each file as text (default 30; 0 shows all)",
    )
    add_model_options(check)


def add_compat(commands: Commands) -> None:
    """Add `nntypes compat`."""
    compat = add_command(
        commands,
        "compat",
        "say what each Android release does with a model, and what holds it back",
        "model.tflite",
        "model.tflite --target api-29",
    )
    compat.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    compat.add_argument(
        "--target",
        action=ChooseTarget,
        help=f"report on this one, and exit 1 unless NNAPI can express the model there; {TARGETS}",
    )
    compat.add_argument("--verbose", action="store_true", help="show all, not just a screenful")
    compat.add_argument("--format", choices=["text", "json"], default="text")
    add_lossy(compat)
    add_model_options(compat)
