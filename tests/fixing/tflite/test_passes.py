import pytest

import nntypes
from nntypes.fixing.editor import Check
from nntypes.fixing.tflite import passes
from nntypes.fixing.tflite.editor import TfliteEditor
from tests.support.delegate_cases import shared_case
from tests.support.fix_judge import complaints, differences
from tests.support.shared import shared_path


def after_one_pass(monkeypatch, data, target):
    with monkeypatch.context() as patched:
        patched.setattr(passes, "_MOST_PASSES", 1)
        return nntypes.fix(data, target)


@pytest.mark.parametrize("name", ["a0130", "a0423", "a0456", "a2614"])
def test_a_later_pass_finds_what_the_first_missed_and_leaves_nothing_to_find(monkeypatch, name):
    data = shared_case(name)
    first, fixed = after_one_pass(monkeypatch, data, "android-9"), nntypes.fix(data, "android-9")
    assert fixed.after.multiply_add_share > first.after.multiply_add_share + 0.15
    assert complaints(data, fixed, "android-9", twice=True) == []


def test_all_passes_are_told_by_the_original_s_operators():
    fixed = nntypes.fix(shared_case("a2614"), "android-9")
    names, made = fixed.before.operator_names, {r.name: r.operations for r in fixed.rewrites}
    assert len(made) == len(fixed.rewrites)
    assert [names[i] for i in (*made["keep-on-cpu"], *made["split-by-scale"])] == [
        "MEAN",
        "DEPTHWISE_CONV_2D",
    ]
    assert len(fixed.origins) == len(fixed.after.operator_names)
    layers = zip(fixed.origins, fixed.after.multiply_adds, strict=True)
    assert {names[origin] for origin, work in layers if work} == {"DEPTHWISE_CONV_2D"}
    assert "its version keeps it on the CPU" in " ".join(fixed.remaining[made["keep-on-cpu"][0]])


def differs(*given, **named):
    return {0: Check(nntypes.Checker.LITERT, None)}


def runs_out_of_time(*given, **named):
    raise nntypes.LimitError("the time limit ran out")


@pytest.mark.parametrize("check", [differs, runs_out_of_time])
def test_a_pass_that_is_not_shown_to_match_leaves_the_earlier_result(monkeypatch, check):
    first = after_one_pass(monkeypatch, shared_case("a0130"), "android-9")
    monkeypatch.setattr(TfliteEditor, "check_file", check)
    assert first.rewrites and nntypes.fix(shared_case("a0130"), "android-9").data == first.data


@pytest.mark.parametrize(("name", "target"), [("a1128", "android-10"), ("a0553", "android-9")])
def test_an_operator_on_the_cpu_is_not_traded_for_another(name, target):
    fixed = nntypes.fix(shared_case(name), target)
    assert "guard-sizes" in [each.name for each in fixed.rewrites] and not fixed.whole
    assert nntypes.fix(fixed.data, target).data == fixed.data


@pytest.mark.parametrize("target", ["android-9", "android-10", "android-11"])
def test_no_8_bit_layer_passes_by_luck_once_one_of_its_type_is_a_step_off(target):
    """Some of this model's layers pass every check, though each is now and then a step off."""
    data = shared_path("models/converted/transformer_int8.tflite").read_bytes()
    fixed = nntypes.fix(data, target)
    layers = [step for step, work in enumerate(fixed.before.multiply_adds) if work]
    touched = {i for r in fixed.rewrites if r.name != "keep-on-cpu" for i in r.operations}
    assert touched.intersection(layers) == {layers[-1]}
    assert differences(data, fixed.data) == []
    assert nntypes.fix(fixed.data, target).data == fixed.data
