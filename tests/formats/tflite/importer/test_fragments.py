"""Some operators of a graph, imported on their own."""

import numpy as np
import pytest

import nntypes
from nntypes.formats.refusal import Refusal
from nntypes.formats.tflite.format.reader import read_file
from nntypes.formats.tflite.importer.fragments import Fragments
from nntypes.formats.tflite.prepare import prepare_graph
from nntypes.ir.assembly import assemble
from nntypes.ir.budget import Budget
from nntypes.ir.core import Program
from tests.support.tflite_writer import Net

X = np.arange(48, dtype=np.float32).reshape(2, 2, 2, 6)


def fragments(net, input_shapes=None):
    return Fragments(prepare_graph(read_file(net.tobytes()), 0, input_shapes), Budget(1 << 20))


def ran(fragment, *arrays):
    return nntypes.run(assemble(Program(fragment.block)), arrays)


def shuffle():
    net = Net()
    high = net.op("RESHAPE", [net.input([None, 2, 2, 6])], net.tensor(), new_shape=[-1, 2, 2, 2, 3])
    moved = net.op("TRANSPOSE", [high, net.constant([0, 1, 2, 4, 3])], net.tensor())
    return net.output(net.op("RESHAPE", [moved], net.tensor(), new_shape=[-1, 2, 2, 6]))


def test_a_channel_shuffle_is_three_operations_at_the_prepared_shapes():
    fragment = fragments(shuffle(), {0: X.shape}).fragment([0, 1, 2])
    assert (fragment.inputs, fragment.outputs) == ([0], [4])
    assert [node.type.name for node in fragment.block.nodes] == ["RESHAPE", "TRANSPOSE", "RESHAPE"]
    expected = X.reshape(2, 2, 2, 2, 3).swapaxes(3, 4).reshape(X.shape)
    np.testing.assert_array_equal(ran(fragment, X)[0], expected)


def test_ends_above_rank_4_are_merged_only_on_request():
    importer = fragments(shuffle(), {0: X.shape})
    with pytest.raises(Refusal, match="at most 4 dimensions"):
        importer.fragment([1])
    fragment = importer.fragment([1], merge_io=True)
    assert [tensor.shape for tensor in fragment.tensors.values()] == [
        (2, 2, 2, 2, 3),
        (2, 2, 2, 3, 2),
    ]
    (result,) = ran(fragment, X.reshape(fragment.block.inputs[0].shape))
    np.testing.assert_array_equal(result.ravel(), X.reshape(-1, 2, 3).swapaxes(1, 2).ravel())


def test_what_follows_from_constants_and_shapes_is_constant():
    net = Net()
    x, bias = net.input([2, 3]), net.constant([1.0, 2.0])
    weights = net.op("DEQUANTIZE", [net.constant(np.ones((2, 3), np.float16))], net.tensor([2, 3]))
    shape = net.op("SHAPE", [x], net.tensor([2], "int32"), out_type=2)
    same = net.op("RESHAPE", [x, shape], net.tensor([2, 3]))
    net.output(net.op("FULLY_CONNECTED", [same, weights, bias], net.tensor([2, 2])))
    fragment = fragments(net).fragment([2, 3])
    assert fragment.inputs == [x]
    assert sorted(fragment.derived.values()) == [weights, shape]
    assert ran(fragment, np.ones((2, 3), np.float32))[0].tolist() == [[4, 5], [4, 5]]


def test_differences_are_handed_on():
    net = Net()
    net.output(net.op("LESS", [net.input([2], "uint8", 2.0)] * 2, net.tensor([2], "bool")))
    (note,) = fragments(net).fragment([0]).differences.values()
    assert "a scale of 1 or more" in note.cause.summary


def test_an_operator_with_further_effects_is_refused():
    net = Net()
    x, twice = net.input([2]), net.tensor([2])
    net.op("ADD", [x, net.tensor([2], is_variable=True)], net.tensor([2]))
    for name in ("NEG", "ABS"):
        net.op(name, [x], twice)
    for step, words in ((0, "keeps state"), (1, "set twice")):
        with pytest.raises(Refusal, match=words):
            fragments(net.output(twice)).fragment([step])
