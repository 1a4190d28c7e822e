"""Operations on each element alone."""

from nntypes.formats.tflite.exporter.draft import (
    ACTIVATIONS,
    Draft,
    Lacks,
    dims,
    one_element,
    spells,
)
from nntypes.hal.enums import Activation, OperationType
from nntypes.ir.core import Value, is_8_bit
from nntypes.validation.shapes.sizes import product
from nntypes.validation.signatures.shorthand import B8, F32, I32, Q8

# A quantized comparison is of real numbers rounded to 1/256, and older kernels abort from 1 on.
_COMPARABLE_SCALES = 2.0**-7, 1.0
# Older kernels abort on a higher rank.
_BROADCAST_RANK = 4


def _broadcasting(draft: Draft, name: str, a: Value, b: Value) -> None:
    """Finish with a binary operator. Above rank 4 its operands must be alike, or one element."""
    shape = dims(draft.output)
    if len(shape) <= _BROADCAST_RANK or (a.shape == b.shape and None not in shape):
        draft.finish(name, a, b)
        return
    counts = [product(dims(x)) for x in (a, b)]
    if 1 not in counts:
        raise Lacks(f"{draft.name} that broadcasts at rank {len(shape)}")
    flat = [draft.reshape(x, [count]) for x, count in zip((a, b), counts, strict=True)]
    result = draft.add(name, *flat, out=draft.output.like((product(shape),)))
    draft.reshape(result, shape, draft.output)


@spells("ADD SUB MUL DIV")
def _arithmetic(draft: Draft) -> None:
    """{}. An int32 division is FLOOR_DIV, which is kept from dividing by 0."""
    a, b = draft["a"], draft["b"]
    activation = draft.activation
    if draft.type == OperationType.DIV and a.type == I32:
        _integer_division(draft, a, b)
    else:
        draft.finish(draft.name, a, b, fused_activation_function=activation)


def _integer_division(draft: Draft, a: Value, b: Value) -> None:
    if (divisors := b.array()) is not None and divisors.all():
        draft.finish("FLOOR_DIV", a, b)
        return
    # Android's quotient is 0 where the divisor is, and LiteRT fails there.
    zero = one_element(0, b)
    is_zero = draft.add("EQUAL", b, zero, out=Value(B8, b.shape))
    divisor = draft.add("SELECT_V2", is_zero, one_element(1, b), b, out=b.like(b.shape))
    quotient = draft.add("FLOOR_DIV", a, divisor, out=a.like(draft.output.shape))
    draft.finish("SELECT_V2", is_zero, zero, quotient)


@spells("MAXIMUM MINIMUM")
def _extreme(draft: Draft) -> None:
    """{}, after a QUANTIZE of each input that has another scale than the output."""
    _broadcasting(draft, draft.name, *(draft.requantized(x, draft.output) for x in draft.inputs))


@spells("SELECT")
def _select(draft: Draft) -> None:
    """SELECT, after a QUANTIZE of each input that has another scale than the output."""
    choices = [draft.requantized(draft[name], draft.output) for name in "ab"]
    draft.finish("SELECT", draft["condition"], *choices)


@spells("POW LOGICAL_AND LOGICAL_OR")
def _binary(draft: Draft) -> None:
    """{}."""
    _broadcasting(draft, draft.name, *draft.inputs)


@spells("EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL")
def _comparison(draft: Draft) -> None:
    """{}. Quantized inputs are dequantized where TFLite would compare them too coarsely."""
    a, b = draft.inputs
    least, most = _COMPARABLE_SCALES
    if a.type == B8 and draft.type not in (OperationType.EQUAL, OperationType.NOT_EQUAL):
        a, b = (draft.add("CAST", x, out=Value(I32, x.shape)) for x in (a, b))
    elif a.scale != b.scale or not least <= a.scale < most:
        a, b = draft.dequantized(a), draft.dequantized(b)
    _broadcasting(draft, draft.name, a, b)


@spells("ABS NEG EXP LOG SIN SQRT FLOOR LOGICAL_NOT LOGISTIC TANH HARD_SWISH QUANTIZE DEQUANTIZE")
def _unary(draft: Draft) -> None:
    """{}."""
    draft.finish(draft.name, draft["input"])


@spells("RSQRT")
def _inverse_root(draft: Draft) -> None:
    """RSQRT, of floats. Of 8 bits it becomes a table, as LiteRT fails on a negative one."""
    if is_8_bit(draft.output):
        raise Lacks("quantized RSQRT for every input")
    draft.finish("RSQRT", draft["input"])


@spells("RELU RELU1 RELU6")
def _clamp(draft: Draft) -> None:
    """RELU, RELU_N1_TO_1 or RELU6."""
    draft.finish(ACTIVATIONS[Activation[draft.name]], draft["input"])


@spells("ELU")
def _elu(draft: Draft) -> None:
    """ELU. For an alpha other than 1, it is scaled below 0."""
    x, alpha = draft["input"], draft.real("alpha")
    if alpha == 1:
        draft.finish("ELU", x)
        return
    if not alpha >= 0:
        # Android's formula then changes the positive side instead.
        raise Lacks("ELU with a negative alpha")
    curve = draft.add("ELU", x, out=x.like(x.shape))
    _broadcasting(draft, "PRELU", curve, one_element(alpha, x))


@spells("PRELU")
def _prelu(draft: Draft) -> None:
    """PRELU, where the slopes broadcast to the input's shape."""
    if draft["input"].shape != draft.output.shape:
        raise Lacks("PRELU whose result is larger than its input")
    _broadcasting(draft, "PRELU", *draft.inputs)


@spells("CAST")
def _cast(draft: Draft) -> None:
    """CAST. Into uint8 it comes after a MAXIMUM and a MINIMUM, since NNAPI's saturates."""
    x = draft["input"]
    if draft.output.type == Q8 and x.type in (F32, I32):
        draft.require_rank(5)
        for name, limit in ("MAXIMUM", 0), ("MINIMUM", 255):
            x = draft.add(name, x, one_element(limit, x), out=x.like(x.shape))
    draft.finish("CAST", x)
