"""A seeded sample of the delegate's cases. benchmarks/fix_cases.py judges all of them."""

import base64
import random

import pytest

import nntypes
from nntypes.fixing.editor import Check
from nntypes.fixing.tflite.editor import TfliteGraphEditor
from nntypes.fixing.tflite.running import litert_process
from tests.support.delegate_cases import corpus, sample, shared_case
from tests.support.fix_judge import complaints, differences
from tests.support.shared import shared_path


def drawn(seed, count):
    cases = random.Random(seed).sample(sample(), count)
    return [(base64.b64decode(case["tflite"]), case) for case in cases]


@pytest.mark.parametrize(("api", "has_litert"), [(28, True), (29, True), (30, True), (29, False)])
def test_every_promise_is_kept(api, has_litert, monkeypatch):
    monkeypatch.setattr(litert_process, "is_installed", lambda: has_litert)
    gained = 0
    for data, case in drawn(api + 100 * has_litert, 16):
        fixed = nntypes.fix(data, f"api-{api}")
        assert complaints(data, fixed, f"api-{api}", case.get("feeds")) == [], case["id"]
        assert fixed.after.whole or all(fixed.remaining.values()), case["id"]
        gained += fixed.after.whole > fixed.before.whole
    assert gained


def test_a_damaged_file_raises_only_our_errors(monkeypatch):
    monkeypatch.setattr(litert_process, "is_installed", lambda: False)
    generator, fixed = random.Random(0), 0
    for data, _ in drawn(0, 100):
        damaged = bytearray(data)
        damaged[generator.randrange(len(data) // 4) * 4] = generator.choice([0, 1, 2, 3, 5, 9, 255])
        try:
            fixed += bool(nntypes.fix(damaged, f"api-{generator.randint(27, 30)}").rewrites)
        except nntypes.Error:
            continue
    assert fixed >= 5


def test_a_file_is_left_alone_once_the_patches_that_ended_its_error_are_dropped(monkeypatch):
    failed = Check(nntypes.Checker.LITERT, None)
    monkeypatch.setattr(TfliteGraphEditor, "check_graph", lambda *given, **named: failed)
    (case,) = (case for case in corpus() if case["id"] == "a5799-graph")
    data = base64.b64decode(case["tflite"])
    fixed = nntypes.fix(data, "api-28")
    assert fixed.before.error and (fixed.data, fixed.rewrites) == (data, [])


def test_a_rare_step_in_a_tiny_tensor_is_found_before_later_operators_magnify_it():
    (case,) = (case for case in corpus() if case["id"] == "a1851-graph")
    data = base64.b64decode(case["tflite"])
    assert complaints(data, nntypes.fix(data, "api-29"), "api-29", twice=False) == []


@pytest.mark.parametrize(
    ("name", "api"),
    [
        ("a1919-sub", 28),  # A scale 250 times finer than its input's.
        ("a2546-fully_connected", 28),
        ("a0604-graph", 29),  # A MUL that scales its product up.
        ("a4170-graph", 28),  # A step of an ADD, which a dense layer magnifies.
        ("a2959-graph", 28),  # A NaN from FLOOR_MOD.
        ("a5596-graph", 28),
        ("a2914-graph", 29),  # An infinity from EXP.
        ("a0737-log", 30),  # An infinity inside the replacement of an int8 LOG.
        ("a4638-log", 30),
        ("a3295-graph", 28),  # A RESHAPE of a scalar.
    ],
)
def test_without_litert_nothing_depends_on_its_choice_of_kernel(name, api, monkeypatch):
    (case,) = (each for each in corpus() if each["id"] == name)
    data = base64.b64decode(case["tflite"])
    monkeypatch.setattr(litert_process, "is_installed", lambda: False)
    assert complaints(data, nntypes.fix(data, f"api-{api}"), f"api-{api}", case.get("feeds")) == []


@pytest.mark.parametrize(
    ("name", "api"), [("a3849", 29), ("a4323", 29), ("a2466", 29), ("a5864", 28)]
)
def test_one_fix_is_enough_and_right_although_patches_are_dropped(name, api):
    data = shared_case(name)
    fixed = nntypes.fix(data, f"api-{api}")
    assert fixed.rewrites and complaints(data, fixed, f"api-{api}") == []


def test_an_easier_target_does_not_end_worse():
    harder, easier = (nntypes.fix(shared_case("a1674"), f"api-{api}") for api in (28, 29))
    assert easier.after.multiply_add_share >= harder.later[0].multiply_add_share == 1


def test_a_fault_above_rank_4_is_removed_although_no_version_keeps_it_on_the_cpu():
    data = shared_case("a3160")
    fixed = nntypes.fix(data, "api-29")
    assert fixed.before.faults and all(each.works for each in (fixed.after, *fixed.later))
    assert differences(data, fixed.data) == []


def test_a_mean_that_is_a_step_off_on_one_sum_is_not_replaced_before_a_layer():
    """Its replacement moved the output by 3 steps, on 8 of 500 inputs."""
    fixed = nntypes.fix(shared_path("models/converted/transformer_int8.tflite"), "android-11")
    assert fixed.before.operator_names[99] == "MEAN" and fixed.origins.count(99) == 1


def test_a_replacement_with_a_fault_gives_way_although_the_original_fails_too():
    data = shared_path("faults_0_2_0/nolitert_int8_graph.tflite").read_bytes()
    fixed = nntypes.fix(data, "android-9")
    assert not fixed.before.works and fixed.after.multiply_add_share == 1
    assert complaints(data, fixed, "android-9", twice=True) == []


@pytest.mark.parametrize(("name", "api"), [("a2107", 29), ("a2661", 30), ("a3134", 29)])
def test_an_output_that_xnnpack_leaves_unwritten_does_not_stop_a_repair(name, api):
    fixed = nntypes.fix(shared_case(name), api)
    assert fixed.whole and complaints(shared_case(name), fixed, api) == []


def test_a_file_with_such_an_output_must_still_run_in_xnnpack():
    assert complaints(shared_case("a5799"), nntypes.fix(shared_case("a5799"), 28), 28) == []
