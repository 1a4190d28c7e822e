"""The model files in the shared folder, their stored runs, and when a result matches one."""

from typing import NamedTuple

import numpy as np

from tests.support.shared import shared_path

_NAMES = {
    "tflite": "blazeface_fp16 kws_dynamic_range mnist_lstm_float mnist_lstm_int8 "
    "mobilenet_v1_025_128_uint8 mobilenet_v1_025_224_float mobilenet_v2_224_int8 "
    "movenet_lightning_int8 movie_review_float resnet8_float resnet8_int8 "
    "selfie_segmentation_fp16 ssd_mobilenet_v1_uint8 while_loop",
    "reported": "dynamic_batch hard_swish_float hybrid_fully_connected int8_mean_rescale "
    "int8_prelu reshape_rank5 resize_half_pixel scalar_pow transpose_conv_int8",
    "torch": "cat_mean_softmax cat_negative_axis convnet_nchw convnet_nhwc flexible_conv_nchw mlp "
    "quant_conv_nhwc rank5_sigmoid upsample_nchw",
}
_FOLDER_OF = {name: folder for folder, names in _NAMES.items() for name in names.split()}

TFLITE_MODELS = [name for name, folder in _FOLDER_OF.items() if folder != "torch"]
TORCH_MODELS = _NAMES["torch"].split()

_INT8_WEIGHTS_WITH_FLOATS = {"kws_dynamic_range", "hybrid_fully_connected"}
_QUANTIZED_CLASSIFIERS = {
    "mnist_lstm_int8",
    "mobilenet_v1_025_128_uint8",
    "mobilenet_v2_224_int8",
    "resnet8_int8",
}


class StoredRun(NamedTuple):
    inputs: list
    outputs: list
    tensors: dict
    """Some of the file's other tensors, by index."""


def model_path(name, suffix=None):
    """The file of a model, by its bare name."""
    folder = _FOLDER_OF[name]
    return shared_path(
        f"models/{folder}/{name}{suffix or ('.ptl' if folder == 'torch' else '.tflite')}"
    )


def stored_run(name):
    """The run that is stored beside a model."""
    with np.load(model_path(name, ".npz")) as arrays:
        inputs, outputs, tensors = (
            {int(key.removeprefix(prefix)): arrays[key] for key in arrays if key.startswith(prefix)}
            for prefix in ("in", "out", "t")
        )
    return StoredRun(*([side[i] for i in range(len(side))] for side in (inputs, outputs)), tensors)


def bound(name, expected):
    """The largest difference from one of a model's stored arrays that still matches."""
    if expected.dtype.kind == "f":
        share = 0.05 if name in _INT8_WEIGHTS_WITH_FLOATS else 1e-4
        return share * max(1.0, float(np.abs(expected).max()))
    if expected.dtype.itemsize > 1:
        return 0
    return 3 if _FOLDER_OF[name] == "tflite" else 2


def assert_matches(name, results, expected=None):
    """Check a model's results against its stored outputs, or against other stored arrays."""
    expected = stored_run(name).outputs if expected is None else expected
    for position, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        subject = f"{name}, output {position}"
        assert result.dtype == wanted.dtype, f"{subject} is {result.dtype}"
        assert (result.shape or (1,)) == (wanted.shape or (1,)), f"{subject} is {result.shape}"
        if name in _QUANTIZED_CLASSIFIERS:
            assert result.argmax() == wanted.argmax(), f"{subject} has another top class"
        if name != "mnist_lstm_int8":
            difference = np.abs(result.astype(np.float64) - wanted).max()
            assert difference <= bound(name, wanted), f"{subject} is off by {difference}"
