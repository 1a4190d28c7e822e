"""Laying out a report so that it fits on a screen."""

import textwrap
from collections.abc import Iterable, Sequence

from nntypes._plumbing.wording import count, printable
from nntypes.cli.terminal import Line

_WIDTH = 100


def heading(text: str) -> list[Line]:
    """An empty line and a title."""
    return [[], [(text, "bold underline")]]


def wrapped(text: str, indent: str = "    ", style: str = "") -> list[Line]:
    """A paragraph, whose later lines hang if it is indented."""
    lines = textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent and f"{indent}  ",
        break_on_hyphens=False,
        break_long_words=False,
    )
    return [[(line, style)] for line in lines]


def within(room: float, blocks: Iterable[Sequence[Line]], total: int, noun: str) -> list[Line]:
    """As many of `total` blocks as fit in some lines, at least one, and a count of the rest."""
    lines: list[Line] = []
    shown = 0
    for block in blocks:
        if shown and len(lines) + len(block) > room - (shown + 1 < total):
            break
        lines += block
        shown += 1
    if shown < total:
        lines.append([f"  ... and {count(total - shown, f'more {noun}')}, which --verbose shows"])
    return lines
