"""Keeping the cycle collector off large models, which have millions of objects and no cycle.

The collector belongs to the program that uses us, so a pause only puts a collection off. It raises
the first threshold and leaves `gc.enable` and `gc.disable` to the program, which another of its
threads may call meanwhile. It moves nothing between generations, where garbage would go unseen.
"""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 2**31 - 2
"""The threshold during a pause. No program picks it, so any other value is the program's."""

_programs_threshold = gc.get_threshold()[0]


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the collector, which would otherwise scan a model again and again as it is built.

    A pause ends with the call that began it, so threads that overlap can't keep it up for ever.
    """
    global _programs_threshold
    threshold = gc.get_threshold()[0]
    if threshold == _NEVER:
        yield
        return
    _programs_threshold = threshold
    try:
        gc.set_threshold(_NEVER)
        yield
    finally:
        _resume()


def _resume() -> None:
    if gc.get_threshold()[0] == _NEVER:
        gc.set_threshold(_programs_threshold)


if sys.platform != "win32":
    # The thread that would end a pause does not exist in a forked child.
    os.register_at_fork(after_in_child=_resume)
