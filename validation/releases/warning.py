"""The warning for a model that an old release's CPU code does not run right."""

from collections.abc import Mapping, Sequence
from functools import cache

from nntypes.errors import Consequence, Rule
from nntypes.hal.base import ModelBase
from nntypes.hal.constants import Constants
from nntypes.validation.releases.lookup import (
    faults_since,
    has_faults,
    rank_dependent,
    releases_since,
)
from nntypes.validation.scope import Scope
from nntypes.validation.shapes.call import Call, OperandFacts

ANDROID_CPU_FAULT = Rule(
    "android-cpu-fault",
    "The model claims 1.0, 1.1 or 1.2, and the CPU code of that version's release or a later one "
    "fails on an operation, crashes or gets it wrong. That code is NNAPI's fallback, which gets "
    "whatever the phone's driver declines; a vendor's driver may not share the fault. Lowering "
    "(`convert` with `--lower`) avoids most of them. Only `validate(model, shapes=True)` looks "
    "for these.",
    consequence=Consequence.NOTE,
)


def check_releases(
    scope: Scope, calls: Mapping[int, Call[OperandFacts]], tensors: Sequence[OperandFacts]
) -> None:
    """Warn of the faults that a graph's sound operations, given by their indexes, meet."""
    outputs = [tensors[index] for index in scope.graph.output_indexes if index < len(tensors)]
    exposed = rank_dependent(calls.values(), outputs)
    for step, call in calls.items():
        for fault, releases in faults_since(call, scope.model.hal_version, exposed).items():
            scope.add_at_operation(ANDROID_CPU_FAULT, step, "", fault.describe(call.type, releases))


def is_plainly_clear(model: ModelBase) -> bool:
    """Whether what a valid model declares rules out every fault, which spares inferring shapes."""
    if not releases_since(model.hal_version):
        return True
    operands, constants = model.main.operands, Constants(model)

    @cache
    def tensor(index: int) -> OperandFacts:
        made = OperandFacts.of(operands[index])
        made.data = constants.peek(operands[index])
        return made

    for operation in model.main.operations:
        if has_faults(operation.type):
            inputs, outputs = (list(map(tensor, s)) for s in (operation.inputs, operation.outputs))
            if any(each.shape is None or None in each.shape for each in inputs):
                return False
            if faults_since(Call(operation.type, inputs, outputs), model.hal_version, outputs):
                return False
    return True
