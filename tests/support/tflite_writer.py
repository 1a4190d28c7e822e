"""Writing small TFLite files, and running them on LiteRT's reference kernels.

    net = Net()
    x = net.input([1, 4], "int8", 0.5, -3)
    net.output(net.op("ADD", [x, x], net.tensor([1, 4], "int8", 1.0), fused_activation_function=1))
    data = net.tobytes()

Importing this module skips a test module where LiteRT is not installed.
"""

import flatbuffers
import numpy as np
import pytest

schema = pytest.importorskip("ai_edge_litert.schema_py_generated")

_OPTION_TABLES = {
    "Pool2D": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "Reducer": "MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL",
    "L2Norm": "L2_NORMALIZATION",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
}
_TABLE_OF = {
    **{
        name.removesuffix("Options").upper(): name
        for name in vars(schema.BuiltinOptions)
        if name.endswith("Options")
    },
    **{
        operator.replace("_", ""): f"{table}Options"
        for table, operators in _OPTION_TABLES.items()
        for operator in operators.split()
    },
}


class Net:
    """One graph of a file. Tensors are known by their indexes, and -1 is an omitted input."""

    def __init__(self, model=None):
        if model is None:
            model = schema.ModelT()
            model.version, model.operatorCodes, model.subgraphs = 3, [], []
            model.buffers = [schema.BufferT()]
        self.model, self.index, self.graph = model, len(model.subgraphs), schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs, self.graph.outputs = [], []
        model.subgraphs.append(self.graph)

    def subgraph(self):
        """A further graph of the same file."""
        return Net(self.model)

    def tensor(
        self, shape=(), dtype="float32", scale=None, zero_point=0, *, axis=0, name=None, **fields
    ):
        """Add a tensor. A size of None is left open, and `scale` may be one for each channel."""
        tensor = schema.TensorT()
        tensor.shape = [1 if size is None else size for size in shape]
        if None in shape:
            tensor.shapeSignature = [-1 if size is None else size for size in shape]
        tensor.type = getattr(schema.TensorType, str(dtype).upper())
        tensor.name = name or f"t{len(self.graph.tensors)}"
        if scale is not None:
            tensor.quantization = params = schema.QuantizationParametersT()
            params.scale = np.array(scale, np.float32).ravel()
            params.zeroPoint = np.full(len(params.scale), zero_point, np.int64)
            params.quantizedDimension = axis
        _set(tensor, fields)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, *args, **named):
        """Add a tensor that is the graph's next input."""
        self.graph.inputs.append(self.tensor(*args, **named))
        return self.graph.inputs[-1]

    def constant(self, value, *args, shape=None, dtype=None, **named):
        """Add a constant, with any scale and zero point. Python's numbers take 32 bits."""
        array = np.asarray(value)
        if not isinstance(value, np.ndarray | np.generic):
            array = array.astype({"i": "int32", "f": "float32", "b": "bool"}[array.dtype.kind])
        buffer = schema.BufferT()
        buffer.data = np.frombuffer(array.tobytes(), np.uint8)
        self.model.buffers.append(buffer)
        shape = array.shape if shape is None else shape
        index = len(self.model.buffers) - 1
        return self.tensor(shape, dtype or array.dtype, *args, buffer=index, **named)

    def op(self, name, inputs, outputs, *, version=1, custom=None, intermediates=None, **options):
        """Add an operator, with options in the schema's names, and return `outputs`.

        It is a custom one if `custom` gives its options' bytes.
        """
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name if custom is None else "CUSTOM")
        code.deprecatedBuiltinCode, code.version = min(code.builtinCode, 127), version
        if custom is not None:
            code.customCode, operator.customOptions = name, list(custom)
        elif table := _TABLE_OF.get(name.replace("_", "")):
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            operator.builtinOptions = getattr(schema, f"{table}T")()
            _set(operator.builtinOptions, options)
        operator.opcodeIndex, operator.inputs = len(self.model.operatorCodes), list(inputs)
        operator.outputs = [outputs] if isinstance(outputs, int) else list(outputs)
        operator.intermediates = intermediates
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return outputs

    def output(self, *tensors):
        """Make some tensors the graph's next outputs."""
        self.graph.outputs += tensors
        return self

    def signature(self, key, **inputs):
        """Make this graph an entry point, with names of its own for some input tensors."""
        made = schema.SignatureDefT()
        made.signatureKey, made.subgraphIndex, made.inputs = key, self.index, []
        for name, index in inputs.items():
            made.inputs.append(schema.TensorMapT())
            made.inputs[-1].name, made.inputs[-1].tensorIndex = name, index
        self.model.signatureDefs = [*(self.model.signatureDefs or ()), made]
        return self

    def tobytes(self):
        """The whole file."""
        return packed(self.model)


def packed(model):
    """The file for a `schema.ModelT`."""
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _set(table, fields):
    for name, value in fields.items():
        first, *rest = name.split("_")
        attribute = first + "".join(map(str.capitalize, rest))
        assert hasattr(table, attribute), f"{type(table).__name__} has no {name}"
        setattr(table, attribute, value)


def run_litert(data, inputs, kernels="BUILTIN_REF"):
    """A file's outputs, by LiteRT's reference kernels or by another `OpResolverType`."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        model_content=data, experimental_op_resolver_type=OpResolverType[kernels]
    )
    indexes = [details["index"] for details in interpreter.get_input_details()]
    for index, array in zip(indexes, inputs, strict=True):
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    for index, array in zip(indexes, inputs, strict=True):
        interpreter.set_tensor(index, array)
    interpreter.invoke()
    return [interpreter.get_tensor(found["index"]) for found in interpreter.get_output_details()]
