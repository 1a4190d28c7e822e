"""Comparing a lowered model's results with those of its source."""

from collections.abc import Iterable, Sequence

from nntypes.formats.model_argument import ModelOrFile, model_of
from nntypes.ir.arrays import Array
from nntypes.lowering import comparison
from nntypes.lowering.comparison import Verification
from nntypes.lowering.lowered import Lowered


def verify(
    source: ModelOrFile,
    lowered: Lowered,
    *,
    seed: int = 0,
    runs: int = 3,
    inputs: Iterable[Sequence[Array | None]] | None = None,
    tolerance: float | None = None,
    time_limit: float | None = None,
) -> Verification:
    """Run both models and compare. Raises `ExecutionError` if either can't run.

    `inputs` has, for each run, an array for each of the source's inputs. Without it, `runs` sets
    of random inputs are made from `seed`. Raises `LimitError` if a run holds over 2 GiB, or after
    `time_limit` seconds, which are 300 unless given, and 10 for a loop.

    After a lossy rewrite a result may move by the share `tolerance` of its range, which is 5%
    unless given. If it is given, it also holds for rewrites that only round differently.
    """
    return comparison.verify(
        model_of(source),
        lowered,
        seed=seed,
        runs=runs,
        inputs=inputs,
        tolerance=tolerance,
        time_limit=time_limit,
    )
