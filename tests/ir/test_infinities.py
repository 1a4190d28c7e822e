"""Infinities that Android clamps: refused where a finite result shows it, and only there."""

import numpy as np
import pytest

import nntypes
from tests.support.onnx_graphs import OnnxBuilder, floats, runtime_outputs
from tests.support.tflite_writer import run_litert

A = np.float32([1, -2, 3, 200, 0.5, 3e38])
B = np.float32([0, 0, 4, 0, 0, 0.5])
INFINITY = np.float32(np.inf)

# fmt: off
HARMLESS = {
    "a sigmoid": lambda g, a, b: g("Sigmoid", g("Div", a, b)),
    "a threshold": lambda g, a, b: g("Greater", g("Div", a, b), 0.5),
    "a clip": lambda g, a, b: g("Clip", g("Div", a, b), -100.0, 100.0),
    "a reciprocal": lambda g, a, b: g("Reciprocal", g("Div", a, b)),
    "rounding": lambda g, a, b: g("Tanh", g("Round", g("Div", a, b))),
    "a bounded logarithm": lambda g, a, b: g("Max", g("Mul", g("Log", b), 2.0), -100.0),
    "Mish": lambda g, a, b: g("Mul", a, g("Tanh", g("Log", g("Add", g("Exp", a), 1.0)))),
    "a test of an input": lambda g, a, b: g("IsInf", a),
    "a test of a logarithm": lambda g, a, b: g("IsInf", g("Log", b)),
    "a test of what is bounded": lambda g, a, b: g("IsInf", g("Mul", g("Tanh", a), 5.0)),
    "a test for 0 / 0": lambda g, a, b: g("IsNaN", g("Div", b, b)),
    "a divisor with an epsilon": lambda g, a, b: g("Min", g("Log", g("Div", 1.0, g("Add", g("Abs", b), 1e-6))), 99.0),
}
OBSERVED = {
    "IsInf": lambda g, a, b: g("IsInf", g("Div", a, b)),
    "IsInf further on": lambda g, a, b: g("IsInf", g("Mul", g("Unsqueeze", g("Div", a, b), [0]), 0.5)),
    "an overflow": lambda g, a, b: g("IsInf", g("Add", a, a)),
    "a comparison with infinity": lambda g, a, b: g("Less", g("Div", a, b), INFINITY),
    "a scaled logarithm": lambda g, a, b: g("Equal", g("Mul", g("Log", b), 2.0), -INFINITY),
    "infinity times 0": lambda g, a, b: g("IsNaN", g("Mul", g("Div", a, b), b)),
    "x - x": lambda g, a, b: g("Equal", g("Sub", *[g("Add", a, a)] * 2), 0.0),
    "a logarithm that is bounded": lambda g, a, b: g("Min", g("Log", g("Abs", g("Div", a, b))), 100.0),
    "a tiny factor": lambda g, a, b: g("Sigmoid", g("Mul", g("Div", a, b), 2e-38)),
    "a softplus that divides": lambda g, a, b: g("Div", 9.0, g("Log", g("Add", g("Exp", a), 1.0))),
}
# fmt: on


def built(build):
    g = OnnxBuilder()
    build(g, g.input(A), g.input(B))
    return g


@pytest.mark.parametrize("name", HARMLESS)
def test_an_infinity_that_changes_no_finite_result_imports_and_exports(name):
    g = built(HARMLESS[name])
    (result,) = run_litert(nntypes.to_tflite(g.check()), [A, B], "AUTO")
    np.testing.assert_allclose(result, runtime_outputs(g.model(), g.feeds)[0], 1e-5, 1e-6)


@pytest.mark.parametrize("name", OBSERVED)
def test_one_that_does_needs_lossy_both_ways(name):
    g = built(OBSERVED[name])
    data = g.model().SerializeToString()
    with pytest.raises(nntypes.ConversionError, match=r"largest float.*--lossy"):
        nntypes.loads(data)
    model = nntypes.loads(data, lossy=True)
    (result,), (wanted,) = nntypes.run(model, [A, B]), runtime_outputs(g.model(), g.feeds)
    assert np.isfinite(wanted).all()
    assert not np.allclose(result, wanted, 1e-4, 1e-4)
    with pytest.raises(
        nntypes.ConversionError, match=r"operations\[\d\]: .*largest float.*--lossy"
    ):
        nntypes.to_tflite(model)
    assert nntypes.to_tflite(model, lossy=True)


@pytest.mark.parametrize("is_computed", [True, False])
def test_attention_gives_0_for_a_row_that_is_all_masked(is_computed):
    g, keeps = OnnxBuilder(), np.tri(4, k=-1, dtype=bool)
    x = g.input(floats(2, 4, 4))
    if is_computed:
        mask = g("Where", g.input(keeps), 0.0, -INFINITY)
    else:
        mask = g.input(np.where(keeps, 0, -INFINITY).astype(np.float32))
    for _ in range(2):
        shares = g("Softmax", g("Add", g("Mul", g("MatMul", x, x), 0.5), mask))
        x = g("MatMul", g("Where", g("IsNaN", shares), 0.0, shares), x)
    (result,) = nntypes.run(g.check(), list(g.feeds.values()))
    assert not result[:, 0].any()


def test_an_exported_quantize_saturates_an_infinity():
    g = built(lambda g, a, b: g("QuantizeLinear", g("Div", a, b), 0.1, np.uint8(100)))
    for kernels in ("AUTO", "BUILTIN_REF"):
        (result,) = run_litert(nntypes.to_tflite(g.check(step=1)), [A + 1, B], kernels)
        assert result.tolist() == [255, 0, 110, 255, 255, 255]
