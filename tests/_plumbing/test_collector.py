import gc
import os
import sys
import threading
import weakref
from contextlib import contextmanager

import pytest

import nntypes
from nntypes._plumbing.collector import collector_paused
from tests.support.documents import chain, load


@pytest.fixture(autouse=True)
def programs_setting():
    before = gc.get_threshold()
    gc.set_threshold(500, 4, 3)
    yield
    gc.set_threshold(*before)
    gc.enable()


class Cycle:
    def __init__(self):
        self.itself = self


def collects():
    """Whether a cycle is freed by allocating alone."""
    garbage = weakref.ref(Cycle())
    _ = [Cycle() for _ in range(20_000)]
    return garbage() is None


@contextmanager
def paused_by_another_thread():
    began, may_end = threading.Event(), threading.Event()

    def work():
        with collector_paused():
            began.set()
            may_end.wait()

    thread = threading.Thread(target=work)
    thread.start()
    began.wait()
    try:
        yield
    finally:
        may_end.set()
        thread.join()


def test_a_pause_ends_with_the_call_that_began_it():
    with pytest.raises(KeyError), collector_paused():
        with collector_paused():
            pass
        assert not collects()
        raise KeyError
    assert collects()
    assert gc.get_threshold() == (500, 4, 3)


def test_the_programs_garbage_is_collected_around_a_large_model():
    gc.collect()
    garbage = weakref.ref(Cycle())
    with collector_paused():
        model = load(chain(20_000, "1.2"))
    assert nntypes.validate(model).ok
    assert garbage() is None


def test_garbage_that_was_alive_during_one_load_goes_with_the_next():
    cycle = Cycle()
    gc.collect()
    garbage = weakref.ref(cycle)
    del cycle
    with collector_paused():
        objects = [[] for _ in range(sys.getallocatedblocks() // 10)]
    assert objects and garbage() is None


def test_a_pause_is_made_up_for_with_one_scan():
    scanned = []
    gc.collect()
    with collector_paused():
        objects = [[] for _ in range(sys.getallocatedblocks() // 10)]
        gc.callbacks.append(lambda phase, info: scanned.append((phase, info["generation"])))
    gc.callbacks.pop()
    assert objects and scanned == [("start", 2), ("stop", 2)]


def test_what_the_program_sets_during_a_pause_stays():
    with paused_by_another_thread():
        assert gc.isenabled()
        gc.disable()
        gc.set_threshold(123)
    assert (gc.isenabled(), gc.get_threshold()) == (False, (123, 4, 3))


def test_pauses_that_overlap_do_not_add_up():
    second = collector_paused()
    with paused_by_another_thread():
        second.__enter__()
    assert collects()
    second.__exit__(None, None, None)
    assert gc.get_threshold() == (500, 4, 3)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_pause_collects():
    with paused_by_another_thread():
        child = os.fork()
        if not child:
            os._exit(0 if gc.get_threshold() == (500, 4, 3) and collects() else 1)
    assert os.waitpid(child, 0)[1] == 0
