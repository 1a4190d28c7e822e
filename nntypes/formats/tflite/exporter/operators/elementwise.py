"""Exporters of the element-wise operations."""

from nntypes.formats.tflite.exporter.builder import (
    ACTIVATIONS,
    OperatorBuilder,
    Unsupported,
    dims,
    exports,
    one_element,
)
from nntypes.hal.enums import Activation, OperationType
from nntypes.ir.core import Value, is_8_bit
from nntypes.validation.shapes.sizes import product
from nntypes.validation.signatures.shorthand import B8, F32, I32, Q8

# A quantized comparison is of real numbers rounded to 1/256, and older kernels abort from 1 on.
_COMPARABLE_SCALES = 2.0**-7, 1.0
# Older kernels abort on a higher rank.
_BROADCAST_RANK = 4


def _broadcasting(builder: OperatorBuilder, name: str, a: Value, b: Value) -> None:
    """Finish with a binary operator. Above rank 4 its operands must be alike, or one element."""
    shape = dims(builder.output)
    if len(shape) <= _BROADCAST_RANK or (a.shape == b.shape and None not in shape):
        builder.emit_outputs(name, a, b)
        return
    counts = [product(dims(x)) for x in (a, b)]
    if 1 not in counts:
        raise Unsupported(f"{builder.name} that broadcasts at rank {len(shape)}")
    flat = [builder.reshape(x, [count]) for x, count in zip((a, b), counts, strict=True)]
    result = builder.emit(name, *flat, out=builder.output.like((product(shape),)))
    builder.reshape(result, shape, builder.output)


@exports("ADD SUB MUL DIV")
def _arithmetic(builder: OperatorBuilder) -> None:
    """{}. An int32 division is FLOOR_DIV, which is kept from dividing by 0."""
    a, b = builder["a"], builder["b"]
    activation = builder.activation
    if builder.type == OperationType.DIV and a.type == I32:
        _integer_division(builder, a, b)
    else:
        builder.emit_outputs(builder.name, a, b, fused_activation_function=activation)


def _integer_division(builder: OperatorBuilder, a: Value, b: Value) -> None:
    if (divisors := b.array()) is not None and divisors.all():
        builder.emit_outputs("FLOOR_DIV", a, b)
        return
    # Android's quotient is 0 where the divisor is, and LiteRT fails there.
    zero = one_element(0, b)
    is_zero = builder.emit("EQUAL", b, zero, out=Value(B8, b.shape))
    divisor = builder.emit("SELECT_V2", is_zero, one_element(1, b), b, out=b.like(b.shape))
    quotient = builder.emit("FLOOR_DIV", a, divisor, out=a.like(builder.output.shape))
    builder.emit_outputs("SELECT_V2", is_zero, zero, quotient)


@exports("MAXIMUM MINIMUM")
def _extreme(builder: OperatorBuilder) -> None:
    """{}, after a QUANTIZE of each input that has another scale than the output."""
    _broadcasting(
        builder, builder.name, *(builder.requantized(x, builder.output) for x in builder.inputs)
    )


@exports("SELECT")
def _select(builder: OperatorBuilder) -> None:
    """SELECT, after a QUANTIZE of each input that has another scale than the output."""
    choices = [builder.requantized(builder[name], builder.output) for name in "ab"]
    builder.emit_outputs("SELECT", builder["condition"], *choices)


@exports("POW LOGICAL_AND LOGICAL_OR")
def _binary(builder: OperatorBuilder) -> None:
    """{}."""
    _broadcasting(builder, builder.name, *builder.inputs)


@exports("EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL")
def _comparison(builder: OperatorBuilder) -> None:
    """{}. Quantized inputs are dequantized where TFLite would compare them too coarsely."""
    a, b = builder.inputs
    least, most = _COMPARABLE_SCALES
    if a.type == B8 and builder.type not in (OperationType.EQUAL, OperationType.NOT_EQUAL):
        a, b = (builder.emit("CAST", x, out=Value(I32, x.shape)) for x in (a, b))
    elif a.scale != b.scale or not least <= a.scale < most:
        a, b = builder.dequantized(a), builder.dequantized(b)
    _broadcasting(builder, builder.name, a, b)


@exports("ABS NEG EXP LOG SIN SQRT FLOOR LOGICAL_NOT LOGISTIC TANH HARD_SWISH QUANTIZE DEQUANTIZE")
def _unary(builder: OperatorBuilder) -> None:
    """{}."""
    builder.emit_outputs(builder.name, builder["input"])


@exports("RSQRT")
def _inverse_root(builder: OperatorBuilder) -> None:
    """RSQRT, of floats. Of 8 bits it becomes a table, as LiteRT fails on a negative one."""
    if is_8_bit(builder.output):
        raise Unsupported("quantized RSQRT for every input")
    builder.emit_outputs("RSQRT", builder["input"])


@exports("RELU RELU1 RELU6")
def _clamp(builder: OperatorBuilder) -> None:
    """RELU, RELU_N1_TO_1 or RELU6."""
    builder.emit_outputs(ACTIVATIONS[Activation[builder.name]], builder["input"])


@exports("ELU")
def _elu(builder: OperatorBuilder) -> None:
    """ELU. For an alpha other than 1, it is scaled below 0."""
    x, alpha = builder["input"], builder.float_option("alpha")
    if alpha == 1:
        builder.emit_outputs("ELU", x)
        return
    if not alpha >= 0:
        # Android's formula then changes the positive side instead.
        raise Unsupported("ELU with a negative alpha")
    curve = builder.emit("ELU", x, out=x.like(x.shape))
    _broadcasting(builder, "PRELU", curve, one_element(alpha, x))


@exports("PRELU")
def _prelu(builder: OperatorBuilder) -> None:
    """PRELU, where the slopes broadcast to the input's shape."""
    if builder["input"].shape != builder.output.shape:
        raise Unsupported("PRELU whose result is larger than its input")
    _broadcasting(builder, "PRELU", *builder.inputs)


@exports("CAST")
def _cast(builder: OperatorBuilder) -> None:
    """CAST. Into uint8 it comes after a MAXIMUM and a MINIMUM, since NNAPI's saturates."""
    x = builder["input"]
    if builder.output.type == Q8 and x.type in (F32, I32):
        builder.require_rank(5)
        for name, limit in ("MAXIMUM", 0), ("MINIMUM", 255):
            x = builder.emit(name, x, one_element(limit, x), out=x.like(x.shape))
    builder.emit_outputs("CAST", x)
