import json
import shlex
import shutil

import pytest

from nntypes.hal import canonical
from nntypes.reports.error_codes import RESULT_CODES
from nntypes.reports.topics import topics
from nntypes.rules import ErrorKind, FailureType
from tests.support.shared import ROOT


@pytest.fixture
def explain(cli):
    def record(*words):
        status, out, err = cli("explain", *words, "--format", "json")
        assert (status, err) == (0, "")
        return json.loads(out)

    return record


def test_every_topic_is_listed_and_explained_in_both_formats(cli, explain):
    index, listed = cli("explain").out, explain()["topics"]
    for kind, name, _ in topics():
        asked = f"ErrorStatus::{name}" if kind == "driver-status" else name
        status, out, _ = cli("explain", asked)
        assert (status, name in out, name in index, name in listed[kind]) == (0, True, True, True)
        record = explain(asked)
        assert (record["kind"], record["name"]) == (kind, name)
        assert record["text"]
    assert set(listed["driver-status"]) == set(canonical.ErrorStatus.__members__)
    assert len(listed["delegate-failure"] + listed["delegate-error"]) == len(
        [*FailureType, *ErrorKind]
    )


@pytest.mark.parametrize(
    ("asked", "name", "code"),
    [
        ("bad_data", "ANEURALNETWORKS_BAD_DATA", 4),
        ("ANEURALNETWORKS_OP_FAILED", "ANEURALNETWORKS_OP_FAILED", 5),
        ("OUTPUT_INSUFFICIENT_SIZE", "ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE", 8),
        ("V1_0::ErrorStatus::OUTPUT_INSUFFICIENT_SIZE", "OUTPUT_INSUFFICIENT_SIZE", 3),
        ("ErrorStatus.DEAD_OBJECT", "DEAD_OBJECT", 10000),
        ("general_failure", "GENERAL_FAILURE", 2),
        ("UnsupportedOperatorVersion", "kUnsupportedOperatorVersion", 2),
        ("NNAPIValidationFailureType::kNoActivationExpected", "kNoActivationExpected", 14),
        ("aneuralnetworks_conv_2d", "CONV_2D", 3),
        ("[never-written]", "never-written", None),
        ("Android 10", "1.2", None),
    ],
)
def test_names_are_found_as_people_paste_them(explain, asked, name, code):
    record = explain(asked)
    assert (record["name"], record.get("code")) == (name, code)


def test_result_codes_have_androids_numbers_and_statuses():
    expected = """
        NO_ERROR:NONE OUT_OF_MEMORY INCOMPLETE UNEXPECTED_NULL BAD_DATA:INVALID_ARGUMENT
        OP_FAILED:GENERAL_FAILURE BAD_STATE UNMAPPABLE OUTPUT_INSUFFICIENT_SIZE:same
        UNAVAILABLE_DEVICE:DEVICE_UNAVAILABLE MISSED_DEADLINE_TRANSIENT:same
        MISSED_DEADLINE_PERSISTENT:same RESOURCE_EXHAUSTED_TRANSIENT:same
        RESOURCE_EXHAUSTED_PERSISTENT:same DEAD_OBJECT:same
    """
    for code, (result, row) in enumerate(zip(RESULT_CODES, expected.split(), strict=True)):
        name, _, status = row.partition(":")
        status = name if status == "same" else status or None
        assert (result.code, result.name, result.status) == (code, name, status)


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["BAD_DTA"], 'mean "BAD_DATA"'),
        (["ANEURALNETWORKS_OP_FAIL"], 'mean "OP_FAILED"'),
        (["kUnsupportedOperandRanks"], 'mean "UnsupportedOperandRank"'),
        (["dynamic-tensor"], 'mean "dynamic-tensors"'),
        (["android-7"], "has no NNAPI"),
        (["\x1b~~~"], "`nntypes explain` lists them"),
        (["1.3", "1.2"], "the older one first"),
        (["ADD", "1.2"], 'unknown version "ADD"'),
    ],
)
def test_an_unknown_topic_gets_a_hint(cli, words, hint):
    status, out, err = cli("explain", *words)
    assert (status, out, hint in err, "\x1b" in err) == (2, "", True, False)


def test_what_changed_between_two_versions(cli, explain):
    out = cli("explain", "android-10", "1.3").out
    assert "Older operations that now take TENSOR_INT32: ADD, MUL, DIV, SUB, ABS." in out
    assert "RESIZE_BILINEAR (align_corners, half_pixel_centers)" in " ".join(out.split())
    record = explain("1.3", "aidl-2")
    assert (record["operations"], record["droppedOperations"], record["signatures"]) == (
        ["BATCH_MATMUL", "PACK"],
        ["OEM_OPERATION"],
        [{"operation": "RESHAPE", "types": ["TENSOR_INT32"], "arguments": []}],
    )
    assert "the same operations" in cli("explain", "aidl-3", "aidl-4").out


def test_an_operations_facts_are_data(explain):
    record = explain("ABS")
    (form,) = record["signatures"]
    types = {"TENSOR_FLOAT32": "1.2", "TENSOR_INT32": "1.3", "TENSOR_FLOAT16": "1.2"}
    assert (record["since"], record["types"]) == ("1.2", types)
    assert form["inputs"] == [
        {"name": "input", "types": list(types), "optional": False, "since": "1.2", "atLeast": None}
    ]


@pytest.mark.parametrize("topic", ["BAD_DATA", "BAD_STATE", "kUnsupportedOperator", "build"])
def test_the_suggested_command_works_as_printed(cli, explain, topic):
    shutil.copy(ROOT / "examples/classifier.tflite", "MODEL.tflite")
    (command,) = explain(topic)["commands"]
    assert f"\n  {command}\n" in cli("explain", topic).out
    status, out, err = cli(*shlex.split(command)[1:])
    assert (status < 2, "MODEL.tflite" in out, err) == (True, True, "")
