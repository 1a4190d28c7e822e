"""Android's own verdicts, case by case."""

import json

import pytest

import nntypes
from tests.support.documents import load
from tests.support.shared import EXAMPLE_FILES, assert_none, cases


def verdict(case):
    try:
        report = nntypes.validate(load(case["model"]))
    except nntypes.FormatError as error:
        # The only documents that don't load are AIDL ones with too wide a pool index.
        assert error.path.endswith("poolIndex") and case["model"]["halVersion"].startswith("aidl")
        return {"valid": False}, error
    if not report.ok:
        return {"valid": False}, report
    found = {"valid": True, "level": report.feature_level, "runtimeOnly": report.runtime_only}
    if "operationLevels" in case["expect"]:
        found["operationLevels"] = report.operation_levels
    return found, report


@pytest.mark.parametrize(
    "name", ["verdicts/operations", "verdicts/models", *(f"examples/{n}" for n in EXAMPLE_FILES)]
)
def test_models(name):
    failures = []
    for case in cases(name):
        found, report = verdict(case)
        expected = {key: case["expect"].get(key, False) for key in found}
        if found != expected:
            failures.append((case["id"], case["expect"], found, str(report)))
    assert_none(failures)


def test_requests():
    failures = []
    for case in cases("verdicts/requests"):
        request = nntypes.loads_request(json.dumps(case["request"]))
        report = nntypes.validate_request(request, load(case["model"]))
        if report.ok != case["expect"]["valid"]:
            failures.append((case["id"], case["expect"], str(report)))
    assert_none(failures)


def test_memory_descriptors():
    failures = []
    for case in cases("verdicts/memory"):
        desc = nntypes.loads_memory_desc(json.dumps(case["memoryDesc"]))
        report = nntypes.validate_memory_desc(desc, [load(model) for model in case["models"]])
        if (report.ok, report.dimensions) != (
            case["expect"]["valid"],
            case["expect"].get("dimensions"),
        ):
            failures.append((case["id"], case["expect"], str(report)))
    assert_none(failures)
