"""Verification keeps within its time and memory, and says so when either runs out."""

import os
import signal
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import nntypes
from nntypes.fixing.tflite.running import activations, litert_process
from nntypes.formats.model_file import ModelFile
from nntypes.formats.tflite.format.writer import write_file
from nntypes.lowering.comparison import OutputForm, compare
from tests.support.tflite_graphs import GraphSketch

FILES = Path(__file__).with_name("unbounded")
DENOISER, HUGE_TILE, ENDLESS = (
    FILES / f"{name}.tflite" for name in ("denoiser_1080p", "huge_tile", "endless_while")
)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture(params=[nntypes.Checker.LITERT, nntypes.Checker.EXECUTOR])
def checker(request, monkeypatch):
    has_litert = request.param is nntypes.Checker.LITERT
    monkeypatch.setattr(litert_process, "is_installed", lambda: has_litert)
    return request.param


def square(shape=(4, 8)):
    s = GraphSketch()
    return write_file(s.file(s.op("SQUARE", s.input(shape=shape))))


def test_a_large_graph_is_fixed_in_less_memory_than_one_run_takes(checker, monkeypatch):
    monkeypatch.setattr("nntypes.fixing.runs._MOST_PROCESS_BYTES", 300 << 20)
    tracemalloc.start()
    try:
        fixed = nntypes.fix(DENOISER, "android-9")
        assert tracemalloc.get_traced_memory()[1] < 300 << 20
    finally:
        tracemalloc.stop()
    assert fixed.after.whole and fixed.verification.ok and fixed.checked_with is checker


def test_a_large_graph_that_is_made_for_its_size_is_run_at_that_size(checker, monkeypatch):
    for name in "LARGE_BYTES", "BATCH_BYTES":
        monkeypatch.setattr(activations, name, 1000)
    s = GraphSketch()
    flat = s.op("RESHAPE", s.input(shape=(200, 300)), s.constant([300, 200], "int32"))
    fixed = nntypes.fix(write_file(s.file(s.op("SQUARE", flat))), "android-10")
    assert fixed.after.whole and fixed.verification.ok


def test_an_output_that_is_larger_than_the_file_states_gets_few_runs(monkeypatch):
    s, runs, run = GraphSketch(), [], litert_process.run_in_litert
    tiled = s.op("TILE", s.op("SQUARE", s.input(shape=(1, 4))), s.constant([500, 100], "int32"))
    s.tensors[tiled] = s.tensors[tiled]._replace(shape=(1, 4))
    monkeypatch.setattr(
        litert_process, "run_in_litert", lambda *a: runs.append(len(a[2])) or run(*a)
    )
    assert nntypes.fix(write_file(s.file(tiled)), "android-10").after.whole
    assert max(runs) < 10


def test_too_many_activations_are_refused_before_anything_runs(monkeypatch):
    monkeypatch.delattr(litert_process, "is_installed")
    with pytest.raises(nntypes.LimitError, match=r"^one run holds 3\.0 GiB .* at most 2 GiB"):
        nntypes.fix(HUGE_TILE, "android-10")


def test_activations_count_only_while_they_are_needed_and_weights_never():
    s = GraphSketch()
    x = s.input(shape=(1, 100))
    for _ in range(5):
        x = s.op("FULLY_CONNECTED", x, s.half(np.ones((100, 100))), -1)
    assert activations.peak_bytes(s.file(x).subgraphs[0]) == (2 + 2) * 400


def test_an_endless_loop_runs_out_of_time(checker):
    with pytest.raises(
        nntypes.LimitError,
        match=r"could not be checked: .*time limit of 0\.7 s|"
        r"could not be checked: .*timeout of 0\.7 s",
    ):
        nntypes.fix(ENDLESS, "android-10", time_limit=0.7)


def test_runs_without_a_loop_have_a_time_limit_too(checker):
    with pytest.raises(nntypes.LimitError, match="the time limit of 1e-09 s ran out"):
        nntypes.fix(square(), "android-10", time_limit=1e-9)
    assert nntypes.fix(square(), "android-10").verification.ok


def test_verify_has_the_time_limit():
    model = nntypes.loads(square())
    with pytest.raises(nntypes.LimitError, match="time limit"):
        nntypes.verify(model, nntypes.lower(model, "1.0"), time_limit=1e-9)


def test_verify_refuses_huge_outputs_before_it_runs():
    model = nntypes.load(HUGE_TILE)
    with pytest.raises(nntypes.LimitError, match=r"inputs and outputs take 1\.5 GiB"):
        nntypes.verify(model, nntypes.lower(model, "1.2"))


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), "5"])
def test_a_time_limit_is_a_positive_number(seconds):
    with pytest.raises(nntypes.FormatError, match="a time limit is"):
        nntypes.fix(square(), "android-10", time_limit=seconds)


def test_outputs_are_compared_without_copies_of_them():
    old = np.ones((2000, 4000), np.float32)
    (new := old.copy())[-1, -1] = 3
    tracemalloc.start()
    try:
        found = compare([([old], [new])], [OutputForm()], seeded=True, lossy=False)
        assert tracemalloc.get_traced_memory()[1] < old.nbytes / 2
    finally:
        tracemalloc.stop()
    assert (found.differences[0].largest, found.agreements[0].rows) == (2, 2000)


@on_linux
def test_litert_is_stopped_at_its_memory_limit(monkeypatch):
    monkeypatch.setattr("nntypes.fixing.runs._MOST_PROCESS_BYTES", 2 << 20)
    with pytest.raises(nntypes.LimitError, match="past the memory limit"):
        nntypes.fix(ENDLESS, "android-10")


def test_outputs_of_many_runs_do_not_pile_up(monkeypatch):
    monkeypatch.setattr("nntypes.fixing.runs._MOST_OUTPUT_BYTES", 100)
    runs = [[np.ones((4, 8), np.float32)]] * 2
    with pytest.raises(nntypes.LimitError, match="the outputs took"):
        litert_process.run_in_litert(ModelFile(square()).tflite, "AUTO", runs)


@on_linux
def test_a_failed_allocation_is_not_taken_for_a_wrong_file():
    import resource

    file = ModelFile(DENOISER.read_bytes()).tflite
    image = np.zeros((1, 1080, 1920, 3), np.float32)
    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    old = resource.getrlimit(resource.RLIMIT_AS)
    litert_process.run_in_litert(ModelFile(square()).tflite, "AUTO", [])
    resource.prlimit(litert_process.CHILD.process.pid, resource.RLIMIT_AS, (500 << 20,) * 2)
    resource.setrlimit(resource.RLIMIT_AS, (held + (300 << 20), old[1]))
    try:
        with pytest.raises(nntypes.LimitError, match="ran out of memory"):
            litert_process.run_in_litert(file, "AUTO", [[image]])
    finally:
        resource.setrlimit(resource.RLIMIT_AS, old)
        litert_process.CHILD.stop()


def test_a_temporary_folder_that_cannot_be_written_is_a_write_error(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(nntypes.WriteError, match=r"temporary folder .*gone"):
        nntypes.fix(square(), "android-10")


ORPHANING = """
import os, sys, threading, time, nntypes
from nntypes.fixing.tflite.running import litert_process
thread = threading.Thread(target=nntypes.fix, args=(sys.argv[1], "android-10"))
thread.start(), thread.join()
time.sleep(0.1)
worker = litert_process.CHILD.process
print(worker.pid if worker.poll() is None else "died with the thread", flush=True)
if not os.fork():
    sys.stdin.read(), os._exit(0)
nntypes.fix(sys.argv[2], "android-10", time_limit=60)
"""


@on_linux
def test_litert_outlives_a_thread_and_dies_with_its_killed_parent(tmp_path):
    def state():
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
        except OSError:
            return "Z"

    def wait_until(condition):
        deadline = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    (path := tmp_path / "m.tflite").write_bytes(square())
    command = [sys.executable, "-c", ORPHANING, path, ENDLESS]
    pipe, env = subprocess.PIPE, {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env) as parent:
        try:
            pid = int(parent.stdout.readline())
            wait_until(lambda: all(time.sleep(0.02) or state() == "R" for _ in range(15)))
        finally:
            parent.send_signal(signal.SIGKILL)
        wait_until(lambda: state() == "Z")
