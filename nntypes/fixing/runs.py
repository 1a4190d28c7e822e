"""The runs that compare a patched graph with its original, in any format: inputs and limits."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from nntypes._plumbing.child_process import ChildProcess
from nntypes._plumbing.wording import count, sizes
from nntypes.errors import InputError, LimitError
from nntypes.fixing.editor import Runs
from nntypes.ir.arrays import Array, little_endian
from nntypes.lowering.comparison import as_runs
from nntypes.runtime.time_limit import current_limit
from nntypes.validation.shapes.call import Sizes
from nntypes.validation.shapes.sizes import agree

MAX_ACTIVATION_BYTES = 2 << 30
_MOST_PROCESS_BYTES, _MOST_OUTPUT_BYTES = 2 * MAX_ACTIVATION_BYTES, MAX_ACTIVATION_BYTES // 2
SEEDED_RUNS = 3
NUMPY_TYPES = (
    *("float16", "float32", "float64", "bool"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)
_MOST_INPUT_ELEMENTS = 1 << 28


class _Kind(NamedTuple):
    """A way to draw an input."""

    floats: Callable[[Array], Array]
    """What becomes of normally distributed ones."""
    integers: tuple[int, int]
    """The range of plain integers of more than 16 bits."""
    levels: int | None = None
    """How many evenly spaced values a narrower type takes, if not all."""


# As `nntypes.random_inputs` draws them: plain integers are often indexes, so they are small.
_USUAL = _Kind(lambda x: x, (0, 1))
_EDGES = (
    _Kind(lambda x: np.round(x * 2) / 2, (-3, 3), 2),
    _Kind(lambda x: x * 1000, (-(2**30), 2**30)),
    _Kind(lambda x: x * 10, (1, 100), 5),
    _Kind(lambda x: np.abs(x) * -4, (-100, -1)),
    _Kind(lambda x: x / 1000, (-(2**15), 2**15), 17),
    _Kind(np.abs, (1, 3)),
    _Kind(np.zeros_like, (1, 1), 1),
    _USUAL,
)


Inputs = Sequence[tuple[str, tuple[int, ...]]]
"""The name of each input's type, and its shape."""


def refuse_if_too_large(size: int) -> None:
    """Raise `LimitError` if activations of so many bytes are more than `fix` will run."""
    if size > MAX_ACTIVATION_BYTES:
        raise LimitError(
            f"one run holds {size / 2**30:,.1f} GiB of activations, and fix takes at most "
            f"{MAX_ACTIVATION_BYTES >> 30} GiB. Give the model smaller inputs (--input-shape)"
        )


class TimedOutputs(list[Array]):
    """The outputs of one run, with the processor time that the runtime took to compute them."""

    def __init__(self, arrays: Sequence[Array], seconds: float) -> None:
        super().__init__(arrays)
        self.seconds = seconds


def run_within_limits(
    child: ChildProcess,
    request: Sequence[object],
    runs: Sequence[object],
    *,
    weight_bytes: int,
    loop: str | None,
) -> Iterator[TimedOutputs | None]:
    """Each run's outputs from a runtime's process, or None where it refuses.

    `loop` names the model's loop operator, if it has one. Raises `LimitError` if time or memory
    runs out, and `Crashed` if the process ends.
    """
    limit, most_bytes = current_limit(), _MOST_PROCESS_BYTES + weight_bytes
    started, held = None, 0

    def breach() -> LimitError | None:
        if time.monotonic() > deadline:
            return limit.exceeded()
        if loop and started and time.monotonic() > started + limit.loop:
            return LimitError(
                f"a {loop} was still looping at the time limit of {limit.loop:g} s. Give inputs on "
                "which it ends (--inputs), or more time (--time-limit)"
            )
        if child.resident_bytes() > most_bytes:
            most = f"{most_bytes / 2**30:.1f} GiB"
            return LimitError(f"{child.runtime} went past the memory limit of {most}")
        return None

    with limit.spending() as deadline, child.serving(breach):
        if (seconds := deadline - time.monotonic()) <= 0:
            raise limit.exceeded()
        child.send(*request, runs, seconds=seconds)
        for _ in runs:
            # Sizes that depend on the data can be far above those that the file states.
            if held > _MOST_OUTPUT_BYTES:
                raise LimitError(f"the outputs took {held / 2**30:.1f} GiB, past the limit")
            started = time.monotonic()
            answer = cast(tuple[list[Array], float] | None, child.receive())
            held += sum(array.nbytes for array in answer[0]) if answer else 0
            yield TimedOutputs(*answer) if answer else None


def given_runs(
    inputs: Iterable[Sequence[Array | None]], wanted: Sequence[tuple[str, Sizes | None]]
) -> Runs:
    """The caller's inputs, which must have the types and the known sizes that are `wanted`."""
    runs = [[little_endian(np.asarray(array)) for array in run] for run in as_runs(inputs)]
    for run in runs:
        if len(run) != len(wanted):
            raise InputError(f"the model has {count(len(wanted), 'input')}, not {len(run)}")
        for position, (array, (type, shape)) in enumerate(zip(run, wanted, strict=True)):
            if array.dtype.name != type or not (shape is None or agree(array.shape, shape)):
                raise InputError(
                    f"input {position} is {array.dtype} {sizes(array.shape)}; the model takes "
                    f"{type} {'of any shape' if shape is None else sizes(shape)}"
                )
    return runs


def usual_runs(runs: Sequence[Inputs], seed: int) -> Runs | None:
    """Random inputs for some runs, or None if numpy can't hold them."""
    return _runs(np.random.default_rng(seed % 2**64), [(_USUAL, inputs) for inputs in runs])


def extreme_runs(inputs: Inputs, seed: int, count: int) -> Runs | None:
    """As `usual_runs`, but with ties, large and small magnitudes, one sign, and zeros, in turn."""
    plans = [(_EDGES[number % len(_EDGES)], inputs) for number in range(count)]
    return _runs(np.random.default_rng([seed % 2**64, 1]), plans)


def _runs(generator: np.random.Generator, plans: Sequence[tuple[_Kind, Inputs]]) -> Runs | None:
    first = plans[0][1] if plans else ()
    if any(t not in NUMPY_TYPES or math.prod(shape) > _MOST_INPUT_ELEMENTS for t, shape in first):
        return None
    return [[_random(generator, kind, *each) for each in inputs] for kind, inputs in plans]


def _random(
    generator: np.random.Generator, kind: _Kind, type: str, shape: tuple[int, ...]
) -> Array:
    dtype = np.dtype(type)
    if dtype.kind == "f":
        return np.asarray(kind.floats(generator.standard_normal(shape, np.float32)), dtype)
    if dtype.kind == "b" or dtype.itemsize > 2:
        least, most = (0, 1) if dtype.kind == "b" else kind.integers
        return np.asarray(generator.integers(least, most + 1, shape)).astype(dtype)
    limits = np.iinfo(dtype)
    if kind.levels:
        levels = np.linspace(limits.min, limits.max, kind.levels).astype(dtype)
        return np.asarray(generator.choice(levels, shape))
    return np.asarray(generator.integers(limits.min, limits.max, shape, dtype, endpoint=True))
