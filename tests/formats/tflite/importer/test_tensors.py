"""The ways in which a file can store a tensor."""

import tracemalloc

import numpy as np
import pytest

import nntypes
from nntypes.formats.tflite.importer import read_tflite
from nntypes.ir.assembly import assemble
from nntypes.rules import IMPORT_LIMIT
from tests.formats.tflite.importer.cases import assert_same_as_litert, imported
from tests.support.tflite_writer import Net, schema

X = np.arange(4, dtype=np.float32)


def adding(net, weights):
    return net.output(net.op("ADD", [net.input([4]), weights], net.tensor([4])))


def level(size=None, segments=(), indices=()):
    made = schema.DimensionMetadataT()
    made.format, made.denseSize = int(size is None), size or 0
    if size is None:
        made.arraySegments, made.arrayIndices = schema.Int32VectorT(), schema.Uint8VectorT()
        made.arraySegmentsType, made.arrayIndicesType = 1, 3
        made.arraySegments.values, made.arrayIndices.values = list(segments), list(indices)
    return made


def sparse(stored, levels, block_map=None):
    net, layout = Net(), schema.SparsityParametersT()
    layout.traversalOrder, layout.blockMap = list(range(len(levels))), block_map
    layout.dimMetadata = levels
    weights = net.constant(
        np.arange(1, stored + 1, dtype=np.float32), shape=[4, 4], sparsity=layout
    )
    return adding(net, net.op("DENSIFY", [weights], net.tensor([4, 4]))).tobytes()


@pytest.mark.parametrize(
    "layout",
    [
        (3, [level(4), level(None, [0, 2, 2, 2, 3], [0, 3, 1])]),
        (12, [level(2), level(None, [0, 1, 3], [1, 0, 1]), level(2), level(2)], [0, 1]),
        (4, [level(4), level(None, [0, 0, 1, 1, 2], [1, 0]), level(2)], [1]),
    ],
)
def test_sparse_weights_become_dense_constants(layout):
    data = sparse(*layout)
    assert_same_as_litert(data, [X])
    densify = read_tflite(data).operators[0]
    assert not densify.nodes


@pytest.mark.parametrize(
    "layout",
    [
        (3, [level(4), level(None, [0, 2, 2, 2, 3], [0, 4, 1])]),
        (2, [level(4), level(None, [0, 2, 2, 2, 3], [0, 3, 1])]),
        (3, [level(4), level(None, [0, 2, 1, 2, 3], [0, 3, 1])]),
        (3, [level(2**30), level(4)]),
        (16, [level(4), level(1), level(3)], [1]),
    ],
)
def test_a_sparse_layout_that_does_not_fit_is_corrupt(layout):
    with pytest.raises(nntypes.FormatError, match="sparse layout"):
        read_tflite(sparse(*layout))


def test_int4_weights_are_widened():
    net = Net()
    packed = np.array([0x7F, 0x92, 0x30, 0xEA], np.uint8)
    weights = net.constant(packed, 0.1, shape=[2, 4], dtype="int4")
    inputs = [net.input([1, 4], "int8", 0.1), weights, -1]
    net.output(net.op("FULLY_CONNECTED", inputs, net.tensor([1, 2], "int8", 0.05)))
    assert_same_as_litert(net.tobytes(), [np.array([[9, -20, 31, 5]], np.int8)], steps=1)


def test_weights_may_follow_the_flatbuffer():
    net = Net()
    adding(net, net.constant(X))
    buffer = net.model.buffers[-1]
    buffer.data, buffer.offset, buffer.size = None, 4096, X.nbytes
    data = net.tobytes().ljust(4096, b"\0") + X.tobytes()
    assert nntypes.run(imported(data), [X])[0].tolist() == [0, 2, 4, 6]
    with pytest.raises(nntypes.FormatError, match="byte 4,112, but has 4,111"):
        read_tflite(data[:-1])


def test_a_buffer_that_is_too_short_is_corrupt():
    net = Net()
    with pytest.raises(nntypes.FormatError, match=r"float32 \[4\], but its buffer has 12 bytes"):
        read_tflite(adding(net, net.constant(X[:3], shape=[4])).tobytes())


@pytest.mark.parametrize(
    ("fields", "words"), [({}, "has no value"), ({"external_buffer": 1}, "in another file")]
)
def test_weights_that_are_not_in_the_file_are_refused(fields, words):
    net = Net()
    (operator,) = read_tflite(adding(net, net.tensor([4], **fields)).tobytes()).operators
    assert words in operator.refusal.cause.summary


def test_weights_are_not_copied():
    net = Net()
    data = adding(net, net.constant(X)).tobytes()
    weights = read_tflite(data).tensors[0].value.array()
    assert np.shares_memory(weights, np.frombuffer(data, np.uint8))


def test_a_buffer_read_in_very_many_ways_is_refused_before_it_fills_memory():
    net = Net()
    x, first = net.input([1]), net.constant(np.zeros(2**18, np.float32))
    for step in range(200):
        weights = net.tensor([2**18 - step], buffer=net.graph.tensors[first].buffer)
        net.output(net.op("ADD", [x, weights], net.tensor()))
    operators = read_tflite(net.tobytes()).operators
    assert operators[0].refusal is None
    assert operators[-1].refusal.rule == IMPORT_LIMIT.id
    with pytest.raises(nntypes.ConversionError, match="nntypes can't import") as caught:
        nntypes.loads(net.tobytes())
    assert {found.rule for found in caught.value.diagnostics} == {"import-limit"}


def dense_layers(dtype, layers):
    """Layers whose weights are tensors of their own that share one buffer of 256 x 256."""
    net = Net()
    scale = 0.01 if dtype == "int8" else None
    x, first = net.input([1, 256]), net.constant(np.ones((256, 256), dtype), scale)
    for _ in range(layers):
        weights = net.tensor([256, 256], dtype, scale, buffer=net.graph.tensors[first].buffer)
        if dtype == "float16":
            weights = net.op("DEQUANTIZE", [weights], net.tensor([256, 256]))
        x = net.op("FULLY_CONNECTED", [x, weights, -1], net.tensor([1, 256]))
    return net.output(x).tobytes()


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_weights_that_are_used_again_are_counted_and_stored_once(dtype):
    (pool,) = nntypes.loads(dense_layers(dtype, 200)).pools
    assert pool.size < 2 * 4 * 256 * 256


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_weights_are_not_widened_or_copied_to_be_validated(dtype):
    data = dense_layers(dtype, 1)
    nntypes.validate(nntypes.loads(data))
    tracemalloc.start()
    try:
        model = assemble(read_tflite(data).program, without_weights=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 256 * 256
    assert nntypes.validate(model, shapes=True).ok
