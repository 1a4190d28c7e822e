"""Keeping the cycle collector off large models, which have millions of objects and no cycle."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_WORTH_PROMOTING = 100_000
# Python 3.12 freezes a few hundred objects of its own. Many more are a program's doing.
_FROZEN_BY_PYTHON = 1_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the collector, which would otherwise scan a model again and again as it is built."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > _WORTH_PROMOTING and gc.get_freeze_count() < _FROZEN_BY_PYTHON:
            # This moves the new objects to the oldest generation at once, sparing two scans.
            gc.freeze()
            gc.unfreeze()
        gc.enable()
