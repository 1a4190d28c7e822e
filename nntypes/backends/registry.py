"""Which backend runs a file, and the public function that asks it.

Every backend imports the protocol, so the choice among them can't stand beside it.
"""

from nntypes._plumbing.arguments import InputShapes
from nntypes._plumbing.files import FileBytes, FilePath
from nntypes.backends.backend import DEFAULT_PARTITION_LIMIT, AppOptions, Backend, Phone
from nntypes.backends.delegation import Delegation
from nntypes.errors import FormatError
from nntypes.formats.detection import identify
from nntypes.formats.loading import view_model_file
from nntypes.formats.model_file import ModelFile
from nntypes.hal.base import ModelBase
from nntypes.lowering.targets.choice import TargetChoice, chosen


def backend_for(file: ModelFile) -> Backend | None:
    """The backend that apps run a file with, or None if nntypes has none for its format."""
    if file.tflite:
        from nntypes.backends.tflite.delegate import TfliteDelegate

        return TfliteDelegate()
    return None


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
    file = ModelFile(data := view_model_file(model), input_shapes=input_shapes, signature=signature)
    if (backend := backend_for(file)) is None:
        raise FormatError(
            f"TFLite's delegate runs only .tflite files, and this seems to be {identify(data)}; "
            "`nntypes.compatibility` says what NNAPI can express of it"
        )
    return backend.delegations(file, [Phone.of(choice)], AppOptions(max_partitions))[0]
