import itertools

import numpy as np
import pytest

from nntypes.hal.enums import OperationType
from nntypes.ir.patterns.failures import SeveralOpenSizes
from nntypes.ir.patterns.transposing import transpose
from tests.support.spelling import spell


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.bool_])
def test_any_order_of_five_axes_is_reached_at_rank_4(dtype):
    shape = (2, 3, 2, 4, 5)
    x = np.random.default_rng(0).integers(0, 2 if dtype is np.bool_ else 999, 240).astype(dtype)
    for order in list(itertools.permutations(range(5)))[:: 1 if dtype is np.float32 else 11]:
        if order != tuple(range(5)):
            result, nodes = spell(lambda tape, v, order=order: transpose(tape, v, shape, order), x)
            assert np.array_equal(result.ravel(), x.reshape(shape).transpose(order).ravel())
            assert max(len(value.shape) for node in nodes for value in node.outputs) <= 4


def test_a_channel_shuffle_takes_one_transpose():
    x = np.arange(96, dtype=np.float32).reshape(1, 6, 4, 4)
    result, nodes = spell(lambda tape, v: transpose(tape, v, (1, 2, 3, 4, 4), (0, 2, 1, 3, 4)), x)
    assert [node.type for node in nodes] == [OperationType.RESHAPE, OperationType.TRANSPOSE]
    assert np.array_equal(result.ravel(), x.reshape(2, 3, 16).transpose(1, 0, 2).ravel())


def test_two_open_sizes_are_not_guessed_at():
    x, shape = np.zeros((2, 6, 4), np.float32), (None, 2, 3, None, 2)
    with pytest.raises(SeveralOpenSizes):
        spell(lambda tape, v: transpose(tape, v, shape, (0, 2, 1, 3, 4)), x, (None, 6, None))
