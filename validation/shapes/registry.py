"""The table of shape rules, which each family's module fills."""

from collections.abc import Callable, Sequence

from nntypes.hal.enums import OperationType
from nntypes.validation.shapes.call import Call, OperandFacts, Shape

ShapeRule = Callable[[Call[OperandFacts]], Sequence[Shape]]

SHAPE_RULES: dict[int, ShapeRule] = {}


def shape_rule(*operations: str) -> Callable[[ShapeRule], ShapeRule]:
    """Make a function the shape rule of some operations."""

    def register(rule: ShapeRule) -> ShapeRule:
        SHAPE_RULES.update({OperationType[name]: rule for name in operations})
        return rule

    return register
