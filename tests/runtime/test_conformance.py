"""Android's examples, run. NNTYPES_OPERATIONS=ADD,MUL keeps to those that use no others."""

import os

import pytest

import nntypes
from tests.support import examples
from tests.support.shared import EXAMPLE_FILES, assert_none, cases

CHOSEN = set(os.environ.get("NNTYPES_OPERATIONS", "").split(",")) - {""}


def failure_of(case):
    model = examples.load(case["model"])
    inputs = examples.inputs_of(case, model)
    if not examples.is_runnable(case):
        try:
            nntypes.run(model, inputs, loop_timeout=0.1)
        except nntypes.ExecutionError as error:
            # With a cause, it would be a kernel's crash and not a check's finding.
            return error.__cause__
        return "it ran, but must fail"
    if not (report := nntypes.validate(model, shapes=True)).ok:
        return report
    for variant in filter(None, [model, examples.with_outputs_hidden(case)]):
        try:
            if mismatch := examples.mismatch(case, model, nntypes.run(variant, inputs)):
                return mismatch
        except nntypes.ExecutionError as error:
            return error
    return None


@pytest.mark.parametrize("name", EXAMPLE_FILES)
def test_examples(name):
    failures = []
    for case in cases(f"examples/{name}"):
        if CHOSEN and not examples.operation_names(case) <= CHOSEN:
            continue
        if (failure := failure_of(case)) is not None:
            failures.append(f"{case['id']}: {failure}")
    assert_none(failures)
