"""Android's examples and the shared model files, lowered."""

from collections import Counter

import pytest

import nntypes
from nntypes.lowering.lower import lower
from tests.support import examples
from tests.support.lowering_checks import checked, run_lowered
from tests.support.model_files import assert_matches, model_path, stored_run
from tests.support.release_cases import cpu_warnings
from tests.support.shared import EXAMPLE_FILES, assert_none, cases

TARGETS = ("1.2", "1.1", "1.0")
EXAMPLE_COUNT = 9113
REQUIRED = (8400, 5800, 4600)

# For each file: its examples that run on a driver, and how many at least lower to each target.
COUNTS = {
    "V1_0": (363, 363, 363, 363),
    "V1_1": (560, 560, 560, 380),
    "V1_2": (5095, 5095, 3374, 2914),
    # One more, a bbox_graph, needs `lossy` for 1.2: it would round otherwise ahead of a comparison.
    "V1_3": (2690, 2127, 1319, 787),
    "V1_3_cts_only": (64, 0, 0, 0),
    "AIDL_V2": (75, 64, 64, 58),
    "AIDL_V3": (172, 108, 80, 40),
    "large": (94, 94, 76, 76),
}
# For each file where any do: how many at most of those that lower keep a warning, for each target.
WARNED = {"V1_0": (0, 0, 7), "V1_1": (0, 4, 7), "V1_2": (0, 8, 7), "V1_3": (22, 6, 0)}


def test_the_files_add_up_to_the_required_totals():
    total, *lowered = map(sum, zip(*(COUNTS[name] for name in EXAMPLE_FILES), strict=True))
    assert total == EXAMPLE_COUNT
    assert all(have >= least for have, least in zip(lowered, REQUIRED, strict=True))


def failure_of(case, model, lowered):
    if not (report := nntypes.validate(lowered.model, shapes=True)).ok:
        return report
    outputs = run_lowered(lowered, examples.inputs_of(case, model))
    return examples.mismatch(case, model, outputs, steps=2)


@pytest.mark.parametrize("version", TARGETS)
@pytest.mark.parametrize("name", EXAMPLE_FILES)
def test_examples(name, version):
    level = nntypes.HalVersion(version).feature_level
    tally, failures = Counter(), []
    for case in cases(f"examples/{name}"):
        if not examples.is_runnable(case) or case["expect"].get("runtimeOnly"):
            continue
        tally["all"] += 1
        model = examples.load(case["model"])
        try:
            lowered = lower(model, version)
        except nntypes.ConversionError as error:
            assert {found.rule for found in error.diagnostics} == {"cannot-lower"}, case["id"]
            continue
        tally["lowered"] += 1
        assert lowered.model.hal_version == version
        tally["warned"] += bool(lowered.warnings)
        if case["expect"]["level"] > level:
            assert lowered.rewrites, case["id"]
        elif lowered.rewrites:
            before = cpu_warnings(nntypes.convert(model, version))
            assert len(lowered.warnings) < len(before), case["id"]
        # An unchanged graph is run by the executor's own tests.
        if lowered.rewrites and (failure := failure_of(case, model, lowered)) is not None:
            failures.append(f"{case['id']}: {failure}")
    assert_none(failures)
    assert tally["all"] == COUNTS[name][0]
    assert tally["lowered"] >= COUNTS[name][1 + TARGETS.index(version)]
    assert tally["warned"] <= WARNED.get(name, (0, 0, 0))[TARGETS.index(version)]


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("mobilenet_v2_224_int8", "1.2"),
        ("resnet8_int8", "1.2"),
        ("blazeface_fp16", "1.1"),
        ("blazeface_fp16", "1.0"),
        ("convnet_nchw", "1.1"),
        ("hard_swish_float", "1.1"),
        ("dynamic_batch", "1.0"),
        ("flexible_conv_nchw", "1.1"),
        ("resize_half_pixel", "1.2"),
        ("upsample_nchw", "1.1"),
    ],
)
def test_model_files(name, version):
    lowered = checked(nntypes.load(model_path(name)), version)
    assert_matches(name, run_lowered(lowered, stored_run(name).inputs))


@pytest.mark.parametrize("name", ["mobilenet_v2_224_int8", "resnet8_int8"])
def test_lossy_lowering_keeps_a_classifiers_answer(name):
    lowered, stored = checked(nntypes.load(model_path(name)), "1.0", lossy=True), stored_run(name)
    assert run_lowered(lowered, stored.inputs)[0].argmax() == stored.outputs[0].argmax()
