"""What crashes or is plainly wrong is found and fixed, and `fix` moves nothing into a warning."""

import base64
from functools import cache

import numpy as np
import pytest

import nntypes
from nntypes.backends.tflite.delegate import delegate_releases
from nntypes.cli import main
from nntypes.formats.model_file import ModelFile
from nntypes.formats.tflite.format.reader import read_file
from nntypes.formats.tflite.format.writer import write_file
from nntypes.reports.file_check import check_claim
from tests.support.delegate_bugs import float16_chain, hybrid, int8_chain
from tests.support.delegate_cases import corpus
from tests.support.fix_judge import complaints
from tests.support.shared import shared_path
from tests.support.tflite_graphs import GraphSketch
from tests.support.tflite_records import interpreter


@cache
def cases():
    return {case["id"][:5]: case["tflite"] for case in corpus()}


def case(number):
    return base64.b64decode(cases()[number])


def names(fixed):
    return {rewrite.name for rewrite in fixed.rewrites}


def result_of(data):
    (run := interpreter(data)).allocate_tensors()
    (port,) = run.get_input_details()
    run.set_tensor(port["index"], np.random.default_rng(1).random(port["shape"], np.float32))
    run.invoke()
    return run.get_tensor(run.get_output_details()[0]["index"])


def has_bugs_from(data, target):
    outcomes = delegate_releases(read_file(data))
    return any(
        each.bugs for release, each in outcomes.items() if release >= nntypes.HalVersion(target)
    )


@pytest.mark.parametrize(
    ("data", "target"),
    [(float16_chain(32), "android-11"), (float16_chain(200), "api-27"), (int8_chain(43), "api-29")],
    ids=["float16", "long", "int8"],
)
def test_a_crash_is_ended_though_the_partitions_are_whole(data, target):
    fixed = nntypes.fix(data, target)
    assert (fixed.before.whole, fixed.after.whole) == (False, True)
    assert names(fixed) == {"add-unused-tensors"}
    assert not has_bugs_from(fixed.data, target)
    assert complaints(data, fixed, target) == []
    old, new = (len(read_file(each).subgraphs[0].tensors) for each in (data, fixed.data))
    assert len(fixed.data) - len(data) < 4 * (new - old) + 100


@pytest.mark.parametrize("unused", [0, 2000])
def test_neither_new_operators_nor_pruning_bring_a_crash_about(unused):
    data = float16_chain(31 + bool(unused), last="SQUARE", unused=unused)
    assert not has_bugs_from(data, "android-9")
    fixed = nntypes.fix(data, "android-9")
    assert fixed.after.whole and not has_bugs_from(fixed.data, "android-9")
    assert complaints(data, fixed, "android-9") == []


def test_blazeface():
    data = shared_path("models/tflite/blazeface_fp16.tflite").read_bytes()
    fixed = nntypes.fix(data, "android-11")
    assert fixed.after.whole and not has_bugs_from(fixed.data, "android-11")
    assert np.array_equal(result_of(fixed.data), result_of(data))


LAYERS = (
    "CONV_2D",
    "DEPTHWISE_CONV_2D",
    "TRANSPOSE_CONV",
    "FULLY_CONNECTED",
    "RNN",
    "SVDF",
    "LSTM",
)


@pytest.mark.parametrize(
    ("name", "layout"),
    [(name, layout) for name in LAYERS for layout in ("one", "equal", "each")]
    + [("DEPTHWISE_CONV_2D", "across"), ("TRANSPOSE_CONV", "across")],
)
def test_check_fails_just_where_litert_misreads_scales_and_fix_repairs_it(name, layout):
    data, stated = hybrid(name, layout), result_of(hybrid(name, layout, as_floats=True))

    def is_right(file):
        return bool(np.abs(result_of(file) - stated).max() < 0.05 * np.abs(stated).max())

    def passes(file):
        found = check_claim(ModelFile(file)).diagnostics[None]
        return not any(each.rule == "cpu-misreads" for each in found)

    assert passes(data) == is_right(data)
    if not passes(data):
        assert not nntypes.check_target(data, "android-11", min_share=0).ok
        fixed = nntypes.fix(data, "android-11")
        assert "repair-scales" in names(fixed) and fixed.after.works
        assert passes(fixed.data) and is_right(fixed.data)
        assert not nntypes.fix(fixed.data, "android-11").rewrites


def test_the_hybrid_depthwise_filter_with_one_scale(capsys):
    path = shared_path("faults_0_2_0/hybrid_depthwise_one_scale.tflite")
    assert main(["check", str(path)]) == 1
    assert "[cpu-misreads]" in "".join(capsys.readouterr())
    assert nntypes.fix(path, "android-11").after.works


@pytest.mark.parametrize("target", ["android-10", "android-13"])
@pytest.mark.parametrize(
    ("number", "cause"),
    [("a3748", "rescaled"), ("a1538", "filter-zero-point"), ("a1338", "scalar-input")],
)
def test_a_plainly_wrong_result_fails_and_is_fixed(number, cause, target):
    data = case(number)
    fixed = nntypes.fix(data, target)
    assert [bug.cause.id for bug in fixed.before.bugs] == [cause]
    assert not nntypes.check_target(data, target).ok
    assert fixed.after.whole and not has_bugs_from(fixed.data, target)
    assert complaints(data, fixed, target) == []


def test_an_output_that_is_only_float16_weights_gets_written():
    fixed = nntypes.fix(case("a0334"), "android-11")
    assert [bug.cause.id for bug in fixed.before.bugs] == ["weights-as-output"]
    assert fixed.after.works and fixed.verification.ok


def test_the_command_says_what_it_did(tmp_path, capsys):
    (path := tmp_path / "chain.tflite").write_bytes(float16_chain(32))
    assert main(["fix", str(path), "--target", "android-11", "-o", str(tmp_path / "o.tflite")]) == 0
    out = capsys.readouterr().out
    assert all(words in out for words in ("may crash", "add-unused-tensors", "nothing to compare"))


@pytest.mark.parametrize(
    ("number", "cause"),
    [
        *[(number, "lost-state") for number in ("a0868", "a3320", "a2928")],
        ("a0140", "hard-swish-rounds"),
        ("a2808", "mean-rounds"),
        ("a1856", "order-of-ties"),
    ],
)
def test_lost_state_and_rounding_are_warnings(number, cause):
    report = nntypes.check_target(case(number), "android-10")
    assert (report.ok, [each.cause.id for each in report.diagnostics]) == (True, [cause])
    assert not nntypes.fix(case(number), "android-10").rewrites


def test_android_11_has_its_own_hard_swish():
    assert nntypes.delegation(case("a0140"), "android-11").warnings == []


@pytest.mark.parametrize("lossy", [False, True])
@pytest.mark.parametrize("number", ["a5040", "a5852"])
def test_no_operator_is_moved_into_a_warning(number, lossy):
    fixed = nntypes.fix(case(number), "android-11", lossy=lossy)
    warned = {fixed.origins[each.spot.operator] for each in fixed.after.warnings}
    assert warned <= {each.spot.operator for each in fixed.before.warnings}


def test_ending_an_error_exposes_no_bug_on_a_later_release():
    s = GraphSketch()
    x = s.input(shape=(2, 3))
    sizes = s.op("SHAPE", x, to=s.tensor("int32", (2,)), out_type="int32")
    sizes = s.op("MAXIMUM", sizes, s.constant([1, 1], "int32"))
    kept = s.op("RELU", s.op("RESHAPE", x, sizes))
    wide = s.input("uint8", (2,) * 5, scale=0.5)
    rescaled = s.op("MAXIMUM", wide, wide, to=s.tensor("uint8", (2,) * 5, scale=0.1))
    fixed = nntypes.fix(write_file(s.file(kept, rescaled)), "android-9")
    assert fixed.before.error and fixed.after.works
    assert not has_bugs_from(fixed.data, "android-9")
