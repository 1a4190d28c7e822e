"""Reductions, and functions that normalize or rank along an axis."""

from nntypes.formats.tflite.exporter.draft import Draft, Lacks, dims, integers, one_element, spells
from nntypes.ir.core import Value, is_8_bit
from nntypes.validation.signatures.shorthand import F32

# LiteRT's reference kernel aborts unless beta times the scale is above its fixed-point step.
_SOFTMAX_STEP = 2.0**-26


@spells("MEAN REDUCE_SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ALL REDUCE_ANY")
def _reduction(draft: Draft) -> None:
    """The reduction of the same kind."""
    name = draft.name.replace("REDUCE_SUM", "SUM")
    x, axes, keep_dims = draft["input"], draft["axes"], draft.setting("keep_dims") > 0
    rank, known = len(dims(x)), draft.integers("axes")
    if known is not None:
        known = sorted({axis % rank for axis in known})
        axes = integers(known)
    if keep_dims or len(dims(draft.output)) > 1 or (known is not None and len(known) < rank):
        draft.finish(name, x, axes, keep_dims=keep_dims)
    else:
        # Where no axis is left, TFLite gives rank 0 and NNAPI the shape [1].
        kept = x.like((None if known is None else 1,) * rank)
        draft.add(name, x, axes, out=kept, keep_dims=True)
        draft.reshape(kept, dims(draft.output), draft.output)


@spells("ARGMAX ARGMIN")
def _index_of_extreme(draft: Draft) -> None:
    """ARG_MAX or ARG_MIN."""
    x, axis = draft["input"], draft["axis"]
    if len(dims(x)) == 1:
        x, axis = draft.reshape(x, (1, *dims(x))), integers([1])
    draft.finish(draft.name.replace("ARG", "ARG_"), x, axis, output_type="int32")


@spells("TOPK_V2")
def _top_k(draft: Draft) -> None:
    """TOPK_V2. NNAPI does not say which of two equal values comes first; here the earlier does."""
    draft.finish("TOPK_V2", *draft.inputs)


@spells("SOFTMAX")
def _softmax(draft: Draft) -> None:
    """SOFTMAX, along the last axis."""
    draft.require_last_axis()
    x, beta = draft["input"], draft.real("beta")
    if is_8_bit(x) and beta * x.scale <= _SOFTMAX_STEP:
        shares = draft.add("SOFTMAX", draft.dequantized(x), out=Value(F32, x.shape), beta=beta)
        draft.finish("QUANTIZE", shares)
    else:
        draft.finish("SOFTMAX", x, beta=beta)


@spells("LOG_SOFTMAX")
def _log_softmax(draft: Draft) -> None:
    """LOG_SOFTMAX along the last axis, after a MUL for a beta other than 1."""
    draft.require_last_axis()
    x, beta = draft["input"], draft.real("beta")
    if beta != 1:
        draft.require_rank(5)
        x = draft.add("MUL", x, one_element(beta, x), out=x.like(x.shape))
    draft.finish("LOG_SOFTMAX", x)


@spells("L2_NORMALIZATION")
def _l2_normalization(draft: Draft) -> None:
    """L2_NORMALIZATION, along the last axis."""
    draft.require_last_axis()
    draft.finish(draft.name, draft["input"])


@spells("LOCAL_RESPONSE_NORMALIZATION")
def _local_response_normalization(draft: Draft) -> None:
    """{}, along the last of four axes."""
    draft.require_last_axis()
    x = draft["input"]
    if len(dims(x)) != 4:
        raise Lacks(f"{draft.name} of rank {len(dims(x))}")
    factors = {name: draft.real(name) for name in ("bias", "alpha", "beta")}
    radius = min(draft.setting("radius"), dims(x)[3] or 2**31)
    draft.finish(draft.name, x, radius=radius, **factors)


@spells("RANDOM_MULTINOMIAL")
def _multinomial(draft: Draft) -> None:
    """MULTINOMIAL, with constant seeds. It draws other samples from the same distribution."""
    if (seeds := draft.integers("seeds")) is None:
        raise Lacks(f"{draft.name} whose seeds are given at run time")
    draft.finish("MULTINOMIAL", draft["input"], draft["samples"], seed=seeds[0], seed2=seeds[1])
