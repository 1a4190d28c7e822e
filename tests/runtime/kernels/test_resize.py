import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.runtime.kernels.images import run_as_nchw
from tests.support.operations import quantized, run_operation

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
