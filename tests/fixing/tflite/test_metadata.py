import struct

import pytest

import nntypes
from nntypes.fixing.tflite.metadata import moved_edges, with_metadata_of
from nntypes.formats.tflite.format import metadata
from nntypes.formats.tflite.format.reader import read_file
from nntypes.formats.tflite.format.records import Metadata
from nntypes.formats.tflite.format.writer import write_file
from tests.support.delegate_bugs import float16_chain
from tests.support.tflite_graphs import GraphSketch, chain
from tests.support.tflite_records import interpreter


def planned(file, offsets):
    words = struct.pack(f"<{3 + len(offsets)}i", 1, 0, len(offsets), *offsets)
    return file._replace(metadata=[Metadata(metadata.MEMORY_PLAN, words)])


def offsets_by_name(data):
    file = read_file(data)
    (offsets,) = metadata.memory_plan(file)
    pairs = zip(file.subgraphs[0].tensors, offsets, strict=True)
    return {tensor.name: offset for tensor, offset in pairs if offset != -1}


def test_a_memory_plan_follows_the_tensors():
    s = GraphSketch()
    s.tensor()
    file = s.file(s.op("RELU", s.op("RELU_0_TO_1", s.op("RELU", s.input()))))
    fixed = nntypes.fix(write_file(planned(file, [96, 0, 32, 64, 0])), "android-11")
    assert fixed.after.whole
    assert offsets_by_name(fixed.data) == {"t1": 0, "t2": 32, "t3": 64, "t4": 0}


def test_a_memory_plan_covers_the_unused_tensors():
    file = read_file(float16_chain(32))
    count = len(file.subgraphs[0].tensors)
    fixed = nntypes.fix(write_file(planned(file, [64, *[-1] * (count - 1)])), "android-11")
    assert fixed.rewrites and offsets_by_name(fixed.data) == {"t0": 64}


def test_an_offset_is_given_up_where_a_tensor_lives_longer_or_grows():
    old = planned(chain("RELU", "RELU", "RELU"), [0, 32, 0, 32])
    graph = old.subgraphs[0]

    def plan_after(**changes):
        new = old._replace(subgraphs=[graph._replace(**changes)])
        return metadata.memory_plan(with_metadata_of(old, new, {0: [0, 1, 2]}))

    late_reader = graph.operators[2]._replace(name="ADD", inputs=(2, 0))
    assert plan_after(operators=[*graph.operators[:2], late_reader]) == [(0, 32, -1, 32)]
    larger = graph.tensors[3]._replace(shape=(2, 2, 2, 2))
    assert plan_after(tensors=[*graph.tensors[:3], larger]) == [(0, 32, 0, -1)]


@pytest.mark.parametrize(
    ("edges", "origins", "moved"),
    [
        ([(0, 2)], [0, 0, 1, 2, 2], [(0, 3), (0, 4), (1, 3), (1, 4)]),
        ([(1, 2), (0, 1), (2, 3)], [0, 3], [(0, 1)]),
        ([(0, 1), (-1, 0), (0, 9)], [0], []),
    ],
)
def test_control_edges_follow_the_operators(edges, origins, moved):
    assert moved_edges(edges, origins) == moved


def test_control_dependencies_are_rewritten():
    file = chain("GELU", *["RELU"] * 70, "TANH")
    stated = bytes([1, 1, 1, 2, 142, 1])
    file = file._replace(metadata=[Metadata(metadata.CONTROL_DEPENDENCIES, stated)])
    assert metadata.control_edges(file) == [[(1, 71)]]
    fixed = nntypes.fix(write_file(file), "android-11", lossy=True)
    edge = fixed.origins.index(1), fixed.origins.index(71)
    assert edge[0] > 1 and metadata.control_edges(read_file(fixed.data)) == [[edge]]
    interpreter(fixed.data).allocate_tensors()
