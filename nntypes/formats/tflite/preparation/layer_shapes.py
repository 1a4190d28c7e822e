"""The shapes of what windows, matrix products and recurrent cells give."""

import math
import struct
from collections.abc import Callable, Sequence

from nntypes.formats.tflite.format.flexbuffers import read_map
from nntypes.formats.tflite.preparation.move_shapes import broadcast
from nntypes.formats.tflite.preparation.prepared import Shape
from nntypes.formats.tflite.preparation.steps import PreparingStep, require

_CHANNELS_DIFFER = "its input {} does not have the channels that its weights {} take"


def _slid(step: PreparingStep, image: Shape, window: Sequence[int]) -> list[int]:
    """How many places a window has along each of an image's two or three inner axes."""
    options, axes = step.operator.options, "dhw"[-len(window) :]
    places = []
    for axis, size, width in zip(axes, image[1:], window, strict=False):
        stride, dilation = options["stride_" + axis], options.get(f"dilation_{axis}_factor", 1)
        require(stride > 0 and dilation > 0, "a stride or a dilation is not positive")
        reach = 1 if options["padding"] == "SAME" else (width - 1) * dilation + 1
        require(
            size - reach > -2 * stride, "its window {} is larger than its input {}", window, image
        )
        places.append(max((size - reach) // stride + 1, 0))
    return places


def _convolution(step: PreparingStep) -> Shape:
    image, weights = step.shape(0, 4), step.shape(1, 4)
    groups, rest = divmod(image[3], weights[3])
    require(not rest and weights[0] % groups == 0, _CHANNELS_DIFFER, image, weights)
    return image[0], *_slid(step, image, weights[1:3]), weights[0]


def _depthwise(step: PreparingStep) -> Shape:
    image, weights = step.shape(0, 4), step.shape(1, 4)
    require(weights[3] % image[3] == 0, _CHANNELS_DIFFER, image, weights)
    return image[0], *_slid(step, image, weights[1:3]), weights[3]


def _convolution_3d(step: PreparingStep) -> Shape:
    image, weights = step.shape(0, 5), step.shape(1, 5)
    require(image[4] == weights[3], _CHANNELS_DIFFER, image, weights)
    return image[0], *_slid(step, image, weights[:3]), weights[4]


def _transposed(step: PreparingStep, rank: int, window: slice) -> Shape:
    """A transposed convolution's stated output shape, checked by convolving it to the input's."""
    wanted, image = step.integers(0), step.shape(2, rank)
    fits = (
        len(wanted) == rank
        and (wanted[0], *_slid(step, wanted, step.shape(1, rank)[window])) == image[:-1]
    )
    require(fits, "it can't spread {} to {}", image, wanted)
    return wanted


def _pool(step: PreparingStep) -> Shape:
    image = step.shape(0, 4)
    window = step.option("filter_height"), step.option("filter_width")
    return image[0], *_slid(step, image, window), image[3]


def _fully_connected(step: PreparingStep) -> Shape:
    shape, weights = step.shape(0), step.shape(1, 2)
    units, depth = weights
    keeps_rank = step.option("keep_num_dims")
    require(not keeps_rank or shape[-1] == depth, _CHANNELS_DIFFER, shape, weights)
    return (*shape[:-1], units) if keeps_rank else (math.prod(shape) // depth, units)


def _matrix_product(step: PreparingStep) -> Shape:
    a, b = step.shape(0), step.shape(1)
    rows, depth = a[-2:][:: -1 if step.option("adj_x") else 1]
    other_depth, columns = b[-2:][:: -1 if step.option("adj_y") else 1]
    require(depth == other_depth, "it can't multiply matrices of {} and {}", a, b)
    return *broadcast(a[:-2], b[:-2]), rows, columns


def _cell(step: PreparingStep, weights: int, state: int, width: int, memory: int = 0) -> Shape:
    """The input's shape with `width` channels. `weights` and `state` are inputs' positions.

    A state is never resized. It holds `memory` numbers for each batch, or else `width`.
    """
    shape, matrix = step.shape(0), step.shape(weights, 2)
    require(shape[-1] == matrix[1], _CHANNELS_DIFFER, shape, matrix)
    batch = shape[1 if len(shape) == 3 and step.operator.options.get("time_major") else 0]
    fits = math.prod(step.shape(state)) == batch * (memory or width)
    require(fits, "its state {} is not for the batch of {}", step.shape(state), shape)
    return *shape[:-1], width


def _rnn(step: PreparingStep) -> Shape:
    return _cell(step, 1, 4, step.shape(1)[0])


def _sequence_lstm(step: PreparingStep) -> Shape:
    return _cell(step, 4, 18, step.shape(8)[1])


def _lstm(step: PreparingStep) -> list[Shape]:
    if step.operator.options["kernel_type"] != "BASIC":
        return [_sequence_lstm(step)]
    step.require_same_start(0, 1, 1)
    batch, weights = step.shape(0, 2)[0], step.shape(2, 2)
    return [step.shape(1), step.shape(4), (batch, weights[1]), (batch, weights[0])]


def _both_ways(step: PreparingStep, forward_result: Shape, backward: int) -> list[Shape]:
    *steps, forward = forward_result
    if step.option("merge_outputs"):
        return [(*steps, forward + backward)]
    return [(*steps, forward), (*steps, backward)]


def _detections(step: PreparingStep) -> list[Shape]:
    options = read_map(step.operator.custom_options)
    boxes = int(options.get("max_detections", 0) * options.get("max_classes_per_detection", 0))
    return [(1, boxes, 4), (1, boxes), (1, boxes), (1,)]


def _transposed_with_bias(step: PreparingStep) -> Shape:
    """MediaPipe's, whose options are three int32: padding (1 is SAME), and strides for w and h."""
    image, weights = step.shape(0, 4), step.shape(1, 4)
    padding, *strides = struct.unpack_from("<3i", step.operator.custom_options)
    spread = [
        stride * (size - 1) + (min(width, (size - 1) % stride + 1) if padding == 1 else width)
        for size, width, stride in zip(image[1:3], weights[1:3], strides[::-1], strict=True)
    ]
    return image[0], *spread, weights[0]


LAYER_SHAPES: dict[str, Callable[[PreparingStep], Shape | list[Shape]]] = {
    "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D": _pool,
    "BATCH_MATMUL": _matrix_product,
    "BIDIRECTIONAL_SEQUENCE_LSTM": lambda s: _both_ways(
        s, _cell(s, 4, 35, s.shape(8)[1]), s.shape(25)[1]
    ),
    "BIDIRECTIONAL_SEQUENCE_RNN": lambda s: _both_ways(s, _rnn(s), s.shape(5)[0]),
    "CONV_2D": _convolution,
    "CONV_3D": _convolution_3d,
    "CONV_3D_TRANSPOSE": lambda s: _transposed(s, 5, slice(3)),
    "DEPTHWISE_CONV_2D": _depthwise,
    "FULLY_CONNECTED": _fully_connected,
    "LSTM": _lstm,
    "RNN UNIDIRECTIONAL_SEQUENCE_RNN": _rnn,
    "SVDF": lambda s: _cell(s, 1, 4, s.shape(1)[0] // s.option("rank"), math.prod(s.shape(2))),
    "TRANSPOSE_CONV": lambda s: _transposed(s, 4, slice(1, 3)),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _sequence_lstm,
}

CUSTOM_SHAPES: dict[str, Callable[[PreparingStep], Shape | list[Shape]]] = {
    "Convolution2DTransposeBias": _transposed_with_bias,
    "TFLite_Detection_PostProcess": _detections,
}
