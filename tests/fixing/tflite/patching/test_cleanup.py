import numpy as np
import pytest

import nntypes
from nntypes.fixing.tflite.patching.cleanup import unsafe_overwrites, with_copies
from nntypes.fixing.tflite.patching.patches import PatchedSubgraph
from nntypes.formats.tflite.exporter.appending import Appender
from nntypes.formats.tflite.format.reader import read_file
from nntypes.formats.tflite.format.records import TfliteFile
from nntypes.formats.tflite.format.writer import write_file
from tests.support.tflite_graphs import GraphSketch
from tests.support.tflite_writer import run_litert

X = np.arange(1, 9, dtype=np.float32).reshape(1, 2, 2, 2)


def residual(first):
    """x + 3x, where x is the result of `first`, and is reshaped before it is tripled."""
    s = GraphSketch()
    shape = s.constant(X.shape, "int32")
    others = {"RESHAPE": [shape], "ADD": [s.constant([0])], "RELU": []}[first]
    x = s.op(first, s.op("RELU", s.input()), *others)
    tripled = s.op("MUL", s.op("RESHAPE", x, shape), s.constant([3]))
    return s.graph(s.op("ADD", x, tripled))


def is_right(graph):
    data = write_file(TfliteFile([graph]))
    return np.array_equal(run_litert(data, [X], "BUILTIN_WITHOUT_DEFAULT_DELEGATES")[0], 4 * X)


@pytest.mark.parametrize("first", ["RESHAPE", "ADD"])
def test_a_copy_keeps_litert_from_overwriting_what_is_still_needed(first):
    graph = residual(first)
    assert [step for step, _ in unsafe_overwrites(graph)] == [3]
    patched = PatchedSubgraph(graph, range(5))
    safe = with_copies(patched, residual("RELU"), Appender(graph.tensors))
    assert safe.origins == [0, 1, 2, 3, 3, 4] and is_right(safe.graph)
    assert not list(unsafe_overwrites(safe.graph))


def test_a_graph_that_is_in_no_danger_is_left_alone():
    graph = residual("RELU")
    assert is_right(graph) and not list(unsafe_overwrites(graph))


def test_fix_adds_the_copy_where_its_own_patch_would_be_overwritten():
    s = GraphSketch()
    shape = s.constant(X.shape, "int32")
    x = s.op("BROADCAST_TO", s.op("RELU", s.input()), shape, version=2)
    tripled = s.op("MUL", s.op("RESHAPE", x, shape), s.constant([3]))
    fixed = nntypes.fix(write_file(s.file(s.op("ADD", x, tripled))), "android-10")
    assert fixed.after.whole and "CONCATENATION" in fixed.after.operator_names
    assert is_right(read_file(fixed.data).subgraphs[0])
