"""Composite operations, spelt out in simpler ones."""

import numpy as np

from nntypes.hal.enums import CellActivation, OperationType
from nntypes.ir.core import Value
from nntypes.ir.tape import Argument
from nntypes.lowering.rewrite_info import Unmet
from nntypes.lowering.rewriter import rewrite
from nntypes.lowering.rewrites.algebra import scalar
from nntypes.lowering.site import Site, sizes_of
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.shorthand import F32

_ONE_WAY: dict[int, OperationType] = {
    OperationType.BIDIRECTIONAL_SEQUENCE_RNN: OperationType.UNIDIRECTIONAL_SEQUENCE_RNN,
    OperationType.BIDIRECTIONAL_SEQUENCE_LSTM: OperationType.UNIDIRECTIONAL_SEQUENCE_LSTM,
}


def _require_given(site: Site, name: str) -> None:
    """Refuse an optional argument that is an input of the model, which any run may omit."""
    if site[name].present is None:
        raise Unmet(f"{name} not to be an input of the model, which a run may omit")


@rewrite(
    "spell-out-instance-normalization",
    "INSTANCE_NORMALIZATION",
    needs="Constant arguments.",
    cost="Nine operations, and two CASTs for float16, whose squares would overflow.",
)
def SPELL_OUT_INSTANCE_NORMALIZATION(site: Site) -> None:
    """Computes (x - mean) * gamma / sqrt(variance + epsilon) + beta in float32."""
    x, axes = site["input"], [2, 3] if site.setting("nchw") else [1, 2]
    is_widened = x.type != F32
    if is_widened:
        x = site.op("CAST", x, out=Value(F32))
    gamma, beta, epsilon = (scalar(site.real(name), x) for name in ("gamma", "beta", "epsilon"))
    centered = site.op("SUB", x, site.op("MEAN", x, axes, 1))
    variance = site.op("MEAN", site.op("MUL", centered, centered), axes, 1)
    factor = site.op("DIV", gamma, site.op("SQRT", site.op("ADD", variance, epsilon)))
    scaled = site.op("MUL", centered, factor)
    if is_widened:
        site.finish("CAST", site.op("ADD", scaled, beta))
    else:
        site.finish("ADD", scaled, beta)


@rewrite(
    "one-direction-at-a-time",
    "BIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_LSTM",
    needs="A constant time_major, auxiliary weights that the model omits, and an auxiliary input "
    "that is no input of the model, since a run may omit that.",
    cost="Two STRIDED_SLICEs, and a CONCATENATION if the outputs are merged.",
)
def ONE_DIRECTION_AT_A_TIME(site: Site) -> None:
    """Runs one unidirectional cell over the input, and another backwards over the auxiliary one."""
    _require_given(site, "aux_input")
    if any(site[name].present is not False for name in site.form.index_of if "_aux_" in name):
        raise Unmet("auxiliary weights that the model itself omits")
    operation, time_major = _ONE_WAY[site.type], site.setting("time_major")
    time_axis = [0 if time_major else 1]

    def run(prefix: str, sequence: Value, out: Value | None = None) -> Value:
        arguments: dict[str, Argument] = {
            name: site[prefix + name if prefix + name in site else name]
            for name in SIGNATURES[operation].input_forms[0].index_of
        }
        arguments.update(input=sequence, time_major=time_major)
        return site.op(operation, out=out, **arguments)

    is_merged = len(site.outputs) == 1
    outs: list[Value | None] = [None, None] if is_merged else list(site.outputs)
    forward = run("fw_", site["input"], outs[0])
    mirrored = run("bw_", site.op("REVERSE", site["aux_input"], time_axis))
    backward = site.op("REVERSE", mirrored, time_axis, out=outs[1])
    if is_merged:
        site.finish("CONCATENATION", [forward, backward], 2)


@rewrite(
    "spell-out-svdf",
    "SVDF",
    needs="Known sizes, a memory of 2 or more, a constant rank and activation, and a bias that "
    "is no input of the model, since a run may omit that.",
    cost="About twenty operations.",
)
def SPELL_OUT_SVDF(site: Site) -> None:
    """Appends the input's features to each filter's memory, weighs the memories, and sums them for
    each unit.
    """
    state_out, output = site.outputs
    (batch, units), (filters, memory) = sizes_of(output), sizes_of(site["time_weights"])
    if memory < 2:
        raise Unmet("a memory of 2 or more")
    zeros = np.zeros(filters, np.float32)
    features = site.op("FULLY_CONNECTED", site["input"], site["feature_weights"], zeros)
    past = site.part(site.reshape(site["state_in"], [batch, filters, memory]), 2, 0, memory - 1)
    state = site.op("CONCATENATION", [past, site.reshape(features, [batch, filters, 1])], 2)
    shifted = [site.part(state, 2, 1, memory - 1), site.filled([batch, filters, 1], 0, state)]
    site.reshape(site.op("CONCATENATION", shifted, 2), sizes_of(state_out), state_out)

    terms = site.setting("rank") * memory
    weighed = site.reshape(site.op("MUL", state, site["time_weights"]), [batch * units, terms])
    sums = site.op("FULLY_CONNECTED", weighed, site.filled([1, terms], 1, state), zeros[:1])
    result = site.reshape(sums, [batch, units])
    if site["bias"].present is not False:
        _require_given(site, "bias")
        result = site.op("ADD", result, site["bias"])
    activation = CellActivation(site.setting("activation"))
    if activation is CellActivation.NONE:
        site.forward(result, output)
    else:
        name = "LOGISTIC" if activation is CellActivation.SIGMOID else activation.name
        site.op(name, result, out=output)
