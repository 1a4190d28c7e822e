"""The pass that infers shapes through a model's graphs, and reports what would fail to run."""

from collections.abc import Sequence
from copy import copy

from nntypes.errors import Location, Rule
from nntypes.hal.base import OperationBase
from nntypes.hal.constants import Constants
from nntypes.hal.enums import Lifetime, OperationType
from nntypes.validation.releases.lookup import check_releases, releases_since
from nntypes.validation.scope import Scope
from nntypes.validation.shapes.call import AnyCall, Call, OperandFacts, ShapeError
from nntypes.validation.shapes.rules import WrongScale, infer

FAILS_TO_RUN = Rule(
    "fails-to-run",
    "Android's validator accepts the operation, but running it fails: sizes that don't fit "
    "together, an argument out of range, or an output declared otherwise than it comes out. Only "
    "`validate(model, shapes=True)` looks for these; `check` with `--no-shapes` does not.",
)


def check_shapes(scopes: Sequence[Scope]) -> None:
    """Infer shapes through each graph, past operations that are already known to be faulty."""
    constants = Constants(scopes[0].model)
    for scope in scopes:
        scope.shapes = [tensor.shape for tensor in infer_graph(scope, constants)]


def infer_graph(scope: Scope, constants: Constants) -> list[OperandFacts]:
    """All that can be known of a validated graph's operands without running it."""
    tensors = list(map(OperandFacts.of, scope.graph.operands))
    for index, (tensor, operand) in enumerate(zip(tensors, scope.graph.operands, strict=True)):
        if operand.lifetime == Lifetime.SUBGRAPH_INPUT:
            tensor.present = None
        elif index not in scope.faulty:
            tensor.data = constants.peek(operand)
    is_for_old_release = bool(releases_since(scope.model.hal_version))
    sound: dict[int, AnyCall] = {}
    for step, (operation, fit) in enumerate(
        zip(scope.graph.operations, scope.matches, strict=True)
    ):
        if fit is None:
            continue
        outputs = [tensors[index] for index in operation.outputs]
        call = Call(operation.type, [tensors[index] for index in operation.inputs], outputs, fit)
        try:
            shapes = infer(call)
            if is_for_old_release:
                sound[step] = _as_declared(call)
            for output, shape in zip(outputs, shapes, strict=True):
                output.shape = shape
        except ShapeError as error:
            field, subject = _argument_field(error, call, operation)
            named = "" if subject is None else scope.named(subject)
            message = (
                f"{OperationType(call.type)}'s {error.argument}{named} "
                f"{error.clause}. Android would accept the model and "
                f"then fail to run it{', or misread the output' * isinstance(error, WrongScale)}"
            )
            scope.add(FAILS_TO_RUN.at(field, message), ("operations", step))
    check_releases(scope, sound, tensors)
    return tensors


def _as_declared(call: AnyCall) -> AnyCall:
    """The call, with a copy of each output of unknown rank, so that inference leaves it so."""
    if all(output.shape is not None for output in call.outputs):
        return call
    outputs = [copy(output) if output.shape is None else output for output in call.outputs]
    return Call(call.type, call.inputs, outputs, call.fit)


def _argument_field(
    error: ShapeError, call: AnyCall, operation: OperationBase
) -> tuple[Location, int | None]:
    """The field of an operation that an error is about, and the operand there if it is just one."""
    for side in ("outputs",) if error.is_output else ("inputs", "outputs"):
        indexes = getattr(operation, side)
        positions = getattr(call.fit, side).positions(error.argument, len(indexes))
        if len(positions) == 1:
            return (side, positions[0]), indexes[positions[0]]
        if positions:
            return (side,), None
    return (), None
