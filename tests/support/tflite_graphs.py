"""Small TFLite files as records, for tests of what the delegate decides."""

import numpy as np

from nntypes.formats.tflite.format.records import (
    Operator,
    Quantization,
    Subgraph,
    Tensor,
    TfliteFile,
    options_of,
)


class GraphSketch:
    """A graph under construction. Tensors are indexes, and a result is like the first input."""

    def __init__(self):
        self.tensors, self.inputs, self.operators = [], [], []

    def tensor(self, type="float32", shape=(1, 2, 2, 2), scale=None, zero_point=0, data=None):
        quantization = Quantization((scale,), (zero_point,)) if scale else Quantization()
        self.tensors.append(Tensor(f"t{len(self.tensors)}", type, tuple(shape), data, quantization))
        return len(self.tensors) - 1

    def input(self, *args, **kwargs):
        self.inputs.append(self.tensor(*args, **kwargs))
        return self.inputs[-1]

    def constant(self, values, type="float32", **quantization):
        array = np.asarray(values, type)
        return self.tensor(type, array.shape, data=array.tobytes(), **quantization)

    def op(self, name, *inputs, to=None, version=1, **options):
        if to is None:
            like = self.tensors[inputs[0]]
            to = self.tensor(
                like.type, like.shape, like.quantization.scale, like.quantization.zero_point
            )
        self.operators.append(Operator(name, inputs, (to,), options_of(name, **options), version))
        return to

    def half(self, values):
        """Float16 weights, with their DEQUANTIZE."""
        stored = self.constant(values, "float16")
        return self.op("DEQUANTIZE", stored, to=self.tensor("float32", np.shape(values)), version=3)

    def graph(self, *outputs, name=""):
        return Subgraph(self.tensors, tuple(self.inputs), outputs, self.operators, name)

    def file(self, *outputs, **fields):
        return TfliteFile([self.graph(*outputs)], **fields)


def chain(*names):
    """A file of float operators in a row. The delegate has no mapping for ROUND."""
    sketch = GraphSketch()
    x = sketch.input()
    for name in names:
        x = sketch.op(name, x)
    return sketch.file(x)
