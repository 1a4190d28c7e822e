"""Running an ONNX model beside its original, in ONNX Runtime."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import onnx

from nntypes.fixing.editor import Check, Checker, Runs
from nntypes.fixing.figures import CpuTime
from nntypes.fixing.onnx.running import Level, run_model
from nntypes.fixing.onnx.storage import ScratchFolder, graphs_in
from nntypes.fixing.runs import TimedOutputs
from nntypes.lowering.comparison import LOSSY_SHARE, OutputForm, Verification, compare

_FAILS = Check(Checker.ONNX_RUNTIME, None)
_SPREAD = 2
"""Two ways to round a quantized model each move a result by about as much, in either direction."""


class Judge(NamedTuple):
    """Runs a model beside its source, and knows how far results may differ beyond rounding."""

    folder: ScratchFolder
    inputs: Sequence[str]
    forms: Sequence[OutputForm]
    has_float16: bool
    lossy: bool
    tolerance: float
    seeded: bool = True
    is_quantized: bool = False

    def models(
        self,
        before: onnx.ModelProto,
        after: onnx.ModelProto,
        runs: Runs,
        extra: Runs = (),
        *,
        as_in_app: bool = False,
    ) -> Check | None:
        """Compare two models as they are written, or give None if the original can't be run.

        The `extra` runs must match too, but are reported only if they don't. A run that the
        original refuses does not count. `as_in_app` repeats the `runs` with ONNX Runtime's
        optimizations on, and times those. Raises `LimitError` if time or memory runs out.
        """
        every = [*runs, *extra]
        expected = self._runs(before, every)
        if not (tried := list(compress(every, expected))):
            return None
        actual = list(filter(None, self._runs(after, tried)))
        if len(actual) < len(tried):
            return _FAILS
        written, main = list(filter(None, expected)), sum(map(bool, expected[: len(runs)]))
        found = shown = self._compared(written, actual)
        if found.ok and 0 < main < len(tried):
            shown = self._compared(written[:main], actual[:main])
        is_identical = not any(each.largest for each in found.differences)
        check = Check(Checker.ONNX_RUNTIME, shown, is_identical, found.share)
        if not (as_in_app and check.ok):
            return check
        del actual
        return self._optimized(before, after, tried[: main or 1], written[: main or 1], check)

    def can_run(self, model: onnx.ModelProto, runs: Runs) -> bool:
        """Whether ONNX Runtime runs a model on any of some inputs."""
        return any(self._runs(model, runs))

    def _optimized(
        self,
        before: onnx.ModelProto,
        after: onnx.ModelProto,
        runs: Runs,
        written: Sequence[TimedOutputs],
        check: Check,
    ) -> Check:
        """A check that has passed, or else how the new file fails with optimizations on.

        Those beyond the basic ones put integer kernels of the CPU's, which round in their own way,
        in the place of QDQ groups. NNAPI never gets them, so they need only come close.
        """
        old, new = (self._runs(each, runs, "ENABLE_ALL") for each in (before, after))
        if not all(new):
            return _FAILS if new.count(None) > old.count(None) else check
        found = self._unexplained(written, old, new)
        if found is not None and self.is_quantized:
            close = self._replace(lossy=True, tolerance=max(self.tolerance, LOSSY_SHARE))
            if close._unexplained(written, old, new) is None:
                basic = (self._runs(each, runs, "ENABLE_BASIC") for each in (before, after))
                found = self._unexplained(written, *basic)
        if found is not None:
            return Check(check.checker, found, False, found.share)
        times = [(a.seconds, b.seconds) for a, b in zip(old, new, strict=True) if a and b]
        return check._replace(cpu_time=CpuTime.of(times))

    def _unexplained(
        self,
        written: Sequence[TimedOutputs],
        old: Sequence[TimedOutputs | None],
        new: Sequence[TimedOutputs | None],
    ) -> Verification | None:
        """How the `new` file's optimized runs differ, unless optimizing the original does as much.

        An output may match the original's as `written` or as optimized, or be about as far from
        the former as the latter is.
        """
        if (found := self._compared(written, new)).ok:
            return None
        alike, own = self._compared(old, new), self._compared(written, old)
        outputs = zip(found.differences, alike.differences, own.differences, strict=False)
        passes = [a.ok or b.ok or a.largest <= _SPREAD * c.largest for a, b, c in outputs]
        return None if passes and all(passes) else found

    def _compared(
        self, expected: Sequence[TimedOutputs | None], actual: Sequence[TimedOutputs | None]
    ) -> Verification:
        pairs = [(a, b) for a, b in zip(expected, actual, strict=True) if a and b]
        if not pairs:
            return Verification([], 0)
        return compare(
            pairs,
            self.forms,
            seeded=self.seeded,
            lossy=self.lossy,
            has_float16=self.has_float16,
            lossy_share=self.tolerance,
        )

    def _runs(
        self, model: onnx.ModelProto, runs: Runs, level: Level = "DISABLE_ALL"
    ) -> list[TimedOutputs | None]:
        feeds = [dict(zip(self.inputs, arrays, strict=True)) for arrays in runs]
        has_loop = any(n.op_type == "Loop" for each in graphs_in(model.graph) for n in each.node)
        path = self.folder.saved(model)
        return run_model(path, self.folder.size, feeds, level=level, has_loop=has_loop)
