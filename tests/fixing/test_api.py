import io
import pickle
import zipfile

import numpy as np
import onnx
import pytest

import nntypes
from examples.make_tflite import segmenter
from nntypes import Checker
from nntypes.fixing import api
from nntypes.fixing.tflite.running import litert_process
from nntypes.formats.tflite.format.reader import read_file
from nntypes.formats.tflite.format.records import Metadata, SignatureDef
from nntypes.formats.tflite.format.writer import write_file
from tests.support.onnx_graphs import floats
from tests.support.onnx_quantizer import quantize
from tests.support.shared import ROOT, shared_path
from tests.support.tflite_writer import run_litert

SEGMENTER = ROOT / "examples/segmenter.tflite"


def ends(data):
    graph = read_file(data).subgraphs[0]
    return [[graph.tensors[index] for index in side] for side in (graph.inputs, graph.outputs)]


def assert_same_in_litert(original, fixed, share=1e-4):
    rng = np.random.default_rng(99)
    inputs = [
        (rng.uniform(-1, 1, t.shape) if t.type == "float32" else rng.integers(0, 128, t.shape)).astype(t.type)
        for t in ends(original)[0]
    ]  # fmt: skip
    for expected, actual in zip(
        *(run_litert(data, inputs, "AUTO") for data in (original, fixed)), strict=True
    ):
        bound = share * np.ptp(expected) if expected.dtype.kind == "f" else 2
        assert expected.shape == actual.shape
        assert np.abs(expected.astype(float) - actual).max() <= bound


def test_the_example_is_current():
    assert SEGMENTER.read_bytes() == segmenter()


@pytest.mark.parametrize(
    ("name", "target", "shapes"),
    [
        ("models/published/deeplabv3_float", "android-10", None),
        ("models/published/mediapipe_face_detection_full_range_sparse", "android-10", None),
        ("models/tflite/selfie_segmentation_fp16", "android-10", None),
        ("models/published/ultraface_rfb320", "android-10", {0: [1, 240, 320, 3]}),
        ("models/published/mediapipe_palm_detection_lite", "android-9", None),
        ("models/tflite/kws_dynamic_range", "android-9", None),
        ("faults/uneven_split", "android-9", None),
        ("models/published/torchaudio_conformer", "android-11", None),
    ],
)
def test_a_published_model_becomes_whole(name, target, shapes):
    original = shared_path(f"{name}.tflite").read_bytes()
    lossy = "dynamic_range" in name
    fixed = nntypes.fix(original, target, input_shapes=shapes, lossy=lossy)
    assert not fixed.before.whole and fixed.after.whole
    for release in nntypes.HalVersion:
        assert release < nntypes.HalVersion(target) or nntypes.delegation(fixed.data, release).whole
    assert shapes or ends(fixed.data) == ends(original)
    assert_same_in_litert(original, fixed.data, 0.05 if lossy else 1e-4)


@pytest.mark.parametrize("name", ["published/mlperf_toycar_int8", "tflite/ssd_mobilenet_v1_uint8"])
def test_a_model_that_cannot_be_whole_keeps_its_work_in_one_partition(name):
    original = shared_path(f"models/{name}.tflite").read_bytes()
    fixed = nntypes.fix(original, "android-9")
    for release in ("android-9", "android-10", "android-11"):
        after = nntypes.delegation(fixed.data, release)
        assert (len(after.partitions), after.error, after.faults) == (1, None, [])
        assert after.multiply_add_share >= 0.95
    assert_same_in_litert(original, fixed.data)


def test_a_whole_file_comes_back_as_it_is():
    fixed = nntypes.fix(SEGMENTER, "android-11")
    assert (fixed.data, fixed.rewrites, fixed.verification) == (SEGMENTER.read_bytes(), [], None)


def test_signatures_metadata_and_labels_survive():
    labels = io.BytesIO()
    with zipfile.ZipFile(labels, "w") as archive:
        archive.writestr("labels.txt", "sky\n")
    file = read_file(SEGMENTER.read_bytes())
    (image,), (mask,) = file.subgraphs[0].inputs, file.subgraphs[0].outputs
    signature = SignatureDef("segment", 0, (("picture", image),), (("cutout", mask),))
    file = file._replace(signatures=[signature], metadata=[Metadata("TFLITE_METADATA", b"about")])
    data = nntypes.fix(write_file(file) + labels.getvalue(), "android-10").data

    after = read_file(data)
    graph, (kept,) = after.subgraphs[0], after.signatures
    assert kept == SignatureDef(
        "segment", 0, (("picture", *graph.inputs),), (("cutout", *graph.outputs),)
    )
    assert [(entry.name, bytes(entry.data)) for entry in after.metadata] == [
        ("TFLITE_METADATA", b"about")
    ]
    assert zipfile.ZipFile(io.BytesIO(data)).read("labels.txt") == b"sky\n"


def test_it_says_what_checked_it(monkeypatch):
    fixed = nntypes.fix(SEGMENTER, "android-10")
    assert fixed.checked_with is Checker.LITERT and fixed.verification.ok
    assert pickle.loads(pickle.dumps(fixed)) == fixed
    monkeypatch.setattr(litert_process, "is_installed", lambda: False)
    without = nntypes.fix(SEGMENTER, "android-10")
    assert without.checked_with is Checker.EXECUTOR and without.verification.ok
    assert without.data == fixed.data


def test_the_callers_inputs_are_used_and_checked():
    image = np.zeros((1, 64, 64, 3), np.float32)
    verification = nntypes.fix(SEGMENTER, "android-10", inputs=[[image]]).verification
    assert (verification.runs, verification.seeded) == (1, False)
    for inputs, words in (
        ([[image[0]]], "the model takes float32"),
        ([[image, image]], "1 input, not 2"),
    ):
        with pytest.raises(nntypes.InputError, match=words):
            nntypes.fix(SEGMENTER, "android-10", inputs=inputs)


def test_a_model_of_another_format_is_exported_first():
    builder = nntypes.ModelBuilder()
    builder.output(builder.op("PRELU", builder.input([1, 2, 2, 2]), np.array([0.5, 2], "f")))
    model = builder.finish()
    for given in (model, nntypes.dumps(model).encode()):
        fixed = nntypes.fix(given, "android-9")
        assert fixed.after.whole and fixed.verification.ok
        (result,) = run_litert(fixed.data, [np.full((1, 2, 2, 2), -1, "f")])
        assert result.ravel().tolist() == [-0.5, -2] * 4


@pytest.mark.parametrize("name", ["unet", "vit"])
def test_rounding_that_grows_in_a_quantized_import_is_held_to_the_tolerance(name, tmp_path):
    model = onnx.load(shared_path(f"models/onnx/{name}.onnx"))
    (port,) = model.graph.input
    feeds = {port.name: floats(*(size.dim_value for size in port.type.tensor_type.shape.dim))}
    data = quantize(model, feeds, tmp_path)[0].SerializeToString()
    fixed = nntypes.fix(data, "android-13")
    assert fixed.after.whole and fixed.verification.ok and fixed.checked_with is Checker.LITERT
    with pytest.raises(nntypes.ConversionError, match="--tolerance"):
        nntypes.fix(data, "android-13", tolerance=1e-4)


def test_an_export_that_is_wrong_by_less_than_the_tolerance_is_refused(monkeypatch):
    def shifted(steps):
        builder = nntypes.ModelBuilder()
        x = builder.input([64], "TENSOR_QUANT8_ASYMM", scale=0.5)
        offset = builder.constant(np.array([steps], np.uint8), "TENSOR_QUANT8_ASYMM", scale=0.5)
        builder.output(builder.op("ADD", x, offset, scale=0.5, zero_point=0))
        return builder.finish()

    monkeypatch.setattr(api, "to_tflite", lambda *_, **__: nntypes.to_tflite(shifted(5)))
    with pytest.raises(nntypes.ConversionError, match="5 steps, beyond the bound of 2"):
        nntypes.fix(shifted(0), "android-10")
