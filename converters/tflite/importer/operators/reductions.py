"""Reductions, and functions that normalize along an axis."""

from nntypes.converters.tflite.importer.mapping import Mapping, Results, maps
from nntypes.hal.enums import Activation, OperationType
from nntypes.ir.core import Value, is_8_bit
from nntypes.ir.idioms.failures import ranked
from nntypes.ir.idioms.quantizing import alike
from nntypes.ir.tape import Argument
from nntypes.validation.shapes.rules import required_quantization
from nntypes.validation.signatures import SIGNATURES


def _reduce(op: Mapping, name: str, x: Value) -> Value:
    axes: Argument
    if op.has(1) and not op.input(1).is_constant:
        axes = op.input(1)
    else:
        rank = len(ranked(x))
        axes = sorted({op.axis(axis, rank) for axis in op.integers(1, "axes")})
        if not axes:
            return x
    keep_dims = op.options["keep_dims"]
    return op.emit(name, x, axes, int(keep_dims) if name == "MEAN" else keep_dims)


@maps("MEAN")
def _mean(op: Mapping) -> Value:
    """MEAN. If the scales differ it goes through float32, so that it rounds once."""
    x = op.input()
    if is_8_bit(x) and not alike(x, op.result()):
        op.warn(
            "MEAN changes the scale or zero point, which NNAPI's MEAN must keep",
            f"TFLite's delegate averages in the scale of {op.tensor(0).title} and then "
            "requantizes, which rounds twice",
            "Use AVERAGE_POOL_2D, whose scales the converter keeps equal.",
        )
        x = op.real(x)
    return _reduce(op, "MEAN", x)


@maps("SUM REDUCE_PROD")
def _accumulate(op: Mapping) -> Value:
    """REDUCE_SUM or REDUCE_PROD, through float32 for 8 bits."""
    return _reduce(op, op.name.replace("SUM", "REDUCE_SUM"), op.real(op.input()))


@maps("REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL")
def _pick(op: Mapping) -> Value:
    """{}."""
    return _reduce(op, op.name, op.kept())


@maps("ARG_MAX ARG_MIN")
def _index_of_extreme(op: Mapping) -> Value:
    """ARGMAX or ARGMIN, with a constant axis. An int64 result is carried as int32."""
    shape = ranked(op.input())
    axis = op.axis(op.integer(1, "axis"), len(shape))
    op.bound = shape[axis] or 2**31 - 1
    return op.emit(op.name.replace("_", ""), op.input(), axis)


@maps("TOPK_V2", selects=True)
def _top_k(op: Mapping) -> Results:
    """TOPK_V2, with a constant k."""
    op.warn(
        "NNAPI's TOPK_V2 does not say which of two equal values comes first",
        f"{op.output_tensor(1).title} may differ from TFLite's where values tie",
        "Do not rely on the order of ties.",
    )
    return op.tape.multi("TOPK_V2", op.kept(), op.integer(1, "k"))


def _with_fixed_range(op: Mapping, *args: Argument) -> Value:
    """An operation whose 8-bit results NNAPI allows only one scale and zero point."""
    x, result = op.input(), op.result()
    if is_8_bit(x):
        output = SIGNATURES[OperationType[op.name]].output_forms[0].args[0]
        fixed = required_quantization(output, [x], x.type) or (0.0, 0)
        if is_8_bit(result) and not alike(Value(x.type, None, *fixed), result):
            op.warn(
                f"NNAPI's 8-bit {op.name} allows only one output scale and zero point",
                f"{op.output_tensor().title} has others than {fixed[0]:g} and {fixed[1]}, so it "
                "goes through float32, which TFLite's delegate does not do",
                "Quantize the model again with a current converter.",
            )
            x = op.real(x)
    return op.emit(op.name, x, *args)


@maps("LOGISTIC TANH")
def _squash(op: Mapping) -> Value:
    """{}, through float32 if its 8-bit output has another scale than NNAPI's."""
    return _with_fixed_range(op)


@maps("SOFTMAX")
def _softmax(op: Mapping) -> Value:
    """SOFTMAX, through float32 if its 8-bit output has another scale than NNAPI's."""
    return _with_fixed_range(op, op.options["beta"])


@maps("L2_NORMALIZATION")
def _l2_normalization(op: Mapping) -> Value:
    """L2_NORMALIZATION, without an activation."""
    op.activation(highest=Activation.NONE)
    return _with_fixed_range(op)


@maps("LOG_SOFTMAX")
def _log_softmax(op: Mapping) -> Value:
    """LOG_SOFTMAX, through float32 for 8 bits."""
    return op.emit("LOG_SOFTMAX", op.real(op.input()))


@maps("LOCAL_RESPONSE_NORMALIZATION")
def _local_response_normalization(op: Mapping) -> Value:
    """{}."""
    return op.emit(op.name, op.input(), **op.options)
