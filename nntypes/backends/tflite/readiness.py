"""What fails the delegate before it is asked about any operator."""

from nntypes._plumbing.wording import printable
from nntypes.backends.delegation import DelegationError
from nntypes.backends.tflite.common_requirements import FIXED_SIZES
from nntypes.backends.tflite.views import Views
from nntypes.errors import Cause, Spot
from nntypes.formats.tflite.preparation.prepared import DynamicCause, PreparedGraph
from nntypes.rules import ErrorKind

_INTO_THE_APP = "Move that step out of the model, into the app."
_DYNAMIC_ADVICE = {
    DynamicCause.COMPUTED_ARGUMENT: FIXED_SIZES,
    DynamicCause.SUBGRAPH: "Keep the shapes of a loop's variables and a branch's results fixed.",
}


def unready(prepared: PreparedGraph, tensors: Views) -> DelegationError | None:
    """The first operator that LiteRT can't prepare, or whose result it can't size beforehand."""
    operators, misfit = prepared.graph.operators, prepared.misfit
    for tensor, (index, why, argument) in prepared.dynamic.items():
        if misfit and index is not None and misfit.operator < index:
            break
        name = "" if index is None else operators[index].label
        subject = f"{printable(name)}'s result" if name else "an output"
        cause = Cause(
            ErrorKind.DYNAMIC_TENSORS,
            f"the delegate takes no graph with a dynamic tensor, and {subject} is one: {why.value}",
            _DYNAMIC_ADVICE.get(why, _INTO_THE_APP),
        )
        blamed = tensors[tensor if argument is None else argument].label()
        return DelegationError.of(cause, Spot(tensors.subgraph, index, name, blamed))
    if misfit is None:
        return None
    cause = Cause(
        ErrorKind.PREPARE,
        f"TFLite itself can't prepare an operator, as {misfit.reason}",
        "Give the inputs shapes that the model was made for, or export it again.",
    )
    spot = Spot(tensors.subgraph, misfit.operator, operators[misfit.operator].label)
    return DelegationError.of(cause, spot)
