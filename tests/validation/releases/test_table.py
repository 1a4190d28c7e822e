"""Each fault, on both sides of its condition."""

import numpy as np
import pytest

from nntypes import HalVersion, OperationType
from nntypes.ir.constants import omitted
from nntypes.ir.core import Node
from nntypes.ir.tape import Tape
from nntypes.validation.releases import RELEASE_FAULTS, faults_since, release_faults
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.shorthand import F32
from tests.support.lowering_checks import f16, f32, i32, u8
from tests.support.operations import tensor


def node(name, *args, **named):
    tape = Tape()
    tape.multi(name, *args, **named)
    return tape.nodes[0]


def convolution(name, output_scale):
    x, weights = u8(1, 2, 2, 1, scale=0.5), u8(1, 1, 1, 1, scale=0.5)
    return node(name, x, weights, [0], out=[u8(scale=output_scale)])


def depthwise(kind, channels):
    bias = np.zeros(channels, np.int32 if kind is u8 else np.float32)
    return node("DEPTHWISE_CONV_2D", kind(1, 1, 1, channels), kind(1, 1, 1, channels), bias)


def dense(shape, depth):
    return node("FULLY_CONNECTED", f32(*shape), f32(5, depth), f32(5))


def pool(name, x, height=1, width=1, **named):
    return node(name, x, filter_height=height, filter_width=width, **named)


def svdf(rank=1, activation="none"):
    return node("SVDF", f32(1, 3), f32(4, 3), f32(4, 2), None, f32(1, 8), rank, activation)


def two_way(name, *present):
    """A bidirectional operation whose optional inputs are omitted, but for some."""
    signature = SIGNATURES[OperationType[name]]
    inputs = [
        omitted(F32)
        if arg.optional and arg.name not in present
        else tensor(str(signature.bindings[0][arg.types]), (2,))
        for arg in signature.input_forms[0].args
    ]
    return Node(OperationType[name], inputs, [tensor("TENSOR_FLOAT32")] * 2)


def cast(shape, input_shape=(2,)):
    return Node(
        OperationType.CAST, [tensor("TENSOR_FLOAT32", input_shape)], [tensor("TENSOR_INT32", shape)]
    )


CASES = [
    (convolution("CONV_2D", 0.25), {"convolution-scale": "8.1 9"}),
    (convolution("DEPTHWISE_CONV_2D", 0.1), {"convolution-scale": "8.1 9"}),
    (convolution("CONV_2D", 0.2501), {}),
    (depthwise(f32, 1024), {}),
    (depthwise(u8, 1025), {"depthwise-channels": "8.1"}),
    (depthwise(u8, 2048), {"depthwise-channels": "8.1"}),
    (depthwise(u8, 2049), {"depthwise-channels": "8.1 9 10"}),
    (depthwise(f32, 4832), {"depthwise-channels": "8.1 9"}),
    (depthwise(f32, 4833), {"depthwise-channels": "8.1 9 10"}),
    (dense([3, 3], 3), {"fully-connected-rows": "8.1"}),
    (dense([None, 3], 3), {"fully-connected-rows": "8.1"}),
    (dense([2, 3, 3], 3), {"fully-connected-rows": "8.1 9"}),
    (dense([2, 6], 4), {"fully-connected-rows": "8.1 9"}),
    (dense([2, 2, 3], 6), {}),
    (dense([5, 1], 1), {}),
    (dense([None, 1280], 1280), {}),
    (pool("AVERAGE_POOL_2D", u8(1, 258, 1, 1), 258), {"average-window": "8.1 9 10"}),
    (pool("AVERAGE_POOL_2D", u8(1, 258, 1, 1), 257), {}),
    (pool("AVERAGE_POOL_2D", u8(1, 16, 16, 1), 20, 20, padding="same"), {}),
    (pool("AVERAGE_POOL_2D", u8(1, 1, 17, 17), 17, 17, nchw=True), {"average-window": "8.1 9 10"}),
    (pool("AVERAGE_POOL_2D", f32(1, 258, 1, 2049), 258), {}),
    (pool("MAX_POOL_2D", u8(1, 1, 1, 2049)), {"pooling-channels": "8.1 9"}),
    (pool("AVERAGE_POOL_2D", u8(1, 1, 1, 2049)), {"pooling-channels": "8.1 9"}),
    (pool("MAX_POOL_2D", u8(1, 1, 1, 2048)), {}),
    (pool("L2_POOL_2D", f32(1, 1, 1, 1), activation="relu6"), {"l2-pool-activation": "8.1 9"}),
    (pool("L2_POOL_2D", f32(1, 1, 1, 1), activation="relu"), {}),
    (node("PAD", f32(2, 2, 2), [[0, 1]] * 3), {"pad-rank": "9"}),
    (node("PAD", f32(2, 2, 2, 2), [[0, 1]] * 4), {}),
    (node("MEAN", u8(2, 1), [0]), {"quantized-mean": "9"}),
    (node("MEAN", u8(2, 1), i32(1)), {"quantized-mean": "9"}),
    (node("MEAN", u8(2, 1), [-1]), {}),
    (node("SQUEEZE", f32(1, 2)), {"omitted-argument": "9"}),
    (node("TRANSPOSE", f32(1, 2)), {"omitted-argument": "9"}),
    (node("TRANSPOSE", f32(1, 2), [1, 0]), {}),
    (node("MEAN", f32(2, 2), [0, -1, 1]), {"no-axis-left": "9"}),
    (node("MEAN", f32(2, 2), [0, 1], 1), {}),
    (node("SQUEEZE", f32(1, 1), [0, 1]), {"no-axis-left": "9"}),
    (node("SQUEEZE", f32(1, 1), [0]), {}),
    (node("STRIDED_SLICE", f32(2), [0], [1], [1], 0, 0, 1), {"no-axis-left": "9"}),
    (node("STRIDED_SLICE", f32(2), [0], [1], [1]), {}),
    (node("LSH_PROJECTION", f32(2, 2), i32(3), None, 3), {"sparse-projection": "8.1 9"}),
    (node("LSH_PROJECTION", f32(2, 2), i32(3), None, 1), {}),
    (node("INSTANCE_NORMALIZATION", f16(1, 2, 1, 3), epsilon=0.1), {"instance-variance": "10"}),
    (node("INSTANCE_NORMALIZATION", f32(2, 1, 1, 3), epsilon=0.1), {}),
    (cast(None), {"cast-rank": "10"}),
    (cast((None,)), {}),
    (cast(None, None), {}),
    (two_way("BIDIRECTIONAL_SEQUENCE_RNN", "aux_input"), {"parallel-linking": "10"}),
    (two_way("BIDIRECTIONAL_SEQUENCE_LSTM", "aux_input"), {"parallel-linking": "10"}),
    (two_way("BIDIRECTIONAL_SEQUENCE_RNN", "aux_input", "fw_aux_weights", "bw_aux_weights"), {}),
    (two_way("BIDIRECTIONAL_SEQUENCE_LSTM"), {}),
    (svdf(), {"svdf-state": "8.1"}),
    (svdf(rank=2), {"svdf-rank": "8.1", "svdf-state": "8.1"}),
    (svdf(activation="relu1"), {"svdf-state": "8.1", "cell-relu1": "8.1"}),
]


@pytest.mark.parametrize(("call", "expected"), CASES, ids=repr)
def test_an_operation_meets_these_faults_on_these_releases(call, expected):
    found = faults_since(call, HalVersion.V1_0, call.outputs)
    named = {f.name: " ".join(r.android for r in releases) for f, releases in found.items()}
    assert named == expected
    assert not faults_since(call, HalVersion.V1_3, call.outputs)


def test_every_fault_has_a_case_and_a_name_of_its_own():
    names = sorted(fault.name for fault in RELEASE_FAULTS)
    assert names == sorted({name for _, expected in CASES for name in expected})


def test_an_operation_that_no_release_runs_meets_no_fault():
    stray_axis = node("MEAN", u8(2, 2, 2), [2])
    stray_axis.inputs[0].shape = (2, 2)
    assert release_faults(stray_axis, HalVersion.V1_1) == []
    assert release_faults(Node(OperationType.PAD, [f32(2)], [f32(2)]), HalVersion.V1_1) == []
