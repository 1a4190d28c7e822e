import pytest

from nntypes.ir.core import Value
from tests.support.one_operation import assert_fault, floats, ints
from tests.support.operations import inferred_shapes


@pytest.mark.parametrize(
    ("name", "args", "shape"),
    [
        ("SLICE", [floats(5, None, None), [1, 1, 1], [-1, -1, 2]], (4, None, 2)),
        ("SLICE", [floats(), ints(2), [3, -1]], (3, None)),
        ("SLICE", [floats(2), [2], [-1]], (0,)),
        ("STRIDED_SLICE", [floats(5, None), [0, 0], [9, 1], [2, 1]], (3, None)),
        ("STRIDED_SLICE", [floats(5, 4), ints(2), ints(2), [2, 1], 1, 1], (3, None)),
        ("STRIDED_SLICE", [floats(), ints(3), ints(), ints(), 0, 0, 2], (None, None)),
        ("PAD", [floats(2, None), [[1, 2], [0, 1]]], (5, None)),
        ("PAD", [floats(), ints(3, None)], (None, None, None)),
    ],
)
def test_inference(name, args, shape):
    assert inferred_shapes(name, *args) == [shape]


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("SLICE", [floats(2), [-1], [1]], "begin is [-1]; each must be 0 or more"),
        ("SLICE", [floats(2), [3], [0]], "begin is 3 on axis 0; it must be at most 2"),
        ("SLICE", [floats(2), [1], [2]], "size is 2 on axis 0; the input, [2], leaves 1"),
        ("SLICE", [floats(2), [0], [-2]], "size is [-2]; each must be -1 or more"),
        ("SLICE", [floats(), [0], [1, 1]], "size is [2]; it must be [1]"),
        ("STRIDED_SLICE", [floats(), [0], [1], [0]], "strides is [0]; no stride may be 0"),
        ("STRIDED_SLICE", [floats(3), [1], [0], [-1], 0, 0, 1], "strides is -1 on axis 0, which"),
        ("STRIDED_SLICE", [floats(3), [-1], [0], [1], 0, 0, 1], "shrink_axis_mask drops axis 0"),
        ("PAD", [floats(2), [1, 1]], "paddings is [2]; it must be [1, 2]"),
        ("PAD", [floats(2), [[1, -1]]], "paddings is [1, -1]; each must be 0 or more"),
        ("MIRROR_PAD", [floats(2), [[0, 2]], "reflect"], "paddings has 2 on axis 0; a size of 2"),
        ("MIRROR_PAD", [floats(2), [[3, 0]], "symmetric"], "paddings has 3 on axis 0"),
    ],
)
def test_faults(name, args, message):
    assert_fault(message, name, *args)


@pytest.mark.parametrize("name", ["PAD", "TILE", "TRANSPOSE", "RESHAPE"])
@pytest.mark.parametrize("shape", [(), (2, 2)])
def test_a_constant_of_the_wrong_shape_is_never_read(name, shape, monkeypatch):
    monkeypatch.setattr(Value, "elements", lambda _: pytest.fail("it was read"))
    assert_fault("", name, floats(*shape), ints(10**6, 2) if name == "PAD" else ints(10**6))
