"""Small ONNX models, and ONNX Runtime as the judge of their imports."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import nntypes
from nntypes.formats.onnx import read_onnx

onnxruntime.set_default_logger_severity(4)


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def _info(name, dtype, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


class OnnxBuilder:
    """Builds a graph. An operator takes names, and arrays or lists to make constants of."""

    def __init__(self, opset=17):
        self.opset = opset
        self.nodes, self.initializers, self.inputs, self.functions, self.feeds = [], [], [], [], {}

    def input(self, array, shape=None):
        """An input that is fed an array. `shape` is the one that the file declares."""
        name = f"in{len(self.inputs)}"
        self.inputs.append(_info(name, array.dtype, shape or array.shape))
        self.feeds[name] = array
        return name

    def constant(self, value):
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray):
            array = array.astype(np.float32)
        self.initializers.append(numpy_helper.from_array(array, f"c{len(self.initializers)}"))
        return self.initializers[-1].name

    def __call__(self, op_type, *inputs, outputs=1, **attributes):
        domain, _, op_type = op_type.rpartition(".")
        names = [x or "" if isinstance(x, str | None) else self.constant(x) for x in inputs]
        results = [f"t{len(self.nodes)}" + f"_{i}" * bool(i) for i in range(outputs)]
        self.nodes.append(helper.make_node(op_type, names, results, domain=domain, **attributes))
        return results[0] if outputs == 1 else results

    def model(self, *outputs):
        """The model with these outputs, by default those of its last operator."""
        infos = [onnx.ValueInfoProto(name=name) for name in outputs or self.nodes[-1].output]
        graph = helper.make_graph(self.nodes, "test", self.inputs, infos, self.initializers)
        domains = sorted({node.domain for node in self.nodes} - {""})
        opsets = [
            helper.make_opsetid("", self.opset),
            *(helper.make_opsetid(d, 1) for d in domains),
        ]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=10, functions=self.functions
        )

    def source(self, *outputs, **options):
        return read_onnx(self.model(*outputs).SerializeToString(), **options)

    def check(self, *outputs, **options):
        return assert_matches(self.model(*outputs), self.feeds, **options)


def runtime_outputs(model, feeds):
    """What ONNX Runtime gives for a model or a path, with no graph optimization."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    given = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(given, options).run(None, feeds)


def narrowed(array):
    array = np.asarray(array)
    return array.astype(np.int32) if array.dtype == np.int64 else array


def assert_matches(model, feeds, *, step=0, expected=None, **options):
    """Import a model or a path, and hold it to ONNX Runtime's outputs. `step` is a further tolerance."""
    expected = expected or runtime_outputs(model, feeds)
    if isinstance(model, onnx.ModelProto):
        imported = nntypes.loads(model.SerializeToString(), **options)
    else:
        imported = nntypes.load(model, **options)
    report = nntypes.validate(imported, shapes=True)
    assert report.ok, report.diagnostics
    results = nntypes.run(imported, [narrowed(array) for array in feeds.values()])
    for result, wanted in zip(results, map(narrowed, expected), strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape or (1,))
        largest = np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=1)
        bound = step + 2e-5 * largest * (wanted.dtype.kind == "f")
        np.testing.assert_allclose(result.astype(float), wanted.astype(float), rtol=0, atol=bound)
    return imported


def operations(model):
    """The names of a model's operations, in order."""
    return [operation.type.name for operation in model.main.operations]
