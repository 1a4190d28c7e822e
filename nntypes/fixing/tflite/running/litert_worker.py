"""Runs .tflite files in LiteRT, as a script in a process of its own. See `litert_process`.

Requests and answers are pickles. The first answer, None, says that LiteRT is loaded. A request has
a path, a set of kernels, the runs, and the seconds left. It gets an answer for each run.
"""

import faulthandler
import os
import pickle
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from types import ModuleType

import numpy as np

_GRACE_SECONDS = 5


def _answers(
    litert: ModuleType, path: str, kernels: str, runs: Sequence[Sequence[np.ndarray]]
) -> Iterator[list[np.ndarray] | None]:
    """Each run's outputs, or None if LiteRT refuses it or the file."""
    interpreter = None
    with suppress(RuntimeError, ValueError):
        resolver = litert.OpResolverType[kernels]
        interpreter = litert.Interpreter(model_path=path, experimental_op_resolver_type=resolver)
    for arrays in runs:
        results = None
        with suppress(RuntimeError, ValueError):
            if interpreter:
                inputs = interpreter.get_input_details()
                for details, array in zip(inputs, arrays, strict=True):
                    if tuple(details["shape"]) != array.shape:
                        interpreter.resize_tensor_input(details["index"], array.shape)
                interpreter.allocate_tensors()
                for details, array in zip(inputs, arrays, strict=True):
                    interpreter.set_tensor(details["index"], array)
                interpreter.invoke()
                outputs = interpreter.get_output_details()
                results = [interpreter.get_tensor(details["index"]) for details in outputs]
        yield results


def _die_with_parent(pipe: int) -> None:
    """Have the kernel kill this process when a pipe closes, which only the parent holds open.

    That needs no Python code to run here. PR_SET_PDEATHSIG would fire when a mere thread ends.
    """
    if sys.platform == "linux":
        import fcntl
        import select

        fcntl.fcntl(pipe, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)
        closed = select.poll()
        closed.register(pipe)
        if closed.poll(0):
            sys.exit()


def _serve() -> None:
    _die_with_parent(int(sys.argv[1]))
    # LiteRT may print, so answers go out through a descriptor that it does not know.
    with os.fdopen(os.dup(1), "wb") as stream, suppress(EOFError):
        os.dup2(2, 1)

        def send(answer: object) -> None:
            pickle.dump(answer, stream, pickle.HIGHEST_PROTOCOL)
            stream.flush()

        litert = import_module("ai_edge_litert.interpreter")
        send(None)
        try:
            while True:
                *request, seconds = pickle.load(sys.stdin.buffer)
                # Whatever has become of the parent, and on any system, no run goes on for ever.
                faulthandler.dump_traceback_later(seconds + _GRACE_SECONDS, exit=True)
                for answer in _answers(litert, *request):
                    send(answer)
                    del answer
                faulthandler.cancel_dump_traceback_later()
                del request
        except MemoryError:
            send(MemoryError())


if __name__ == "__main__":
    _serve()
