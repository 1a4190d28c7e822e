"""Comparing elements, and choosing between them."""

import numpy as np

from nntypes.formats.tflite.importer.context import ImportContext
from nntypes.formats.tflite.importer.registry import Result, imports
from nntypes.ir.arrays import Array, dtype_of
from nntypes.ir.core import Value, is_8_bit
from nntypes.ir.patterns.failures import USUAL_MAX_RANK, ranked
from nntypes.ir.patterns.high_rank import Shaped, aligned, common_shape, shaped
from nntypes.ir.patterns.movement import broadcast, reshape
from nntypes.runtime.fixed_point import rescale
from nntypes.validation.shapes.sizes import product


@imports("EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL", elementwise=True, plain=True)
def _compare(op: ImportContext) -> Value:
    """{}, with a warning for 8-bit values that TFLite does not compare exactly."""
    a, b = op.value(0), op.value(1)
    result = op.emit(op.name, a, b)
    if is_8_bit(a) and max(op.input(i).record.quantization.scale for i in (0, 1)) >= 1:
        op.differs(
            "TFLite's comparisons are wrong for quantized values with a scale of 1 or more",
            f"{op.input(0).title} or {op.input(1).title} has one, which NNAPI takes as it is",
            "Compare in float32 or int32.",
        )
    elif is_8_bit(a):
        exact, coarse = zip(*(_compared_numbers(op, position) for position in (0, 1)), strict=True)
        if not np.array_equal(*(np.sign(np.subtract.outer(*pair)) for pair in (exact, coarse))):
            op.differs(
                "TFLite compares quantized values in steps of 1/256, and NNAPI exactly",
                f"it takes some values of {op.input(0).title} and {op.input(1).title} for equal "
                "that are not",
                "Compare in float32, or give both one zero point and one scale of 1/256 or more.",
            )
    return result


def _compared_numbers(op: ImportContext, position: int) -> tuple[Array, Array]:
    """For each element that an 8-bit input can hold, what NNAPI compares and what TFLite does."""
    value = op.value(position)
    elements = np.arange(256, dtype=np.uint8).view(dtype_of(value.type))
    if value.is_constant and op.input(position).size <= len(elements):
        elements = np.asarray(value.array()).ravel()
    steps = elements.astype(np.int64) - value.zero_point
    scale = op.input(position).record.quantization.scale
    coarse = rescale(256 * steps, scale)
    return steps.astype(np.float32) * np.float32(value.scale), coarse


@imports("SELECT SELECT_V2", selects=True)
def _select(op: ImportContext) -> Result:
    """SELECT, after its inputs are broadcast to one shape."""
    if any(op.scope[op.input(i).index].value.shape is None for i in range(3)):
        return op.emit("SELECT", op.value(0), op.kept(1), op.kept(2))
    condition = op.held(0)
    a, b = op.elements(1), op.elements(2)
    if op.name == "SELECT" and len(condition.shape) == 1 < len(a.shape):
        condition = shaped(op.tape, condition.value, condition.shape + (1,) * (len(a.shape) - 1))
    operands = condition, a, b
    shape = common_shape([x.shape for x in operands])
    if len(shape) > USUAL_MAX_RANK and all(x.can_merge for x in operands):
        values = aligned(op.tape, operands)
    else:
        values = [reshape(op.tape, *x) for x in operands]
    whole = common_shape([ranked(value) for value in values])
    result = op.emit("SELECT", *(broadcast(op.tape, x, whole) for x in values))
    if product(shape) == 1 == op.output().size:
        # TFLite leaves a result of one element in the shape that the file stores.
        return shaped(op.tape, result, op.output().shape)
    return Shaped(result, shape)
