import random

import pytest

import nntypes
from nntypes import Lifetime, OperandType
from nntypes.validation import operand_pass
from tests.support import documents
from tests.support.documents import VERSIONS, chain, edited, found, load, operand, tiny


@pytest.mark.parametrize("version", VERSIONS)
def test_a_valid_model_has_its_level_whatever_it_claims(version):
    report = nntypes.validate(load(tiny(version)), shapes=True)
    assert (report.diagnostics, report.feature_level, report.operation_levels) == ([], 1, [1, 1])


def test_a_message_says_what_is_there_and_which_version_allows_it():
    half = operand("TENSOR_FLOAT16", [1, 1, 1, 1])
    source = documents.one_operation("1.1", "CONV_2D", [half] * 3 + [operand("INT32")] * 4, [half])
    assert str(nntypes.validate(load(source)).diagnostics[1]) == (
        "operations[0].inputs[1]: CONV_2D's filter is TENSOR_FLOAT16, which needs HAL 1.2 "
        "(Android 10); the model claims 1.1 [needs-newer-version]"
    )


def test_independent_faults_are_all_reported():
    changes = {
        "operands.0.zeroPoint": 1,
        "operands.2.location.length": 2,
        "operations.1.type": "HARD_SWISH",
        "outputIndexes": [4, 4],
    }
    assert [rule for rule, _ in found(nntypes.validate(load(edited(tiny("1.0"), changes))))] == [
        "operand-zero-point",
        "constant-length",
        "needs-newer-version",
        "inputs-and-outputs",
    ]


F32, FLOAT, RANK_5 = "TENSOR_FLOAT32", operand("FLOAT32"), operand("TENSOR_FLOAT32", [1] * 5)
DENSE = [operand(F32, sizes) for sizes in ([1, 2], [3, 2], [2])] + [operand("INT32")]


@pytest.mark.parametrize(
    ("source", "rules"),
    [
        (edited(tiny(), {"main.operations.1.outputs": [4, 5], "main.operands.5": operand(F32, [2]), "main.operands.6": operand(F32, [2])}), "argument-count never-written"),
        (edited(tiny("1.0"), {"operations.1.inputs": [3, 3], "operands.0.numberOfConsumers": 7}), "argument-count consumer-count"),
        (documents.one_operation("1.2", "ADD", [RANK_5, RANK_5, FLOAT], [RANK_5]), "argument-type argument-rank argument-rank"),
        (edited(documents.one_operation("1.2", "SOFTMAX", [RANK_5, FLOAT], [RANK_5]), {"operations.0.inputs.1": 9}), "index-out-of-range argument-rank"),
        (documents.one_operation("1.2", "FULLY_CONNECTED", DENSE, [operand(F32, [1, 3], scale=1)]), "operand-scale argument-sizes"),
        (edited(tiny("aidl-1"), {"main.operands.0.dimensions": [-1], "main.operands.0.scale": 1}), "not-in-aidl operand-scale"),
    ],
)  # fmt: skip
def test_one_fault_hides_no_other_beside_it(source, rules):
    assert [rule for rule, _ in found(nntypes.validate(load(source)))] == rules.split()


def test_a_loop_over_unknown_sizes_is_runtime_only():
    report = nntypes.validate(load(documents.counting_loop("canonical", [0])))
    assert (report.ok, report.feature_level, report.runtime_only) == (True, 4, True)
    report = nntypes.validate(load(documents.counting_loop("aidl-4", [0])))
    assert {rule for rule, _ in found(report)} == {"needs-newer-version"}


def test_an_operation_needs_what_its_subgraphs_need():
    source = edited(
        documents.nested_ifs(3, "canonical"),
        {
            "referenced.2.operands.3": operand("TENSOR_INT32", [1], "NO_VALUE"),
            "referenced.2.operations.0": {"type": "REVERSE", "inputs": [1, 3], "outputs": [2]},
        },
    )
    assert nntypes.validate(load(source)).operation_levels == [7]


@pytest.mark.parametrize("version", ["1.0", "1.3", "aidl-1", "canonical"])
def test_the_fast_check_passes_only_what_the_rules_pass(version, monkeypatch):
    draw = random.Random(version)
    source = tiny(version)
    fields = ["poolIndex", "offset", "length"] + ["padding"] * (version > "1.3")
    for _ in range(6000):
        place = {field: draw.choice([0] * 6 + [1, 4]) for field in fields}
        place["length"] = draw.choice([0, 0, 1, 2, 4, 8])
        more = {"scale": draw.choice([0, 0, 0.5, -1]), "zeroPoint": draw.choice([0, 0, 0, 200, -1])}
        kind, lifetime = int(draw.choice(list(OperandType))), int(draw.choice(list(Lifetime)))
        dimensions = draw.choice([[], [1], [2], [0]])
        source.get("main", source)["operands"].append(
            operand(kind, dimensions, lifetime, location=place, **more)
        )
    model, doubted, sift = load(source), [], operand_pass._fast_check

    def doubt_all(scope):
        doubted.extend(sift(scope))
        return range(len(scope.graph.operands))

    quick = nntypes.validate(model)
    monkeypatch.setattr(operand_pass, "_fast_check", doubt_all)
    assert nntypes.validate(model) == quick
    assert len(model.main.operands) - len(doubted) > 50


def test_anything_but_a_model_is_refused():
    with pytest.raises(nntypes.Error, match="expected a model, found int"):
        nntypes.validate(3)
    with pytest.raises(nntypes.Error, match="expected a model, found str"):
        nntypes.validation.validate("model.json")


@pytest.mark.parametrize(
    ("changes", "location", "subgraph", "operator"),
    [
        ({"main.operations.0.inputs.0": 99}, ("main", "operations", 0, "inputs", 0), 0, 0),
        ({"main.operations.1.type": 10000}, ("main", "operations", 1, "type"), 0, 1),
        ({"main.operands.0.scale": 1}, ("main", "operands", 0, "scale"), 0, None),
        ({"referenced.0.operations.1.type": 999}, ("referenced", 0, "operations", 1, "type"), 1, 1),
        ({"referenced.0.operands.0.scale": 1}, ("referenced", 0, "operands", 0, "scale"), 1, None),
    ],
)
def test_a_finding_knows_its_subgraph_and_operation(changes, location, subgraph, operator):
    source = {**chain(2, "aidl-1"), "referenced": [chain(2, "aidl-1")["main"]]}
    model = load(edited(source, changes))
    (found,) = nntypes.validate(model).errors
    assert (found.spot.location, found.spot.subgraph, found.spot.operator) == (
        location,
        subgraph,
        operator,
    )
    with pytest.raises(nntypes.ConversionError) as raised:
        nntypes.convert(model, "aidl-4")
    assert raised.value.diagnostics == [found]
