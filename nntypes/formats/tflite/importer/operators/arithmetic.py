"""Element-wise arithmetic, activations, comparisons and selection."""

import math

import numpy as np

from nntypes.formats.refusal import Refusal
from nntypes.formats.tflite.importer.context import ImportContext
from nntypes.formats.tflite.importer.registry import Result, imports
from nntypes.hal.enums import Activation
from nntypes.hal.fields import to_float32
from nntypes.ir.arrays import Array, dtype_of
from nntypes.ir.core import Value, is_8_bit
from nntypes.ir.patterns import formulas
from nntypes.ir.patterns.failures import USUAL_MAX_RANK, ranked
from nntypes.ir.patterns.high_rank import Shaped, aligned, common_shape, shaped
from nntypes.ir.patterns.movement import broadcast, reshape
from nntypes.ir.patterns.quantization import requantize, same_quantization
from nntypes.ir.patterns.tape import constant_like
from nntypes.runtime.fixed_point import rescale
from nntypes.validation.shapes.sizes import product
from nntypes.validation.signatures.shorthand import I32


def _reals(op: ImportContext) -> tuple[Value, Value]:
    return op.real(op.value(0)), op.real(op.value(1))


def _clamped(op: ImportContext, x: Value, activation: int) -> Value:
    """A fused activation for int32, on which NNAPI's operations take none."""
    low, high = {1: (0, None), 2: (-1, 1), 3: (0, 6)}.get(activation, (None, None))
    if low is not None:
        x = op.emit("MAXIMUM", x, [low])
    return x if high is None else op.emit("MINIMUM", x, [high])


@imports("ADD SUB MUL", elementwise=True)
def _add_or_multiply(op: ImportContext) -> Value:
    """{}. An 8-bit product whose output scale is too small for NNAPI goes through float32."""
    a, b, result = op.value(0), op.value(1), op.result()
    if a.type == I32:
        bounds = op.bound_of(0) + 1, op.bound_of(1) + 1
        op.bound = math.prod(bounds) if op.name == "MUL" else sum(bounds)
        return _clamped(op, op.emit(op.name, a, b), op.fused_activation())
    if op.name == "MUL" and is_8_bit(a) and result.scale <= to_float32(a.scale * b.scale):
        return op.emit("MUL", *_reals(op), op.fused_activation())
    return op.emit(op.name, a, b, op.fused_activation(), out=result)


@imports("DIV", elementwise=True)
def _divide(op: ImportContext) -> Value:
    """DIV, through float32 for 8 bits. For int32, with steps to round toward zero."""
    a, b = _reals(op)
    if is_8_bit(op.value()):
        op.differs(
            "TFLite's 8-bit DIV overflows for extreme quotients, where NNAPI's float32 does not",
            f"{op.output().title} then differs widely",
            "Leave this operator in float32.",
        )
    if a.type != I32:
        return op.emit("DIV", a, b, op.fused_activation())
    return _clamped(op, formulas.truncating_divide(op.tape, a, b), op.fused_activation())


@imports("FLOOR_DIV", elementwise=True)
def _floor_divide(op: ImportContext) -> Value:
    """DIV, which rounds integers down. For floats a FLOOR, corrected by the exact remainder."""
    op.bound = op.bound_of(0) + 1
    a, b = _plain(op, 0), op.value(1)
    if a.type == I32:
        return op.emit("DIV", a, b)
    divisor = b.array()
    if divisor is not None and np.all(np.abs(np.frexp(divisor)[0]) == 0.5):
        return op.emit("FLOOR", op.emit("DIV", a, b))
    return formulas.floor_divide(op.tape, a, b)


@imports("FLOOR_MOD", elementwise=True)
def _floor_modulo(op: ImportContext) -> Value:
    """DIV, MUL and SUB, for integers only."""
    a, b = op.value(0), op.value(1)
    if a.type != I32:
        raise Refusal(
            "NNAPI has no exact remainder but for int32",
            f"{op.input(0).title} is {op.input(0).type}",
            "Write it as a - floor(a / b) * b, if that is close enough.",
        )
    op.bound = op.bound_of(1)
    return formulas.floor_modulo(op.tape, a, b)


def _plain(op: ImportContext, position: int) -> Value:
    """An input, which is refused if it has 8 bits: this operator would ignore its scale."""
    if is_8_bit(op.value(position)):
        tensor = op.input(position)
        cause = f"NNAPI has no {op.name} of plain 8-bit integers"
        raise Refusal(cause, f"{tensor.title} is {tensor.type}", "Cast it to int32 or float32.")
    return op.value(position)


@imports("ADD_N", elementwise=True)
def _add_all(op: ImportContext) -> Value:
    """A chain of ADDs."""
    return formulas.total(op.tape, [_plain(op, i) for i in range(len(op.inputs) or 1)])


@imports("SQUARE", elementwise=True)
def _square(op: ImportContext) -> Value:
    """MUL of the input by itself."""
    x = op.real(op.value())
    return op.emit("MUL", x, x)


@imports("SQUARED_DIFFERENCE", elementwise=True)
def _squared_difference(op: ImportContext) -> Value:
    """SUB and MUL, through float32 for 8 bits so that it rounds once."""
    difference = op.emit("SUB", *_reals(op))
    return op.emit("MUL", difference, difference)


@imports("MAXIMUM MINIMUM", selects=True, elementwise=True)
def _extreme(op: ImportContext) -> Value:
    """{}."""
    return op.emit(op.name, op.kept(0), op.kept(1))


@imports("LOGICAL_AND LOGICAL_OR POW", elementwise=True)
def _binary(op: ImportContext) -> Value:
    """{}."""
    return op.emit(op.name, op.value(0), op.value(1))


@imports("ABS EXP SIN SQRT", elementwise=True)
def _function(op: ImportContext) -> Value:
    """{}, through float32 for 8 bits."""
    return op.emit(op.name, op.real(op.value()))


@imports("LOG", elementwise=True)
def _logarithm(op: ImportContext) -> Value:
    """LOG, through float32 for 8 bits, where a negative input gives the lowest value."""
    x = op.value()
    return op.emit("LOG", op.emit("RELU", op.real(x)) if is_8_bit(x) else x)


@imports("FLOOR NEG LOGICAL_NOT", elementwise=True)
def _plain_function(op: ImportContext) -> Value:
    """{}."""
    return op.emit(op.name, _plain(op, 0))


@imports("HARD_SWISH RSQRT", elementwise=True)
def _rescaling_function(op: ImportContext) -> Value:
    """{}."""
    return op.emit(op.name, op.value(), out=op.result())


@imports("CEIL", elementwise=True)
def _ceiling(op: ImportContext) -> Value:
    """FLOOR between two MULs by -1."""
    return formulas.ceiling(op.tape, _plain(op, 0))


@imports("ROUND", elementwise=True)
def _round(op: ImportContext) -> Value:
    """FLOOR, and SELECTs of the next number where that is nearer, or as near and even."""
    return formulas.rounded(op.tape, _plain(op, 0))


@imports("SIGN", elementwise=True)
def _sign(op: ImportContext) -> Value:
    """GREATER, LESS and two SELECTs, where the sizes are fixed; for int32, a clamp."""
    return formulas.sign(op.tape, _plain(op, 0))


@imports("COS", elementwise=True)
def _cosine(op: ImportContext) -> Value:
    """1 - 2 SIN(x / 2)^2, which unlike a shift by pi / 2 stays accurate for large angles."""
    return formulas.cosine(op.tape, op.real(op.value()))


@imports("RELU RELU6 RELU_N1_TO_1", elementwise=True)
def _relu(op: ImportContext) -> Value:
    """RELU, RELU6 or RELU1. If the scales differ, a MUL by 1 with that activation."""
    x, result, name = op.value(), op.result(), op.name.replace("_N1_TO_", "")
    if is_8_bit(x) and not same_quantization(x, result):
        return requantize(op.tape, x, result, Activation[name])
    return op.emit(name, x)


@imports("RELU_0_TO_1", elementwise=True)
def _unit_relu(op: ImportContext) -> Value:
    """RELU1 and RELU, through float32 if the scales differ."""
    x = op.value() if same_quantization(op.value(), op.result()) else op.real(op.value())
    return op.emit("RELU", op.emit("RELU1", x))


@imports("PRELU", elementwise=True)
def _prelu(op: ImportContext) -> Value:
    """PRELU."""
    return op.emit("PRELU", op.value(0), op.value(1), out=op.result())


@imports("LEAKY_RELU", elementwise=True)
def _leaky_relu(op: ImportContext) -> Value:
    """PRELU with a constant slope."""
    x, slope = op.value(), op.options["alpha"]
    if not math.isfinite(slope):
        raise op.malformed(f"its alpha is {slope}")
    return formulas.leaky_relu(op.tape, x, slope, op.result() if is_8_bit(x) else None)


@imports("ELU", elementwise=True)
def _elu(op: ImportContext) -> Value:
    """ELU with an alpha of 1, through float32 for 8 bits."""
    return op.emit("ELU", op.real(op.value()))


@imports("GELU", elementwise=True)
def _gelu(op: ImportContext) -> Value:
    """MULs and ADDs around TANH, to float32 rounding for the exact form too."""
    formula = formulas.tanh_gelu if op.options["approximate"] else formulas.exact_gelu
    return formula(op.tape, op.real(op.value()))


@imports("EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL", elementwise=True, plain=True)
def _compare(op: ImportContext) -> Value:
    """{}. 8-bit values that TFLite rounds together are first looked up in a table."""
    a, b = op.value(0), op.value(1)
    if is_8_bit(a) and max(op.input(i).record.quantization.scale for i in (0, 1)) >= 1:
        op.differs(
            "TFLite's comparisons are wrong for quantized values with a scale of 1 or more",
            f"{op.input(0).title} or {op.input(1).title} has one, which NNAPI takes as it is",
            "Compare in float32 or int32.",
        )
    elif is_8_bit(a) and a.type == b.type:
        exact, coarse = zip(*(_compared_numbers(op, position) for position in (0, 1)), strict=True)
        if not np.array_equal(*(np.sign(np.subtract.outer(*pair)) for pair in (exact, coarse))):
            if max(len(x.shape or ()) for x in (a, b)) <= USUAL_MAX_RANK:
                return op.emit(op.name, _as_compared(op, 0), _as_compared(op, 1))
            op.differs(
                "TFLite compares quantized values in steps of 1/256, and NNAPI exactly",
                f"{op.input(0).title} or {op.input(1).title} has a dynamic shape of a rank above 4",
                "Give every input's sizes with --input-shape, or compare in float32.",
            )
    return op.emit(op.name, a, b)


def _coarse(op: ImportContext, position: int, elements: Array) -> Array:
    """What TFLite compares for some stored elements: real numbers in steps of 1/256."""
    steps = elements.astype(np.int64) - op.value(position).zero_point
    return rescale(256 * steps, op.input(position).record.quantization.scale)


def _compared_numbers(op: ImportContext, position: int) -> tuple[Array, Array]:
    """For each element that an 8-bit input can hold, what NNAPI compares and what TFLite does."""
    value = op.value(position)
    elements = np.arange(256, dtype=np.uint8).view(dtype_of(value.type))
    if value.is_constant and op.input(position).size <= len(elements):
        elements = np.asarray(value.array()).ravel()
    steps = elements.astype(np.float32) - value.zero_point
    return steps * np.float32(value.scale), _coarse(op, position, elements)


def _as_compared(op: ImportContext, position: int) -> Value:
    """An 8-bit input as the int32 numbers that TFLite compares."""
    x = op.value(position)
    if (elements := x.array()) is not None:
        op.tape.budget.spend(8 * elements.size)
        return constant_like(Value(I32), _coarse(op, position, elements))
    lowest = int(np.iinfo(dtype_of(x.type).name).min)
    table = constant_like(Value(I32), _coarse(op, position, np.arange(lowest, lowest + 256)))
    # The half keeps the rounding of the division from moving an index.
    steps = op.emit("DIV", op.real(x), [x.scale])
    places = op.emit("ADD", steps, [x.zero_point - lowest + 0.5])
    return op.emit("GATHER", table, 0, op.emit("CAST", places, out=Value(I32)))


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
