import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.runtime.kernels.images import ACTIVATIONS, any_values, as_signed, run_as_nchw
from tests.support.operations import quantized, run_operation

REDUCTIONS = {
    "MAX_POOL_2D": lambda window: window.max((1, 2)),
    "AVERAGE_POOL_2D": lambda window: window.mean((1, 2)),
    "L2_POOL_2D": lambda window: np.sqrt((window**2).mean((1, 2))),
}


def random_window(rng):
    named = {}
    for extent, edges in ("height", ("top", "bottom")), ("width", ("left", "right")):
        named[f"filter_{extent}"] = taps = int(rng.integers(1, 7))
        named[f"stride_{extent}"] = int(rng.integers(1, 4))
        named.update({f"pad_{edge}": int(rng.integers(taps)) for edge in edges})
    return named


def naive(name, image, named):
    def spans(size, extent, first, last):
        taps, stride = named[f"filter_{extent}"], named[f"stride_{extent}"]
        starts = range(-named[f"pad_{first}"], size + named[f"pad_{last}"] - taps + 1, stride)
        return [slice(max(start, 0), start + taps) for start in starts]

    rows = spans(image.shape[1], "height", "top", "bottom")
    columns = spans(image.shape[2], "width", "left", "right")
    image = image.astype(np.float64)
    pixels = [[REDUCTIONS[name](image[:, row, column]) for column in columns] for row in rows]
    return np.array(pixels).transpose(2, 0, 1, 3)


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("name", REDUCTIONS)
def test_floats_equal_naive_loops_in_both_layouts(name, seed):
    rng = np.random.default_rng(seed)
    image, named = rng.normal(size=(2, 6, 11, 3)).astype(np.float32), random_window(rng)
    activation = str(rng.choice(list(ACTIVATIONS)))
    expected = naive(name, image, named).clip(*ACTIVATIONS[activation])
    for run in run_operation, run_as_nchw:
        assert_allclose(run(name, image, activation=activation, **named), expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", ["MAX_POOL_2D", "AVERAGE_POOL_2D"])
def test_signed_equals_shifted_unsigned_but_for_negative_ties(name, seed):
    rng = np.random.default_rng(seed)
    image, named = any_values(rng, np.uint8, 2, 6, 11, 3), random_window(rng)
    exact = naive(name, image, named)
    unsigned = run_operation(name, quantized(image, 0.5, 30), **named)
    assert_array_equal(unsigned, np.floor(exact + 0.5))
    signed = run_operation(name, quantized(as_signed(image), 0.5, 30 - 128), **named)
    assert_array_equal(signed, as_signed(unsigned) - ((exact % 1 == 0.5) & (exact < 128)))


@pytest.mark.parametrize("name", ["MAX_POOL_2D", "AVERAGE_POOL_2D"])
def test_a_quantized_activation(name):
    image = quantized(np.array([0, 15, 99], np.uint8).reshape(1, 1, 3, 1), 0.5, 10)
    result = run_operation(name, image, filter_width=1, filter_height=1, activation="relu6")
    assert result.ravel().tolist() == [10, 15, 22]


@pytest.mark.parametrize("name", REDUCTIONS)
def test_float16_does_not_overflow_on_the_way(name):
    image = np.full((1, 2, 2, 1), 60000, np.float16)
    assert run_operation(name, image, filter_width=2, filter_height=2).item() == 60000


@pytest.mark.parametrize(
    ("name", "expected"), [("MAX_POOL_2D", -1), ("AVERAGE_POOL_2D", -3), ("L2_POOL_2D", 13**0.5)]
)
def test_a_huge_window_costs_no_more_than_the_image(name, expected):
    image = np.array([-1.0, -5, -1, -5]).reshape(1, 2, 2, 1)
    result = run_operation(
        name, image, padding="same", filter_width=2**31 - 1, filter_height=2**31 - 1
    )
    assert_allclose(result, np.full(image.shape, expected), rtol=1e-6)
