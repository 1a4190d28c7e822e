"""Running a model and its lowered form side by side."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from nntypes._plumbing.arguments import as_integer, as_list, expect
from nntypes._plumbing.progress import stage
from nntypes.errors import ExecutionError, InputError
from nntypes.hal.base import ModelBase, SubgraphBase
from nntypes.hal.enums import OperandType, OperationType
from nntypes.ir.arrays import Array
from nntypes.ir.assembly import assemble, disassemble
from nntypes.lowering.comparison import OutputForm, Verification, compare
from nntypes.lowering.lowered import Lowered

if TYPE_CHECKING:
    from nntypes.runtime.prepared import PreparedModel

_TRIED_SIZES = (2, 32)
"""For the sizes that a model's inputs leave unknown, before 1."""


def verify(
    source: ModelBase,
    lowered: Lowered,
    *,
    seed: int = 0,
    runs: int = 3,
    inputs: Iterable[Sequence[Array | None]] | None = None,
) -> Verification:
    """Run both models and compare. Raises `ExecutionError` if either can't run.

    `inputs` has, for each run, an array for each of the source's inputs. Without it, `runs` sets
    of random inputs are made from `seed`.
    """
    from nntypes.runtime.prepared import prepare

    expect(lowered, Lowered, "the `Lowered` that `lower` returned")
    seed, runs = as_integer(seed, "a seed"), as_integer(runs, "a number of runs")
    if runs < 1:
        raise ExecutionError(f"runs is {runs}; it must be 1 or more")
    given_runs = None if inputs is None else as_runs(inputs)
    with stage("Verifying", 2 * (len(given_runs) if given_runs else runs)) as verifying:
        before, after = prepare(source), prepare(lowered.model)
        samples: Iterable[tuple[Sequence[Array | None], list[Array]]]
        if given_runs is None:
            samples = (_sample(before, seed + run) for run in range(runs))
        else:
            samples = ((given, before.run(given)) for given in given_runs)

        def results() -> Iterator[tuple[list[Array], list[Array]]]:
            for given, expected in samples:
                verifying.done += 1
                yield expected, lowered.convert_outputs(after.run(lowered.convert_inputs(given)))
                verifying.done += 1

        types = {operand.type for _, graph in source.subgraphs() for operand in graph.operands}
        return compare(
            results(),
            _output_forms(source.main),
            seeded=inputs is None,
            lossy=any(rewrite.lossy for rewrite in lowered.rewrites),
            has_float16=OperandType.TENSOR_FLOAT16 in types,
        )


def as_runs(inputs: Iterable[Sequence[Array | None]]) -> list[Sequence[Array | None]]:
    """The `inputs` argument, which must have one or more runs, each a list of arrays."""
    runs = as_list(inputs, "runs", InputError)
    if not runs or not all(isinstance(run, list | tuple) for run in runs):
        raise InputError("expected a list of arrays for each run, as in inputs=[[image], [other]]")
    return cast("list[Sequence[Array | None]]", runs)


def _sample(source: "PreparedModel", seed: int) -> tuple[list[Array], list[Array]]:
    """Inputs on which the source runs, and its outputs. A window may need sizes above 1."""
    from nntypes.runtime.sampling import random_inputs

    main = source.model.main
    is_open = any(0 in main.operands[index].dimensions for index in main.input_indexes)
    for size in _TRIED_SIZES if is_open else ():
        inputs = random_inputs(_with_input_sizes(source.model, size), seed)
        with suppress(ExecutionError):
            return inputs, source.run(inputs)
    inputs = random_inputs(source.model, seed)
    return inputs, source.run(inputs)


def _with_input_sizes(model: ModelBase, size: int) -> ModelBase:
    program, _ = disassemble(model)
    for value in program.main.inputs:
        value.shape = value.shape and tuple(known or size for known in value.shape)
    return assemble(program)


def _output_forms(main: SubgraphBase) -> list[OutputForm]:
    steps = {
        operation.outputs[0]: main.operands[operation.inputs[0]].scale
        for operation in main.operations
        if operation.type == OperationType.DEQUANTIZE
    }
    return [
        OutputForm(main.operands[i].scale > 0, main.operands[i].zero_point, steps.get(i, 0))
        for i in main.output_indexes
    ]
