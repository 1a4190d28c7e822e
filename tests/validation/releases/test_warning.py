"""The warning, against what the releases' compiled code did."""

import os
import random
import subprocess
import sys

import pytest

import nntypes
from nntypes.ir.tape import Tape
from tests.support.documents import load
from tests.support.lowering_checks import f32, model_of
from tests.support.operations import operation_model, tensor
from tests.support.release_cases import cpu_warnings, judged_cases


def test_every_case_that_some_release_gets_wrong_is_warned_of():
    bad, _ = judged_cases()
    assert [case["id"] for case in bad if not cpu_warnings(load(case["model"]))] == []


def test_few_others_are_warned_of():
    _, good = judged_cases()
    if not os.environ.get("NNTYPES_WHOLE_CORPUS"):
        good = random.Random(0).sample(good, 800)
    assert sum(bool(cpu_warnings(load(case["model"]))) for case in good) <= 0.01 * len(good)


def test_the_warning_names_the_releases_from_the_claimed_one_on():
    model = operation_model("PAD", f32(2), [[1, 1]])
    for version in ("1.2", "1.3", "canonical"):
        assert not cpu_warnings(nntypes.convert(model, version))
    old = nntypes.convert(model, "1.1")
    (warning,) = cpu_warnings(old)
    assert warning.path == "operations[0]"
    assert warning.message == (
        "PAD has an input of a rank other than 4, and NNAPI's CPU code in Android 9 fails to run "
        "it (pad-rank). A vendor's driver may not share the fault. To avoid it, pad at rank 4"
    )
    assert not nntypes.validate(old).diagnostics


@pytest.mark.parametrize(
    ("reader", "arguments", "warned"),
    [("RESHAPE", [[1]], False), ("ADD", [f32(3)], False), ("RELU", [], True)],
)
def test_a_result_of_rank_0_is_warned_of_where_its_reader_minds(reader, arguments, warned):
    tape = Tape()
    tape.op(reader, tape.op("MEAN", f32(3), [0]), *arguments)
    assert bool(cpu_warnings(nntypes.convert(model_of(tape), "1.1"))) == warned


def test_a_rank_that_is_inferred_still_counts_as_undeclared():
    tape = Tape()
    tape.op("CAST", f32(3), out=tensor("TENSOR_INT32")).shape = None
    (warning,) = cpu_warnings(nntypes.convert(model_of(tape), "1.2"))
    assert "cast-rank" in warning.message


def test_the_faults_need_no_numpy():
    code = "import sys, nntypes.validation.releases.lookup; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
