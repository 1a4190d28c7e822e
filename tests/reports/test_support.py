import numpy as np
import pytest

import nntypes
from tests.support.documents import load
from tests.support.samples import CLASSIFIER, NPU
from tests.support.shared import ROOT
from tests.support.verdict_sample import sampled


def test_each_operation_is_judged_whatever_the_claim():
    path = ROOT / "examples/too_new.json"
    assert nntypes.supported_operations(path, "1.1") == [True, False]
    assert nntypes.supported_operations(path, "android-10") == [True, True]


def test_an_operand_holds_back_every_operation_that_has_it():
    builder = nntypes.ModelBuilder()
    half, full = builder.input([2], "TENSOR_FLOAT16"), builder.input([2])
    for name, tensor in (("RELU", half), ("RELU", full), ("TANH", half)):
        builder.output(builder.op(name, tensor))
    assert sorted(nntypes.supported_operations(builder.finish(), "1.1")) == [False, False, True]


def test_a_profile_narrows_its_version():
    builder = nntypes.ModelBuilder()
    total = builder.op("ADD", builder.input([2]), np.float32([1, 2]))
    builder.output(builder.op("ABS", builder.op("TANH", total)))
    model, operations = builder.finish(), {"ADD": {}, "TANH": {"types": ["TENSOR_FLOAT16"]}}
    profile = nntypes.DriverProfile(hal_version="1.2", operations=operations)
    assert nntypes.supported_operations(model, profile) == [True, False, False]
    assert not any(nntypes.supported_operations(CLASSIFIER, NPU))


def test_whole_models_agree_with_conversion():
    for case in sampled("verdicts/models"):
        if case["expect"]["valid"]:
            model = load(case["model"])
            for version in nntypes.HalVersion:
                answers = nntypes.supported_operations(model, version)
                assert all(answers) or not nntypes.compliant_with(model, version)


def test_an_invalid_model_has_no_answer():
    model = nntypes.load(ROOT / "examples/edges.json").model_copy(update={"output_indexes": [99]})
    with pytest.raises(nntypes.ConversionError, match="invalid"):
        nntypes.supported_operations(model, "1.3")
