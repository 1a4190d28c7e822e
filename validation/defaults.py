"""Trailing arguments that only restate their defaults, and those that say something."""

from collections.abc import Callable

from nntypes.hal.base import OperandBase, OperationBase, SubgraphBase
from nntypes.hal.constants import Constants
from nntypes.hal.versions import HalVersion
from nntypes.validation.shapes.call import Call, OperandFacts
from nntypes.validation.signatures.terms import Arg, Form


def restates_default(arg: Arg, given: OperandFacts) -> bool:
    """Whether an argument is given as a constant scalar that holds its default."""
    return arg.default is not None and not given.shape and given.elements() == (arg.default,)


def shortest_form(form: Form, can_leave_off: Callable[[Arg], bool]) -> Form:
    """A form without as many of its trailing groups of arguments as can be left off."""
    while form.shorter and all(map(can_leave_off, form.args[len(form.shorter.args) :])):
        form = form.shorter
    return form


def arguments_in_use(call: Call[OperandFacts], since: HalVersion) -> list[Arg]:
    """The arguments that came with a version or later, and that are not at their defaults.

    A later argument can only be given along with the earlier ones, so these alone are to blame
    for the version that an operation needs.
    """
    return [
        arg
        for arg, given in zip(call.form.args, call.inputs, strict=False)
        if arg.since >= since and not restates_default(arg, given)
    ]


def call_of(
    operation: OperationBase, graph: SubgraphBase, constants: Constants
) -> Call[OperandFacts]:
    """A sound operation of a model with its arguments by name, and the values of constant ones."""

    def known(operand: OperandBase) -> OperandFacts:
        tensor = OperandFacts.of(operand)
        tensor.data = constants.peek(operand)
        return tensor

    inputs, outputs = (
        [known(graph.operands[index]) for index in side]
        for side in (operation.inputs, operation.outputs)
    )
    return Call(operation.type, inputs, outputs)
