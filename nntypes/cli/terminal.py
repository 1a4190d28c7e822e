"""Output for people: styled by rich on a terminal, and plain, without importing it, elsewhere."""

import os
import sys
from collections.abc import Iterable, Sequence

Span = str | tuple[str, str]
"""Text, or text with a rich style. It is never read as markup."""
Line = Sequence[Span]


def plain(line: Line) -> str:
    """A line without its styles."""
    return "".join(span if isinstance(span, str) else span[0] for span in line)


def print_lines(lines: Iterable[Line], *, to_stderr: bool = False) -> None:
    """Write lines to standard output, or to standard error."""
    stream = sys.stderr if to_stderr else sys.stdout
    if not stream:
        return
    if not stream.isatty() or os.environ.get("NO_COLOR"):
        stream.writelines(f"{plain(line)}\n" for line in lines)
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(file=stream, soft_wrap=True)
    for line in lines:
        console.print(Text.assemble(*line))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Rows as lines, with their columns lined up."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
