"""Running one operator on LiteRT's reference kernels, which Android's are drawn from."""

import flatbuffers
import pytest

from nntypes.builder.arrays import constant_array, dtype_of


def run_on_litert(name, inputs, output, options=None, **fields):
    """The result for some constants. `options` names the operator's table, which gets `fields`."""
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
    runtime = pytest.importorskip("ai_edge_litert.interpreter")

    def made(table, **values):
        instance = getattr(schema, f"{table}T")()
        vars(instance).update(values)
        return instance

    def described(value):
        tensor = made("Tensor", shape=list(value.shape))
        tensor.type = getattr(schema.TensorType, dtype_of(value.type).name.upper())
        if value.scale:
            tensor.quantization = made(
                "QuantizationParameters", scale=[value.scale], zeroPoint=[value.zero_point]
            )
        return tensor

    ends = {"inputs": list(range(len(inputs))), "outputs": [len(inputs)]}
    operator = made("Operator", **ends)
    if options:
        operator.builtinOptions = made(options, **fields)
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
    code = getattr(schema.BuiltinOperator, name)
    tensors = list(map(described, [*inputs, output]))
    model = made(
        "Model",
        version=3,
        buffers=[made("Buffer")],
        operatorCodes=[made("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code)],
        subgraphs=[made("SubGraph", tensors=tensors, operators=[operator], **ends)],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    interpreter = runtime.Interpreter(
        model_content=bytes(builder.Output()),
        experimental_op_resolver_type=runtime.OpResolverType.BUILTIN_REF,
    )
    interpreter.allocate_tensors()
    for index, value in enumerate(inputs):
        interpreter.set_tensor(index, constant_array(value))
    interpreter.invoke()
    return interpreter.get_tensor(len(inputs))
