"""The parts into which a model or a file falls for a target."""

import warnings
from collections.abc import Iterable

from nntypes._plumbing.input_shapes import InputShapes
from nntypes.errors import ConversionError
from nntypes.formats.subject import Subject, model_file_of
from nntypes.hal.versions import HalVersion
from nntypes.ir.source import SourceFormat
from nntypes.lowering.partitioning import Part, partition_source
from nntypes.lowering.targets.choice import TargetChoice, chosen_target
from nntypes.lowering.targets.profile import DriverProfile
from nntypes.reports.operator_view import OperatorView, view_of


def partition(
    subject: Subject,
    /,
    version: TargetChoice,
    *,
    exclude: Iterable[int | str] = (),
    lossy: bool = False,
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
) -> list[Part]:
    """Split a model or a file into as few parts as can be, in an order in which they can run.

    Each part is lowered to `version`, which may be a driver's profile, or must run elsewhere:
    because NNAPI can't express its operators, because they can't be lowered, or because `exclude`
    names them, by index or by `OperationType`. `lossy=True` allows rewrites that cost accuracy.
    `input_shapes` and `signature` are as for `load`. Raises `ConversionError` if the graph
    itself is invalid.
    """
    view = view_of(model_file_of(subject, input_shapes, signature))
    if view.source and view.source.other_signatures:
        warnings.warn(view.source.other_signatures.sentence, stacklevel=2)
    return partition_view(view, version, exclude, lossy)


def partition_view(
    view: OperatorView, target: TargetChoice, exclude: Iterable[int | str] = (), lossy: bool = False
) -> list[Part]:
    """`partition`, for a subject that was already read."""
    if view.source is None:
        raise ConversionError("can't partition an invalid model", view.faults)
    return partition_source(view.source, chosen_target(target), exclude, lossy)


def parts_words(view: OperatorView, target: HalVersion | DriverProfile) -> str:
    """What a listing's or a picture's parts are, as a title."""
    if view.source and view.source.format is SourceFormat.ONNX:
        return f"What NNAPI could express for {target.label}; ONNX Runtime's provider takes less"
    return f"Parts for {target.label}, once lowered"
