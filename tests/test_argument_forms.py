"""The forms of an argument that every public function takes alike."""

import numpy as np
import pytest

import nntypes
from tests.support.shared import ROOT

CLASSIFIER, EDGES = ROOT / "examples/classifier.tflite", ROOT / "examples/edges.json"


@pytest.mark.parametrize("form", [bytes, bytearray, memoryview])
@pytest.mark.parametrize("path", [CLASSIFIER, EDGES], ids=["tflite", "json"])
def test_load_takes_a_files_bytes(path, form):
    assert nntypes.load(form(path.read_bytes())) == nntypes.load(path)


@pytest.mark.parametrize(
    ("text", "words"),
    [("import numpy as np\n", "Python source"), ("E/tflite: failed\n", "a log from logcat")],
)
def test_loads_names_text_that_is_no_model(text, words):
    with pytest.raises(nntypes.FormatError, match=words):
        nntypes.loads(text)


def test_an_array_may_have_either_byte_order():
    builder = nntypes.ModelBuilder()
    builder.output(builder.op("RELU", builder.input([1, 2], "TENSOR_FLOAT16")))
    model, little = builder.finish(), np.array([[-1.5, 300]], "<f2")
    big = little.astype(">f2")
    assert nntypes.run(model, [big])[0].tolist() == [[0, 300]]
    lowered = nntypes.lower(model, "1.0")
    assert lowered.convert_inputs([big])[0].tolist() == [[-1.5, 300]]
    assert nntypes.verify(model, lowered, inputs=[[big]]).ok
    sources = {nntypes.to_c(model, main=True, inputs=[array]) for array in (little, big)}
    assert len(sources) == 1


def test_verify_names_a_wrong_argument():
    model = nntypes.load(EDGES)
    lowered = nntypes.lower(model, "1.0")
    with pytest.raises(nntypes.Error, match="the `Lowered` that `lower` returned, found Model"):
        nntypes.verify(model, lowered.model)
    with pytest.raises(nntypes.Error, match="expected a seed"):
        nntypes.verify(model, lowered, seed=None)
    with pytest.raises(nntypes.Error, match="expected a number of runs"):
        nntypes.verify(model, lowered, runs=1.5)


def test_delegation_says_how_to_pass_a_model():
    with pytest.raises(nntypes.FormatError, match="to_tflite"):
        nntypes.delegation(nntypes.load(EDGES), "1.3")
