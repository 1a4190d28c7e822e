import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import nntypes
from nntypes import ConversionError, DriverProfile, HalVersion, OperandType, OperationType
from nntypes.ir.assembly import disassemble
from nntypes.lowering.targets.target import driver_target, target_of
from tests.support.lowering_checks import operation_names

EXAMPLES = Path(__file__).parents[3] / "examples"
UINT8, INT8 = "TENSOR_QUANT8_ASYMM", "TENSOR_QUANT8_ASYMM_SIGNED"


def profile(version="1.3", **operations):
    return DriverProfile(name="the NPU", hal_version=version, operations=operations)


def chain(*steps, type="TENSOR_FLOAT32", scale=0.0):
    b = nntypes.ModelBuilder()
    x = b.input([1, 2, 2, 3], type, scale)
    for name, *arguments in steps:
        x = b.op(name, x, *arguments)
    b.output(x)
    return b.finish()


def test_prelu_becomes_what_the_driver_has():
    model = chain(("PRELU", np.array([0.1, 0.2, 0.3], "f")))
    lowered = nntypes.lower(model, profile(RELU={}, MUL={}, ADD={}))
    assert set(operation_names(lowered.model)) <= {"RELU", "MUL", "ADD"}
    assert lowered.model.hal_version == "1.3" and nntypes.verify(model, lowered).ok


def test_int8_becomes_uint8_only_for_a_driver_that_needs_it():
    model = chain(("RELU",), ("RESHAPE", [-1]), type=INT8, scale=0.5)
    lowered = nntypes.lower(model, profile(RELU={"types": [UINT8]}, RESHAPE={}))
    assert lowered.input_changes[0].lowered.type == OperandType[UINT8]
    assert nntypes.verify(model, lowered).ok
    for driver in (
        profile(RELU={}, RESHAPE={}),
        profile(RELU={}, RESHAPE={}, ADD={"types": [UINT8]}),
    ):
        assert nntypes.lower(model, driver).rewrites == []
        assert nntypes.compatibility(model, driver).fits


def test_float16_is_widened_for_a_driver_without_it():
    model = chain(("TANH",), type="TENSOR_FLOAT16")
    lowered = nntypes.lower(model, profile(TANH={"types": ["TENSOR_FLOAT32"]}))
    assert [rewrite.name for rewrite in lowered.rewrites] == ["float16-to-float32"]


def test_what_a_driver_lacks_is_named():
    b = nntypes.ModelBuilder()
    x = b.input([2])
    b.output(b.op("ADD", x, x, b.input([], "INT32")))
    model = b.finish()
    for operations, words in (
        ({}, "the NPU on HAL 1.3 .Android 11. has no ADD;"),
        ({"ADD": {"types": [UINT8]}}, "has no ADD of TENSOR_FLOAT32"),
        ({"ADD": {"constant": ["activation"]}}, "wants a constant for ADD's activation"),
    ):
        with pytest.raises(ConversionError, match=words):
            nntypes.lower(model, profile(**operations))
        result = nntypes.compatibility(model, profile(**operations))
        assert (result.fits, result.target, result.operation_share) == (False, "1.3", 0)


def test_partitioning_leaves_the_rest_elsewhere(tmp_path):
    path = tmp_path / "driver"
    path.write_text(profile(RELU={}).model_dump_json())
    model = chain(("RELU",), ("SIN",), ("RELU",))
    for named in (path, str(path)):
        parts = nntypes.partition(model, named)
        assert [part.model is not None for part in parts] == [True, False, True]
        assert "has no SIN" in parts[1].reasons[1]


@pytest.mark.parametrize("excluded", [OperationType.HARD_SWISH, "hard_swish"])
def test_an_operation_type_excludes_that_type(excluded):
    model = chain(*[("RELU",)] * 100, ("HARD_SWISH",))
    assert nntypes.partition(model, "1.3", exclude=[excluded])[-1].reasons == {
        100: "it was excluded"
    }


def test_no_rewrite_brings_an_excluded_type_back():
    (part,) = nntypes.partition(chain(("HARD_SWISH",)), "1.2", exclude=[OperationType.MUL])
    assert part.model is None or "MUL" not in operation_names(part.model)
    with pytest.raises(ConversionError, match="no operation type"):
        nntypes.partition(chain(("RELU",)), "1.2", exclude=[OperandType.FLOAT32])


@pytest.mark.parametrize("seed", range(30))
def test_parts_hold_only_what_a_random_driver_lists(seed):
    rng, model = np.random.default_rng(seed), nntypes.random_model(seed=seed)
    listed = [code.name for code in nntypes.operation_types("1.3") if rng.random() < 0.7]
    for part in nntypes.partition(model, profile(**{name: {} for name in listed})):
        if part.model is not None:
            assert set(operation_names(part.model)) <= set(listed)
            assert nntypes.validate(part.model, shapes=True).ok


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("target", ["1.2", EXAMPLES / "uint8-npu.json"])
def test_a_compatibility_and_its_parts_can_be_copied(duplicate, target):
    result = nntypes.compatibility(EXAMPLES / "classifier.tflite", target)
    twin = duplicate(result)
    assert twin == result
    part, inputs = (
        twin.parts[0],
        nntypes.random_inputs(nntypes.load(EXAMPLES / "classifier.tflite")),
    )
    assert part.convert_inputs(inputs)[0].dtype == np.uint8


def only_node(model):
    (node,) = disassemble(model)[0].main.nodes
    return node


def test_a_finding_names_the_missing_feature_and_the_version_that_has_it():
    for model, feature, clause in (
        (chain(("TANH",), type="TENSOR_FLOAT16"), "operand-type", "input is TENSOR_FLOAT16"),
        (chain(("TANH",), type=UINT8, scale=0.5), "operation-of-type", f"input is {UINT8}"),
    ):
        (found,) = target_of(HalVersion.V1_1).needs(only_node(model))
        assert (found.cause.id, found.cause.feature.id, found.needs) == (feature, feature, "1.2")
        sentence = f"TANH's {clause}, which needs HAL 1.2 (Android 10)"
        assert found.cause.summary == found.sentence == sentence
        assert target_of(found.needs).needs(only_node(model)) == []


def test_each_limit_of_a_driver_is_its_own_cause():
    node = only_node(chain(("TANH",)))
    for operations, cause in (
        ({}, "driver-operation"),
        ({"TANH": {"types": [UINT8]}}, "driver-type"),
        ({"TANH": {"constant": ["input"]}}, "driver-constant"),
    ):
        (found,) = driver_target(profile(**operations)).needs(node)
        assert (found.rule, found.cause.id, found.needs) == ("driver-refuses", cause, None)
