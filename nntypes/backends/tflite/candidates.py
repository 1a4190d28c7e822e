"""Asking the delegate about a few operators that are not yet in any file."""

from collections.abc import Sequence

from nntypes.backends.delegation import DelegationError
from nntypes.backends.tflite.drivers import Accepts, declined
from nntypes.backends.tflite.judging import Judge
from nntypes.backends.tflite.partition_models import Assembler
from nntypes.backends.tflite.refusals import refusal_on, shortfalls
from nntypes.backends.tflite.scheduling import Cut
from nntypes.backends.tflite.views import Views
from nntypes.errors import Diagnostic
from nntypes.formats.tflite.format.records import Operator, Tensor
from nntypes.hal.versions import HalVersion


def obstacles(
    operators: Sequence[Operator],
    tensors: Sequence[Tensor],
    release: HalVersion,
    *,
    accepts: Accepts | None = None,
) -> list[Diagnostic]:
    """All that keeps some operators from running right as one partition. Empty if nothing does.

    That is their refusals, or else a build error, or else their faults and warnings. The operators
    index `tensors`, whose stored shapes are trusted, and each of their results is taken to be
    needed outside. The cost does not depend on the number of tensors.
    """
    views = Views(tensors)
    members = [views.operator(*pair) for pair in enumerate(operators)]
    refusals = [refusal_on(release, shortfalls(op)) for op in members]
    if reasons := [reason for refusal in refusals if refusal for reason in refusal.reasons]:
        return [*reasons]
    results = {tensor.index for op in members for tensor in op.outputs}
    model = Assembler(members).build(Cut([*range(len(members))], set(), results), release)
    if isinstance(model, DelegationError):
        return [model]
    by_driver = declined(model, accepts).values() if accepts else ()
    return [*by_driver, *Judge().faults(model, release)]
