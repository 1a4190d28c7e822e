"""Running a patched graph beside the original."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from nntypes.converters.lowering.comparison import OutputForm, Verification, compare
from nntypes.converters.tflite.fixing import litert_process
from nntypes.converters.tflite.format.records import Subgraph, Tensor, TfliteFile
from nntypes.converters.tflite.importer.graphs import import_file
from nntypes.converters.tflite.preparation.prepared import Shape
from nntypes.errors import ConversionError, ExecutionError
from nntypes.hal.base import ModelBase
from nntypes.ir.arrays import Array, dtype_of
from nntypes.runtime.prepared import prepare

Runs = Sequence[Sequence[Array]]
_Run = Callable[[TfliteFile, Runs], list[list[Array]]]

SEEDED_RUNS = 3
_NUMPY_TYPES = (
    *("float16", "float32", "float64", "bool"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)
_MOST_INPUT_ELEMENTS = 1 << 28


class Checker(StrEnum):
    """What ran the two files."""

    LITERT = "LiteRT"
    EXECUTOR = "nntypes's executor"


class Check(NamedTuple):
    """The outcome of running two graphs. `verification` is None if only the original ran."""

    checker: Checker
    verification: Verification | None

    @property
    def ok(self) -> bool:
        """Whether the new graph ran, and gave the original's results."""
        return self.verification is not None and self.verification.ok

    @property
    def is_identical(self) -> bool:
        """Whether every result was the very same."""
        differences = self.verification.differences if self.verification else []
        return self.ok and not any(difference.largest for difference in differences)


class Leeway(NamedTuple):
    """Why results may differ by more than rounding."""

    lossy: bool = False
    widened: bool = False
    """LiteRT rounded the inputs of 8-bit weights as it ran, and no longer does."""


def seeded_runs(graph: Subgraph, seed: int, last: Mapping[int, Shape] | None = None) -> Runs | None:
    """Random inputs for a graph, or None if numpy can't hold them. `last` resizes the last run."""
    inputs = [graph.tensors[index] for index in graph.inputs]
    if any(t.type not in _NUMPY_TYPES or t.size > _MOST_INPUT_ELEMENTS for t in inputs):
        return None
    generator = np.random.default_rng(seed % 2**64)
    resized: list[Mapping[int, Shape]] = [{}] * (SEEDED_RUNS - 1) + [last or {}]
    return [
        [_random(generator, t, shapes.get(i, t.fixed_shape)) for i, t in enumerate(inputs)]
        for shapes in resized
    ]


def _random(generator: np.random.Generator, tensor: Tensor, shape: Shape) -> Array:
    """As `nntypes.random_inputs` draws it: plain integers are often indexes, so they are small."""
    dtype = np.dtype(tensor.type)
    if dtype.kind == "f":
        return np.asarray(generator.standard_normal(shape, np.float32), dtype)
    if dtype.kind == "b" or dtype.itemsize > 2:
        return np.asarray(generator.integers(0, 2, shape), dtype)
    limits = np.iinfo(dtype)
    return np.asarray(generator.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def check(
    before: TfliteFile,
    after: TfliteFile,
    runs: Runs,
    leeway: Leeway,
    *,
    seeded: bool,
    thorough: bool,
    size: int,
) -> Check | None:
    """Compare two files' main graphs, or give None if nothing at hand can run the original.

    `thorough` tries each of LiteRT's sets of kernels, and not only the first that runs it.
    """
    passed: Check | None = None
    for checker, run in _runners(size):
        if passed and (checker is not passed.checker or not thorough):
            break
        try:
            expected = run(before, runs)
        except ExecutionError:
            continue
        outcome = Check(checker, None)
        with suppress(ExecutionError):
            verification = compare(
                zip(expected, run(after, runs), strict=True),
                list(_output_forms(before.subgraphs[0])),
                seeded=seeded,
                lossy=leeway.lossy,
                widened=leeway.widened and checker is Checker.LITERT,
            )
            outcome = Check(checker, verification)
        if not outcome.ok:
            return outcome
        passed = outcome if passed is None or passed.is_identical else passed
    return passed


def check_export(
    model: ModelBase, file: TfliteFile, runs: Runs, leeway: Leeway, *, seeded: bool, size: int
) -> Check | None:
    """Compare a file with the model that it was exported from, or give None if that can't run.

    LiteRT's sets of kernels round differently, so the best of them counts.
    """
    try:
        prepared = prepare(model)
        expected = [prepared.run(list(arrays)) for arrays in runs]
    except ExecutionError:
        return None
    forms, outcome = list(_output_forms(file.subgraphs[0])), None
    for checker, run in _runners(size):
        if outcome and (outcome.ok or checker is not outcome.checker):
            break
        outcome = Check(checker, None)
        with suppress(ExecutionError):
            pairs = zip(expected, run(file, runs), strict=True)
            outcome = Check(checker, compare(pairs, forms, seeded=seeded, lossy=leeway.lossy))
    return outcome


def _runners(size: int) -> Iterator[tuple[Checker, _Run]]:
    # An app gets the first set, which has XNNPACK. The second runs what a delegate leaves.
    for kernels in ("AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "BUILTIN_REF"):
        if litert_process.is_installed():
            yield Checker.LITERT, partial(_in_litert, kernels)
    yield Checker.EXECUTOR, partial(_in_executor, size)


def _in_litert(kernels: str, file: TfliteFile, runs: Runs) -> list[list[Array]]:
    return litert_process.run_in_litert(file, kernels, runs)


def _in_executor(size: int, file: TfliteFile, runs: Runs) -> list[list[Array]]:
    results = []
    for arrays in runs:
        shapes = {position: array.shape for position, array in enumerate(arrays) if array.size}
        source = import_file(file, size, input_shapes=shapes)
        try:
            prepared = prepare(source.as_model())
        except ConversionError as error:
            raise ExecutionError(error.message) from None
        inputs = [
            array.astype(dtype_of(value.type)).reshape([n or -1 for n in value.shape or ()])
            for value, array in zip(source.program.main.inputs, arrays, strict=True)
        ]
        outputs = zip(source.outputs, prepared.run(inputs), strict=True)
        results.append([_as_in_file(array, source.tensors[i].shape) for i, array in outputs])
    return results


def _as_in_file(array: Array, shape: Sequence[int | None] | None) -> Array:
    return array if shape is None else array.reshape([size or -1 for size in shape])


def _output_forms(graph: Subgraph) -> Iterator[OutputForm]:
    steps = {
        operator.outputs[0]: graph.tensors[operator.inputs[0]].quantization.scale
        for operator in graph.operators
        if operator.name == "DEQUANTIZE" and operator.inputs and operator.outputs
    }
    for index in graph.outputs:
        quantization = graph.tensors[index].quantization
        yield OutputForm(quantization.scale > 0, quantization.zero_point, steps.get(index, 0))
