"""The inputs that a patched graph and its original are compared on."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nntypes._plumbing.wording import count, sizes
from nntypes.errors import InputError
from nntypes.fixing.editor import Runs
from nntypes.fixing.tflite.running.activations import BATCH_BYTES, boundary_bytes
from nntypes.formats.model_file import ModelFile
from nntypes.formats.tflite.format.records import Subgraph, Tensor
from nntypes.formats.tflite.view import Shape
from nntypes.ir.arrays import Array, little_endian
from nntypes.lowering.comparison import as_runs
from nntypes.validation.shapes.sizes import agree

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


def checked_runs(inputs: Iterable[Sequence[Array | None]], file: ModelFile) -> Runs:
    """The caller's inputs, which must have the types and the static sizes of the entry point's."""
    assert file.tflite
    graph = file.tflite.subgraphs[file.entry.subgraph]
    runs = [[little_endian(np.asarray(array)) for array in run] for run in as_runs(inputs)]
    for run in runs:
        if len(run) != len(graph.inputs):
            raise InputError(f"the model has {count(len(graph.inputs), 'input')}, not {len(run)}")
        for position, (array, index) in enumerate(zip(run, graph.inputs, strict=True)):
            tensor = graph.tensors[index]
            shape = file.entry.shapes.get(position, tensor.open_shape)
            if array.dtype.name != tensor.type or not agree(array.shape, shape):
                raise InputError(
                    f"input {position} is {array.dtype} {sizes(array.shape)}; the model takes "
                    f"{tensor.type} {sizes(shape)}"
                )
    return runs


def seeded_runs(graph: Subgraph, seed: int, last: Mapping[int, Shape] | None = None) -> Runs | None:
    """Random inputs for a graph, or None if numpy can't hold them. `last` resizes the last run.

    A graph with large inputs or outputs gets one run, which has as many samples as several.
    """
    resized: list[Mapping[int, Shape]] = [{}] * (SEEDED_RUNS - 1) + [last or {}]
    if boundary_bytes(graph) > 2 * BATCH_BYTES:
        del resized[1:]
    return _runs(graph, np.random.default_rng(seed % 2**64), [(_USUAL, each) for each in resized])


def edge_runs(graph: Subgraph, seed: int, count: int) -> Runs | None:
    """As `seeded_runs`, but with ties, large and small magnitudes, one sign, and zeros, in turn."""
    kinds = [_EDGES[number % len(_EDGES)] for number in range(count)]
    return _runs(graph, np.random.default_rng([seed % 2**64, 1]), [(kind, {}) for kind in kinds])


def _runs(
    graph: Subgraph,
    generator: np.random.Generator,
    plans: Sequence[tuple[_Kind, Mapping[int, Shape]]],
) -> Runs | None:
    inputs = [graph.tensors[index] for index in graph.inputs]
    if any(t.type not in NUMPY_TYPES or t.size > _MOST_INPUT_ELEMENTS for t in inputs):
        return None
    return [
        [_random(generator, kind, t, shapes.get(i, t.fixed_shape)) for i, t in enumerate(inputs)]
        for kind, shapes in plans
    ]


def _random(generator: np.random.Generator, kind: _Kind, tensor: Tensor, shape: Shape) -> Array:
    dtype = np.dtype(tensor.type)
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
