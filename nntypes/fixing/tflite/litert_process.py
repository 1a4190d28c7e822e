"""LiteRT, in a process of its own.

On some files its kernels abort, or never end, and either would take the caller's process along.
The process is started when it is first needed, and serves all later calls.
"""

import atexit
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from nntypes._plumbing.bulk import pieces_of
from nntypes.errors import ExecutionError
from nntypes.formats.tflite.format.records import TfliteFile
from nntypes.formats.tflite.format.writer import streamed_file
from nntypes.ir.arrays import Array

_SCRIPT = Path(__file__).with_name("litert_worker.py")
_SECONDS = 120

_lock = threading.Lock()
# By the id of the process that started it, so that a forked child starts its own.
_workers: dict[int, "subprocess.Popen[bytes]"] = {}


def is_installed() -> bool:
    """Whether LiteRT's Python package is there."""
    return find_spec("ai_edge_litert") is not None


def run_in_litert(
    file: TfliteFile, kernels: str, runs: Sequence[Sequence[Array]]
) -> list[list[Array] | None]:
    """The outputs of each run, by one of LiteRT's `OpResolverType`s, or None where it refuses.

    Raises `ExecutionError` if it can't load the file, or crashes.
    """
    with tempfile.TemporaryDirectory() as folder, _lock:
        path = Path(folder, "model.tflite")
        with path.open("wb") as stream:
            stream.writelines(pieces_of(streamed_file(file)))
        worker = _worker()
        assert worker.stdin is not None and worker.stdout is not None
        (timer := threading.Timer(_SECONDS, worker.kill)).start()
        answer: list[list[Array] | None] | str | None = None
        try:
            with suppress(EOFError, OSError, pickle.UnpicklingError):
                pickle.dump((str(path), kernels, runs), worker.stdin)
                worker.stdin.flush()
                answer = pickle.load(worker.stdout)
        finally:
            timer.cancel()
            if answer is None:
                _stop()
    if not isinstance(answer, list):
        raise ExecutionError(answer or f"LiteRT crashed, or ran for over {_SECONDS} seconds")
    return answer


def _worker() -> "subprocess.Popen[bytes]":
    if os.getpid() not in _workers:
        _workers[os.getpid()] = subprocess.Popen(
            [sys.executable, "-P", str(_SCRIPT)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        )
    return _workers[os.getpid()]


@atexit.register
def _stop() -> None:
    if worker := _workers.pop(os.getpid(), None):
        with suppress(OSError), worker:
            worker.kill()
