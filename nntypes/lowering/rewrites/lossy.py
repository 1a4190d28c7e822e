"""The rewrites that cost accuracy beyond rounding."""

import numpy as np

from nntypes.hal.enums import Activation, OperandType, OperationType
from nntypes.ir.arrays import Array
from nntypes.ir.constants import constant
from nntypes.ir.core import Value, is_8_bit
from nntypes.ir.deferred import along_axis, converted
from nntypes.ir.patterns.quantization import dequantizer
from nntypes.ir.tape import Argument
from nntypes.lowering import require
from nntypes.lowering.engine import Unmet
from nntypes.lowering.retyping import SIGN_OFFSET
from nntypes.lowering.rewrites.arithmetic import scalar
from nntypes.lowering.site import Site
from nntypes.runtime.quantization import limits, round_away
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.shorthand import F32, I32, Q8

_WIDEST_SPREAD = 8

# They read a quantized tensor's stored integers, or have no float form that means the same.
_NOT_IN_FLOAT = frozenset(
    OperationType[name]
    for name in (
        *("CAST", "LSH_PROJECTION", "HASHTABLE_LOOKUP", "QUANTIZED_LSTM", "QUANTIZED_16BIT_LSTM"),
        *("ROI_ALIGN", "ROI_POOLING", "HEATMAP_MAX_KEYPOINT", "AXIS_ALIGNED_BBOX_TRANSFORM"),
        *("BOX_WITH_NMS_LIMIT", "GENERATE_PROPOSALS"),
    )
)


@Site.rewrite(
    "CONV_2D DEPTHWISE_CONV_2D GROUPED_CONV_2D TRANSPOSE_CONV_2D",
    when=lambda site: site["filter"].channel_quant,
    needs=f"A constant filter and bias, and scales within a factor of {_WIDEST_SPREAD}. Beyond "
    "that, too little would be left of some channels, and quantized-to-float takes over.",
    cost="A channel loses a bit of precision for each factor of 2 between its scale and the "
    "largest.",
    lossy=True,
)
def PER_CHANNEL_TO_PER_TENSOR(site: Site) -> None:
    """Quantizes a filter and its bias again, with the largest of the channels' scales."""
    weights, bias = site.constant("filter"), site.contents("bias")
    params = site["filter"].channel_quant
    assert params is not None
    scale = max(params.scales)
    if scale > _WIDEST_SPREAD * min(params.scales):
        raise Unmet(f"scales within a factor of {_WIDEST_SPREAD}")
    shares = np.array(params.scales) / scale
    shape, axis = require.sizes(weights), params.channel_dim

    def requantized(steps: Array, start: int) -> Array:
        along = along_axis(shares, shape, axis, start, len(steps))
        return np.asarray(round_away(steps * along) + SIGN_OFFSET, np.uint8)

    site.again(
        site.output,
        filter=converted(weights, Value(Q8, weights.shape, scale, SIGN_OFFSET), requantized),
        bias=constant(round_away(bias * shares).astype(np.int32), I32, site["input"].scale * scale),
    )


def _has_float_form(site: Site) -> bool:
    return site.type not in _NOT_IN_FLOAT and any(map(is_8_bit, (*site.inputs, *site.outputs)))


@Site.rewrite(
    when=_has_float_form,
    needs="An operation that has a float form which fits, and a constant bias.",
    cost="Weights take four times the space, and results are no longer rounded to steps. Before "
    "1.2 nothing can quantize again, so all that follows becomes float too, outputs included, "
    "with up to four operations to keep each result within its old range.",
    lossy=True,
)
def QUANTIZED_TO_FLOAT(site: Site) -> None:
    """Dequantizes an operation's inputs, and computes it in float32."""
    if site.type == OperationType.DEQUANTIZE:
        if site["input"] not in site.state.floats:
            raise Unmet("an input that is already a float")
        site.forward(site.state.floats[site["input"]])
        return
    if site.type == OperationType.QUANTIZE:
        _replace_with_float(site, site["input"], site.output, clamps=True)
        return
    arguments: dict[str, Argument] = {
        arg.name: _real_argument(site, arg.name)
        if arg.at_least is None
        else [_real(site, value) for value in site.many(arg.name)]
        for arg in site.form.args
    }
    results = [Value(F32, v.shape) if is_8_bit(v) else v for v in site.outputs]
    site.tape.multi(site.type, out=results, **arguments)
    keeps_range = SIGNATURES[site.type].output_forms[0].args[0].quantization is not None
    for result, output in zip(results, site.outputs, strict=True):
        if result is output:
            continue
        if site.target.has(OperationType.QUANTIZE):
            site.op("QUANTIZE", result, out=output)
        else:
            _replace_with_float(site, result, output, clamps=not keeps_range)


def _real_argument(site: Site, name: str) -> Value:
    value, first = site[name], site.inputs[0]
    if name == "bias" and value.type == I32:
        weights = site.inputs[1]
        scales = weights.channel_quant.scales if weights.channel_quant else weights.scale
        return constant(site.contents("bias") * (first.scale * np.array(scales)), F32)
    if name == "value" and site.type == OperationType.PAD_V2:
        return constant((site.setting(name) - first.zero_point) * first.scale, OperandType.FLOAT32)
    return _real(site, value)


def _real(site: Site, value: Value) -> Value:
    if value in site.state.floats:
        return site.state.floats[value]
    if not is_8_bit(value) and value.channel_quant is None:
        return value
    if value._contents is None:
        return site.op("DEQUANTIZE", value, out=Value(F32))
    return converted(value, Value(F32, value.shape), dequantizer(value))


def _replace_with_float(site: Site, result: Value, output: Value, clamps: bool) -> None:
    """Let a float be read in place of a quantized output, whose range often does a ReLU's work."""
    state = site.state
    low, high = ((limit - output.zero_point) * output.scale for limit in limits(output))
    is_relu6 = "activation" in site and site.integer("activation") == Activation.RELU6
    if (
        not clamps
        or (is_relu6 and high + output.scale / 2 >= 6)
        or (state.is_dry_run and require.rank(result) <= 4)
    ):
        final = result
    elif low == 0:
        stretched = site.op("MUL", result, scalar(6 / high, result), "relu6")
        final = site.op("MUL", stretched, scalar(high / 6, result))
    else:
        middle, half = (high + low) / 2, (high - low) / 2
        centered = site.op("ADD", result, scalar(-middle, result))
        stretched = site.op("MUL", centered, scalar(1 / half, result), "relu1")
        restored = site.op("MUL", stretched, scalar(half, result))
        final = site.op("ADD", restored, scalar(middle, result))
    final.name = output.name
    state.floats[output] = final
    if output in state.outputs:
        state.outputs.add(final)
    if output in state.rank_dependent:
        state.rank_dependent.add(final)
