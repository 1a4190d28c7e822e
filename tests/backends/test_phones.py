"""The driver and the app's options, through the library."""

import numpy as np
import pytest

import nntypes
from nntypes import FormatError
from nntypes.formats.tflite.format.writer import write_file
from tests.support.shared import ROOT
from tests.support.tflite_graphs import GraphSketch, chain

CLASSIFIER = ROOT / "examples/classifier.tflite"
HARD_SWISH = write_file(chain("HARD_SWISH"))
ASKERS = (
    nntypes.delegation,
    nntypes.fix,
    nntypes.compatibility,
    nntypes.check_target,
    nntypes.to_dot,
)


def test_the_driver_decides_and_the_reason_says_so():
    data = write_file(chain("ELU"))
    assert nntypes.delegation(data, "android-13", driver="1.3").whole
    outcome = nntypes.delegation(data, "android-13", driver="1.2")
    assert (outcome.partitions, outcome.release, outcome.driver) == ([], "android-13", "1.2")
    assert outcome.refusals[0].chief.cause.summary.endswith("which is HAL 1.2 (Android 10)")
    assert nntypes.delegation(data, "android-13", driver="1.2", disallow_nnapi_cpu=False).whole


def test_the_release_decides_on_hard_swish():
    assert nntypes.delegation(HARD_SWISH, "android-10", driver="1.1").whole
    assert not nntypes.check_target(HARD_SWISH, "android-11", driver="1.2")
    fixed = nntypes.fix(HARD_SWISH, "android-11", driver="1.2")
    assert nntypes.delegation(fixed.data, "android-11", driver="1.2").whole


def test_a_driver_as_new_as_its_release_changes_nothing():
    assert nntypes.delegation(CLASSIFIER, 29, driver="1.2") == nntypes.delegation(CLASSIFIER, 29)


def test_a_profile_runs_on_a_later_release():
    profile = nntypes.DriverProfile(name="npu", hal_version="1.2", operations={"RELU": {}})
    outcome = nntypes.delegation(write_file(chain("RELU", "TANH")), "android-13", driver=profile)
    assert (outcome.partitions, outcome.driver) == ([[0]], "1.2")
    with pytest.raises(FormatError, match="can't be another driver"):
        nntypes.delegation(CLASSIFIER, profile, driver="1.1")


def test_some_operators_need_an_accelerator():
    s = GraphSketch()
    data = write_file(s.file(s.op("MUL", x := s.input(), x, version=3)))
    assert nntypes.delegation(data, "android-11").whole
    (refusal,) = nntypes.delegation(data, "android-11", disallow_nnapi_cpu=False).refusals.values()
    assert "disallow_nnapi_cpu" in refusal.chief.cause.advice


def test_dynamic_dimensions_lift_one_error_and_bring_another():
    s = GraphSketch()
    padded = write_file(s.file(s.op("PAD", s.input(), s.input("int32", (4, 2)))))
    errors = [
        nntypes.delegation(padded, api, allow_dynamic_dimensions=True).error for api in (27, 30)
    ]
    assert (errors[0].kind, errors[1]) == ("dynamic-tensors", None)
    s = GraphSketch()
    halves = write_file(s.file(s.op("ADD", s.input(), s.half(np.ones(2)))))
    assert nntypes.delegation(halves, 30, allow_dynamic_dimensions=True).error.kind == "prepare"
    assert nntypes.fix(halves, 30, allow_dynamic_dimensions=True).whole


def test_a_report_names_the_newest_older_driver_that_matters():
    assert nntypes.compatibility(CLASSIFIER, "android-13").delegate.older_driver.driver == "1.2"
    for data, options in (
        (write_file(chain("RELU")), {}),
        (CLASSIFIER, {"disallow_nnapi_cpu": False}),
    ):
        assert nntypes.compatibility(data, "android-13", **options).delegate.older_driver is None


def test_any_other_model_must_fit_the_driver():
    model = ROOT / "examples/edges.json"
    for ask in nntypes.check_target, nntypes.compatibility:
        assert ask(model, "android-13", driver="1.2")
        assert not ask(model, "android-13", driver="1.1")


@pytest.mark.parametrize("ask", ASKERS)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"driver": "1.3"}, "newer than the target"),
        ({"max_partitions": -1}, "max_partitions is -1"),
        ({"allow_fp16": "no"}, "allow_fp16 is"),
    ],
)
def test_bad_arguments(ask, options, message):
    with pytest.raises(FormatError, match=message):
        ask(CLASSIFIER, "android-10", **options)
