"""`nntypes explain`."""

import textwrap
from argparse import Namespace
from collections.abc import Iterator

from nntypes.cli import OK
from nntypes.cli.terminal import Line, aligned, print_lines
from nntypes.reports.reference import Entry, Table, explain, index_entry


def execute(options: Namespace) -> int:
    """Print one reference entry."""
    print_lines(_lines(index_entry() if options.topic is None else explain(options.topic)))
    return OK


def _lines(entry: Entry) -> Iterator[Line]:
    yield [(entry.title, "bold")]
    for block in entry.blocks:
        yield []
        if isinstance(block, Table):
            header, *rows = aligned([block.header, *block.rows])
            yield ["  ", (header, "bold")]
            yield from (["  ", row] for row in rows)
        else:
            yield from ([line] for line in textwrap.wrap(block, 88, break_on_hyphens=False))
