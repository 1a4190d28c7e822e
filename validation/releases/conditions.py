"""The conditions under which an operation triggers each fault, and the limits in them."""

import math

from nntypes.hal.enums import Activation, CellActivation, LshType, OperationType
from nntypes.hal.fields import to_float32
from nntypes.hal.versions import HalVersion
from nntypes.validation.shapes.axes import axis_set
from nntypes.validation.shapes.call import AnyCall, OperandFacts, Size
from nntypes.validation.shapes.layout import to_nhwc
from nntypes.validation.shapes.sizes import product
from nntypes.validation.signatures.shorthand import F32, Q8, Q8_CHANNEL

MOST_AVERAGED = 257
"""How many bytes a 16-bit sum is sure to hold: 257 * 255 = 65,535."""
MOST_POOLED_CHANNELS = 2048
MOST_DEPTHWISE_CHANNELS = {HalVersion.V1_0: 1024, HalVersion.V1_1: 2048, HalVersion.V1_2: 2048}
MOST_FLOAT_DEPTHWISE_CHANNELS_ON_10 = 4832
_LIKELY_BATCH_SIZES = range(1, 9)


def always(call: AnyCall, release: HalVersion) -> bool:
    """Every operation of the type triggers the fault."""
    return True


def multiplier_reaches_1(call: AnyCall, release: HalVersion) -> bool:
    """A quantized convolution's sums must be scaled up, or not at all, to make its output."""
    source, weights = call.inputs[:2]
    return weights.type == Q8 and to_float32(source.scale * weights.scale) >= call.outputs[0].scale


def rank_is_not_4(call: AnyCall, release: HalVersion) -> bool:
    """The input has a known rank other than 4."""
    shape = call.inputs[0].shape
    return shape is not None and len(shape) != 4


def sums_bytes(call: AnyCall, release: HalVersion) -> bool:
    """A MEAN of uint8 may average more than one element."""
    source = call.inputs[0]
    if source.type != Q8:
        return False
    if source.shape is None:
        return True
    axes = axis_set(call, len(source.shape))
    return any(size != 1 for axis, size in enumerate(source.shape) if not axes or axis in axes)


def window_overflows(call: AnyCall, release: HalVersion) -> bool:
    """A quantized pooling's window can cover more of the image than a 16-bit sum holds."""
    if call.inputs[0].type != Q8:
        return False
    _, height, width, _ = _image(call)
    rows, columns = call.integer("filter_height") or 1, call.integer("filter_width") or 1
    return min(rows, height or rows) * min(columns, width or columns) > MOST_AVERAGED


def too_deep_to_pool(call: AnyCall, release: HalVersion) -> bool:
    """A quantized pooling has more channels than its kernel's buffer."""
    return call.inputs[0].type == Q8 and (_image(call)[3] or 0) > MOST_POOLED_CHANNELS


def too_many_filters(call: AnyCall, release: HalVersion) -> bool:
    """A depthwise convolution has more output channels than its kernel's buffer."""
    weights = call.inputs[1]
    if weights.type == Q8_CHANNEL or not weights.shape:
        return False
    if release is HalVersion.V1_2 and weights.type != Q8:
        return (weights.shape[-1] or 0) > MOST_FLOAT_DEPTHWISE_CHANNELS_ON_10
    return (weights.shape[-1] or 0) > MOST_DEPTHWISE_CHANNELS[release]


def miscounts_rows(call: AnyCall, release: HalVersion) -> bool:
    """The float kernel of FULLY_CONNECTED takes its input for another number of rows than it has.

    It multiplies the sizes from the last one on, and starts afresh each time that the product
    equals the depth, though only the first time should count. One dynamic size is taken to be a
    small batch.
    """
    source, weights = call.inputs[:2]
    if source.type != F32 or not source.shape or not weights.shape:
        return False
    depth = weights.shape[-1]
    if not depth or source.shape.count(None) > 1:
        return False
    return any(
        _miscounts([guess if size is None else size for size in source.shape], depth, release)
        for guess in (_LIKELY_BATCH_SIZES if None in source.shape else [1])
    )


def _miscounts(shape: list[int], depth: int, release: HalVersion) -> bool:
    rows, rest = divmod(math.prod(shape), depth)
    # Android 9 hands a square input to another kernel.
    if rest or (rows == depth and release is HalVersion.V1_1):
        return False
    counted = 1
    for size in reversed(shape):
        counted = 1 if counted * size == depth else counted * size
    return counted != rows


def second_input_omitted(call: AnyCall, release: HalVersion) -> bool:
    """The optional second input has no value."""
    return call.inputs[1].present is False


def drops_every_axis(call: AnyCall, release: HalVersion) -> bool:
    """None of the input's axes is left in the output, which Android 13 gives the shape [1]."""
    shape = call.inputs[0].shape
    if not shape:
        return False
    if call.type == OperationType.STRIDED_SLICE:
        every = (1 << len(shape)) - 1
        return (call.integer("shrink_axis_mask") or 0) & every == every
    if call.type == OperationType.MEAN:
        keep_dims = call.integer("keep_dims")
        if keep_dims is None or keep_dims > 0:
            return False
    return len(axis_set(call, len(shape)) or ()) == len(shape)


def is_new_sparse(call: AnyCall, release: HalVersion) -> bool:
    """An LSH_PROJECTION has the type that came with Android 10."""
    return call.integer("projection") == LshType.SPARSE


def has_upper_clamp(call: AnyCall, release: HalVersion) -> bool:
    """The activation has an upper bound. RELU alone changes no root of a sum of squares."""
    return call.integer("activation") in (Activation.RELU1, Activation.RELU6)


def has_several_pixels(call: AnyCall, release: HalVersion) -> bool:
    """The image is not known to be a single pixel, which any divisor normalizes to 0."""
    return product(_image(call)[1:3]) != 1


def links_in_parallel(call: AnyCall, release: HalVersion) -> bool:
    """A bidirectional cell has an auxiliary input and no weights for it.

    An optional argument none of whose sizes is known is taken for one that each run omits.
    """
    is_rnn = call.type == OperationType.BIDIRECTIONAL_SEQUENCE_RNN
    weights = call["fw_aux_weights" if is_rnn else "fw_aux_input_to_forget_weights"]
    return _is_given(call["aux_input"]) and not _is_given(weights)


def _is_given(tensor: OperandFacts) -> bool:
    return tensor.present is not False and any(tensor.shape or ())


def rank_is_above_1(call: AnyCall, release: HalVersion) -> bool:
    """An SVDF has several filters for each unit."""
    return (call.integer("rank") or 1) > 1


def cell_has_relu1(call: AnyCall, release: HalVersion) -> bool:
    """A recurrent cell's activation is RELU1."""
    return call.integer("activation") == CellActivation.RELU1


def output_rank_undeclared(call: AnyCall, release: HalVersion) -> bool:
    """The output declares no rank, though the input is known to have one."""
    return bool(call.inputs[0].shape) and call.outputs[0].shape is None


def _image(call: AnyCall) -> tuple[Size, Size, Size, Size]:
    """The input's batch size, height, width and channels, as far as they are known."""
    shape, nchw = call.inputs[0].shape, call.flag("nchw")
    if shape is None or len(shape) != 4 or nchw is None:
        return None, None, None, None
    return to_nhwc(shape, nchw)
