"""Asking what a phone does with a .tflite file."""

from nntypes._plumbing.files import FileBytes, FilePath
from nntypes._plumbing.input_shapes import InputShapes
from nntypes.backends.tflite.decision import DEFAULT_PARTITION_LIMIT, delegate_file
from nntypes.backends.tflite.outcome import Delegation
from nntypes.errors import FormatError
from nntypes.formats.detection import Format, identify
from nntypes.formats.loading import view_model_file
from nntypes.formats.tflite.format.reader import read_file
from nntypes.formats.tflite.importer.entry_points import entry_point
from nntypes.hal.base import ModelBase
from nntypes.hal.versions import HalVersion
from nntypes.lowering.targets.choice import TargetChoice, chosen, chosen_target, version_of


def delegation(
    model: FilePath | FileBytes,
    target: TargetChoice,
    *,
    max_partitions: int = DEFAULT_PARTITION_LIMIT,
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
) -> Delegation:
    """What TFLite's NNAPI delegate does with a .tflite file, given by its path or its bytes.

    `target` is an Android release, a HAL version or a driver's profile. `max_partitions` is the
    delegate's own limit, and 0 lifts it. `input_shapes` resizes inputs first, as an app may, and
    `signature` picks the graph to report on. Raises `FormatError` for a bad file or argument.
    """
    choice = chosen(target)
    if isinstance(model, ModelBase):
        raise FormatError(
            "TFLite's delegate runs only .tflite files; pass the file that this model came from, "
            "or `nntypes.to_tflite(model)`"
        )
    data = view_model_file(model)
    if (found := identify(data)) is not Format.TFLITE:
        raise FormatError(
            f"TFLite's delegate runs only .tflite files, and this seems to be {found}; "
            "`nntypes.compatibility` says what NNAPI can express of it"
        )
    file = read_file(data)
    entry = entry_point(file, signature, input_shapes)
    return delegate_file(
        file,
        version_of(choice),
        max_partitions=max_partitions,
        input_shapes=entry.shapes,
        subgraph=entry.subgraph,
        accepts=None if isinstance(choice, HalVersion) else chosen_target(choice),
    )
