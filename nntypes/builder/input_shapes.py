"""Resizing a finished model's inputs, which also makes dynamic shapes static."""

from typing import TypeVar

from nntypes._plumbing.arguments import InputShapes, shapes_by_position
from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.wording import sizes
from nntypes.errors import ConversionError
from nntypes.hal.base import ModelBase
from nntypes.hal.catalog import code_name
from nntypes.hal.constants import Constants
from nntypes.hal.versions import HalVersion
from nntypes.validation.inference import infer_graph
from nntypes.validation.model import analyze
from nntypes.validation.scope import Scope
from nntypes.validation.shapes.call import Shape, declared_shape
from nntypes.validation.shapes.sizes import agree

_Model = TypeVar("_Model", bound=ModelBase)


def with_input_shapes(model: _Model, shapes: InputShapes) -> _Model:
    """A model whose inputs, named by position or by name, have these shapes.

    The sizes that follow from them are inferred anew, and all else stays as it is. Raises
    `FormatError` for an unknown input, and `ConversionError` if the model is invalid or can't run
    with these shapes, as when a RESHAPE has the old batch size in its constant.
    """
    with collector_paused():
        findings, (scope, *_) = analyze(model, HalVersion.CANONICAL)
        if faults := findings.faults:
            raise ConversionError("can't set the input shapes of an invalid model", faults)
        inputs = model.main.input_indexes
        given = shapes_by_position(shapes, model.main.input_names)
        for position, shape in given.items():
            code = model.main.operands[inputs[position]].type
            if (declared_shape(code, ()) == ()) != (shape == ()):
                message = f"input {position} is {code_name(code)}, so it can't be {sizes(shape)}"
                raise ConversionError(message)
        resized = _with_shapes(
            model, _starting_shapes(scope, {inputs[p]: s for p, s in given.items()})
        )
        findings, (scope, *_) = analyze(resized, HalVersion.CANONICAL)
        inferred = [tensor.shape for tensor in infer_graph(scope, Constants(resized))]
        # Resetting stale sizes can itself make faults, so validate only once they are inferred.
        result = _with_shapes(resized, dict(enumerate(inferred)))
        if faults := analyze(result, HalVersion.CANONICAL, shapes=True).findings.faults:
            raise ConversionError("the model can't take these input shapes", faults)
        return result


def _starting_shapes(scope: Scope, given: dict[int, tuple[int, ...]]) -> dict[int, Shape]:
    """The given shapes, and unknown ones for the operands whose declared sizes they outdate."""
    operands = scope.graph.operands
    declared = [declared_shape(operand.type, operand.dimensions) for operand in operands]
    shapes: dict[int, Shape] = dict(given)
    changed = {index for index, shape in given.items() if not agree(shape, declared[index])}
    keeps_ranks = all(len(declared[index] or ()) == len(given[index]) for index in changed)
    for operation in scope.graph.operations:
        if not changed.isdisjoint(operation.inputs):
            changed.update(operation.outputs)
            for index in operation.outputs:
                rank = len(declared[index] or ())
                shapes[index] = (None,) * rank if keeps_ranks else None
    return shapes


def _with_shapes(model: _Model, shapes: dict[int, Shape]) -> _Model:
    operands = list(model.main.operands)
    for index, shape in shapes.items():
        dimensions = tuple(size or 0 for size in shape or ())
        if dimensions != operands[index].dimensions:
            operands[index] = operands[index]._changed(dimensions=dimensions)
    main = model.main._changed(operands=tuple(operands))
    # Before 1.3, the main graph is the model.
    return main if isinstance(main, type(model)) else model._changed(main=main)
