"""Pausing the garbage collector for large models, which have millions of objects and no cycle.

The collector belongs to the program that uses us, so a pause only puts a collection off. It raises
the first threshold and leaves `gc.enable` and `gc.disable` to the program, which another of its
threads may call meanwhile. It moves nothing between generations, where garbage would go unseen.
"""

import gc
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 2**31 - 2
"""The threshold during a pause. No program picks it, so any other value is the program's."""

_HEAP_PER_NEW_OBJECT = 16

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
        try:
            # Once resumed, Python would first scan the same new objects as the young generation.
            if _owes_a_full_collection():
                gc.collect()
        finally:
            _resume()


def _owes_a_full_collection() -> bool:
    """Whether the pause put off a collection of every generation.

    The collector counts collections and not objects, so after a pause the program's older garbage
    would wait for many more. Like Python, this spares a heap that has grown by little.
    """
    young = gc.get_count()[0]
    first, *older = gc.get_threshold()
    period = math.prod(older, start=_programs_threshold if first == _NEVER else first)
    is_due = gc.isenabled() and young > period > 0
    return is_due and young * _HEAP_PER_NEW_OBJECT > sys.getallocatedblocks()


def _resume() -> None:
    if gc.get_threshold()[0] == _NEVER:
        gc.set_threshold(_programs_threshold)


if sys.platform != "win32":
    # The thread that would end a pause does not exist in a forked child.
    os.register_at_fork(after_in_child=_resume)
