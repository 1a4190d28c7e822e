"""Showing the stages of long work on standard error, if that is a terminal."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from nntypes._plumbing.progress import Stage, watched_by

if TYPE_CHECKING:
    from rich.live import Live
    from rich.table import Table

PATIENCE = 0.5
"""The seconds for which a command that is usually quick shows nothing."""
_REDRAWN_EVERY = 0.1
_MOST_ROWS = 3


@contextmanager
def progress_shown(after: float = 0) -> Iterator[None]:
    """Show the stages that are under way, from so many seconds on. They leave nothing behind."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    display, ended = _Display(time.monotonic() + after), threading.Event()

    def redraw() -> None:
        while not ended.wait(_REDRAWN_EVERY):
            display.draw()

    threading.Thread(target=redraw, daemon=True).start()
    try:
        with watched_by(display.showing):
            yield
    finally:
        ended.set()


class _Display:
    def __init__(self, shown_from: float) -> None:
        self._shown_from = shown_from
        self._stages: list[tuple[Stage, float]] = []
        self._lock = threading.Lock()
        self._live: Live | None = None

    @contextmanager
    def showing(self, stage: Stage) -> Iterator[None]:
        self._stages.append((stage, time.monotonic()))
        try:
            if len(self._stages) == 1:
                self.draw()
            yield
        finally:
            # The command prints between stages, so the rows must be gone by then.
            with self._lock:
                self._stages.pop()
                if self._live and not self._stages:
                    self._live.stop()
                    self._live = None

    def draw(self) -> None:
        with self._lock:
            if not self._stages or time.monotonic() < self._shown_from:
                return
            if self._live is None:
                from rich.console import Console
                from rich.live import Live

                console = Console(stderr=True)
                self._live = Live(
                    console=console, auto_refresh=False, transient=True, redirect_stdout=False
                )
                self._live.start()
            self._live.update(self._rows(), refresh=True)

    def _rows(self) -> "Table":
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        table = Table.grid(padding=(0, 1))
        for depth, (stage, start) in enumerate(self._stages[:_MOST_ROWS]):
            table.add_row(
                Text("  " * depth + stage.title),
                ProgressBar(stage.total or None, stage.done, width=24),
                f"{stage.done / stage.total:4.0%}" if stage.total else "",
                f"{time.monotonic() - start:.0f} s",
            )
        return table
