import math
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nntypes
from nntypes.runtime.kernels import resampling
from tests.runtime.kernels.images import run_as_nchw
from tests.support.operations import operation_model, quantized, run_operation, tensor

BILINEAR, NEAREST = NAMES = "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("name", "mode", "before", "after"),
    [
        (BILINEAR, None, [0, 12], [0, 6, 12, 12]),
        (BILINEAR, "align_corners", [0, 12], [0, 4, 8, 12]),
        (BILINEAR, "half_pixel_centers", [0, 12], [0, 3, 9, 12]),
        (BILINEAR, "half_pixel_centers", [0, 2, 4, 8], [1, 6]),
        (BILINEAR, "align_corners", [3, 5], [3]),
        (NEAREST, None, [1, 2], [1, 1, 1, 2, 2]),
        (NEAREST, "align_corners", [1, 2], [1, 1, 2, 2, 2]),
        (NEAREST, "half_pixel_centers", [1, 2, 3, 4], [2, 4]),
        (NEAREST, None, [1, 2, 3, 4], [1, 3]),
    ],
)
def test_one_row_and_one_column(name, mode, before, after, dtype):
    row, named = np.array(before, dtype).reshape(1, 1, -1, 1), {mode: True} if mode else {}
    wide = run_operation(name, row, output_width=len(after), output_height=1, **named)
    tall = run_operation(name, row.swapaxes(1, 2), 1, len(after), **named)
    assert_allclose(wide.ravel(), after, rtol=1e-6)
    assert_allclose(tall.ravel(), after, rtol=1e-6)


@pytest.mark.parametrize(("height", "width"), [(2, 9), (9, 2), (7, 8)])
def test_bilinear_keeps_a_plane_flat(height, width):
    def plane(rows, columns):
        return (np.linspace(0, 1, rows)[:, None] + np.linspace(0, 5, columns))[None, :, :, None]

    result = run_operation(BILINEAR, plane(4, 5), width, height, align_corners=True)
    assert_allclose(result, plane(height, width), atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_scales_and_nchw_give_the_same_as_sizes(name):
    image = np.random.default_rng(0).normal(size=(2, 5, 4, 3))
    scaled = run_as_nchw(name, image, width_scale=1.9, height_scale=0.7)
    assert_array_equal(scaled, run_operation(name, image, output_width=7, output_height=3))


@pytest.mark.parametrize(
    ("before", "dtype", "after"), [([1, 4], np.uint8, [1, 3, 4]), ([-1, -4], np.int8, [-1, -3, -4])]
)
def test_quantized_ties_round_away_from_zero(before, dtype, after):
    row = quantized(np.array(before, dtype).reshape(1, 1, 2, 1), 0.5, 9)
    assert run_operation(BILINEAR, row, 3, 1, align_corners=True).ravel().tolist() == after


@pytest.mark.parametrize("name", NAMES)
def test_turning_a_long_row_into_a_long_column_needs_no_square(name):
    result = run_operation(name, np.ones((1, 1, 200_000, 1)), 1, 200_000)
    assert_array_equal(result, np.ones((1, 200_000, 1, 1)))


BOTH = pytest.mark.parametrize("name", ["ROI_POOLING", "ROI_ALIGN"])
HEIGHT, WIDTH, STRIDES = 9, 13, (2.0, 4.0)


def scene(seed, count=12):
    """An image, boxes on whole eighths that include an empty and a full one, and their batches."""
    rng = np.random.default_rng(seed)
    limits = np.array([WIDTH * STRIDES[1], HEIGHT * STRIDES[0]])
    ends = np.sort(rng.integers(0, limits * 8 + 1, (count, 2, 2)), axis=1) / 8
    boxes = np.float32([*ends.reshape(-1, 4), [0, 0, *limits], [*limits, *limits]])
    image = rng.integers(0, 256, (2, HEIGHT, WIDTH, 3)).astype(np.float32)
    return image, boxes, rng.integers(0, 2, len(boxes), np.int32)


def bilinear(image, y, x):
    y, x = min(y, HEIGHT - 1), min(x, WIDTH - 1)
    return sum(
        image[row, column] * max(1 - abs(y - row), 0) * max(1 - abs(x - column), 0)
        for row, column in product({math.floor(y), math.ceil(y)}, {math.floor(x), math.ceil(x)})
    )


@pytest.mark.parametrize(("height", "width"), [(1, 1), (2, 4), (8, 2)])
def test_pooling_equals_a_naive_search(height, width):
    image, boxes, batches = scene(height)
    image -= 300
    output = run_operation("ROI_POOLING", image, boxes, batches, height, width, *STRIDES)
    for n, i, j in np.ndindex(output.shape[:3]):
        x1, y1, x2, y2 = np.floor(boxes[n] / np.tile(STRIDES[::-1], 2) + 0.5)
        dy, dx = (y2 - y1 + 1) / height, (x2 - x1 + 1) / width
        window = image[
            batches[n],
            math.floor(y1 + i * dy) : math.ceil(y1 + (i + 1) * dy),
            math.floor(x1 + j * dx) : math.ceil(x1 + (j + 1) * dx),
        ]
        assert_array_equal(output[n, i, j], window.max(axis=(0, 1)) if window.size else 0)


def test_an_empty_bin_holds_the_zero_point():
    image = quantized(np.full((1, 2, 2, 1), 200, np.uint8), 0.5, 17)
    boxes = quantized(np.uint16([[8, 8, 16, 8]]), 0.125)
    assert run_operation("ROI_POOLING", image, boxes, [0], 1, 2, 1, 1).ravel().tolist() == [200, 17]


@pytest.mark.parametrize("samples", [(0, 0), (1, 3), (2, 0)])
def test_alignment_equals_naive_sampling(samples):
    image, boxes, batches = scene(7)
    output = run_operation("ROI_ALIGN", image, boxes, batches, 2, 4, *STRIDES, *samples)
    for n, i, j in np.ndindex(output.shape[:3]):
        x1, y1, x2, y2 = boxes[n] / np.tile(STRIDES[::-1], 2)
        dy, dx = max(y2 - y1, 1) / 2, max(x2 - x1, 1) / 4
        ny, nx = samples[0] or math.ceil(dy), samples[1] or math.ceil(dx)
        values = [
            bilinear(
                image[batches[n]], y1 + dy * (i + (a + 0.5) / ny), x1 + dx * (j + (b + 0.5) / nx)
            )
            for a, b in np.ndindex(ny, nx)
        ]
        assert_allclose(output[n, i, j], np.mean(values, axis=0), atol=1e-3)


def test_alignment_is_the_same_in_small_pieces(monkeypatch):
    arguments = [*scene(1), 2, 2, *STRIDES, 2, 2]
    expected = run_operation("ROI_ALIGN", *arguments)
    monkeypatch.setattr(resampling, "_SAMPLES_AT_ONCE", 150)
    assert_array_equal(run_operation("ROI_ALIGN", *arguments), expected)


def test_quantized_alignment_rounds_each_weight_to_255ths():
    # A sample midway between four pixels weighs each by 64/255, not by a quarter.
    image = quantized(np.full((1, 2, 2, 1), 210, np.uint8), 1, 10)
    boxes, out = (
        quantized(np.uint16([[0, 0, 8, 8]]), 0.125),
        tensor("TENSOR_QUANT8_ASYMM", None, 1, 3),
    )
    assert run_operation("ROI_ALIGN", image, boxes, [0], 1, 1, 1, 1, 1, 1, out=[out]).item() == 204


@BOTH
def test_nchw_equals_transposed_nhwc(name):
    image, *rest = scene(2)
    output = run_operation(name, image.transpose(0, 3, 1, 2), *rest, 3, 2, *STRIDES, nchw=True)
    expected = run_operation(name, image, *rest, 3, 2, *STRIDES)
    assert_allclose(output.transpose(0, 2, 3, 1), expected, rtol=1e-6)


@BOTH
def test_other_types_follow_float32(name):
    image, boxes, batches = scene(3)
    rest = [batches, 2, 2, *STRIDES]
    expected = run_operation(name, image, boxes, *rest)
    half = run_operation(name, image.astype(np.float16), boxes.astype(np.float16), *rest)
    eighths = quantized((boxes * 8).astype(np.uint16), 0.125)
    unsigned = run_operation(name, quantized(image.astype(np.uint8), 1), eighths, *rest)
    signed = run_operation(name, quantized((image - 128).astype(np.int8), 1, -128), eighths, *rest)
    assert_allclose(half, expected, rtol=1e-3)
    assert_allclose(unsigned, expected, atol=2)
    assert_array_equal(signed, unsigned.astype(int) - 128)


def test_only_alignment_takes_no_boxes():
    image, boxes, batches = scene(0)
    arguments = [image, tensor("TENSOR_FLOAT32"), tensor("TENSOR_INT32"), 2, 5, *STRIDES]
    inputs = [boxes[:0], batches[:0]]
    assert run_operation("ROI_ALIGN", *arguments, inputs=inputs).shape == (0, 2, 5, 3)
    with pytest.raises(
        nntypes.ExecutionError, match=r"boxes is \[0, 4\]; it must have no size of 0"
    ):
        run_operation("ROI_POOLING", *arguments, inputs=inputs)


@BOTH
@pytest.mark.parametrize(
    ("box", "batch", "message"),
    [
        ([0, 0, 1, 1], 2, "batches holds 2"),
        ([-1, 0, 1, 1], 0, r"must lie within \[0, 0, 52, 18\]"),
        ([0, 0, 1, 18.5], 0, r"holds the box \[0, 0, 1, 18.5\]"),
        ([0, 0, math.nan, 1], 0, "must lie within"),
        ([2, 0, 1, 1], 0, "must have x1 <= x2"),
    ],
)
def test_faults_in_the_data(name, box, batch, message):
    with pytest.raises(nntypes.ExecutionError, match=message):
        run_operation(name, scene(0)[0], [box], [batch], 1, 1, *STRIDES)


def test_an_output_scale_that_android_cannot_reach_fails():
    image, boxes = (
        quantized(np.ones((1, 2, 2, 1), np.uint8), 1),
        quantized(np.uint16([[0] * 4]), 0.125),
    )
    out = [tensor("TENSOR_QUANT8_ASYMM", None, 0.001)]
    with pytest.raises(nntypes.ExecutionError, match=r"it must be above 0\.0039"):
        run_operation("ROI_ALIGN", image, boxes, [0], 1, 1, 1, 1, out=out)


def test_too_many_samples_are_refused_before_they_are_made():
    model = operation_model("ROI_ALIGN", *scene(0), 1, 1, *STRIDES, 2**31 - 1, 2**31 - 1)
    with pytest.raises(nntypes.ExecutionError, match="the limit is"):
        nntypes.run(model, [])
