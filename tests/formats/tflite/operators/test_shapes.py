"""Each operator's shapes, and when its results are dynamic or folded, as LiteRT has them."""

import numpy as np
import pytest

from nntypes.formats.tflite.format.schema import OPERATORS
from nntypes.formats.tflite.operators import ENTRIES
from nntypes.formats.tflite.operators.terms.preparing import Dynamic, DynamicCause
from nntypes.formats.tflite.prepare import prepare_graph
from tests.formats.tflite.operators.uses import USES, n, sketched
from tests.support.tflite_preparing import allocated, judged
from tests.support.tflite_records import Sketch

each_use = pytest.mark.parametrize("use", USES, ids=lambda use: use[0])


def array(constant):
    return np.int32(constant) if isinstance(constant, list) else constant


def test_every_rule_has_a_use():
    # The delegate's cases have the first two, and test_prepare.py the tables.
    elsewhere = {"DENSIFY", "QUANTIZE", "HASHTABLE", "HASHTABLE_FIND", "HASHTABLE_SIZE"}
    builtin = {name: entry for name, entry in ENTRIES.items() if not name.startswith("CUSTOM:")}
    assert {name for name in builtin if builtin[name].shape} == {
        name for name, _, _ in USES
    } | elsewhere
    assert set(builtin) == set(OPERATORS)
    assert {name for name in builtin if builtin[name].values} == {name for name, _, _ in ARITHMETIC}


@each_use
def test_shapes(use):
    judged(sketched(*use).file())


@each_use
@pytest.mark.parametrize("source", ["input", "folded"])
def test_an_argument_that_is_not_in_the_file(use, source):
    def replaced(sketch, position, constant):
        if position != chosen:
            return constant
        constant = array(constant)
        if source == "input":
            return sketch.input(constant.shape, constant.dtype.name)
        return sketch.op("RESHAPE", constant, np.int32(constant.shape))

    for chosen, given in enumerate(use[1]):
        # LiteRT crashes on a slice whose lengths it lacks, and refuses to join such scalars.
        crashes = use[2].get("offset") and chosen == 2
        if source == "input" and (crashes or use[0] == "CONCATENATION"):
            continue
        if isinstance(given, list | np.ndarray):
            prepared = judged(sketched(*use, replaced).file())
            for dynamic in prepared.dynamic.values():
                assert dynamic.argument == prepared.graph.operators[-1].inputs[chosen]


A, B = [[7, -7, 3], [2, 0, 5]], [2, -3, 4]
FLOATS = np.float32([1.5, -2.5])
ARITHMETIC = [
    *[(name, [A, B], {}) for name in ("ADD", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "MUL", "SUB")],
    *[(name, [A, [-1]], {}) for name in ("REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM", "EXPAND_DIMS")],
    *[(name, [FLOATS], {}) for name in ("CEIL", "FLOOR", "NEG")],
    *[(name, [np.float32([3, 1]), np.float32(0.1).reshape(1)], {}) for name in ("DIV", "FLOOR_DIV", "MUL")],
    ("REDUCE_PROD", [[[1]] * 9, [1]], {}),
    ("BROADCAST_ARGS", [[3], [2, 1]], {}),
    ("BROADCAST_TO", [B, [2, 3]], {}),
    ("CAST", [FLOATS], {"results": ["int64"]}),
    ("CONCATENATION", [A, [[1], [2]]], {"axis": 1}),
    ("CONCATENATION", [n(1), n(2)], {}),
    ("FILL", [[2], n(4)], {}),
    ("GATHER", [A, [[2, 0]]], {"axis": 1}),
    ("PACK", [B, [1, 2, 3]], {"axis": 1, "values_count": 2}),
    ("RANGE", [n(9), n(2), n(-3)], {}),
    ("RANK", [A], {}),
    ("RESHAPE", [A, [-1]], {}),
    ("SHAPE", [A], {"out_type": "int32"}),
    ("SLICE", [A, [0, 1], [2, -1]], {}),
    ("SPLIT", [n(1), A], {"num_splits": 3, "results": ["int32"] * 3}),
    ("SPLIT_V", [A, [1, -1], n(-1)], {"num_splits": 2, "results": ["int32"] * 2}),
    ("SQUEEZE", [[B]], {}),
    ("STRIDED_SLICE", [A, [-1, 0], [0, 0], [1, -2]], {"shrink_axis_mask": 1, "begin_mask": 2, "end_mask": 2}),
    ("TILE", [A, [2, 2]], {}),
    ("TRANSPOSE", [A, [1, 0]], {}),
    ("UNPACK", [A], {"axis": 1, "num": 3, "results": ["int32"] * 3}),
]  # fmt: skip


@pytest.mark.parametrize("use", ARITHMETIC, ids=lambda use: use[0])
def test_values_and_folding(use):
    sketch = sketched(*use)
    results = sketch.operators[0].outputs
    integers = [sketch.op("CAST", index, results=["int32"]) for index in results]
    assert set(integers) <= set(judged(sketch.file(), invoke=True).values)

    # A RESHAPE folds what is folded, and WHERE is dynamic on anything else.
    flat = sketch.op("RESHAPE", results[0], [-1])
    sketch.op("WHERE", flat, results=["int64"])
    assert (results[0] in prepare_graph(sketch.file()).tensors.folded) == allocated(sketch.file())[
        1
    ]


@pytest.mark.parametrize(
    ("name", "inputs", "options"),
    [("ADD", [[2**31 - 1], [1]], {}), ("DIV", [[1], [0]], {}), ("GATHER", [B, [3]], {}), ("ADD", [B, B], {"fused_activation_function": "RELU"})],
)  # fmt: skip
def test_a_doubtful_value_is_not_given(name, inputs, options):
    prepared = prepare_graph(sketched(name, inputs, options).file())
    assert (prepared.values, prepared.error) == ({}, None)


@pytest.mark.parametrize(
    ("name", "arguments", "results"),
    [("SLICE", [[0, 0], [-1, 1]], ["float32"]), ("TOPK_V2", [n(1)], ["float32", "int32"])],
)
def test_an_open_size_makes_two_operators_dynamic(name, arguments, results):
    sketch = Sketch()
    x = sketch.input([2, 3], shape_signature=(-1, 3))
    result = sketch.op(name, x, *arguments, results=results)
    prepared = judged(sketch.file(), invoke=True)
    assert prepared.dynamic[result] == Dynamic(0, DynamicCause.DYNAMIC_SIZE, x)
    assert prepared.shapes[result] == (2, 1)


def test_a_slice_with_a_stored_shape_is_static_whatever_its_arguments():
    sketch = Sketch()
    sketch.op(
        "SLICE", sketch.input([4]), sketch.input([1], "int32"), [2], results=[sketch.tensor([2])]
    )
    assert not judged(sketch.file()).dynamic


def test_padding_a_scalar_is_dynamic():
    sketch = Sketch()
    result = sketch.op("PAD", sketch.input([]), np.zeros((0, 2), "int32"))
    assert judged(sketch.file()).dynamic[result].cause is DynamicCause.NO_RANK


def test_a_sparse_lookup_is_always_dynamic():
    sketch = Sketch()
    weights = sketch.input([1])
    result = sketch.op("EMBEDDING_LOOKUP_SPARSE", [0], [[0, 0]], [1, 1], weights, sketch.input([2, 2]), results=["float32"])  # fmt: skip
    prepared = judged(sketch.file())
    assert prepared.dynamic[result].cause is DynamicCause.DATA_DEPENDENT
    assert result in prepared.unsized
