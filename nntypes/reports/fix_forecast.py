"""What `fix` would gain for a .tflite file, so that a report offers it only where it works."""

from contextlib import suppress

from nntypes.converters.lowering.rehearsal import Rehearsal
from nntypes.converters.source import Source
from nntypes.converters.targets.choice import chosen_target
from nntypes.converters.targets.profile import DriverProfile
from nntypes.converters.tflite.delegate.decision import DEFAULT_PARTITION_LIMIT
from nntypes.converters.tflite.fixing.fixed import Fixed
from nntypes.errors import Error
from nntypes.hal.versions import HalVersion
from nntypes.reports.reading import Reading

# A forecast does all of the rewriting, which for more than this would keep a report waiting.
_MOST_OPERATORS, _MOST_ONCE_REWRITTEN, _MOST_BYTES = 1_000, 3_000, 32 << 20


def is_worth_forecasting(reading: Reading, target: HalVersion | DriverProfile) -> bool:
    """Whether a file is a .tflite file that is small enough for a quick forecast."""
    if not (reading.tflite and isinstance(reading.given, bytes)):
        return False
    operators = sum(len(graph.operators) for graph in reading.tflite.subgraphs)
    if operators > _MOST_OPERATORS or len(reading.given) > _MOST_BYTES:
        return False
    assert isinstance(reading.content, Source)
    rehearsal = Rehearsal(chosen_target(target), lossy=False)
    return rehearsal.verdict(reading.content.program).size <= _MOST_ONCE_REWRITTEN


def forecast(reading: Reading, target: HalVersion | DriverProfile, lossy: bool) -> Fixed | None:
    """The account of a `fix` that runs and writes nothing, or None if it would gain nothing."""
    from nntypes.converters.tflite.fixing.mending import mend
    from nntypes.converters.tflite.fixing.one_graph import Settings

    file, data = reading.tflite, reading.given
    assert file and isinstance(data, bytes)
    settings = Settings(chosen_target(target), lossy, DEFAULT_PARTITION_LIMIT, 0, len(data))
    with suppress(Error):
        fixed = mend(file, data, reading.entry, settings, checks=False)
        return fixed if fixed.rewrites else None
    return None
