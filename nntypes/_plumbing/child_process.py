"""Another runtime in a process of its own, within limits on its time and memory.

On some files a runtime aborts, or never ends, and either would take the caller's process along.
The process is started when it is first needed, serves all later calls, and dies with its parent.
Its script calls `child_serving.serve`.
"""

import atexit
import mmap
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nntypes.errors import ExecutionError, LimitError

_WATCHED_EVERY = 0.05
_PIPE_BYTES = 1 << 20
# Otherwise glibc hands each tensor's pages back, and faulting them in again outlasts the kernels.
_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}


class Crashed(ExecutionError):
    """A runtime's process ended before it had answered."""


class ChildProcess:
    """The process that runs one script. `runtime` is its name in messages, such as "LiteRT"."""

    def __init__(self, runtime: str, script: Path) -> None:
        self.runtime, self._script, self._lock = runtime, script, threading.RLock()
        self.process: subprocess.Popen[bytes] | None = None
        self._pipe, self._is_ready = -1, False
        _children.append(self)

    def start(self) -> None:
        """Have the process load its runtime, without waiting for it, unless it is running."""
        with self._lock:
            if self.process and self.process.poll() is None:
                return
            self.stop()
            # The closing of this pipe kills the process.
            theirs, self._pipe = os.pipe()
            try:
                self.process = subprocess.Popen(
                    [sys.executable, "-P", str(self._script), str(theirs)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    env={**_MALLOC, **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
                    pipesize=_PIPE_BYTES,
                    pass_fds=[theirs] if sys.platform == "linux" else [],
                )
            except OSError as error:
                os.close(self._pipe)
                why = error.strerror
                raise LimitError(f"can't start a process for {self.runtime}: {why}") from None
            finally:
                os.close(theirs)

    def stop(self) -> None:
        """End the process, if there is one."""
        process, self.process, self._is_ready = self.process, None, False
        if process:
            os.close(self._pipe)
            with suppress(OSError), process:
                process.kill()

    @contextmanager
    def serving(self, breach: Callable[[], LimitError | None]) -> Iterator[None]:
        """Hold the process for one request: a `send`, and a `receive` for each of its answers.

        It is killed as soon as `breach` gives an error, which is then raised. Raises `Crashed` if
        it ends by itself.
        """
        with self._lock:
            self.start()
            process, is_done = self.process, False
            assert process
            try:
                with self._watched(process, breach):
                    if not self._is_ready:
                        self._is_ready = self.receive() is None
                    yield
                    is_done = True
                if not is_done:
                    # That is how the system ends a process for want of memory.
                    if sys.platform == "linux" and process.wait() == -signal.SIGKILL:
                        raise self.out_of_memory() from MemoryError()
                    raise Crashed(f"{self.runtime} crashed")
            finally:
                if not is_done:
                    self.stop()

    def send(self, *request: object, seconds: float) -> None:
        """Make a request, which the process gives up on by itself soon after `seconds`."""
        assert self.process and self.process.stdin
        pickle.dump((*request, seconds), self.process.stdin, pickle.HIGHEST_PROTOCOL)
        self.process.stdin.flush()

    def receive(self) -> object:
        """The next answer."""
        assert self.process and self.process.stdout
        answer = pickle.load(self.process.stdout)
        if isinstance(answer, MemoryError):
            raise self.out_of_memory() from answer
        if isinstance(answer, ImportError):
            raise LimitError(f"{self.runtime} is installed, but can't be loaded: {answer}")
        return answer

    def resident_bytes(self) -> int:
        """The memory that the process holds, or 0 where the system does not tell."""
        with suppress(OSError):
            if process := self.process:
                return (
                    int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * mmap.PAGESIZE
                )
        return 0

    def out_of_memory(self) -> LimitError:
        """The error for an allocation that failed."""
        return LimitError(f"{self.runtime} ran out of memory")

    def blame_memory(self, size: int) -> None:
        """Raise `LimitError` if so much can't be had, under the limits that the process inherits.

        Where an allocation fails, a runtime crashes or refuses just as it does for a wrong file.
        """
        try:
            mmap.mmap(-1, size, access=mmap.ACCESS_COPY).close()
        except (OSError, OverflowError):
            raise self.out_of_memory() from MemoryError()

    @contextmanager
    def _watched(
        self, process: "subprocess.Popen[bytes]", breach: Callable[[], LimitError | None]
    ) -> Iterator[None]:
        ended, errors = threading.Event(), list[LimitError]()

        def watch() -> None:
            while not (errors or ended.wait(_WATCHED_EVERY)):
                if error := breach():
                    errors.append(error)
                    process.kill()

        try:
            (watcher := threading.Thread(target=watch, daemon=True)).start()
        except RuntimeError:
            raise self.out_of_memory() from MemoryError()
        try:
            with suppress(EOFError, OSError, pickle.UnpicklingError):
                yield
        finally:
            ended.set()
            watcher.join()
        if errors:
            self.stop()
            raise errors[0]

    def _disown(self) -> None:
        self._lock = threading.RLock()
        if self.process:
            _inherited.append(self.process)
            os.close(self._pipe)
        self.process, self._is_ready = None, False


_children: list[ChildProcess] = []
_inherited: "list[subprocess.Popen[bytes]]" = []
"""Kept, since collecting one would flush a half-written request into the parent's pipe."""


@atexit.register
def stop_all() -> None:
    """End every runtime's process."""
    for child in _children:
        child.stop()


def _disown_all() -> None:
    """A forked child starts its own processes, and must not keep its parent's alive."""
    for child in _children:
        child._disown()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_all)
