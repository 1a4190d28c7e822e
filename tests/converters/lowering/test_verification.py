"""Comparing a model with its lowered form."""

import numpy as np
import pytest

import nntypes
from nntypes.converters.lowering import Lowered, Rewrite, lower, verify
from tests.support.lowering_checks import f16, f32, normal, u8
from tests.support.operations import operation_model as op
from tests.support.operations import quantized


def compare(source, other, *rewrites):
    return verify(source, Lowered(other, list(rewrites)))


def shifted(steps):
    return op("ADD", u8(200), quantized(np.array([steps], np.uint8), 0.05))


def test_steps_are_counted():
    assert compare(shifted(0), shifted(2)).ok
    verification = compare(shifted(0), shifted(3))
    assert not verification.ok
    assert str(verification) == (
        "the lowered model does not match its source in 3 seeded runs\n"
        "  output 0: the largest difference is 3 steps, beyond the bound of 2"
    )


def test_a_lossy_rewrite_widens_the_bound():
    lossy = Rewrite("any", (), lossy=True)
    assert compare(shifted(0), shifted(13), lossy).ok
    assert not compare(shifted(0), shifted(14), lossy).ok


@pytest.mark.parametrize(("like", "small", "large"), [(f32, 5e-5, 2e-4), (f16, 5e-3, 2e-2)])
def test_a_floats_bound_grows_with_its_magnitude(like, small, large):
    def scaled(error):
        return op("MUL", like(50), [1000 * (1 + error)])

    assert compare(scaled(0), scaled(small)).ok
    assert not compare(scaled(0), scaled(large)).ok


def test_nan_matches_only_nan():
    root = op("SQRT", f32(50))
    assert compare(root, root).differences[0].largest == 0
    assert compare(root, op("ABS", f32(50))).differences[0].largest == np.inf


def test_shapes_must_be_equal():
    assert not compare(op("RESHAPE", f32(4), [1, 4]), op("RESHAPE", f32(4), [4])).ok


def test_the_seed_decides_the_inputs():
    a, b = op("RELU", f32(5)), Lowered(op("ABS", f32(5)))
    assert verify(a, b, seed=1) == verify(a, b, seed=1) != verify(a, b, seed=7)
    with pytest.raises(nntypes.ExecutionError, match="runs is 0"):
        verify(a, b, runs=0)


def test_unknown_sizes_leave_room_for_a_window():
    model = op("CONV_2D", f32(1, 2, None, None), normal(3, 5, 5, 2), normal(3), nchw=True)
    assert verify(model, lower(model, "1.1")).ok
