import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nntypes
from nntypes.ir.constants import constant
from tests.runtime.kernels.images import (
    ACTIVATIONS,
    any_values,
    as_signed,
    rescaled,
    run_as_nchw,
    whole_floats,
)
from tests.support.operations import operation_model, quantized, run_operation, tensor

NAMES = ["CONV_2D", "GROUPED_CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV_2D"]


def random_layer(rng, name):
    """The shapes of an input and a filter, the number of output channels, and the arguments."""
    taps = rng.integers(1, 4, 2).tolist()
    depth, channels = 2 * int(rng.integers(1, 3)), 6
    named = {f"stride_{extent}": int(rng.integers(1, 4)) for extent in ("height", "width")}
    named["activation"] = str(rng.choice(list(ACTIVATIONS)))
    for size, edges in zip(taps, [("top", "bottom"), ("left", "right")], strict=True):
        named.update({f"pad_{edge}": int(rng.integers(size)) for edge in edges})
    if name in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        named.update({f"dilation_{e}": int(rng.integers(1, 3)) for e in ("height", "width")})
    weights = (channels, *taps, depth)
    if name == "GROUPED_CONV_2D":
        named["groups"], weights = 2, (channels, *taps, depth // 2)
    if name == "DEPTHWISE_CONV_2D":
        named["depth_multiplier"] = int(rng.integers(1, 3))
        channels = depth * named["depth_multiplier"]
        weights = (1, *taps, channels)
    return (2, *rng.integers(5, 8, 2), depth), weights, channels, named


def dense_filter(name, weights, depth):
    """The filter of the plain convolution that does the same."""
    if name == "DEPTHWISE_CONV_2D":
        weights = weights.transpose(3, 1, 2, 0)
    channels, height, width, group_depth = weights.shape
    dense = np.zeros((channels, height, width, depth), np.int64)
    for channel in range(channels):
        first = channel // (channels * group_depth // depth) * group_depth
        dense[channel, :, :, first : first + group_depth] = weights[channel]
    return dense


def naive_sums(name, image, weights, named):
    weights = dense_filter(name, weights, image.shape[3])
    image = image.astype(np.int64)
    down, across = named["stride_height"], named["stride_width"]
    top, bottom, left, right = (named[f"pad_{e}"] for e in ("top", "bottom", "left", "right"))
    channels, height, width, _ = weights.shape
    if name == "TRANSPOSE_CONV_2D":
        size = (image.shape[1] - 1) * down + height, (image.shape[2] - 1) * across + width
        sums = np.zeros((len(image), *size, channels), np.int64)
        for row, column, y, x in np.ndindex(*image.shape[1:3], height, width):
            term = image[:, row, column] @ weights[:, y, x].T
            sums[:, row * down + y, column * across + x] += term
        return sums[:, top : size[0] - bottom, left : size[1] - right]
    image = np.pad(image, [(0, 0), (top, bottom), (left, right), (0, 0)])
    gap_y, gap_x = named.get("dilation_height", 1), named.get("dilation_width", 1)
    rows = range(0, image.shape[1] - (height - 1) * gap_y, down)
    columns = range(0, image.shape[2] - (width - 1) * gap_x, across)
    sums = np.zeros((len(image), len(rows), len(columns), channels), np.int64)
    for i, j, y, x in np.ndindex(len(rows), len(columns), height, width):
        sums[:, i, j] += image[:, rows[i] + y * gap_y, columns[j] + x * gap_x] @ weights[:, y, x].T
    return sums


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("name", NAMES)
def test_floats_equal_naive_loops_in_both_layouts(name, seed):
    rng = np.random.default_rng(seed)
    image, weights, channels, named = random_layer(rng, name)
    arrays = [whole_floats(rng, *shape) for shape in (image, weights, [channels])]
    sums = naive_sums(name, *arrays[:2], named) + arrays[2]
    for dtype in np.float32, np.float16:
        expected = sums.clip(*ACTIVATIONS[named["activation"]]).astype(dtype)
        for run in run_operation, run_as_nchw:
            actual = run(name, *[array.astype(dtype) for array in arrays], **named)
            assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_quantized_equals_exact_arithmetic_signed_or_not(name, per_channel, seed):
    rng = np.random.default_rng(seed)
    image, weights, channels, named = random_layer(rng, name)
    image, weights = any_values(rng, np.uint8, *image), any_values(rng, np.uint8, *weights)
    bias = rng.integers(-999, 999, channels, np.int32)
    if per_channel:
        scales, filter_zero = rng.integers(1, 9, channels) / 512, 128
        axis = 3 * (name == "DEPTHWISE_CONV_2D")
        filters = [constant(as_signed(weights), scale=scales, channel_dim=axis)] * 2
    else:
        scales, filter_zero = np.full(channels, 1 / 128), 140
        filters = [quantized(weights, 1 / 128, 140), quantized(as_signed(weights), 1 / 128, 12)]
    sums = naive_sums(name, image - np.int64(100), weights - np.int64(filter_zero), named) + bias
    steps = np.vectorize(rescaled)(sums, scales / 16 / 0.125)
    expected = (steps.clip(*np.multiply(ACTIVATIONS[named["activation"]], 8)) + 90).clip(0, 255)

    out = [tensor("TENSOR_QUANT8_ASYMM", None, 0.125, 90)]
    source = quantized(image, 1 / 16, 100)
    assert_array_equal(run_operation(name, source, filters[0], bias, out=out, **named), expected)
    out = [tensor("TENSOR_QUANT8_ASYMM_SIGNED", None, 0.125, 90 - 128)]
    source = quantized(as_signed(image), 1 / 16, 100 - 128)
    signed = run_operation(name, source, filters[1], bias, out=out, **named)
    assert_array_equal(signed, expected - 128)


@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize("shape", [(2, 45, 30, 64), (70, 5, 6, 64)])
def test_large_images_and_large_batches(name, shape):
    rng = np.random.default_rng(0)
    image, weights = whole_floats(rng, *shape), whole_floats(rng, 64, 2, 2, 64)
    weights = weights[:1] if name == "DEPTHWISE_CONV_2D" else weights
    named = {"stride_height": 1, "stride_width": 1}
    named |= {"pad_top": 1, "pad_bottom": 0, "pad_left": 0, "pad_right": 1}
    actual = run_operation(name, image, weights, np.zeros(64), **named)
    assert_array_equal(actual, naive_sums(name, image, weights, named))


def test_same_padding_puts_the_odd_element_last():
    row = np.array([1.0, 2, 3, 4]).reshape(1, 1, 4, 1)
    weights = np.array([1.0, 10, 100]).reshape(1, 1, 3, 1)
    result = run_operation("CONV_2D", row, weights, [0.0], padding="same", stride_width=2)
    assert result.ravel().tolist() == [321, 43]


def test_a_transposed_convolution_grows_to_its_output_shape():
    row, weights = np.array([2.0, 3]).reshape(1, 1, 2, 1), np.ones((1, 1, 1, 1))
    named = {"output_shape": [1, 1, 4, 1], "padding": "same", "stride_width": 2}
    result = run_operation("TRANSPOSE_CONV_2D", row, weights, [10.0], **named)
    assert result.ravel().tolist() == [12, 10, 13, 10]


def test_float16_is_summed_in_float32():
    image = np.array([60000, 60000, 1, -60000, -60000], np.float16).reshape(1, 1, 5, 1)
    weights, bias = np.ones_like(image), np.zeros(1, np.float16)
    assert run_operation("DEPTHWISE_CONV_2D", image, weights, bias).item() == 1


@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV_2D"])
def test_sums_too_large_for_float32_stay_exact(name):
    row = quantized(np.full((1, 1, 1001, 1), 255, np.uint8), 1.0)
    cut = 1000 if name == "TRANSPOSE_CONV_2D" else 0
    bias = [7 - 1001 * 255 * 255]
    assert run_operation(name, row, row, bias, pad_left=cut, pad_right=cut).item() == 7


def test_an_overflow_stops_at_the_largest_float():
    huge = np.full((1, 1, 1, 1), 1e30)
    assert run_operation("CONV_2D", huge, -huge, [0.0]).item() == np.finfo(np.float32).min


def test_a_prepared_model_follows_new_shapes_weights_and_biases():
    operands = [tensor("TENSOR_FLOAT32") for _ in range(3)]
    prepared = nntypes.prepare(operation_model("CONV_2D", *operands))
    for width, weight, bias in (3, 1, 0), (3, 2, 5), (4, 2, 5):
        shapes = (1, 1, width, 1), (1, 1, 2, 1), (1,)
        inputs = [np.full(s, v, np.float32) for s, v in zip(shapes, (1, weight, bias), strict=True)]
        assert prepared.run(inputs)[0].ravel().tolist() == [2 * weight + bias] * (width - 1)


def test_a_prepared_model_follows_a_stride_that_is_an_input():
    row, one = np.arange(4.0).reshape(1, 1, 4, 1), np.ones((1, 1, 1, 1))
    model = operation_model("CONV_2D", row, one, [0.0], stride_width=tensor("INT32", ()))
    prepared = nntypes.prepare(model)
    assert [prepared.run([stride])[0].ravel().tolist() for stride in (2, 3)] == [[0, 2], [0, 3]]
    with pytest.raises(nntypes.ExecutionError, match="stride_width is 0"):
        prepared.run([0])


def test_a_batch_of_no_images():
    source, empty = tensor("TENSOR_FLOAT32", (None, 4, 4, 1)), np.zeros((0, 4, 4, 1), np.float32)
    result = run_operation("CONV_2D", source, np.ones((2, 3, 3, 1)), [0.0, 0.0], inputs=[empty])
    assert result.shape == (0, 2, 2, 2)


@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D"])
def test_a_huge_stride_runs_and_huge_padding_is_refused(name):
    ones = np.ones((1, 2, 2, 1))
    assert run_operation(name, ones, ones, [0.0], stride_height=2**31 - 1).item() == 4
    model = operation_model(name, ones, ones, [0.0], padding="same", dilation_height=2**30)
    with pytest.raises(nntypes.ExecutionError, match="memory_limit"):
        nntypes.run(model, [])
