"""What comes of a driver that refuses some of the operations that it is handed."""

from collections.abc import Callable, Sequence

from nntypes.backends.tflite.partition_models import PartitionModel
from nntypes.errors import Cause, Diagnostic
from nntypes.hal.catalog import code_name
from nntypes.ir.core import Node
from nntypes.lowering.targets.target import Target
from nntypes.rules import DRIVER_REFUSES, LEFT_ON_CPU

Accepts = Callable[[Node], bool] | Target
"""A driver: a test on each operation, or a target, which can also say why it refuses one."""

_WITHIN_PROFILE = "Keep to the operations and types that the driver has."

WHOLE_FLOAT16_GRAPH = Cause(
    "whole-float16-graph",
    "with float16 weights, the delegate takes nothing once the driver refuses any operator",
    "Export with float32 weights.",
)
WHOLE_SPARSE_PARTITION = Cause(
    "whole-sparse-partition",
    "with sparse weights, the delegate drops a whole partition once the driver refuses part of it",
    "Export without the sparsity optimization.",
)


def declined(model: PartitionModel, accepts: Accepts) -> dict[int, Diagnostic]:
    """The operators of a partition that have an operation that a driver refuses."""
    fits = accepts if callable(accepts) else accepts.fits
    found = {}
    for handover, nodes in model.steps:
        if refused := next((node for node in nodes if not fits(node)), None):
            needs = [] if callable(accepts) else accepts.needs(refused)
            summary = ": ".join(
                [
                    f"the driver refuses {code_name(refused.type)}",
                    *(each.cause.summary for each in needs[:1]),
                ]
            )
            cause = Cause(DRIVER_REFUSES.id, summary, _WITHIN_PROFILE)
            found[handover.op.position] = LEFT_ON_CPU.caused_by(cause, handover.op.spot())
    return found


def given_up_with(
    models: Sequence[PartitionModel], refused: dict[int, Diagnostic], *, has_float16_weights: bool
) -> dict[int, Diagnostic]:
    """The other operators that the delegate gives up, when it learns of a driver's refusals."""
    found: dict[int, Diagnostic] = {}
    for model in models:
        members = [step.handover.op for step in model.steps]
        is_sparse = any(not nodes and not each.op.widens_weights for each, nodes in model.steps)
        if has_float16_weights:
            cause = WHOLE_FLOAT16_GRAPH
        elif is_sparse and any(op.position in refused for op in members):
            cause = WHOLE_SPARSE_PARTITION
        else:
            continue
        found |= {op.position: LEFT_ON_CPU.caused_by(cause, op.spot()) for op in members}
    return {index: reason for index, reason in found.items() if index not in refused}
