"""Moving axes to where older operations expect them, and cancelling the transposes that takes."""

from collections.abc import Sequence

from nntypes.hal.enums import OperationType, Padding
from nntypes.ir.core import Node, Value
from nntypes.ir.tape import Argument
from nntypes.lowering import require
from nntypes.lowering.engine import Unmet
from nntypes.lowering.site import (
    LoweringState,
    NodeRule,
    Permutation,
    Site,
    Transposition,
    of_floats,
)
from nntypes.validation.shapes.sizes import product

_TO_NHWC, _TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)
_ALONG_AN_AXIS = "SOFTMAX L2_NORMALIZATION LOCAL_RESPONSE_NORMALIZATION"
_TRANSPOSES_COST = "A TRANSPOSE before and after, unless they fold into constants or cancel."


@Site.rewrite(
    "CONV_2D DEPTHWISE_CONV_2D GROUPED_CONV_2D TRANSPOSE_CONV_2D AVERAGE_POOL_2D MAX_POOL_2D "
    "L2_POOL_2D RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR DEPTH_TO_SPACE SPACE_TO_DEPTH "
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND",
    when=lambda site: (
        not site.target.has_argument(site.type, "nchw") and site.flag("nchw") is not False
    ),
    needs="A constant layout, and a constant output shape where the padding depends on it.",
    cost=_TRANSPOSES_COST,
)
def NCHW_TO_NHWC(site: Site) -> None:
    """Runs an image operation in NHWC, between transposes."""
    site.setting("nchw")
    changes: dict[str, Argument] = {"nchw": False}
    # VALID padding does not read the shape, which then need not be known.
    if "output_shape" in site and (
        site["output_shape"].is_constant or site.integer("padding") != Padding.VALID
    ):
        changes["output_shape"] = site.contents("output_shape")[list(_TO_NHWC)]
    result = site.again(input=site.transpose(site["input"], _TO_NHWC), **changes)
    site.transpose(result, _TO_NCHW, site.output)


@Site.rewrite(
    _ALONG_AN_AXIS,
    when=lambda site: site.integer("axis") != -1,
    needs="A constant axis and a known rank.",
    cost=_TRANSPOSES_COST,
    rounds=of_floats,
)
def AXIS_TO_LAST(site: Site) -> None:
    """Moves the axis that a softmax or a normalization works along to the end, and back."""
    axis = site.axis()
    order = [*(a for a in range(require.rank(site["input"])) if a != axis), axis]
    result = site.again(input=site.transpose(site["input"], order), axis=-1)
    site.transpose(result, _inverse(order), site.output)


@Site.rewrite(
    _ALONG_AN_AXIS,
    when=lambda site: "axis" not in site and len(site["input"].shape or ()) in (1, 2, 3),
    needs="At most one unknown size.",
    cost="A RESHAPE before and after.",
)
def RANK_TO_4(site: Site) -> None:
    """Gives the input of a softmax or a normalization leading sizes of 1, up to rank 4."""
    shape = require.shape(site["input"])
    result = site.again(input=site.reshape(site["input"], (1,) * (4 - len(shape)) + shape))
    site.reshape(result, shape, site.output)


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def permutation_of(site: Site) -> Permutation | None:
    """A TRANSPOSE's order of axes, if it is known."""
    shape = site["input"].shape
    if site.present("permutation") is False and shape:
        return tuple(reversed(range(len(shape))))
    order = site.integers("permutation")
    return tuple(order) if order and sorted(order) == list(range(len(order))) else None


def remember(site: Site) -> None:
    """Note a TRANSPOSE that was placed, so that a later one can cancel it or share its result."""
    state, source, order = site.state, site["input"], permutation_of(site)
    if order is None or site.output in state.aliases or site.output in state.floats:
        return
    state.transposed.setdefault(site.output, Transposition(source, order, site.added))
    state.views.setdefault((source, order), site.output)


def cancelling_rule(node: Node, state: LoweringState) -> NodeRule | None:
    """The rule in `CANCELLING` that is worth trying on a node, if any is."""
    if node.type == OperationType.TRANSPOSE:
        return CANCEL_TRANSPOSES
    sinks = node.type in SINK_TRANSPOSES.operations and any(map(state.transposed.get, node.inputs))
    return SINK_TRANSPOSES if sinks else None


def _merged(site: Site) -> tuple[Value, Permutation] | None:
    """A TRANSPOSE and the one before it as one, if a rewrite made either."""
    source, order = site["input"], permutation_of(site)
    before = site.state.transposed.get(source)
    if order is None:
        return None
    if before and (before.added or site.added):
        return before.source, tuple(before.permutation[axis] for axis in order)
    return (source, order) if site.added and (source, order) in site.state.views else None


@Site.rewrite(
    "TRANSPOSE",
    when=_merged,
    needs="Constant permutations, of which another rewrite made at least one.",
)
def CANCEL_TRANSPOSES(site: Site) -> None:
    """Merges a TRANSPOSE with the one before it, or reuses an equal one."""
    merged = _merged(site)
    assert merged is not None
    source, order = merged
    if list(order) == sorted(order):
        site.forward(source)
    elif merged in site.state.views:
        site.forward(site.state.views[merged])
    else:
        site.transpose(source, order, site.output)


def _tensors(site: Site) -> list[Value]:
    if site.type == OperationType.CONCATENATION:
        return list(site.many("inputs"))
    return [value for value in site.inputs if value.shape != ()]


def _shared_permutation(site: Site) -> Permutation | None:
    """The order in which a rewrite transposed all of an operation's computed inputs."""
    found = {
        site.state.transposed.get(value) for value in _tensors(site) if value._contents is None
    }
    orders = {before.permutation if before and before.added else None for before in found}
    return orders.pop() if len(orders) == 1 else None


@Site.rewrite(
    "ADD SUB MUL DIV MAXIMUM MINIMUM PRELU RELU RELU1 RELU6 LOGISTIC TANH FLOOR HARD_SWISH ELU ABS "
    "NEG DEQUANTIZE CONCATENATION",
    when=_shared_permutation,
    needs="Inputs that are constant, or that other rewrites transposed in the same way.",
    cost="Nothing, or one more TRANSPOSE where an input has other readers.",
)
def SINK_TRANSPOSES(site: Site) -> None:
    """Runs an element-wise operation or a concatenation before the TRANSPOSE that feeds it, so
    that this can meet its inverse. Constant operands are transposed to match.
    """
    order = _shared_permutation(site)
    assert order is not None
    if len(order) != require.rank(site.output):
        raise Unmet("inputs of the output's rank")
    inputs = {value: _untransposed(site, value, order) for value in _tensors(site)}
    if site.type == OperationType.CONCATENATION:
        pieces = [inputs[value] for value in site.many("inputs")]
        result = site.again(inputs=pieces, axis=order[site.setting("axis")])
    else:
        operands = [inputs.get(value, value) for value in site.inputs]
        result = site.op(site.type, *operands, out=site.output.like())
    site.transpose(result, order, site.output)


def _untransposed(site: Site, value: Value, order: Permutation) -> Value:
    if value._contents is None:
        return site.state.transposed[value].source
    shape = require.shape(value)
    return site.transpose(
        site.reshape(value, (1,) * (len(order) - len(shape)) + shape), _inverse(order)
    )


CANCELLING = (CANCEL_TRANSPOSES, SINK_TRANSPOSES)
"""The rules that tidy up after others, and so apply to operations that already fit."""


def permute(
    site: Site, value: Value, sizes: Sequence[int], order: Sequence[int], out: Value
) -> None:
    """Write `out` as a value, seen as `sizes` of any rank, with its axes in another order."""
    current = [axis for axis, size in enumerate(sizes) if size > 1]
    wanted = [axis for axis in order if sizes[axis] > 1]
    for place, axis in enumerate(wanted):
        if (at := current.index(axis)) == place:
            continue
        end = at + 1
        while end < len(current) and current[end] == wanted[place + end - at]:
            end += 1
        groups = current[:place], current[place:at], current[at:end], current[end:]
        grouped = site.reshape(value, [product(sizes[a] for a in group) for group in groups])
        value = site.transpose(grouped, (0, 2, 1, 3))
        current = groups[0] + groups[2] + groups[1] + groups[3]
    site.reshape(value, require.shape(out), out)


@Site.rewrite(
    "INSTANCE_NORMALIZATION",
    when=lambda site: site.target.has(OperationType.RSQRT),
    needs="A target that has RSQRT, and constant arguments.",
    cost="Nine operations.",
    rounds=True,
)
def INSTANCE_NORMALIZATION_TO_MEANS(site: Site) -> None:
    """Takes each channel's mean and variance with MEAN, and scales and shifts by them."""
    space = [2, 3] if site.setting("nchw") else [1, 2]
    centered = site.op("SUB", site["input"], site.op("MEAN", site["input"], space, 1))
    variance = site.op("MEAN", site.op("MUL", centered, centered), space, 1)
    inverse = site.op("RSQRT", site.op("ADD", variance, [site.real("epsilon")]))
    scaled = site.op("MUL", centered, site.op("MUL", inverse, [site.real("gamma")]))
    site.finish("ADD", scaled, [site.real("beta")])


@Site.rewrite(
    "LOG_SOFTMAX",
    when=lambda site: (
        site.target.has(OperationType.LOG_SOFTMAX)
        and not site.target.has_argument(site.type, "axis")
    ),
    needs="A constant axis, and rank 4 or less.",
    cost="A TRANSPOSE before and after.",
    rounds=True,
)
def LOG_SOFTMAX_AXIS_TO_LAST(site: Site) -> None:
    """As axis-to-last, for a target whose LOG_SOFTMAX has no axis."""
    AXIS_TO_LAST.apply(site)
