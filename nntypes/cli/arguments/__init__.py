"""Every command's arguments and help. Nothing here imports the code that runs a command."""

import argparse
from collections.abc import Mapping, Sequence

from nntypes import __version__
from nntypes.cli.arguments.checking_commands import add_check, add_compat
from nntypes.cli.arguments.inspecting_commands import add_explain, add_run, add_schema, add_show
from nntypes.cli.arguments.writing_commands import add_convert, add_fix

_IN_ORDER = (
    add_check,
    add_compat,
    add_fix,
    add_convert,
    add_run,
    add_show,
    add_explain,
    add_schema,
)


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
    for add in _IN_ORDER:
        add(commands)
    return root, commands.choices
