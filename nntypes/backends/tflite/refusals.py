"""Putting an operator to the delegate's requirements."""

from collections.abc import Sequence

from nntypes._plumbing.wording import printable
from nntypes.backends.delegation import RefusedOperator
from nntypes.backends.tflite.acceptance import REQUIREMENTS
from nntypes.backends.tflite.common_requirements import AVOID
from nntypes.backends.tflite.views import SeenOperator
from nntypes.errors import Cause, Diagnostic
from nntypes.hal.versions import HalVersion
from nntypes.rules import LEFT_ON_CPU, FailureType

Shortfalls = Sequence[tuple[HalVersion, Diagnostic]]
"""Each reason to refuse an operator on some release, with the first release that has it."""


def shortfalls(op: SeenOperator) -> Shortfalls:
    """All that the delegate has against an operator, on any release."""
    if op.variant not in REQUIREMENTS:
        name = (
            f"the custom operator {printable(op.record.label)}" if op.record.is_custom else op.name
        )
        cause = Cause(FailureType.OPERATOR, f"the delegate has no mapping for {name}", AVOID)
        return [(HalVersion.V1_0, LEFT_ON_CPU.caused_by(cause, op.spot()))]
    return [(row.since, reason) for row in REQUIREMENTS[op.variant] if (reason := row.check(op))]


def refusal_on(release: HalVersion, found: Shortfalls) -> RefusedOperator | None:
    """Why the delegate refuses an operator on one release, if it does."""
    reasons = tuple(
        reason
        for since, reason in found
        if since <= release and not (reason.needs and reason.needs <= release)
    )
    return RefusedOperator(reasons) if reasons else None
