import io
import zipfile

import pytest

import nntypes


def zipped(*names):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name in names:
            archive.writestr(name, "{}")
    return stream.getvalue()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (b"\x08\x08\x12\x07pytorch\x1a\x052.1.0", "ONNX file is damaged"),
        (b"\x08\x0d:\xf2\x01\n", "ONNX file is damaged"),
        (b"\x14\0\0\0ORTM" + bytes(20), r"an \.ort file.*pass the \.onnx file"),
        (b"\x89HDF\r\n\x1a\n" + bytes(20), "Keras"),
        (zipped("metadata.json", "config.json", "model.weights.h5"), "Keras"),
        (zipped("in0.npy"), r"\.npz"),
        (zipped("detector.tflite"), "unzip it"),
        (zipped("notes.txt"), "not a PyTorch file"),
        (zipped("notes.txt")[:40], "truncated or corrupt zip"),
        (b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19.", "old PyTorch checkpoint"),
        (b'\x40\0\0\0\0\0\0\0{"w":{}}', "safetensors"),
        (b"\x1f\x8b\x08\0", "compressed"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b"\x1c\0\0\0XXXX" + bytes(40), "no known format"),
        (b"", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_named(data, words):
    with pytest.raises(nntypes.FormatError, match=words):
        nntypes.loads(data)
