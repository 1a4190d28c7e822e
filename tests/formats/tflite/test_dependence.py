"""A size that is called static must be so at every input size, and those that are must be found."""

import random

import numpy as np
import pytest

from nntypes.formats.tflite.dependence import dependence_on
from nntypes.formats.tflite.format.records import Operator
from nntypes.formats.tflite.prepare import prepare_graph
from tests.formats.tflite.operators.uses import USES, sketched
from tests.support.delegate_cases import file_of, sample
from tests.support.tflite_records import Sketch

SIZES = 1, 2, 3, 5, 12, 401, 1200


def assert_sound(file, generator):
    prepared, graph = prepare_graph(file), file.subgraphs[0]
    every = [(p, a) for p, i in enumerate(graph.inputs) for a in range(len(prepared.shapes[i]))]
    if prepared.error:
        return
    for axes in every, [(position, axis) for position, axis in every if not axis]:
        found = dependence_on(prepared, axes)
        for one in axes:
            size = generator.choice(SIZES)
            for changed in [one], [other for other in axes if other[1] == one[1]]:
                shapes = {p: list(prepared.shapes[i]) for p, i in enumerate(graph.inputs)}
                changed = {(p, a) for p, a in changed if shapes[p][a] != size}
                for position, axis in changed:
                    shapes[position][axis] = size
                if (resized := prepare_graph(file, 0, shapes)).error:
                    continue
                assert changed <= found.free
                skipped = resized.unsized | prepared.unsized | found.unranked
                for index in set(range(len(graph.tensors))) - skipped:
                    pairs = zip(found.shapes[index], resized.shapes[index], strict=True)
                    assert all(proved in (None, actual) for proved, actual in pairs)
                    if changed.isdisjoint(found.shape_axes.get(index, ())):
                        assert resized.shapes[index] == prepared.shapes[index]
                    if index in prepared.values and index not in found.value_axes:
                        assert resized.values[index] == prepared.values[index]


def test_no_rule_calls_a_size_static_that_changes():
    generator = random.Random(0)
    for file in [sketched(*use).file() for use in USES] + [*map(file_of, sample()[::3])]:
        assert_sound(file, generator)


def last_shape(sketch, axes, *subgraphs):
    found = dependence_on(prepare_graph(sketch.file(*subgraphs)), axes)
    (result,) = sketch.operators[-1].outputs
    return None if result in found.unranked else found.shapes[result]


def size_of(s, x, axis):
    shape = s.op("SHAPE", x, results=["int32"], out_type="int32")
    return s.op("STRIDED_SLICE", shape, [axis], [axis + 1], [1])


def pooled(s, x):
    window = {"filter_height": 1000, "filter_width": 1, "stride_h": 1000, "stride_w": 1}
    return s.op("MAX_POOL_2D", x, padding="SAME", **window)


def filled(s, size):
    return s.op("FILL", size, np.array(0, "float32"), results=["float32"])


def flattened(s, x, first):
    return s.op("RESHAPE", x, s.op("CONCATENATION", first, [-1], axis=0))


def through_floats(s, x):
    half = s.op("MUL", s.op("CAST", size_of(s, x, 1), results=["float32"]), np.float32([0.001]))
    return filled(s, s.op("CAST", s.op("CEIL", half), results=["int32"]))


BATCH, HEIGHT = [(0, 0)], [(0, 1)]
# fmt: off
CASES = {
    "a long stride": (HEIGHT, pooled, (1, None, 4, 2)),
    "a slice that clamps": (HEIGHT, lambda s, x: s.op("STRIDED_SLICE", x, [0, 0], [1, 3], [1, 1]), (1, None, 4, 2)),
    "a slice that starts late": (HEIGHT, lambda s, x: s.op("STRIDED_SLICE", x, [0, 9000], [1, 9001], [1, 1]), (1, None, 4, 2)),
    "the first row": (HEIGHT, lambda s, x: s.op("STRIDED_SLICE", x, [0, 0], [1, 1], [1, 1]), (1, 1, 4, 2)),
    "the last row": (HEIGHT, lambda s, x: s.op("STRIDED_SLICE", x, [0, -1], [1, 0], [1, 1], end_mask=2), (1, 1, 4, 2)),
    "a clamped size": (HEIGHT, lambda s, x: filled(s, s.op("MAXIMUM", size_of(s, x, 1), [9000])), (None,)),
    "a size that cancels": (HEIGHT, lambda s, x: filled(s, s.op("SUB", s.op("ADD", size_of(s, x, 1), [3]), size_of(s, x, 1))), (3,)),
    "a size as a float": (HEIGHT, through_floats, (None,)),
    "a static size beside a dynamic one": (BATCH, lambda s, x: filled(s, size_of(s, x, 1)), (6,)),
    "broadcasting with 1": (BATCH, lambda s, x: s.op("ADD", x, np.ones((1, 1, 1, 2), "float32")), (None, 6, 4, 2)),
    "broadcasting with more": (BATCH, lambda s, x: s.op("ADD", x, np.ones((5, 1, 1, 2), "float32")), (5, 6, 4, 2)),
    "a batch of 1 or 5": (BATCH, lambda s, x: (s.op("ADD", x, np.ones((5, 1, 1, 2), "float32")), s.op("NEG", x)), (None, 6, 4, 2)),
    "a batch that only broadcasts as it is": (BATCH, lambda s, x: (s.op("ADD", s.op("CONCATENATION", x, x, axis=0), np.ones((2, 1, 1, 2), "float32")), s.op("NEG", x)), (1, 6, 4, 2)),
    "-1 for the batch": (BATCH, lambda s, x: s.op("RESHAPE", x, [-1, 48]), (None, 48)),
    "-1 beside the batch": (BATCH, lambda s, x: flattened(s, x, size_of(s, x, 0)), (None, 48)),
    "-1 beside a stride": (HEIGHT, lambda s, x: flattened(s, y := pooled(s, x), size_of(s, y, 1)), (None, 8)),
    "a batch that is built in": (BATCH, lambda s, x: (s.op("RESHAPE", x, [1, 48]), s.op("NEG", x)), (1, 6, 4, 2)),
    "a product that is built in": (BATCH + HEIGHT, lambda s, x: (s.op("RESHAPE", x, [1, 48]), s.op("NEG", x)), (None, None, 4, 2)),
    "a rank that changes": (BATCH, lambda s, x: s.op("NEG", s.op("SQUEEZE", x)), None),
}
# fmt: on


@pytest.mark.parametrize("name", CASES)
def test_what_is_proved(name):
    axes, build, shape = CASES[name]
    sketch = Sketch()
    build(sketch, sketch.input([1, 6, 4, 2]))
    assert last_shape(sketch, axes) == shape


def test_batches_that_must_be_equal_cancel():
    s = Sketch()
    a, b = s.input([1, 3]), s.input([1, 5])
    flattened(s, s.op("CONCATENATION", a, b, axis=1), size_of(s, b, 0))
    assert last_shape(s, [(0, 0), (1, 0)]) == (None, 8)


def test_the_signature_of_an_unknown_operators_result_is_not_believed():
    s = Sketch()
    x, y = s.input([1, 3]), s.tensor([1, 3], shape_signature=(-1, 3))
    s.operators.append(Operator("CUSTOM", (x,), (y,), custom_code="Mine"))
    assert last_shape(s, [(0, 0), (0, 1)]) == (None, None)
    assert last_shape(s, []) == (1, 3)


@pytest.mark.parametrize(("other", "shape"), [("NEG", (None, 3)), ("RESHAPE", None)])
def test_sizes_are_followed_through_branches(other, shape):
    main, then, otherwise = Sketch(), Sketch(), Sketch()
    then.op("ABS", then.input([1, 3]))
    otherwise.op(other, otherwise.input([1, 3]), *[[1, -1]] * (other == "RESHAPE"))
    given = main.input([1], "bool"), main.input([1, 3])
    main.op("IF", *given, results=["float32"], then_subgraph_index=1, else_subgraph_index=2)
    assert last_shape(main, [(1, 0)], then.graph(), otherwise.graph()) == shape
