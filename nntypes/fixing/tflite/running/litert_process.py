"""Running .tflite files in LiteRT, in a process of its own, within limits on time and memory."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from nntypes._plumbing.bulk import Bulk
from nntypes._plumbing.child_process import ChildProcess, Crashed
from nntypes._plumbing.files import temporary_file
from nntypes.fixing.runs import run_within_limits
from nntypes.fixing.tflite.running.activations import peak_bytes
from nntypes.formats.tflite.format.records import TfliteFile
from nntypes.formats.tflite.format.writer import streamed_file
from nntypes.ir.arrays import Array

CHILD = ChildProcess("LiteRT", Path(__file__).with_name("litert_worker.py"))
# LiteRT holds the file, and may unpack 8-bit weights to floats.
_COPIES_OF_WEIGHTS = 5
_OWN_BYTES = 128 << 20


@cache
def is_installed() -> bool:
    """Whether LiteRT's Python package is there."""
    return find_spec("ai_edge_litert") is not None


def run_in_litert(
    file: TfliteFile, kernels: str, runs: Sequence[Sequence[Array]], contents: Bulk | None = None
) -> list[list[Array] | None]:
    """The outputs of each run, by one of LiteRT's `OpResolverType`s, or None where it refuses.

    `contents` are the file as `streamed_file` gives it, if those are at hand.
    Raises `LimitError` if time or memory runs out, and `ExecutionError` if LiteRT crashes.
    """
    contents = streamed_file(file) if contents is None else contents
    weights = _COPIES_OF_WEIGHTS * len(contents)
    has_loop = any(op.name == "WHILE" for graph in file.subgraphs for op in graph.operators)

    def blame_memory() -> None:
        CHILD.blame_memory(2 * sum(map(peak_bytes, file.subgraphs)) + weights + _OWN_BYTES)

    try:
        with temporary_file("model.tflite", contents) as path:
            request, loop = (str(path), kernels), "WHILE" if has_loop else None
            answers: list[list[Array] | None] = [
                *run_within_limits(CHILD, request, runs, weight_bytes=weights, loop=loop)
            ]
    except Crashed:
        blame_memory()
        raise
    if None in answers:
        blame_memory()
    return answers
