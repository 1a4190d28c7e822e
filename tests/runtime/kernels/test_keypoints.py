import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nntypes
from tests.support.operations import quantized, run_operation

NAME = "HEATMAP_MAX_KEYPOINT"


def hill(x0, y0, height):
    y, x = np.indices((5, 5), np.float32)
    return height - 2 * (x - x0) ** 2 - (y - y0) ** 2 + (x - x0) * (y - y0)


def test_the_top_of_a_quadratic_is_found_exactly():
    heatmap = np.stack([hill(1.25, 2.75, 7), hill(3, 1.125, -2)], axis=-1)[None]
    scores, places = run_operation(NAME, heatmap, [[10, 100, 20, 150]])
    assert_allclose(scores, [[7, -2]], atol=1e-5)
    assert_allclose(places, [[[13.5, 132.5], [17, 116.25]]], atol=1e-4)


def test_a_peak_in_a_corner_is_mirrored_and_so_stays():
    scores, places = run_operation(
        NAME, np.float32([[1, 9], [0, 2]]).reshape(1, 2, 2, 1), [[0, 0, 2, 2]]
    )
    assert (scores.tolist(), places.tolist()) == ([[9]], [[[1.5, 0.5]]])


def test_a_flat_heatmap_peaks_at_its_first_pixel():
    scores, places = run_operation(NAME, np.ones((1, 4, 4, 1), np.float16), [[0, 0, 8, 8]])
    assert (scores.tolist(), places.tolist()) == ([[1]], [[[1, 1]]])


def test_a_step_is_at_most_one_and_a_half_pixels():
    # The gradient is (0.5, 0) and the Hessian [[-2, 1.9], [1.9, -2]]: a step of (2.56, 2.44).
    patch = np.float32([[-0.2, -1, -4], [-1.5, 0, -0.5], [-4, -1, -0.2]])
    _, places = run_operation(NAME, patch.reshape(1, 3, 3, 1), [[0, 0, 3, 3]])
    assert_allclose(places, [[[1.5 + 1.5, 1.5 + 1.5 * 0.95]]], atol=1e-5)


def test_signed_nchw_equals_shifted_unsigned_nhwc():
    stored = np.random.default_rng(0).integers(0, 256, (2, 4, 4, 3))
    boxes = quantized(np.uint16([[0, 8, 80, 160], [16, 16, 40, 24]]), 0.125)
    unsigned = run_operation(NAME, quantized(stored.astype(np.uint8), 0.5, 100), boxes)
    shifted = quantized((stored - 128).astype(np.int8).transpose(0, 3, 1, 2), 0.5, -28)
    signed = run_operation(NAME, shifted, boxes, nchw=True)
    assert_array_equal(signed[0], unsigned[0].astype(int) - 128)
    assert_array_equal(signed[1], unsigned[1])


def test_an_inverted_box_fails():
    with pytest.raises(nntypes.ExecutionError, match="must have x1 <= x2"):
        run_operation(NAME, np.ones((1, 2, 2, 1), np.float32), [[3, 0, 2, 2]])
