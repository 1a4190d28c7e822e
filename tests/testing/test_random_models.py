"""Random models are valid, run, keep to their arguments, and shrink."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import find, given, settings

import nntypes
from nntypes import HalVersion, OperandType, OperationType, random_model
from nntypes.hal import structs
from nntypes.testing import models

QUICK = settings(database=None, deadline=None, derandomize=True, max_examples=40)
OEM = {"OEM_OPERATION", "OEM", "TENSOR_OEM_BYTE"}
OPERATIONS = [code for code in OperationType if code.name not in OEM]


def names(graph):
    return [operation.type.name for operation in graph.operations]


def types_of(model, operation):
    return {model.main.operands[index].type for index in (*operation.inputs, *operation.outputs)}


def assert_sound(model, version, runs=1):
    assert type(model) is structs(HalVersion(version)).Model
    report = nntypes.validate(model, shapes=True)
    assert report.ok and {found.rule for found in report.diagnostics} <= {"android-cpu-fault"}, (
        report
    )
    prepared = nntypes.prepare(model)
    for seed in range(runs):
        assert all(
            np.isfinite(array).all() for array in prepared.run(nntypes.random_inputs(model, seed))
        )


def components(graph):
    groups = []
    for operation in graph.operations:
        joined = {*operation.inputs, *operation.outputs}
        groups = [g for g in groups if not g & joined] + [
            joined.union(*(g for g in groups if g & joined))
        ]
    return len(groups)


@pytest.mark.parametrize("version", HalVersion)
def test_every_operation_and_type_that_a_version_supports_is_drawn_and_runs(version):
    for seed, (code, type) in enumerate(itertools.product(OPERATIONS, OperandType)):
        if type.name in OEM or not nntypes.supports(code, version, type):
            continue
        if (code.name, type.name) == ("DIV", "TENSOR_QUANT8_ASYMM_SIGNED"):
            continue  # Android has no kernel for it; the test of bad arguments holds the error.
        model = random_model(
            version, seed=seed + version.feature_level, operations=[code], types=[type], size=1
        )
        (operation,) = model.main.operations
        assert operation.type == code and type in types_of(model, operation)
        assert_sound(model, version)


@pytest.mark.parametrize("version", ["1.0", "1.2", "canonical"])
def test_consecutive_seeds_give_connected_models_of_every_operation(version):
    wanted, seen = {code.name for code in nntypes.operation_types(version)} - OEM, set()
    for seed in range(len(wanted)):
        model = random_model(version, seed=seed, size=6)
        assert_sound(model, version, runs=2)
        assert len(model.main.operations) == 6 and components(model.main) == 1
        assert set(model.main.input_indexes) <= {
            i for op in model.main.operations for i in op.inputs
        }
        seen.update(names(model.main))
    assert seen == wanted


def test_any_operation_can_fill_a_model_alone():
    for code in OPERATIONS:
        model = random_model(seed=code, operations=[code], size=4)
        assert names(model.main) == [code.name] * 4 and components(model.main) == 1
        assert_sound(model, "canonical")


def test_each_listed_operation_appears_even_if_none_can_read_another():
    listed = ["CONV_2D", "LSTM", "LOGICAL_NOT", "FILL", "LOG"]
    for seed in range(10):
        assert sorted(names(random_model(seed=seed, operations=listed, size=5).main)) == sorted(
            listed
        )
    assert set(names(random_model(operations=listed, size=2).main)) <= set(listed)


def test_subgraphs_keep_to_the_listed_operations_but_for_a_loops_counter():
    for seed in range(6):
        model = random_model(
            seed=seed, operations=["IF", "WHILE", "NEG"], types=["float32"], size=4
        )
        assert {name for graph in model.referenced for name in names(graph)} == {
            "NEG",
            "ADD",
            "LESS",
        }


def test_types_limit_the_filter_and_the_result_too():
    for seed in range(10):
        model = random_model(seed=seed, operations=["CONV_2D", "CAST"], types=["uint8"], size=4)
        tensors = {operand.type.name for operand in model.main.operands if operand.dimensions}
        assert tensors == {"TENSOR_QUANT8_ASYMM", "TENSOR_INT32"}
        assert {model.main.operands[op.outputs[0]].type.name for op in model.main.operations} == {
            "TENSOR_QUANT8_ASYMM"
        }


@pytest.mark.parametrize(
    "name", ["CONV_2D", "RESIZE_BILINEAR", "LSTM", "BIDIRECTIONAL_SEQUENCE_RNN"]
)
def test_every_form_and_optional_argument_is_drawn(name):
    drawn = [random_model(seed=seed, operations=[name], size=3).main for seed in range(25)]
    forms = nntypes.signatures(name)
    assert {(len(op.inputs), len(op.outputs)) for graph in drawn for op in graph.operations} == {
        (len(f.inputs), len(f.outputs)) for f in forms
    }
    for position, argument in enumerate(forms[-1].inputs):
        omitted = {
            g.operands[op.inputs[position]].lifetime.name == "NO_VALUE"
            for g in drawn
            for op in g.operations
            if position < len(op.inputs)
        }
        assert omitted == {False, argument.optional}, argument.name


@pytest.mark.parametrize("type", ["float16", "uint8"])
def test_a_deep_network_neither_dies_nor_saturates(type):
    model = random_model(operations=["CONV_2D", "ADD", "MUL"], types=[type], size=150)
    prepared = nntypes.prepare(model)
    runs = [prepared.tensors(nntypes.random_inputs(model, seed)) for seed in range(4)]
    results = [operation.outputs[0] for operation in model.main.operations]
    assert all(np.abs(run[index].astype(float)).max() < 2000 for run in runs for index in results)
    assert (
        np.mean([any((run[index] != runs[0][index]).any() for run in runs) for index in results])
        > 0.9
    )


def test_powers_and_logarithms_stay_finite_in_float16():
    listed = ["EXP", "POW", "MUL", "DIV", "SUB", "LOG", "RSQRT", "REDUCE_PROD"]
    for seed in range(20):
        assert_sound(
            random_model(seed=seed, operations=listed, types=["float16"], size=16),
            "canonical",
            runs=5,
        )


def test_a_seed_gives_one_model_in_any_process_and_for_any_order_of_the_lists():
    code = "import nntypes; print(nntypes.dumps(nntypes.random_model(seed=7, size=30)))"
    printed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert printed.stdout.strip() == nntypes.dumps(random_model(seed=7, size=30)).strip()
    assert random_model(operations=["ADD", "TANH"]) == random_model(
        operations=iter(["tanh", 0, "ADD"])
    )
    assert (
        len(
            {
                nntypes.dumps(random_model(seed=seed, operations=["ADD"]))
                for seed in (-1, 0, 1, 2**80)
            }
        )
        == 4
    )


@pytest.mark.parametrize("make", [random_model, models])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"version": "1.9"}, "unknown version"),
        ({"size": 0}, "size is 0; a model has 1 or more"),
        ({"size": 2.5}, "expected a number of operations"),
        ({"operations": "ADD"}, "expected a list of operations"),
        ({"operations": []}, "list of operations is empty"),
        ({"operations": ["CONV2D"]}, "CONV_2D"),
        ({"operations": [None]}, "expected an operation"),
        ({"operations": ["OEM_OPERATION"]}, "only its vendor"),
        ({"operations": ["IF"], "version": "1.2"}, r"IF needs HAL 1.3 \(Android 11\)"),
        ({"types": []}, "list of types is empty"),
        ({"types": ["int8"], "version": "1.2"}, "no operation can be drawn on TENSOR_QUANT8_ASYMM_SIGNED"),
        ({"types": ["uint8"], "operations": ["ADD", "EXP"]}, "EXP does not take TENSOR_QUANT8_ASYMM"),
        ({"types": ["uint8", "float32"], "operations": ["EXP"]}, "none of these operations"),
        ({"types": ["int8"], "operations": ["DIV"]}, "DIV does not run on"),
    ],
)  # fmt: skip
def test_bad_arguments(make, arguments, message):
    with pytest.raises(nntypes.FormatError, match=message):
        make(**arguments)


def test_a_seed_is_an_integer():
    with pytest.raises(nntypes.FormatError, match="integer for the seed"):
        random_model(seed="7")


@QUICK
@given(models(version="1.2", size=5))
def test_the_strategy_draws_sound_models(model):
    assert 1 <= len(model.operations) <= 5 and components(model.main) == 1
    assert_sound(model, "1.2")


def test_the_strategy_shrinks_to_the_operation_at_fault():
    strategy = models(operations=["ADD", "TANH", "RESHAPE", "CONV_2D"])
    model = find(strategy, lambda model: "CONV_2D" in names(model.main), settings=QUICK)
    assert names(model.main) == ["CONV_2D"]
    assert model.main.operands[model.main.input_indexes[0]].dimensions == (1, 1, 1, 1)


def test_only_the_strategy_needs_hypothesis():
    code = "import sys; sys.modules['hypothesis'] = None; import nntypes.testing as t; t.random_model(); t.models()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr.strip().endswith('needs Hypothesis: run `pip install "nntypes[hypothesis]"`')
