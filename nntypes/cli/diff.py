"""`nntypes diff`."""

from argparse import Namespace

from nntypes._plumbing.wording import count
from nntypes.cli import FINDING, OK
from nntypes.cli.files import InputFile
from nntypes.cli.terminal import print_json, print_lines
from nntypes.errors import FormatError
from nntypes.reports.diff.differences import diff

_STYLES = {"added": "green", "removed": "red", "changed": ""}


def execute(options: Namespace) -> int:
    """List how the second model differs from the first."""
    if options.model == options.other == "-":
        raise FormatError("only one of the two models can come from standard input")
    files = []
    for path in (options.model, options.other):
        with InputFile.model_in(options, path).named_in_errors() as file:
            files.append(file.model_file())
            _ = files[-1].content  # Read here, so that an error names the file.
    found = diff(*files)
    if options.format == "json":
        print_json(found)
    else:
        verdict = f"{count(len(found), 'difference')}." if found else "They are the same graph."
        print_lines([*([(str(each), _STYLES[each.kind])] for each in found), [(verdict, "bold")]])
    return FINDING if found else OK
