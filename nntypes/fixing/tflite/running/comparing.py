"""Running a .tflite file beside its original, in LiteRT or else in our executor."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress, groupby, islice, product
from typing import NamedTuple

from nntypes._plumbing.bulk import Bulk
from nntypes._plumbing.progress import stage
from nntypes.errors import ConversionError, ExecutionError, FormatError
from nntypes.fixing.editor import Check, Checker, Runs, Settings
from nntypes.fixing.figures import CpuTime
from nntypes.fixing.fixed import Fixed, FixedFile
from nntypes.fixing.runs import TimedOutputs
from nntypes.fixing.tflite.running import litert_process
from nntypes.fixing.tflite.running.activations import BATCH_BYTES, boundary_bytes
from nntypes.fixing.tflite.running.staging import Runner, has_huge_weights, run_in_stages
from nntypes.fixing.tflite.running.trial_inputs import seeded_runs
from nntypes.formats.tflite.cost import UNPACKING
from nntypes.formats.tflite.format.records import Subgraph, TfliteFile
from nntypes.formats.tflite.format.writer import streamed_file
from nntypes.formats.tflite.importer.graphs import import_file
from nntypes.hal.base import ModelBase
from nntypes.hal.enums import OperandType
from nntypes.ir.arrays import Array, dtype_of
from nntypes.lowering.comparison import OutputForm, compare
from nntypes.runtime.time_limit import TimedModel, refusal_suppressed

# An app gets the first set, which has XNNPACK. The second runs what a delegate leaves.
_KERNELS = "AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "BUILTIN_REF"

_FILES_COMPARED = 2
_Written = dict[int, tuple[TfliteFile, Bulk]]
"""The files of one comparison by their `id`, so that each is encoded once for all kernels."""


class Judge(NamedTuple):
    """Runs a file beside its source, and knows how far results may differ beyond rounding."""

    size: int
    """That of the original file, in bytes."""
    share: float
    """How far a lossy rewrite may move a result, as a share of its range."""
    lossy: bool
    seeded: bool = True
    is_large: bool = False
    """Whether to stop at the first kernels that run it, since the others take far more memory."""
    wants_same_bits: bool = False
    """Whether to stop at the first kernels that show any difference, as that settles it."""

    def files(
        self, before: TfliteFile, after: TfliteFile, runs: Runs, extra: Runs, *, thorough: bool
    ) -> Check | None:
        """Compare two files' main graphs, or give None if nothing at hand can run the original.

        `thorough` tries LiteRT's slow reference kernels too, and not only those that apps get. The
        `extra` runs must match too, but are reported only if they don't. A run that the original
        refuses does not count. Raises `LimitError` if time or memory runs out.
        """
        passed: Check | None = None
        forms = list(_output_forms(before.subgraphs[0]))
        judged = partial(
            compare, forms=forms, seeded=self.seeded, lossy=self.lossy, lossy_share=self.share
        )
        batches = _batches(after.subgraphs[0], [*runs, *extra])
        for checker, run, kernels in _runners(self.size):
            is_shipped = kernels in _KERNELS[:-1]
            is_needless = not (is_shipped or thorough)
            if passed and (checker is not passed.checker or is_needless or self.is_large):
                break
            unwritten = _weights_given_out(before.subgraphs[0]) if kernels == _KERNELS[0] else ()
            trial = _Trial(run, before, after, len(runs), unwritten)
            # Only with extra runs are the outputs judged twice, and so kept.
            pairs = list(trial.pairs(batches)) if extra else trial.pairs(batches)
            # What is reported are the main runs, with the first kernels that show a difference.
            is_told = passed is None or passed.is_identical
            has_agreements = self.lossy or (is_told and not extra)
            outcome = Check(checker, everything := judged(pairs, has_agreements=has_agreements))
            if trial.has_failed:
                return Check(checker, None)
            if not everything.runs:
                continue
            if not everything.ok:
                return outcome
            if is_told and extra and trial.reported:
                outcome = Check(checker, judged(islice(pairs, trial.reported)))
            is_identical = not any(difference.largest for difference in everything.differences)
            if passed is None or (
                passed.is_identical and (is_shipped or not _is_int8_dense(before))
            ):
                # The first kernels that run it are those that an app gets.
                cpu_time = passed.cpu_time if passed else CpuTime.of(trial.times)
                passed = outcome._replace(is_identical=is_identical, cpu_time=cpu_time)
            passed = passed._replace(share=max(passed.share, everything.share))
            if self.wants_same_bits and not passed.is_identical:
                break
        return passed

    def export(self, model: ModelBase, file: TfliteFile, runs: Runs) -> Check | None:
        """Compare a file with the model that it was exported from. None if that can't run.

        LiteRT's sets of kernels round differently, so the best of them counts. In a deep 8-bit
        model that can grow past any bound on rounding. LiteRT then only has to stay within the
        tolerance, if the file does match in our executor, which rounds as it does for the model.
        """
        expected = None
        with refusal_suppressed():
            prepared = TimedModel(model)
            expected = [prepared.run(list(arrays)) for arrays in runs]
        if expected is None:
            return None
        forms = list(_output_forms(file.subgraphs[0]))
        types = {operand.type for _, graph in model.subgraphs() for operand in graph.operands}
        # The file computes float16 in float32, and so rounds less than the model does.
        judge = partial(compare, has_float16=OperandType.TENSOR_FLOAT16 in types)

        def judged(checker: Checker, outputs: Sequence[list[Array] | None], lossy: bool) -> Check:
            actual = list(filter(None, outputs))
            if len(actual) < len(expected):
                return Check(checker, None)
            pairs = zip(expected, actual, strict=True)
            found = judge(pairs, forms, seeded=self.seeded, lossy=lossy, lossy_share=self.share)
            return Check(checker, replace(found, lossy=self.lossy))

        *in_litert, in_executor = (run for _, run, _ in _runners(self.size))

        def by_executor() -> Check:
            return judged(Checker.EXECUTOR, _outputs(in_executor, file, runs), self.lossy)

        if not in_litert:
            return by_executor()
        missed = []
        for run in in_litert:
            outputs = _outputs(run, file, runs)
            if (outcome := judged(Checker.LITERT, outputs, self.lossy)).ok:
                return outcome
            missed.append(outputs)
        if not has_8_bit_results(file):
            return outcome
        has_tolerance = self.lossy or by_executor().ok
        again = [judged(Checker.LITERT, outputs, has_tolerance) for outputs in missed]
        return max(again, key=lambda each: each.ok)


@dataclass
class _Trial:
    """Runs two files, a batch of runs at a time, so that few outputs are held at once."""

    run: Runner
    before: TfliteFile
    after: TfliteFile
    main_runs: int
    """How many runs come before the extra ones."""
    unwritten: Sequence[int]
    """The positions of the outputs that these kernels leave as stale memory in the original."""
    reported: int = 0
    """How many of those the original took."""
    has_failed: bool = False
    """Whether the new file refused a run that the original took."""
    times: list[tuple[float, float]] = field(default_factory=list)
    """The seconds that each file took, for each run that was timed."""

    def pairs(self, batches: Iterable[Runs]) -> Iterator[tuple[list[Array], list[Array]]]:
        """Both files' outputs, for each run that the original takes."""
        left = self.main_runs
        for batch in batches:
            main, left = batch[:left], max(left - len(batch), 0)
            expected = []
            if len(main) < len(batch):
                # Extreme inputs may ask the original for more than it can do.
                with suppress(ExecutionError):
                    expected = self.run(self.before, batch)
            if main and not expected:
                expected = _outputs(self.run, self.before, main)
            self.reported += sum(map(bool, expected[: len(main)]))
            tried = list(compress(batch, expected))
            actual = [*filter(None, _outputs(self.run, self.after, tried))] if tried else []
            if len(actual) < len(tried):
                self.has_failed = True
                return
            pairs = list(zip(filter(None, expected), actual, strict=True))
            for (old, new), position in product(pairs, self.unwritten):
                old[position] = new[position]
            self.times += [
                (old.seconds, new.seconds)
                for old, new in pairs
                if isinstance(old, TimedOutputs) and isinstance(new, TimedOutputs)
            ]
            yield from pairs
            del expected, actual, pairs


def _batches(graph: Subgraph, runs: Runs) -> list[Runs]:
    length = max(BATCH_BYTES // (boundary_bytes(graph) or 1), 1)
    return [runs[start : start + length] for start in range(0, len(runs), length)]


def _outputs(run: Runner, file: TfliteFile, runs: Runs) -> list[list[Array] | None]:
    """Each run's outputs, or None for a run that is refused. Empty if the file can't be run."""
    with refusal_suppressed():
        return run(file, runs)
    return []


def _is_int8_dense(file: TfliteFile) -> bool:
    """Whether a file is only int8 FULLY_CONNECTED, which every kernel that an app gets rounds as it
    does a CONV_2D. The reference kernel alone does not, so it need only be within the bounds.
    """
    graph = file.subgraphs[0]
    return all(
        op.name == "FULLY_CONNECTED" and graph.tensors[op.outputs[0]].type == "int8"
        for op in graph.operators
    )


def has_8_bit_results(file: TfliteFile) -> bool:
    """Whether an operator of a file rounds its result to a quantized type."""
    return any(
        graph.tensors[index].quantization.scales
        for graph in file.subgraphs
        for operator in graph.operators
        for index in operator.outputs
    )


def _weights_given_out(graph: Subgraph) -> list[int]:
    """The positions of the outputs that are only unpacked weights, which XNNPACK never writes."""
    unpacked = set[int]()
    for op in graph.operators:
        sources = op.inputs[:1] if op.name in UNPACKING else ()
        if any(index in unpacked or graph.tensors[index].data is not None for index in sources):
            unpacked.update(op.outputs)
    return [position for position, index in enumerate(graph.outputs) if index in unpacked]


def _runners(size: int) -> Iterator[tuple[Checker, Runner, str | None]]:
    """Each way to run a file, with its set of LiteRT's kernels."""
    written: _Written = {}
    for kernels in _KERNELS:
        if litert_process.is_installed():
            run = partial(run_in_stages, partial(_in_litert, kernels, written))
            yield Checker.LITERT, run, kernels
    yield Checker.EXECUTOR, partial(_in_executor, size), None


def _in_litert(
    kernels: str, written: _Written, file: TfliteFile, runs: Runs
) -> list[list[Array] | None]:
    if kernels == _KERNELS[0] and has_huge_weights(file):
        # XNNPACK would keep a repacked copy of a tensor that no stage can make smaller.
        kernels = _KERNELS[1]
    if id(file) not in written:
        if len(written) == _FILES_COMPARED:
            written.clear()
        written[id(file)] = file, streamed_file(file)
    return litert_process.run_in_litert(file, kernels, runs, written[id(file)][1])


def _in_executor(size: int, file: TfliteFile, runs: Runs) -> list[list[Array] | None]:
    results: list[list[Array] | None] = []
    for shapes, alike in groupby(runs, lambda arrays: [array.shape for array in arrays]):
        given = {position: shape for position, shape in enumerate(shapes) if 0 not in shape}
        try:
            source = import_file(file, size, input_shapes=given)
            prepared = TimedModel(source.as_model(lossy=True, borrowing=True))
        except (ConversionError, FormatError, ExecutionError):
            results += [None for _ in alike]
            continue
        for arrays in alike:
            results.append(None)
            inputs = [
                array.astype(dtype_of(value.type), copy=False).reshape(
                    [n or -1 for n in value.shape or ()]
                )
                for value, array in zip(source.program.main.inputs, arrays, strict=True)
            ]
            with refusal_suppressed():
                outputs = zip(source.outputs, prepared.run(inputs), strict=True)
                results[-1] = [_as_in_file(x, source.tensors[i].shape) for i, x in outputs]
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
        step = steps.get(index, 0)
        yield OutputForm(quantization.scale > 0, quantization.zero_point, step)


@stage("Running the file beside the model")
def verify_export(
    model: ModelBase, result: FixedFile, given: Runs | None, settings: Settings
) -> Fixed:
    """A result that was exported from a model, with its comparison to that model.

    Raises `ConversionError` if they differ.
    """
    fixed, file = result.fixed, result.file.tflite
    assert file
    runs = given or seeded_runs(file.subgraphs[0], settings.seed)
    lossy = any(rewrite.lossy for rewrite in fixed.rewrites)
    judge = Judge(len(result.contents), settings.tolerance, lossy, seeded=given is None)
    outcome = runs and judge.export(model, file, runs)
    if not outcome:
        return fixed
    if not outcome.ok:
        compared = outcome.verification
        details = "it fails" if compared is None else "; ".join(compared.details())
        raise ConversionError(
            f"in {outcome.checker}, the .tflite file does not match the model: {details}. If it is "
            "quantized, rounding may have grown: judge it on real inputs (--inputs), or allow more "
            "(--lossy --tolerance)"
        )
    return replace(fixed, verification=outcome.verification, checked_with=outcome.checker)
