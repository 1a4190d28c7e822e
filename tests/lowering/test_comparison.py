"""Comparing a model with its lowered form."""

import numpy as np
import pytest

import nntypes
from nntypes.lowering import comparison
from nntypes.lowering.comparison import verify
from nntypes.lowering.engine import Rewrite
from nntypes.lowering.lower import lower
from nntypes.lowering.lowered import Lowered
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


def _scores(bias):
    b = nntypes.ModelBuilder()
    b.output(b.op("ADD", b.input([2, 3]), np.array(bias, "f")))
    return b.finish()


def test_the_callers_own_inputs_are_used():
    source, other = _scores([0, 0, 0]), Lowered(_scores([0, 0, 0.01]))
    large, small = np.full((2, 3), 1000, "f"), np.zeros((2, 3), "f")
    passed = verify(source, other, inputs=[[large]])
    assert passed.ok and "in 1 run on the given inputs" in str(passed)
    failed = verify(source, other, inputs=[[large], (small,)])
    assert (failed.ok, failed.runs, failed.seeded) == (False, 2, False)


@pytest.mark.parametrize("inputs", [[], [np.zeros((2, 3), "f")], 3, [[]], [[np.zeros(5, "f")]]])
def test_wrong_inputs_are_refused(inputs):
    with pytest.raises(nntypes.InputError):
        verify(_scores([0, 0, 0]), Lowered(_scores([0, 0, 0])), inputs=inputs)


def test_a_lossy_result_reports_the_top_class_and_distrusts_random_inputs():
    source = _scores([0, 0, 0])
    lossy = Lowered(_scores([0, 0, 2]), [Rewrite("any", (0,), lossy=True)])
    given = verify(source, lossy, inputs=[[np.array([[4, 0, 3], [0, 5, 0]], "f")]])
    assert given.agreements == [(0, 1, 2, pytest.approx((8 / 50) ** 0.5))]
    assert "the top class agrees in 1 of 2 rows, and the error is 40.0%" in str(given)
    assert "prove little" not in str(given)
    assert "Random inputs prove little" in str(verify(source, lossy))
    assert "top class" not in str(verify(source, Lowered(source)))


@pytest.mark.filterwarnings("error")
def test_a_signalling_nan_is_compared_without_a_warning():
    nan = np.array([0x7F800001, 0], np.uint32).view(np.float32)
    forms = [comparison.OutputForm()]
    assert comparison.compare([([nan], [nan])], forms, seeded=True, lossy=False).ok


def judged(*runs, dtype="f", **options):
    pairs = [([np.array(old, dtype)], [np.array(new, dtype)]) for old, new in runs]
    return comparison.compare(
        pairs, [comparison.OutputForm()], seeded=True, **{"lossy": False} | options
    )


@pytest.mark.parametrize("size", [1e-12, 1e-3, 1, 1e6])
@pytest.mark.parametrize(("lossy", "share"), [(False, 1e-4), (True, 0.05)])
def test_a_bound_is_a_share_of_the_range_at_any_magnitude(size, lossy, share):
    for factor, ok in (0.9, True), (1.1, False):
        found = judged(([-size, 0, size], [-size, factor * share * 2 * size, size]), lossy=lossy)
        assert found.ok == ok and found.share == pytest.approx(factor * share)


def test_an_offset_widens_no_tolerance_and_leaves_room_only_for_rounding():
    assert not judged(([1000, 1001], [1000.1, 1001]), lossy=True).ok
    assert not judged(([1000, 1001], [1000.02, 1001])).ok
    assert judged(([1000, 1000.001], [1000.0001, 1000.001])).ok


def test_outputs_that_show_no_range():
    assert judged(([2e-3] * 2, [2.0001e-3] * 2)).ok and not judged(([2e-3] * 2, [2.001e-3] * 2)).ok
    assert judged(([0, 0], [0, -0.0]), ([], [])).ok
    assert not judged(([0, 0], [0, 1e-30])).ok and not judged(([0, 0], [0, 1e-30]), lossy=True).ok


def test_one_number_that_cancels_is_judged_by_the_other_runs():
    cancelled = [1e-6], [2e-6]
    assert judged(([3], [3]), cancelled, ([-2], [-2])).ok and not judged(cancelled).ok
    assert not judged(([3e-6], [3e-6]), cancelled, ([3e3], [3e3])).ok


def test_integers_must_be_equal_or_if_lossy_mostly_so():
    assert not judged(([5], [6]), dtype="i").ok and not judged(([2**60], [2**60 + 1]), dtype="q").ok
    assert judged(([0] * 40, [0] * 39 + [20]), dtype="i", lossy=True).share == 1 / 40
    shifted = judged((range(100), range(1, 101)), dtype="i", lossy=True)
    assert not shifted.ok and "100 elements changed, beyond the bound of 5" in str(shifted)
