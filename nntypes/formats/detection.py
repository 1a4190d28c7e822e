"""Telling a model file's format by its first bytes, and naming those that we don't read."""

import codecs
import re
from enum import StrEnum

from nntypes._plumbing.bulk import Piece
from nntypes.errors import FormatError
from nntypes.formats.text_files import describe_text


class Format(StrEnum):
    """A format that `load` reads."""

    JSON = "NNAPI JSON"
    TFLITE = "TFLite"
    PYTORCH = "PyTorch"
    ONNX = "ONNX"


_HEADER_BYTES = 1 << 16
_TO_TFLITE = "convert it to .tflite with tf.lite.TFLiteConverter"
_FOR_NNAPI = "export the model for NNAPI with torch.backends._nnapi, or convert it to .tflite"
_FOREIGN = {
    rb"version https://git-lfs": "a Git LFS pointer and not the model itself; run `git lfs pull`",
    rb"\x89HDF": f"a Keras HDF5 model; {_TO_TFLITE}",
    rb"\x08\x01\x12": f"a TensorFlow SavedModel; {_TO_TFLITE}",
    rb"....ORTM": (
        "an .ort file, ONNX Runtime's own format, which nntypes does not read; pass the .onnx "
        "file that it was converted from"
    ),
    rb"....PTMF": "a PyTorch flatbuffer; save it as a zip, without _use_flatbuffer",
    rb"....ET\d\d": f"an ExecuTorch program; {_FOR_NNAPI}",
    rb"\x80[\x02-\x05]": f"a pickle, such as an old PyTorch checkpoint; {_FOR_NNAPI}",
    rb"....\0\0\0\0\{\"": f"a safetensors file, which has weights but no graph; {_FOR_NNAPI}",
    rb"GGUF": "a GGUF model, which NNAPI can't run",
    rb"\x93NUMPY": "an .npy array, which holds an input and not a model",
    rb"\x1f\x8b|\xfd7zXZ|BZh|\x28\xb5\x2f\xfd": "compressed; unpack it and pass the model inside",
    rb"\s*<(?i:!doctype|html|\?xml)": "a web page and not a model; download the raw file",
}
# Protobuf has no signature, but the first field is ONNX's IR version, and another field follows.
_ONNX = re.compile(rb"\x08[\x02-\x40][\x12\x1a\x22\x28\x32\x3a\x42\x72]")
_TEXT = re.compile(rb"[^\x00-\x08\x0e-\x1f]*")
_WIDE_TEXT = re.compile(rb"\0*[\s{\[/]\0+[\s -~]\0|\0*[\s{\[/]\0+[\s -~]$")
_BYTE_ORDER_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def identify(data: str | Piece) -> Format:
    """A file's format. Raises `FormatError`, saying what the file seems to be, for any other."""
    if isinstance(data, str):
        _refuse_other_text(data[:_HEADER_BYTES].encode(errors="replace"))
        return Format.JSON
    data = bytes(data[:_HEADER_BYTES])
    start = data[:64]
    if start[4:8] == b"TFL3":
        return Format.TFLITE
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return Format.PYTORCH
    if _ONNX.match(start) and start[4:8] != b"ORTM":
        return Format.ONNX
    for pattern, description in _FOREIGN.items():
        if not start.startswith(b'{"') and re.match(pattern, start, re.DOTALL):
            raise FormatError(f"this seems to be {description}")
    _refuse_other_text(data)
    if _TEXT.fullmatch(start) or start.startswith(_BYTE_ORDER_MARKS) or _WIDE_TEXT.match(start):
        return Format.JSON
    raise FormatError(
        "this is a binary file of no known format, or a model whose header is damaged; "
        "expected NNAPI JSON, a .tflite or .onnx file, or a PyTorch .ptl or .pt export for NNAPI"
    )


def _refuse_other_text(data: bytes) -> None:
    if text_kind := describe_text(data):
        raise FormatError(f"this seems to be {text_kind}")
