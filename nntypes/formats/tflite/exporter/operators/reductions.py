"""Exporters of reductions, and of the operations that normalize or rank along an axis."""

from nntypes.formats.tflite.exporter.builder import (
    OperatorBuilder,
    TfliteCall,
    Unsupported,
    dims,
    exports,
    integers,
    one_element,
)
from nntypes.ir.core import Value, is_8_bit
from nntypes.ir.patterns.ties import backwards
from nntypes.validation.signatures.shorthand import F32, I32

# LiteRT's reference kernel aborts unless beta times the scale is above its fixed-point step.
_SOFTMAX_STEP = 2.0**-26


@exports("MEAN REDUCE_SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ALL REDUCE_ANY")
def _reduction(builder: OperatorBuilder) -> None:
    """The reduction of the same kind."""
    name = builder.name.replace("REDUCE_SUM", "SUM")
    x, axes, keep_dims = builder["input"], builder["axes"], builder.int_option("keep_dims") > 0
    rank, known = len(dims(x)), builder.integers("axes")
    if known is not None:
        known = sorted({axis % rank for axis in known})
        axes = integers(known)
    if keep_dims or len(dims(builder.output)) > 1 or (known is not None and len(known) < rank):
        builder.emit_outputs(name, x, axes, keep_dims=keep_dims)
    else:
        # Where no axis is left, TFLite gives rank 0 and NNAPI the shape [1].
        kept = x.like((None if known is None else 1,) * rank)
        builder.emit(name, x, axes, out=kept, keep_dims=True)
        builder.reshape(kept, dims(builder.output), builder.output)


@exports("ARGMAX ARGMIN")
def _index_of_extreme(builder: OperatorBuilder) -> None:
    """ARG_MAX or ARG_MIN."""
    x, axis = builder["input"], builder["axis"]
    if len(dims(x)) == 1:
        x, axis = builder.reshape(x, (1, *dims(x))), integers([1])
    builder.emit_outputs(builder.name.replace("ARG", "ARG_"), x, axis, output_type="int32")


@exports("TOPK_V2")
def _top_k(builder: OperatorBuilder) -> None:
    """TOPK_V2, backwards if the indexes are used, as of equal values Android takes the later."""
    x, (values, indexes) = builder["input"], builder.outputs
    axis, size = len(dims(x)) - 1, dims(x)[-1]
    flipped, places = x.like(x.shape), indexes.like(indexes.shape)
    if size:
        builder.emit("GATHER", x, order := backwards(size), out=flipped, axis=axis)
    else:
        builder.emit("REVERSE_V2", x, integers([axis]), out=flipped)
    builder.calls.append(TfliteCall("TOPK_V2", [flipped, builder["k"]], [values, places], {}))
    if size:
        builder.emit("GATHER", order, places, out=indexes, axis=0)
    else:
        shape = builder.emit("SHAPE", x, out=Value(I32, (axis + 1,)), out_type="int32")
        length = builder.emit("GATHER", shape, integers([axis]), out=Value(I32, (1,)), axis=0)
        last = builder.emit("SUB", length, integers([1]), out=length.like((1,)))
        builder.emit("SUB", last, places, out=indexes)


@exports("SOFTMAX")
def _softmax(builder: OperatorBuilder) -> None:
    """SOFTMAX, along the last axis."""
    builder.require_last_axis()
    x, beta = builder["input"], builder.float_option("beta")
    if is_8_bit(x) and beta * x.scale <= _SOFTMAX_STEP:
        shares = builder.emit("SOFTMAX", builder.dequantized(x), out=Value(F32, x.shape), beta=beta)
        builder.emit_outputs("QUANTIZE", shares)
    else:
        builder.emit_outputs("SOFTMAX", x, beta=beta)


@exports("LOG_SOFTMAX")
def _log_softmax(builder: OperatorBuilder) -> None:
    """LOG_SOFTMAX along the last axis, after a MUL for a beta other than 1."""
    builder.require_last_axis()
    x, beta = builder["input"], builder.float_option("beta")
    if beta != 1:
        builder.require_rank(5)
        x = builder.emit("MUL", x, one_element(beta, x), out=x.like(x.shape))
    builder.emit_outputs("LOG_SOFTMAX", x)


@exports("L2_NORMALIZATION")
def _l2_normalization(builder: OperatorBuilder) -> None:
    """L2_NORMALIZATION, along the last axis."""
    builder.require_last_axis()
    builder.emit_outputs(builder.name, builder["input"])


@exports("LOCAL_RESPONSE_NORMALIZATION")
def _local_response_normalization(builder: OperatorBuilder) -> None:
    """{}, along the last of four axes."""
    builder.require_last_axis()
    x = builder["input"]
    if len(dims(x)) != 4:
        raise Unsupported(f"{builder.name} of rank {len(dims(x))}")
    factors = {name: builder.float_option(name) for name in ("bias", "alpha", "beta")}
    radius = min(builder.int_option("radius"), dims(x)[3] or 2**31)
    builder.emit_outputs(builder.name, x, radius=radius, **factors)


@exports("RANDOM_MULTINOMIAL")
def _multinomial(builder: OperatorBuilder) -> None:
    """MULTINOMIAL, with constant seeds. It draws other samples from the same distribution."""
    if (seeds := builder.integers("seeds")) is None:
        raise Unsupported(f"{builder.name} whose seeds are given at run time")
    builder.emit_outputs(
        "MULTINOMIAL", builder["input"], builder["samples"], seed=seeds[0], seed2=seeds[1]
    )
