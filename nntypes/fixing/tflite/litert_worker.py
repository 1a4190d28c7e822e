"""Runs .tflite files in LiteRT, as a script in a process of its own. See `litert_process`."""

import os
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

import numpy as np


def _run(
    path: str, kernels: str, runs: Sequence[Sequence[np.ndarray]]
) -> list[list[np.ndarray] | None]:
    litert = import_module("ai_edge_litert.interpreter")
    resolver = litert.OpResolverType[kernels]
    interpreter = litert.Interpreter(model_path=path, experimental_op_resolver_type=resolver)
    results: list[list[np.ndarray] | None] = []
    for arrays in runs:
        results.append(None)
        with suppress(RuntimeError, ValueError):
            inputs = interpreter.get_input_details()
            for details, array in zip(inputs, arrays, strict=True):
                if tuple(details["shape"]) != array.shape:
                    interpreter.resize_tensor_input(details["index"], array.shape)
            interpreter.allocate_tensors()
            for details, array in zip(inputs, arrays, strict=True):
                interpreter.set_tensor(details["index"], array)
            interpreter.invoke()
            outputs = interpreter.get_output_details()
            results[-1] = [interpreter.get_tensor(details["index"]) for details in outputs]
    return results


def _serve() -> None:
    # LiteRT may print, so answers go out through a descriptor that it does not know.
    with os.fdopen(os.dup(1), "wb") as answers, suppress(EOFError):
        os.dup2(2, 1)
        while True:
            request = pickle.load(sys.stdin.buffer)
            try:
                answer: object = _run(*request)
            except (RuntimeError, ValueError, MemoryError) as error:
                answer = str(error)
            pickle.dump(answer, answers)
            answers.flush()


if __name__ == "__main__":
    _serve()
