"""Appending nodes to a subgraph whose tensors differ from the nodes' values."""

import numpy as np
import pytest

from nntypes.formats.tflite.exporter.appending import Appender
from nntypes.formats.tflite.exporter.builder import Unsupported
from nntypes.formats.tflite.format.records import Quantization, Subgraph, Tensor, TfliteFile
from nntypes.formats.tflite.format.writer import write_file
from nntypes.ir.tape import Tape
from tests.support.exporting import litert_results
from tests.support.one_operation import floats, ints
from tests.support.operations import tensor

UINT8 = tensor("TENSOR_QUANT8_ASYMM", (2,), 0.5, 128)
HALVES = Quantization((0.5,), (0,))

# The file's input, the operation and its arguments, the file's output, the operators, and a run.
# fmt: off
CASES = [
    (("float32", (2,)), ("NEG", floats(2)), ("float32", (2,)), "NEG", [1, 2], [-1, -2]),
    (("float32", ()), ("NEG", floats(1)), ("float32", ()), "RESHAPE NEG RESHAPE", 3, -3),
    (("float32", ()), ("ADD", floats(1), [2.0]), ("float32", ()), "ADD", 3, 5),
    (("float32", ()), ("ADD", floats(1), [2.0, 4.0]), ("float32", (2,)), "ADD", 3, [5, 7]),
    (("int64", (2,)), ("NEG", ints(2)), ("int64", (2,)), "CAST NEG CAST", [1, 2], [-1, -2]),
    (("float32", (3,)), ("ARGMAX", floats(3), 0), ("int64", ()), "RESHAPE ARG_MAX RESHAPE CAST", [1, 5, 2], 1),
    (("float32", (2,)), ("REDUCE_SUM", floats(2), [0]), ("float32", ()), "SUM RESHAPE", [1, 5], 6),
    (("float32", (1, 1, 1, 1, 2)), ("RESHAPE", floats(1, 2), [2, 1]), ("float32", (2, 1, 1, 1, 1)), "RESHAPE", [1, 2], [1, 2]),
    (("int8", (2,), None, HALVES), ("RELU", UINT8), ("int8", (2,), None, HALVES), "QUANTIZE RELU QUANTIZE", [-4, 9], [0, 9]),
    (("uint8", (2,)), ("RELU", UINT8), ("uint8", (2,)), "RESHAPE RELU RESHAPE", [4, 200], [128, 200]),
]
# fmt: on


@pytest.mark.parametrize(("first", "call", "last", "names", "given", "wanted"), CASES)
def test_a_bound_tensor_is_converted_where_it_differs(first, call, last, names, given, wanted):
    tape, tensors = Tape(), [Tensor("in", *first), Tensor("out", *last)]
    result = tape.op(*call)
    operators = Appender(tensors, {call[1]: 0, result: 1}).append(tape.nodes)
    assert [operator.name for operator in operators] == names.split()
    assert len({tensor.name for tensor in tensors}) == len(tensors)
    data = write_file(TfliteFile([Subgraph(tensors, (0,), (1,), operators)]))
    for (actual,) in litert_results(data, [np.array(given, first[0]).reshape(first[1])]):
        np.testing.assert_array_equal(
            actual, np.array(wanted, last[0]).reshape(last[1]), strict=True
        )


def test_constants_share_the_buffers_of_the_file():
    stored = np.arange(50, dtype=np.float32)
    tensors = [
        Tensor("x", "float32", (50,)),
        Tensor("w", "float32", (5, 10), memoryview(stored.tobytes())),
    ]
    tape, x = Tape(), floats(50)
    tape.op("MUL", tape.op("ADD", x, stored), stored + 1)
    add, mul = Appender(tensors, {x: 0}).append(tape.nodes)
    assert tensors[add.inputs[1]].data is tensors[1].data
    assert bytes(tensors[mul.inputs[1]].data) == (stored + 1).tobytes()


def test_nothing_is_appended_if_one_node_cannot_be():
    tape, x, tensors = Tape(), floats(2, 3), [Tensor("x", "float32", (2, 3))]
    tape.op("SOFTMAX", tape.op("NEG", x), axis=0)
    with pytest.raises(Unsupported, match="another axis"):
        Appender(tensors, {x: 0}).append(tape.nodes)
    assert len(tensors) == 1


@pytest.mark.parametrize("stored", [(), (1, 1)])
def test_a_stale_or_missing_shape_is_left_to_litert(stored):
    tape, x = Tape(), floats(2, 3)
    tensors = [Tensor("x", "float32", stored), Tensor("y", "float32", stored)]
    (operator,) = Appender(tensors, {x: 0, tape.op("ADD", x, [1.0]): 1}).append(tape.nodes)
    assert (operator.inputs[0], operator.outputs) == (0, (1,))


def test_names_do_not_grow_along_a_chain_of_new_tensors():
    appender = Appender([Tensor("x", "float32", (2,))])
    for index in range(3):
        appender.new_tensor(appender.tensors[index])
    assert [each.name for each in appender.tensors] == ["x", "x_1", "x_2", "x_3"]
