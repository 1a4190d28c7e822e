import numpy as np
import pytest

import nntypes
from nntypes import BuildError, ModelBuilder, OperandType


def finished(builder, *outputs):
    builder.output(*outputs)
    return builder.finish()


def test_a_convolution_is_one_line_and_needs_only_what_it_uses():
    builder = ModelBuilder()
    x = builder.input([None, 4, 4, 1])
    y = builder.op(
        "CONV_2D", x, np.ones((2, 3, 3, 1)), [0, -10], padding="same", activation="relu6"
    )
    assert builder.shape(y) == (None, 4, 4, 2)
    model = finished(builder, y)
    assert nntypes.required_version(model) == "1.0"
    (result,) = nntypes.run(model, [np.ones((1, 4, 4, 1), np.float32)])
    assert (result[0, 0, 0].tolist(), result[0, 1, 1].tolist()) == ([4, 0], [6, 0])


@pytest.mark.parametrize(
    ("named", "count"),
    [({}, 7), ({"nchw": False}, 7), ({"nchw": True}, 8), ({"dilation_height": 2}, 10), ({"pad_top": 0}, 10)],
)  # fmt: skip
def test_the_shortest_form_that_takes_the_arguments(named, count):
    builder = ModelBuilder()
    y = builder.op("CONV_2D", builder.input([1, 2, 2, 2]), np.ones((1, 1, 1, 2)), [0], **named)
    assert len(finished(builder, y).main.operations[0].inputs) == count


def test_numbers_and_arrays_take_the_type_of_the_tensors():
    builder = ModelBuilder()
    x = builder.input([2], "TENSOR_FLOAT16")
    model = finished(builder, builder.op("SOFTMAX", builder.op("MUL", x, 0), beta=2))
    types = {operand.type.name for operand in model.main.operands}
    assert types == {"TENSOR_FLOAT16", "FLOAT16", "INT32"}
    assert nntypes.run(model, [np.float16([1, 5])])[0].tolist() == [0.5, 0.5]


def test_quantization_is_given_inherited_or_fixed():
    builder = ModelBuilder()
    x = builder.op("QUANTIZE", builder.input([1, 2]), type="TENSOR_QUANT8_ASYMM_SIGNED", scale=0.5)
    weights = builder.constant(np.int8([[2, 2]]), scale=0.25)
    dense = builder.op("FULLY_CONNECTED", x, weights, [8], scale=0.125, zero_point=3)
    model = finished(builder, builder.op("RELU", dense), builder.op("LOGISTIC", dense))
    operands = model.main.operands
    ends = [operands[index] for index in model.main.output_indexes]
    assert [(end.scale, end.zero_point) for end in ends] == [(0.125, 3), (1 / 256, -128)]
    assert [o.scale for o in operands if o.type == OperandType.TENSOR_INT32] == [0.125]
    assert nntypes.run(model, [np.float32([[1, 2]])])[0].tolist() == [[(1.5 + 1) * 8 + 3]]


def test_runs_of_inputs_and_outputs():
    builder = ModelBuilder()
    halves = builder.multi_op("SPLIT", builder.input([4]), axis=0, splits=2)
    joined = builder.op("CONCATENATION", [halves[1], np.float32([9]), halves[0]], axis=0)
    model = finished(builder, *builder.multi_op("TOPK_V2", joined, k=2))
    values, places = nntypes.run(model, [np.float32([1, 7, 3, 4])])
    assert (values.tolist(), places.tolist()) == ([9, 7], [2, 4])


def test_names_reach_messages():
    builder = ModelBuilder()
    model = finished(builder, builder.op("NEG", builder.input([1], name="signal")))
    with pytest.raises(nntypes.InputError, match=r'input 0 \("signal"\)'):
        nntypes.run(nntypes.convert(model, "1.2"), [np.float32([1, 2])])


@pytest.mark.parametrize(
    ("operation", "args", "named", "words"),
    [
        ("CONV2D", (), {}, 'did you mean "CONV_2D"'),
        ("SOFTMAX", (), {"axes": 1}, 'did you mean "axis"'),
        ("CONV_2D", (), {}, "needs filter and bias"),
        ("MAX_POOL_2D", (), {"padding": "same", "pad_top": 1}, "fit no form"),
        ("ADD", (1,), {"activation": "gelu"}, "not a known Activation"),
        ("ADD", (1,), {"activation": 9}, "it must be 0"),
        ("ADD", (1, 0, 0), {}, "fit no form"),
        ("TRANSPOSE", ([0, 0.5],), {}, "can't hold"),
        ("QUANTIZE", (), {}, "needs a scale"),
        ("RELU", (), {"scale": 2}, "must be 0"),
        ("RELU", (), {"type": "TENSOR_INT32"}, "must be TENSOR_FLOAT32"),
        ("RELU", (), {"scale": float("inf")}, "finite"),
        ("RELU", (), {"scale": [0.1, 5]}, "expected a number"),
        ("RELU", (), {"zero_point": 3.7}, "expected a zero point"),
        ("ADD", (ModelBuilder().input([1]),), {}, "another builder"),
        ("TOPK_V2", (1,), {}, "multi_op"),
        ("IF", (), {}, "add_operation"),
    ],
)
def test_a_misuse_says_what_to_do(operation, args, named, words):
    builder = ModelBuilder()
    x = builder.input([1, 2, 2, 1])
    with pytest.raises(BuildError, match=words):
        builder.op(operation, x, *args, **named)
    assert builder.op("RELU", x) == 1


def test_numpys_integers_become_pythons():
    builder = ModelBuilder()
    weights = builder.constant(np.uint8([[100]]), scale=np.float32(1), zero_point=np.uint8(200))
    x = builder.input([1, 1], "TENSOR_QUANT8_ASYMM", 1.0)
    model = finished(
        builder, builder.op("FULLY_CONNECTED", x, weights, [0], zero_point=np.uint8(250))
    )
    assert nntypes.loads(nntypes.dumps(model)) == model
    assert nntypes.run(model, [np.uint8([[2]])])[0].tolist() == [[50]]
