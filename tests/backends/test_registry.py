"""`nntypes.delegation`: its files, targets and options."""

import pytest

import nntypes
from nntypes.formats.tflite.format.records import SignatureDef, TfliteFile
from nntypes.formats.tflite.format.writer import write_file
from tests.support.shared import ROOT, shared_path
from tests.support.tflite_graphs import chain

CLASSIFIER = ROOT / "examples/classifier.tflite"
SPLIT = write_file(chain(*["RELU", "ROUND"] * 5))


@pytest.mark.parametrize(
    "form", [str, lambda path: path.read_bytes(), lambda path: bytearray(path.read_bytes())]
)
def test_a_path_and_its_bytes_give_the_same(form):
    assert nntypes.delegation(form(CLASSIFIER), "1.2") == nntypes.delegation(CLASSIFIER, "1.2")


@pytest.mark.parametrize(
    ("target", "level"),
    [("android-8.1", 27), ("1.1", 28), ("api-29", 29), ("android-12", 31), ("api-32", 31), ("android-15", 33), ("canonical", 33)],
)  # fmt: skip
def test_a_target_is_any_spelling_of_a_version(target, level):
    outcome = nntypes.delegation(CLASSIFIER, target)
    assert (outcome.release.api_level, outcome.whole) == (level, level >= 30)


def test_a_profile_s_refusals_say_what_the_driver_lacks():
    profile = nntypes.DriverProfile(name="small", halVersion="1.3", operations={"TANH": {}})
    outcome = nntypes.delegation(write_file(chain("TANH", "RELU")), profile)
    assert outcome.partitions == [[0]]
    assert "the driver refuses RELU: " in str(outcome.refusals[1])


def test_the_limit_is_3_unless_it_is_lifted():
    assert len(nntypes.delegation(SPLIT, "1.3").partitions) == 3
    assert len(nntypes.delegation(SPLIT, "1.3", max_partitions=0).partitions) == 5


def test_a_signature_picks_the_graph_and_names_its_inputs():
    graphs = [chain("ROUND").subgraphs[0], chain("RELU").subgraphs[0]]
    data = write_file(TfliteFile(graphs, signatures=[SignatureDef("decode", 1, (("x", 0),), ())]))
    outcome = nntypes.delegation(data, "1.3", signature="decode", input_shapes={"x": [3, 2, 2, 2]})
    assert (outcome.subgraph, outcome.whole, nntypes.delegation(data, "1.3").whole) == (
        1,
        True,
        False,
    )


def test_resizing_the_inputs_does_not_make_a_dynamic_tensor_static():
    model = shared_path("models/published/ultraface_rfb320.tflite")
    error = nntypes.delegation(model, "android-13", input_shapes={0: [1, 240, 320, 3]}).error
    assert error.kind == "dynamic-tensors"


@pytest.mark.parametrize(
    ("model", "target", "options", "message"),
    [
        (ROOT / "examples/edges.json", "1.2", {}, "only .tflite files"),
        (ROOT / "absent.tflite", "1.2", {}, "can't read"),
        (None, "1.2", {}, "expected a path"),
        (SPLIT[:60], "1.2", {}, "corrupt"),
        (SPLIT, "android-8", {}, "has no NNAPI"),
        (SPLIT, "1.2", {"max_partitions": -1}, "or 0 for none"),
        (SPLIT, "1.2", {"max_partitions": "3"}, "expected a number of partitions"),
        (SPLIT, "1.2", {"signature": "decode"}, 'no signature "decode"'),
        (SPLIT, "1.2", {"input_shapes": {"y": [1]}}, 'no input "y"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments_are_named(model, target, options, message):
    with pytest.raises(nntypes.FormatError, match=message):
        nntypes.delegation(model, target, **options)
