"""Random inputs suit the operations that read them."""

import numpy as np
import pytest

import nntypes
from nntypes.runtime.inputs import signed_inputs
from tests.support.lowering_checks import f16, f32, s8
from tests.support.operations import operation_model


@pytest.mark.parametrize(("name", "x"), [("LOG", f32(50)), ("SQRT", f16(50)), ("RSQRT", s8(500))])
def test_what_a_root_or_a_logarithm_reads_is_positive(name, x):
    model = operation_model(name, x)
    (positive,), (signed,) = nntypes.random_inputs(model), signed_inputs(model, 0)
    assert positive.dtype == signed.dtype
    assert positive.min() > x.zero_point > signed.min()


def test_other_inputs_keep_their_signs():
    model = operation_model("EXP", f32(50))
    np.testing.assert_array_equal(nntypes.random_inputs(model), signed_inputs(model, 0))
    assert nntypes.random_inputs(model)[0].min() < 0
