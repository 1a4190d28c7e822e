"""Models as ONNX Runtime's own quantizer writes them."""

import logging

import numpy as np
import onnx
from onnxruntime import quantization

from tests.support.onnx_graphs import floats


class _Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        others = (
            {name: floats(*x.shape, seed=seed) for name, x in feeds.items()} for seed in (1, 2)
        )
        self._left = iter([feeds, *others])

    def get_next(self):
        return next(self._left, None)


def quantize(model, feeds, folder, form="QDQ", activations="QUInt8", weights="QInt8", **options):
    """The quantized model, and the size of a step of its coarsest output."""
    logging.disable(logging.WARNING)
    try:
        onnx.save(onnx.shape_inference.infer_shapes(model), folder / "float.onnx")
        quantization.quantize_static(
            folder / "float.onnx",
            folder / "quantized.onnx",
            _Samples(feeds),
            quant_format=quantization.QuantFormat[form],
            activation_type=quantization.QuantType[activations],
            weight_type=quantization.QuantType[weights],
            # Without this, ONNX Runtime's own sums of two products can overflow on x86.
            reduce_range=True,
            **options,
        )
    finally:
        logging.disable(logging.NOTSET)
    result = onnx.load(folder / "quantized.onnx")
    stored = {
        tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in result.graph.initializer
    }
    outputs = {output.name for output in result.graph.output}
    last = [
        node
        for node in result.graph.node
        if node.op_type == "DequantizeLinear" and node.output[0] in outputs
    ]
    return result, max((float(np.max(stored[node.input[1]])) for node in last), default=0)
