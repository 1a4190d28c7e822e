"""int64 tensors, which int32 stands in for: the same numbers, or a refusal."""

import numpy as np
import pytest

import nntypes
from tests.support.onnx_graphs import OnnxBuilder, floats, runtime_outputs
from tests.support.tflite_writer import run_litert

FLOAT, INT32, INT64, BOOL = 1, 6, 7, 9
EDGES = np.array([[-(2**31), -70_000, -1, 0], [1, 3, 2_592_000, 2**31 - 1]])
FLOATS = np.float32([-3e12, -2.5, 0.5, 7.9, 3e9, 3e12])
SMALL = np.array([[0, 1, 1, 0], [1, 0, 1, 1]])
BYTES = np.full((2, 600), 255, np.uint8)
HEAVY = np.full((600, 3), 127, np.int8)

# fmt: off
EXACT = {
    "a product cast to floats": (EDGES, lambda g, x: g("Cast", g("Mul", x, 1000), to=FLOAT)),
    "a square, moved and cast": (EDGES, lambda g, x: g("Cast", g("Transpose", g("Mul", x, x)), to=FLOAT)),
    "an inverted mask": (EDGES, lambda g, x: g("Cast", g("Unsqueeze", g("Sub", 1, x), [0]), to=FLOAT)),
    "an inverted mask of bools": (EDGES, lambda g, x: g("Cast", g("Sub", 1, x), to=BOOL)),
    "a hash cast to int32": (EDGES, lambda g, x: g("Cast", g("Add", g("Mul", x, 31), 7), to=INT32)),
    "clipped first": (EDGES, lambda g, x: g("Mul", g("Clip", x, -99, 99), 1000)),
    "a remainder first": (EDGES, lambda g, x: g("Mul", g("Mod", x, 60), 1000)),
    "a quotient first": (EDGES, lambda g, x: g("Mul", g("Div", x, 1000), 999)),
    "bools summed": (EDGES, lambda g, x: g("CumSum", g("Cast", g("Greater", x, 0), to=INT64), 1)),
    "positions as indexes": (SMALL, lambda g, x: g("Gather", floats(9, 2), g("Add", g("CumSum", x, 1), 2))),
    "an ArgMax scaled": (floats(3, 5), lambda g, x: g("Mul", g("ArgMax", x), 1000)),
    "a sigmoid binned": (FLOATS, lambda g, x: g("Cast", g("Mul", g("Sigmoid", x), 9.5), to=INT64)),
    "floats cast and clipped": (FLOATS, lambda g, x: g("Clip", g("Cast", x, to=INT64), 0, 99)),
    "8-bit sums cast to floats": (BYTES, lambda g, x: g("Cast", g("MatMulInteger", x, HEAVY), to=FLOAT)),
    "8-bit sums of light weights": (BYTES, lambda g, x: g("MatMulInteger", x, HEAVY // 9)),
}
REFUSED = {
    "a product that leaves": ("Mul", EDGES, lambda g, x: g("Mul", x, 1000)),
    "a sum that is compared": ("Add", EDGES, lambda g, x: g("Greater", g("Transpose", g("Add", x, 1)), 0)),
    "a hash's remainder": ("Mul", EDGES, lambda g, x: g("Mod", g("Add", g("Mul", x, 31), 7), 1009)),
    "a sum cast to floats": ("ReduceSum", EDGES, lambda g, x: g("Cast", g("ReduceSum", x, [1]), to=FLOAT)),
    "a mean": ("ReduceMean", EDGES, lambda g, x: g("ReduceMean", x, axes=[1])),
    "a magnitude": ("Abs", EDGES, lambda g, x: g("Abs", x)),
    "a product cast to bools": ("Mul", EDGES, lambda g, x: g("Cast", g("Mul", x, 2), to=BOOL)),
    "floats that leave": ("Cast", FLOATS, lambda g, x: g("Cast", x, to=INT64)),
    "floats cast twice": ("Cast", FLOATS, lambda g, x: g("Cast", g("Cast", x, to=INT64), to=INT32)),
    "floats with one bound": ("Cast", FLOATS, lambda g, x: g("Max", g("Cast", x, to=INT64), 0)),
}
# fmt: on


@pytest.mark.parametrize("name", EXACT)
def test_the_result_is_onnx_runtime_s(name):
    array, build = EXACT[name]
    g = OnnxBuilder()
    build(g, g.input(array))
    (wanted,) = runtime_outputs(g.model(), g.feeds)
    given = [array.astype(np.int32) if array.dtype == np.int64 else array]
    model = g.check()
    for (result,) in (nntypes.run(model, given), run_litert(nntypes.to_tflite(model), given)):
        np.testing.assert_allclose(result, wanted, rtol=1e-5 * (wanted.dtype.kind == "f"))


@pytest.mark.parametrize("name", REFUSED)
def test_what_does_differ_needs_lossy(name):
    operator, array, build = REFUSED[name]
    g = OnnxBuilder()
    build(g, g.input(array))
    data = g.model().SerializeToString()
    with pytest.raises(nntypes.ConversionError, match=f"{operator}: .*beyond int32.*--lossy"):
        nntypes.loads(data)
    given = [array.astype(np.int32) if array.dtype == np.int64 else array]
    (result,) = nntypes.run(nntypes.loads(data, lossy=True), given)
    assert not np.allclose(result, runtime_outputs(g.model(), g.feeds)[0])


def test_8_bit_sums_above_float32_s_integers_need_lossy():
    g = OnnxBuilder()
    g("MatMulInteger", g.input(BYTES), HEAVY)
    with pytest.raises(nntypes.ConversionError, match=r"MatMulInteger: .*2\^24.*--lossy"):
        g.check()


def test_the_indexes_of_an_unsupported_operator_are_small():
    g = OnnxBuilder()
    g("Add", g("NonZero", g.input(floats(4, 5))), 1)
    assert g.source().differences() == []


@pytest.mark.parametrize("index", [4, -5, 2**30])
@pytest.mark.parametrize("name", ["Gather", "GatherElements", "GatherND"])
def test_an_index_beyond_its_axis_fails_the_run(name, index):
    g, indexes = OnnxBuilder(), np.array([[1, 2]])
    g(name, floats(4, 4), g.input(indexes), **({} if name == "GatherND" else {"axis": 1}))
    model, beyond = g.check(), [np.int32([[1, index]])]
    with pytest.raises(nntypes.ExecutionError):
        nntypes.run(model, beyond)
    with pytest.raises(RuntimeError, match=r"(?i)gather"):
        run_litert(nntypes.to_tflite(model), beyond)
