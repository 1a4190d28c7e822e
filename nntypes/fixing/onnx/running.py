"""Running .onnx files in ONNX Runtime's process, within limits on time and memory."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from nntypes._plumbing.child_process import Crashed
from nntypes.backends.onnxruntime.optimizer_process import CHILD
from nntypes.fixing.runs import TimedOutputs, run_within_limits
from nntypes.ir.arrays import Array

# ONNX Runtime holds the weights, may dequantize them, and packs them for its kernels.
_COPIES_OF_WEIGHTS = 6
_OWN_BYTES = 256 << 20

Level = Literal["DISABLE_ALL", "ENABLE_BASIC", "ENABLE_ALL"]
"""ONNX Runtime's optimizations. An app has all, and its NNAPI provider comes after the basic."""


def run_model(
    path: Path,
    data_bytes: int,
    runs: Sequence[Mapping[str, Array]],
    *,
    level: Level,
    has_loop: bool,
) -> list[TimedOutputs | None]:
    """Each run, or None where ONNX Runtime refuses it or crashes.

    `data_bytes` is the size of the external data. Raises `LimitError` if time or memory runs out.
    """
    weights = _COPIES_OF_WEIGHTS * (data_bytes + path.stat().st_size)
    request, loop = ("run", str(path), level), "Loop" if has_loop else None
    answers: list[TimedOutputs | None] = []
    with suppress(Crashed):
        answers.extend(run_within_limits(CHILD, request, runs, weight_bytes=weights, loop=loop))
    answers += [None] * (len(runs) - len(answers))
    if None in answers:
        CHILD.blame_memory(weights + _OWN_BYTES)
    return answers
