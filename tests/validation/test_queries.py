import dataclasses
import itertools
import pickle
import subprocess
import sys

import pytest

import nntypes
from nntypes import HalVersion, OperandType, OperationType
from nntypes.hal.catalog import TYPE_FACTS
from nntypes.reports.reference import support_entry
from nntypes.validation.queries import computed_types, computes_on
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.matching import match
from tests.support.documents import load
from tests.support.shared import ROOT, assert_none, cases
from tests.support.verdict_sample import sampled


def names(items):
    return [item.name for item in items]


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (("CONV_2D", "1.1"), True),
        (("CONV_2D", "1.1", "TENSOR_FLOAT16"), False),
        (("aneuralnetworks_conv_2d", "android-10", "tensor_float16"), True),
        ((3, HalVersion.V1_0, 3), True),
        (("CONV_2D", "1.3", "TENSOR_INT32"), False),
        (("HARD_SWISH", "1.2"), False),
        (("SELECT", "1.2", "TENSOR_BOOL8"), False),
        (("SELECT", "1.2", "TENSOR_FLOAT32"), True),
        (("EMBEDDING_LOOKUP", "1.0", "TENSOR_INT32"), False),
        (("HASHTABLE_LOOKUP", "1.0", "TENSOR_QUANT8_ASYMM"), True),
        (("LSH_PROJECTION", "1.0", "TENSOR_INT32"), True),
        (("FILL", "1.3", "TENSOR_FLOAT16"), True),
        (("PACK", "aidl-2", "TENSOR_FLOAT16"), True),
        (("ADD", "1.3", "float32"), True),
        (("ADD", "1.3", "FLOAT32"), False),
        (("ADD", 29, "int8"), False),
        (("ADD", 30, "INT8"), True),
        (("ADD", "1.0", "uint8"), True),
        (("QUANTIZE", "1.2", "int8"), False),
        (("QUANTIZE", "1.3", "int8"), True),
        (("CONV_2D", "1.2", "TENSOR_QUANT8_SYMM_PER_CHANNEL"), True),
        (("OEM_OPERATION", "1.3"), True),
        (("OEM_OPERATION", "aidl-1"), False),
    ],
)
def test_supports(question, answer):
    assert nntypes.supports(*question) is answer


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda: nntypes.supports("conv2d", "1.0"), 'did you mean "CONV_2D"'),
        (lambda: nntypes.supports("ABS", "1.0", "TENSOR_FLAOT16"), 'mean "TENSOR_FLOAT16"'),
        (lambda: nntypes.supports("ADD", "1.9"), "unknown version"),
        (lambda: nntypes.supports(OperandType.INT32, "1.0"), 'an operation, found "INT32"'),
        (lambda: nntypes.signatures(["ADD"], "1.0"), "expected an operation, found a list"),
        (lambda: nntypes.signatures(True, "1.0"), "expected an operation"),
        (lambda: nntypes.signatures("ADD", ["1.0"]), "unknown version"),
        (lambda: nntypes.changes("1.3", "1.2"), "the older one first"),
    ],
)
def test_a_wrong_question_is_refused(ask, words):
    with pytest.raises(nntypes.FormatError, match=words):
        ask()


def test_signatures_are_those_of_the_version():
    assert [len(form.inputs) for form in nntypes.signatures("CONV_2D", "1.1")] == [7, 10]
    forms = nntypes.signatures("CONV_2D", "1.2")
    assert [len(form.inputs) for form in forms] == [7, 8, 10, 10, 11, 13]
    assert [form.label for form in forms] == ["implicit"] * 3 + ["explicit"] * 3
    *_, bias = forms[0].inputs[:3]
    assert names(bias.types) == ["TENSOR_FLOAT32", "TENSOR_INT32", "TENSOR_FLOAT16"]
    assert (bias.since, forms[1].inputs[-1].name, forms[1].inputs[-1].since) == (
        "1.0",
        "nchw",
        "1.2",
    )
    assert [each.optional for each in nntypes.signatures("SQUEEZE")[0].inputs] == [False, True]
    assert [each.at_least for each in nntypes.signatures("PACK")[0].inputs] == [None, 1]
    assert nntypes.signatures("ELU", "1.2") == ()


def test_answers_are_plain_frozen_data():
    for answer in (nntypes.signatures("LSTM")[0], nntypes.changes("1.0", "aidl-4")):
        assert hash(pickle.loads(pickle.dumps(answer))) == hash(answer)
        with pytest.raises(dataclasses.FrozenInstanceError):
            answer.label = ""


def test_changes():
    found = nntypes.changes("1.2", "1.3")
    assert names(found.operations) == [
        "QUANTIZED_LSTM",
        "IF",
        "WHILE",
        "ELU",
        "HARD_SWISH",
        "FILL",
        "RANK",
    ]
    assert names(found.operand_types) == ["TENSOR_QUANT8_ASYMM_SIGNED", "SUBGRAPH"]
    gains = {gain.operation.name: (names(gain.types), gain.arguments) for gain in found.gains}
    assert gains["ABS"] == (["TENSOR_INT32"], ())
    assert gains["UNIDIRECTIONAL_SEQUENCE_RNN"] == ([], ("hidden_state_out",))
    assert (names(found.signatures), "SIN" in gains) == (list(gains), False)
    found = nntypes.changes("1.3", "aidl-3")
    assert names(found.signatures) == ["RESHAPE", "RSQRT"]
    assert names(found.dropped_operations + found.dropped_operand_types) == [
        *("OEM_OPERATION", "OEM", "TENSOR_OEM_BYTE")
    ]
    assert not any(dataclasses.astuple(nntypes.changes("1.2", "api-29"))[2:])


def test_each_combination_comes_in_the_version_that_the_validator_asks_for():
    for code in SIGNATURES:
        seen = set()
        for version in HalVersion:
            for form in nntypes.signatures(code, version):
                split = len(form.inputs)
                for row in form.combinations:
                    if (split, row) not in seen:
                        seen.add((split, row))
                        fit = match(code, row[:split], row[split:])
                        level = max(fit.level, *(TYPE_FACTS[t].since.feature_level for t in row))
                        assert (fit.faults, level) == ((), version.feature_level), (code, row)


@pytest.mark.parametrize("read", [cases, sampled])
def test_computed_types_agree_with_androids_verdicts(read):
    """A type is allowed from the lowest level at which Android accepts a case that has it."""
    # No case has these three, which Android's validator lists for 1.0.
    lowest = {
        (OperationType.HASHTABLE_LOOKUP, OperandType.TENSOR_INT32): 1,
        (OperationType.LSH_PROJECTION, OperandType.TENSOR_FLOAT32): 1,
        (OperationType.LSH_PROJECTION, OperandType.TENSOR_QUANT8_ASYMM): 1,
    }
    for case in read("verdicts/operations"):
        if not case["expect"]["valid"]:
            continue
        graph = case["model"].get("main", case["model"])
        (operation,) = graph["operations"]
        code = OperationType.__members__.get(operation["type"])
        if code not in SIGNATURES:
            continue
        form = nntypes.signatures(code)[0]
        side = "inputs" if computes_on(code) in names(form.inputs) else "outputs"
        index = operation[side][names(getattr(form, side)).index(computes_on(code))]
        key = code, OperandType[graph["operands"][index]["type"]]
        lowest[key] = min(lowest.get(key, 9), case["expect"]["level"])
    assert_none(
        [
            (code, operand_type, version)
            for code in SIGNATURES
            for operand_type in OperandType
            for version in HalVersion
            if (operand_type in computed_types(code, version))
            != (lowest.get((code, operand_type), 9) <= version.feature_level)
        ]
    )


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (("CONV_2D", "float16"), "1.2"),
        (("CONV_2D", "int32"), None),
        (("RESHAPE", "int32"), "aidl-2"),
        (("int8",), "1.3"),
        (("HARD_SWISH",), "1.3"),
    ],
)
def test_introduced_in(question, answer):
    assert nntypes.introduced_in(*question) == answer


def test_the_size_of_a_type_by_its_element():
    assert [nntypes.byte_size(name, [2, 3]) for name in ("float32", "float16", "int8")] == [
        24,
        12,
        6,
    ]
    assert nntypes.byte_size("float32") == nntypes.byte_size("FLOAT32", [2, 3]) == 4


def test_the_queries_agree_with_one_another_and_with_the_validator():
    table = support_entry().facts["operations"]
    taken = {
        (code, version): {t for t in OperandType if nntypes.supports(code, version, t)}
        for code in OperationType
        for version in HalVersion
    }
    for (code, version), types in taken.items():
        forms = nntypes.signatures(code, version)
        is_there = code in nntypes.operation_types(version)
        assert nntypes.supports(code, version) == bool(forms) == bool(types) == is_there
        assert types <= set(nntypes.operand_types(version))
        assert types <= {t for f in forms for each in f.inputs + f.outputs for t in each.types}
        if code in SIGNATURES:
            assert is_there == (nntypes.introduced_in(code) <= version)
            assert set(names(types)) == {t for t, v in table[code.name].items() if v <= version}

    for older, newer in itertools.combinations(HalVersion, 2):
        found = nntypes.changes(older, newer)
        came = {code for code in OperationType if taken[code, newer] and not taken[code, older]}
        assert set(found.operations) == came
        gains = {gain.operation: set(gain.types) for gain in found.gains}
        for code in SIGNATURES.keys() - came:
            assert gains.get(code, set()) == taken[code, newer] - taken[code, older]

    # The validator dates each combination of types, and a type comes with its first combination.
    for code in SIGNATURES:
        first = {}
        for form in nntypes.signatures(code):
            for row in form.combinations:
                fit = match(code, row[: len(form.inputs)], row[len(form.inputs) :])
                level = max(fit.level, *(TYPE_FACTS[t].since.feature_level for t in row))
                for each, argument in zip(row, form.inputs + form.outputs, strict=True):
                    if argument.name == computes_on(code) or each not in computed_types(
                        code, HalVersion.CANONICAL
                    ):
                        first[each] = min(first.get(each, 9), level)
        for each in taken[code, HalVersion.CANONICAL]:
            assert nntypes.introduced_in(code, each).feature_level == first[each], (code, each)

    for case in sampled("verdicts/operations"):
        if case["expect"]["valid"]:
            model = load(case["model"])
            (operation,) = model.main.operations
            for version in HalVersion:
                (answer,) = nntypes.supported_operations(model, version)
                assert answer == nntypes.compliant_with(model, version)
                assert not answer or nntypes.supports(operation.type, version)


def passing(operation, operand_type):
    """A model whose one operation takes a value of some type, and gives one."""

    def value(lifetime, kind=operand_type):
        facts = TYPE_FACTS[kind]
        operand = {"type": kind.name, "dimensions": [1] * facts.is_tensor, "lifetime": lifetime}
        if kind is OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL:
            operand["extraParams"] = {"channelQuant": {"scales": [1], "channelDim": 0}}
        return {**operand, "scale": int(facts.scale == "positive")}

    def graph(name, leading=(), result=operand_type):
        operands = [*leading, value("SUBGRAPH_INPUT"), value("SUBGRAPH_OUTPUT", result)]
        *inputs, output = range(len(operands))
        return {
            "operands": operands,
            "operations": [{"type": name, "inputs": inputs, "outputs": [output]}],
            "inputIndexes": [i for i in inputs if operands[i]["lifetime"] == "SUBGRAPH_INPUT"],
            "outputIndexes": [output],
        }

    first, second = (
        {"type": "SUBGRAPH", "lifetime": "SUBGRAPH", "location": {"offset": n}} for n in (0, 1)
    )
    flag, extension = OperandType.TENSOR_BOOL8, 0x10000
    leading, referenced = {
        "IF": ([value("SUBGRAPH_INPUT", flag), first, first], [graph(extension)]),
        "WHILE": ([first, second], [graph(extension, result=flag), graph(extension)]),
    }.get(operation, ([], []))
    main = graph(operation, leading)
    return load({"halVersion": "canonical", "main": main, "referenced": referenced})


@pytest.mark.parametrize("operation", ["IF", "WHILE", "OEM_OPERATION"])
def test_operations_that_take_any_values_agree_with_validation(operation):
    for operand_type in OperandType:
        # An OEM operation may name a subgraph, which is no value that a model can be given.
        if (operation, operand_type) != ("OEM_OPERATION", OperandType.SUBGRAPH):
            model = passing(operation, operand_type)
            for version in HalVersion:
                expected = nntypes.compliant_with(model, version)
                answer = nntypes.supports(operation, version, operand_type)
                assert answer == expected, (operand_type, version)
                if nntypes.compliant_with(model, "canonical"):
                    assert nntypes.supported_operations(model, version) == [expected]


def test_questions_import_no_numpy():
    script = """
import sys, nntypes
nntypes.introduced_in("ADD"), nntypes.OperationType("ADD"), nntypes.Diagnostic
assert "pydantic" not in sys.modules
import nntypes.cli
nntypes.supports("ADD", "1.0", "TENSOR_FLOAT32"), nntypes.changes("1.0", "1.3")
nntypes.supported_operations("examples/edges.json", "1.1"), nntypes.validate("examples/edges.json")
for topic in (["1.2", "1.3"], ["BAD_DATA"], ["dynamic-tensors"], []):
    assert nntypes.cli.main(["explain", *topic, "--format", "json"]) == 0
assert "numpy" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
