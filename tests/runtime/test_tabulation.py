import numpy as np
import pytest

from nntypes.runtime.tabulation import tabulated, tabulated_pairs


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("size", [3, 300])
def test_a_table_gives_what_its_function_does(dtype, size):
    a = np.random.default_rng(0).integers(0, 256, (size, size)).astype(dtype).T
    b = a[0, ::-1]
    assert np.array_equal(tabulated(lambda x: x / 2, a), a / 2)
    assert np.array_equal(tabulated_pairs(lambda x, y: x * 1000.0 + y, a, b), a * 1000.0 + b)
