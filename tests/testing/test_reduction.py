import json

import numpy as np
import pytest

import nntypes
from nntypes.testing.predicates import breaks_rule
from tests.support.shared import ROOT, shared_path
from tests.validation.test_rules import MODELS


def has(name):
    return lambda model: any(
        op.type == nntypes.OperationType[name] for _, g in model.subgraphs() for op in g.operations
    )


def largest_size(model):
    return max(size for operand in model.main.operands for size in operand.dimensions)


@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "ADD", "MEAN", "SOFTMAX"])
def test_mobilenet_becomes_one_small_operation_in_few_calls(name):
    calls = []

    def keep(model):
        calls.append(model)
        return has(name)(model)

    small = nntypes.reduce(shared_path("models/tflite/mobilenet_v2_224_int8.tflite"), keep)
    assert (len(small.main.operations), len(calls) < 200, largest_size(small) <= 4) == (
        1,
        True,
        True,
    )
    assert len(nntypes.dumps(small)) < 2000
    assert nntypes.run(small, nntypes.random_inputs(small))


@pytest.mark.parametrize("seed", range(24))
def test_a_valid_model_stays_valid_and_keeps_its_version(seed):
    model = nntypes.random_model(["1.0", "1.2", "1.3", "aidl-3"][seed % 4], seed=seed, size=8)
    name = model.main.operations[seed % 5].type.name

    def keep(candidate):
        assert nntypes.validate(candidate, shapes=True).ok
        return has(name)(candidate)

    small = nntypes.reduce(model, keep)
    assert (type(small), small.hal_version, len(small.main.operations)) == (
        type(model),
        model.hal_version,
        1,
    )


@pytest.mark.parametrize("case", MODELS, ids=lambda case: case[0])
def test_a_model_that_is_invalid_in_any_way_keeps_its_fault(case):
    rule, _, document, *_ = case
    model = nntypes.loads(json.dumps(document))
    small = nntypes.reduce(model, breaks_rule(rule))
    assert breaks_rule(rule)(small)
    assert len(small.main.operands) <= max(len(graph.operands) for _, graph in model.subgraphs())


def test_what_lies_between_two_needed_operations_is_bypassed():
    builder = nntypes.ModelBuilder()
    x = builder.input([16, 9])
    for name in ["RELU", "TANH", *["LOGISTIC"] * 5, "FLOOR", "RELU6"]:
        x = builder.op(name, x)
    builder.output(x)

    def keep(model):
        return has("TANH")(model) and has("FLOOR")(model) and len(model.main.input_indexes) == 1

    small = nntypes.reduce(builder.finish(), keep)
    assert ([op.type.name for op in small.main.operations], largest_size(small)) == (
        ["TANH", "FLOOR"],
        1,
    )


def test_a_size_that_the_fault_needs_stays_and_a_reshape_shrinks():
    builder = nntypes.ModelBuilder()
    builder.output(builder.op("RESHAPE", builder.input([6, 7, 64]), np.int32([1, 6 * 7 * 64])))
    small = nntypes.reduce(
        builder.finish(), lambda m: has("RESHAPE")(m) and m.main.operands[0].dimensions[2] > 10
    )
    assert small.main.operands[0].dimensions == (1, 1, 16)


def test_a_fault_in_a_subgraph_leaves_only_that_graph():
    model = nntypes.random_model("1.3", seed=1, operations=["WHILE"], size=2)
    name = model.referenced[-1].operations[0].type.name
    small = nntypes.reduce(model, has(name))
    assert (small.referenced, len(small.main.operations)) == ((), 1)


def test_a_scalar_that_has_dimensions_is_reduced():
    document = json.loads(nntypes.dumps(ROOT / "examples/edges.json"))
    document["operands"][4]["dimensions"] = [3, 5]
    model = nntypes.loads(json.dumps(document))
    keep = breaks_rule(nntypes.validate(model).errors[0].rule)
    small = nntypes.reduce(model, keep)
    assert (keep(small), len(small.main.operations), largest_size(small)) == (True, 1, 1)


def test_a_smaller_model_that_keep_cannot_run_is_passed_over():
    def keep(model):
        return has("ABS")(model) and nntypes.run(model, [np.ones((1, 4, 4, 1), np.float32)])

    small = nntypes.reduce(ROOT / "examples/edges.json", keep)
    assert (len(small.main.operations), largest_size(small)) == (1, 4)
    with pytest.raises(nntypes.InputError):
        nntypes.reduce(ROOT / "examples/classifier.tflite", lambda model: nntypes.run(model, []))


def test_a_model_without_the_fault_is_refused():
    with pytest.raises(nntypes.ConversionError, match="nothing to reduce"):
        nntypes.reduce(ROOT / "examples/edges.json", has("LSTM"))


def test_an_invalid_model_is_made_on_purpose():
    graph = nntypes.edit(ROOT / "examples/edges.json")
    assert [each.rule for each in nntypes.validate(graph.finish("1.1", validate=False)).errors] == [
        "needs-newer-version"
    ]
    builder = nntypes.ModelBuilder()
    builder.op("ADD", builder.input([2]), builder.add_operand("TENSOR_FLOAT32", [2]))
    assert not nntypes.validate(builder.finish(validate=False)).ok
