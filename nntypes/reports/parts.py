"""The parts into which a model or a file falls for a target."""

from collections.abc import Iterable

from nntypes.converters.lowering.partitioning import Part, partition_source
from nntypes.converters.targets.choice import TargetChoice, chosen_target
from nntypes.errors import ConversionError
from nntypes.reports.operator_view import OperatorView, Subject, view_of


def partition(
    subject: Subject,
    /,
    version: TargetChoice,
    *,
    exclude: Iterable[int | str] = (),
    lossy: bool = False,
) -> list[Part]:
    """Split a model or a file into as few parts as can be, in an order in which they can run.

    Each part is lowered to `version`, which may be a driver's profile, or must run elsewhere:
    because NNAPI can't express its operators, because they can't be lowered, or because `exclude`
    names them, by index or by `OperationType`. `lossy=True` allows rewrites that cost accuracy.
    Raises `ConversionError` if the graph itself is invalid.
    """
    return partition_view(view_of(subject), version, exclude, lossy)


def partition_view(
    view: OperatorView, target: TargetChoice, exclude: Iterable[int | str] = (), lossy: bool = False
) -> list[Part]:
    """`partition`, for a subject that was already read."""
    if view.source is None:
        raise ConversionError("can't partition an invalid model", view.faults)
    return partition_source(view.source, chosen_target(target), exclude, lossy)
