"""Arguments that a target lacks: defaults, which are dropped, and explicit padding.

For a target whose windows are only SAME or VALID, padding becomes an operation of its own.
"""

import numpy as np

from nntypes.hal.enums import Activation, OperationType
from nntypes.ir.arrays import Array, dtype_of
from nntypes.ir.core import Node, Value, is_8_bit
from nntypes.ir.tape import Argument
from nntypes.lowering import require
from nntypes.lowering.engine import Unmet
from nntypes.lowering.site import Site, quantization
from nntypes.validation.shapes.call import restates_default, shortest_form
from nntypes.validation.shapes.windows import DIRECTIONS, Slide, slides
from nntypes.validation.signatures.shorthand import F32
from nntypes.validation.signatures.terms import Arg

_EDGES = [edge for direction in DIRECTIONS for edge in direction.edges]
_NEEDS = "A target without explicit padding, and constant strides and padding."


def _is_default(site: Site, arg: Arg) -> bool:
    if arg.optional:
        return site[arg.name].present is False
    shape = site.inputs[0].shape
    is_last_axis = arg.name == "axis" and shape and site.number("axis") == len(shape) - 1
    return bool(is_last_axis) or restates_default(arg, site[arg.name])


def _needed_count(site: Site) -> int:
    """How many of its inputs an operation needs."""
    form = shortest_form(site.form, lambda arg: _is_default(site, arg))
    return len(site.inputs) - len(site.form.args) + len(form.args)


@Site.rewrite(
    "CAST",
    when=lambda site: quantization(site["input"]) == quantization(site.output),
    needs="An input and an output of one type, as after float16-to-float32.",
    cost="Nothing, or a copy where the result is an output of the model.",
)
def DROP_IDENTITY_CAST(site: Site) -> None:
    """Reads a CAST's input in place of its output."""
    site.forward(site["input"])


@Site.rewrite(when=lambda site: _needed_count(site) < len(site.inputs), needs="Constant arguments.")
def DROP_DEFAULT_ARGUMENTS(site: Site) -> None:
    """Leaves off trailing arguments that only restate a default: NHWC, a dilation of 1, the last
    axis, resizing flags that are off, and omitted layer-norm weights.
    """
    inputs = site.inputs[: _needed_count(site)]
    site.tape.nodes.append(Node(site.type, inputs, site.outputs, site.node.origin))


def _lacks_explicit_padding(site: Site) -> bool:
    has_edges = site.target.has_argument(site.type, "pad_left")
    return not has_edges and site.target.has_argument(site.type, "padding")


def _is_padded(site: Site) -> bool:
    return _lacks_explicit_padding(site) and "pad_left" in site and site.flag("nchw") is False


def _slides(site: Site) -> tuple[Slide, Slide]:
    if (found := slides(site)) is None:
        raise Unmet("constant strides and padding")
    return found


def _without_padding(site: Site) -> dict[str, Argument]:
    return site.arguments(*_EDGES, "padding", "output_shape")


def _paddings(site: Site) -> list[list[int]]:
    return [[0, 0], *([way.before, way.after] for way in _slides(site)), [0, 0]]


@Site.rewrite(
    "CONV_2D DEPTHWISE_CONV_2D GROUPED_CONV_2D MAX_POOL_2D",
    when=_is_padded,
    needs=_NEEDS,
    cost="A PAD or a PAD_V2.",
)
def PADDING_TO_PAD(site: Site) -> None:
    """Pads the image first: with zeros, or for a maximum with the least value of its type."""
    x = site["input"]
    if site.type == OperationType.MAX_POOL_2D:
        dtype = dtype_of(x.type).name
        least = np.iinfo(dtype).min if is_8_bit(x) else float(np.finfo(dtype).min)
        padded = site.op("PAD_V2", x, _paddings(site), least)
    else:
        padded = site.op("PAD", x, _paddings(site))
    site.finish(site.type, **_without_padding(site) | {"input": padded})


@Site.rewrite(
    "AVERAGE_POOL_2D L2_POOL_2D",
    when=_is_padded,
    needs=f"{_NEEDS} A known height and width.",
    cost="A PAD and a MUL, and for a quantized image a DEQUANTIZE and a QUANTIZE.",
    rounds=True,
)
def PADDED_AVERAGE_TO_PAD(site: Site) -> None:
    """Averages a zero-padded image, and scales each result up by how much of it was padding."""
    x = site["input"]
    site.state.budget.spend(8 * require.size(site.output, 1) * require.size(site.output, 2))
    rows, columns = (
        _inverse_shares(way, require.size(x, axis), require.size(site.output, axis))
        for axis, way in enumerate(_slides(site), 1)
    )
    factors = np.outer(rows, columns)[None, ..., None]
    if site.type == OperationType.L2_POOL_2D:
        factors = np.sqrt(factors)
    real = site.op("DEQUANTIZE", x, out=Value(F32)) if is_8_bit(x) else x
    changes: dict[str, Argument] = {
        "input": site.op("PAD", real, _paddings(site)),
        "activation": Activation.NONE,
    }
    pooled = site.op(site.type, out=None, **_without_padding(site) | changes)
    if is_8_bit(x):
        site.finish("QUANTIZE", site.op("MUL", pooled, factors, site["activation"]))
    else:
        site.finish("MUL", pooled, factors, site["activation"])


def _inverse_shares(way: Slide, size: int, places: int) -> Array:
    """For each place of a window, its length over that of its part within the image."""
    starts = np.arange(places) * way.stride - way.before
    shares: Array = way.span / (np.minimum(starts + way.span, size) - np.maximum(starts, 0))
    return shares


@Site.rewrite(
    "TRANSPOSE_CONV_2D",
    when=lambda site: (
        _lacks_explicit_padding(site) and "output_shape" in site and site.flag("nchw")
    ),
    needs="A target without explicit padding, and a constant output shape.",
)
def OUTPUT_SHAPE_TO_PADDING(site: Site) -> None:
    """Says with padding what an NCHW output shape says, so that the layout can change."""
    amounts = [amount for way in _slides(site) for amount in (way.before, way.after)]
    site.finish(site.type, **_without_padding(site) | dict(zip(_EDGES, amounts, strict=True)))


@Site.rewrite(
    "TRANSPOSE_CONV_2D",
    when=lambda site: _lacks_explicit_padding(site) and site.flag("nchw") is False,
    needs=f"{_NEEDS} A known height and width.",
    cost="A SLICE, and the work on the border that it drops.",
)
def TRANSPOSED_PADDING_TO_SLICE(site: Site) -> None:
    """Computes the whole of a transposed convolution, and cuts the padding off."""
    ways = _slides(site)
    edges: dict[str, Argument] = {
        direction.edges[1]: min(way.after, 0)
        for direction, way in zip(DIRECTIONS, ways, strict=True)
    }
    whole = site.op(site.type, out=site.output.like(), **_without_padding(site) | edges)
    size = [-1, require.size(site.output, 1), require.size(site.output, 2), -1]
    site.finish("SLICE", whole, [0, *(way.before for way in ways), 0], size)
