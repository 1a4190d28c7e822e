"""Running an exported file in LiteRT, and comparing it with its model."""

import numpy as np
import pytest

import nntypes
from nntypes.formats.tflite.format.reader import read_file
from nntypes.runtime.inputs import random_inputs

# LiteRT's own kernels, and those with XNNPACK in front, which is what an app gets by default.
KERNELS = ("BUILTIN_WITHOUT_DEFAULT_DELEGATES", "AUTO")

FOR_TFLITE = {
    *(
        "padding-to-pad",
        "padded-average-to-pad",
        "output-shape-to-padding",
        "transposed-padding-to-slice",
    ),
    *("instance-normalization-to-means", "log-softmax-axis-to-last"),
    *("cell-to-layers", "sequence-to-layers", "svdf-to-layers"),
}
"""The rewrites that no version needs, which the exporter's tests hold."""


def litert_results(data, inputs):
    """A file's outputs with each set of kernels, from the second of two runs.

    The file must prepare as it is stored, and may be resized only where it says so.
    """
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    for kernels in KERNELS:
        interpreter = litert.Interpreter(
            model_content=data,
            experimental_op_resolver_type=litert.OpResolverType[kernels],
            num_threads=1,
        )
        interpreter.allocate_tensors()
        given = list(zip(interpreter.get_input_details(), inputs, strict=True))
        for details, array in given:
            interpreter.resize_tensor_input(details["index"], array.shape, strict=True)
        interpreter.allocate_tensors()
        for _ in range(2):
            for details, array in given:
                interpreter.set_tensor(details["index"], array)
            interpreter.invoke()
        yield [
            interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()
        ]


def assert_same_results(model, inputs=None, steps=1, tolerance=1e-5):
    """Export a model, compare LiteRT's results with our executor's, and return the file's records."""
    data = nntypes.to_tflite(model)
    inputs = random_inputs(model) if inputs is None else inputs
    expected = nntypes.run(model, inputs)
    for results in litert_results(data, inputs):
        for index, actual, wanted in zip(model.main.output_indexes, results, expected, strict=True):
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
            limits = (
                (tolerance, tolerance)
                if wanted.dtype.kind == "f"
                else (0, steps * bool(model.main.operands[index].scale))
            )
            np.testing.assert_allclose(actual.astype(float), wanted.astype(float), *limits)
    return read_file(data)
