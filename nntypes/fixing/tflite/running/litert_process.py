"""LiteRT, in a process of its own, within limits on its time and memory.

On some files its kernels abort, or never end, and either would take the caller's process along.
The process is started when it is first needed, serves all later calls, and dies with its parent.
"""

import atexit
import mmap
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from nntypes._plumbing.files import temporary_file
from nntypes.errors import ExecutionError, LimitError
from nntypes.fixing.tflite.running.activations import MAX_ACTIVATION_BYTES, peak_bytes
from nntypes.formats.tflite.format.records import TfliteFile
from nntypes.formats.tflite.format.writer import streamed_file
from nntypes.ir.arrays import Array
from nntypes.runtime.time_limit import current_limit

_SCRIPT = Path(__file__).with_name("litert_worker.py")
_WATCHED_EVERY = 0.05
# LiteRT holds the file, and may unpack 8-bit weights to floats.
_COPIES_OF_WEIGHTS = 5
_OWN_BYTES = 128 << 20


class _Worker:
    """The process, and the pipe whose closing kills it."""

    def __init__(self) -> None:
        theirs, self.pipe = os.pipe()
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", str(_SCRIPT), str(theirs)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
                pass_fds=[theirs] if sys.platform == "linux" else [],
            )
        except OSError as error:
            os.close(self.pipe)
            raise LimitError(f"can't start a process for LiteRT: {error.strerror}") from None
        finally:
            os.close(theirs)
        self.is_ready = False

    def send(self, request: object) -> None:
        assert self.process.stdin
        pickle.dump(request, self.process.stdin, pickle.HIGHEST_PROTOCOL)
        self.process.stdin.flush()

    def receive(self) -> list[Array] | None:
        assert self.process.stdout
        answer: list[Array] | MemoryError | None = pickle.load(self.process.stdout)
        if isinstance(answer, MemoryError):
            raise _out_of_memory() from answer
        return answer

    def resident_bytes(self) -> int:
        """The memory that the process holds, or 0 where the system does not tell."""
        with suppress(OSError):
            pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
            return int(pages) * mmap.PAGESIZE
        return 0

    @contextmanager
    def watched(self, breach: Callable[[], LimitError | None]) -> Iterator[None]:
        """Kill the process as soon as `breach` gives an error, and then raise that."""
        ended, errors = threading.Event(), list[LimitError]()

        def watch() -> None:
            while not (errors or ended.wait(_WATCHED_EVERY)):
                if error := breach():
                    errors.append(error)
                    self.process.kill()

        try:
            (watcher := threading.Thread(target=watch, daemon=True)).start()
        except RuntimeError:
            raise _out_of_memory() from MemoryError()
        try:
            with suppress(EOFError, OSError, pickle.UnpicklingError):
                yield
        finally:
            ended.set()
            watcher.join()
        if errors:
            raise errors[0]


_lock = threading.Lock()
_workers: list[_Worker] = []
"""The one that is running, if any."""


def is_installed() -> bool:
    """Whether LiteRT's Python package is there."""
    return find_spec("ai_edge_litert") is not None


def run_in_litert(
    file: TfliteFile, kernels: str, runs: Sequence[Sequence[Array]]
) -> list[list[Array] | None]:
    """The outputs of each run, by one of LiteRT's `OpResolverType`s, or None where it refuses.

    Raises `LimitError` if time or memory runs out, and `ExecutionError` if LiteRT crashes.
    """
    contents, limit = streamed_file(file), current_limit()
    weights = _COPIES_OF_WEIGHTS * len(contents)
    most_bytes = 2 * MAX_ACTIVATION_BYTES + weights
    has_loop = any(op.name == "WHILE" for graph in file.subgraphs for op in graph.operators)
    answers: list[list[Array] | None] = []
    started, held = None, 0

    def breach() -> LimitError | None:
        if time.monotonic() > deadline:
            return limit.exceeded()
        if has_loop and started and time.monotonic() > started + limit.loop:
            return LimitError(
                f"a WHILE was still looping at the time limit of {limit.loop:g} s. Give inputs on "
                "which it ends (--inputs), or more time (--time-limit)"
            )
        if worker.resident_bytes() > most_bytes:
            return LimitError(f"LiteRT went past the memory limit of {most_bytes / 2**30:.1f} GiB")
        return None

    with temporary_file("model.tflite", contents) as path, _lock, limit.spending() as deadline:
        worker, is_done = _worker(), False
        try:
            with worker.watched(breach):
                if not worker.is_ready:
                    worker.is_ready = worker.receive() is None
                if (seconds := deadline - time.monotonic()) <= 0:
                    raise limit.exceeded()
                worker.send((str(path), kernels, runs, seconds))
                for _ in runs:
                    # Sizes that depend on the data can be far above those that the file states.
                    if held > MAX_ACTIVATION_BYTES // 2:
                        raise LimitError(f"the outputs took {held / 2**30:.1f} GiB, past the limit")
                    started = time.monotonic()
                    answers.append(worker.receive())
                    held += sum(array.nbytes for array in answers[-1] or ())
            is_done = len(answers) == len(runs)
            # That is how the system ends a process for want of memory.
            if not is_done and sys.platform == "linux" and worker.process.wait() == -signal.SIGKILL:
                raise _out_of_memory() from MemoryError()
        finally:
            if not is_done:
                _stop()
    if not is_done or None in answers:
        _blame_memory(2 * sum(map(peak_bytes, file.subgraphs)) + weights + _OWN_BYTES)
    if not is_done:
        raise ExecutionError("LiteRT crashed")
    return answers


def _out_of_memory() -> LimitError:
    return LimitError("LiteRT ran out of memory")


def _blame_memory(size: int) -> None:
    """Raise `LimitError` if so much can't be had, under the limits that LiteRT's process inherits.

    Where an allocation fails, LiteRT crashes or refuses just as it does for a wrong file.
    """
    try:
        mmap.mmap(-1, size, access=mmap.ACCESS_COPY).close()
    except (OSError, OverflowError):
        raise _out_of_memory() from MemoryError()


def _worker() -> _Worker:
    if _workers and _workers[0].process.poll() is not None:
        _stop()
    if not _workers:
        _workers.append(_Worker())
    return _workers[0]


@atexit.register
def _stop() -> None:
    while _workers:
        worker = _workers.pop()
        os.close(worker.pipe)
        with suppress(OSError), worker.process:
            worker.process.kill()


def _disown() -> None:
    """A forked child starts its own process, and must not keep its parent's alive."""
    global _lock
    _lock = threading.Lock()
    while _workers:
        _inherited.append(worker := _workers.pop())
        os.close(worker.pipe)


_inherited: list[_Worker] = []
"""Kept, since collecting one would flush a half-written request into the parent's pipe."""

if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown)
