"""What the commands' parsers share: the form of their help, and the options that several take."""

import argparse
from typing import TypeAlias

from nntypes.cli.arguments.value_types import whole_number

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

MODEL_HELP = "a .tflite, .onnx, .ptl, .pt or JSON file, or - for standard input"
SPELLINGS = "1.2, aidl-2, fl3, api-29 or android-10"
TARGETS = f"such as {SPELLINGS}, or a driver's profile"


def add_command(
    commands: Commands, name: str, summary: str, *examples: str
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


def add_output(parser: argparse.ArgumentParser) -> None:
    """Add `--output`, for a command that writes to standard output without it."""
    parser.add_argument("-o", "--output", metavar="FILE", help="default: standard output")


def add_seed(parser: argparse.ArgumentParser) -> None:
    """Add `--seed`, for a command that makes random inputs."""
    parser.add_argument(
        "--seed", type=whole_number, metavar="N", help="of the random inputs (default 0)"
    )


def add_lossy(parser: argparse.ArgumentParser) -> None:
    """Add `--lossy`, for a command that lowers."""
    parser.add_argument(
        "--lossy", action="store_true", help="when lowering, allow rewrites that cost accuracy"
    )
