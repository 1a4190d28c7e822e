"""Android's own verdicts, case by case."""

import json
from itertools import product

import pytest

import nntypes
from tests.support.documents import load
from tests.support.shared import EXAMPLE_FILES, assert_none, cases
from tests.support.verdict_sample import FILES, findings, operations_of, sampled
from tests.validation.test_rules import DESCS, MODELS, REQUESTS

whole_and_sampled = pytest.mark.parametrize("read", [cases, sampled])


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
    ("read", "name"),
    [
        *product([cases, sampled], ["verdicts/operations", "verdicts/models"]),
        *((cases, f"examples/{name}") for name in EXAMPLE_FILES),
    ],
)
def test_models(read, name):
    failures = []
    for case in read(name):
        found, report = verdict(case)
        expected = {key: case["expect"].get(key, False) for key in found}
        if found != expected:
            failures.append((case["id"], case["expect"], found, str(report)))
    assert_none(failures)


@whole_and_sampled
def test_requests(read):
    failures = []
    for case in read("verdicts/requests"):
        request = nntypes.loads_request(json.dumps(case["request"]))
        report = nntypes.validate_request(request, load(case["model"]))
        if report.ok != case["expect"]["valid"]:
            failures.append((case["id"], case["expect"], str(report)))
    assert_none(failures)


@whole_and_sampled
def test_memory_descriptors(read):
    failures = []
    for case in read("verdicts/memory"):
        desc = nntypes.loads_memory_desc(json.dumps(case["memoryDesc"]))
        report = nntypes.validate_memory_desc(desc, [load(model) for model in case["models"]])
        if (report.ok, report.dimensions) != (
            case["expect"]["valid"],
            case["expect"].get("dimensions"),
        ):
            failures.append((case["id"], case["expect"], str(report)))
    assert_none(failures)


@pytest.mark.parametrize("valid", [True, False])
def test_the_sample_has_every_operation_both_accepted_and_refused(valid):
    found = [
        case for name in FILES[:2] for case in sampled(name) if case["expect"]["valid"] == valid
    ]
    assert set().union(*map(operations_of, found)) >= set(nntypes.OperationType.__members__)


def test_the_sample_breaks_every_rule_that_androids_verdicts_do():
    broken = {found.rule for name in FILES for case in sampled(name) for found in findings(case)}
    # Android never looks at a pool's contents, and each request's model is valid.
    assert {case[0] for case in MODELS + REQUESTS + DESCS} - broken == {
        "pool-contents",
        "invalid-model",
    }
