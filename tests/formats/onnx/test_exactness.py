"""Random chains on extreme inputs: what imports without `lossy` gives ONNX Runtime's results."""

import random

import numpy as np
import pytest

import nntypes
from tests.support.onnx_graphs import OnnxBuilder, narrowed, runtime_outputs

FLOAT, UINT8, INT32, INT64, BOOL = 1, 2, 6, 7, 9


def drawn(g, rng, elements, dtype):
    return g.input(np.array(rng.choices(elements, k=60), dtype).reshape(4, 15))


def integer_chain(g, rng):
    edges = [-(2**31), -70_000, -3, -1, 0, 1, 7, 46_341, 2**24 + 1, 2**31 - 1]
    made = [drawn(g, rng, edges, np.int64) for _ in range(2)]
    real = drawn(g, rng, [-3e12, -3e9, -2.5, 0, 77, 3e9], np.float32)
    steps = [
        lambda a, b, _: g(rng.choice(["Add", "Sub", "Mul", "Max"]), a, b),
        lambda a, _, c: g(rng.choice(["Add", "Mul", "Div", "Mod"]), a, c),
        lambda a, *_: g(rng.choice(["Neg", "Abs", "Sign"]), a),
        lambda a, _, c: g("Clip", a, -abs(c), abs(c)),
        lambda a, b, _: g("Where", g("Greater", made[0], 0), a, b),
        lambda a, *_: g("Cast", g("Cast", a, to=INT32), to=INT64),
        lambda a, *_: g("CumSum", a, 1),
        lambda *_: g("Cast", real, to=INT64),
    ]
    for _ in range(rng.randint(1, 4)):
        made.append(rng.choice(steps)(made[-1], rng.choice(made), rng.choice([3, -7, 1000, 65536])))
    if to := rng.choice([FLOAT, FLOAT, UINT8, INT32, INT64, BOOL, None]):
        g("Cast", made[-1], to=to)
    else:
        g(rng.choice(["Equal", "Less"]), made[-1], 5)


def float_chain(g, rng):
    made = [drawn(g, rng, [-200, -3, 0, 0, 0.5, 1, 200], np.float32) for _ in range(3)]
    steps = [
        lambda a, b: g(rng.choice(["Add", "Sub", "Mul", "Max", "Min"]), a, b),
        lambda a, b: g("Div", *rng.sample([a, b], 2)),
        lambda a, _: g(rng.choice(["Exp", "Neg", "Relu", "Tanh", "Reciprocal", "Softmax"]), a),
        lambda a, _: g(rng.choice(["Log", "Sqrt"]), g("Abs", a)),
    ]
    for _ in range(rng.randint(2, 5)):
        made.append(rng.choice(steps)(made[-1], rng.choice([*made, 0.5, -1.0, 100.0])))
    last = rng.choice(["Identity", "IsInf", "IsNaN", "Sigmoid", "Reciprocal", "Less"])
    g(last, made[-1], *[150.0] * (last == "Less"))


@pytest.mark.parametrize("chain", [integer_chain, float_chain])
def test_a_chain_is_exact_or_needs_lossy(chain):
    imported = 0
    for seed in range(300):
        chain(g := OnnxBuilder(), random.Random(seed))
        if not (source := g.source()).differences():
            imported += 1
            (result,) = nntypes.run(source.as_model(), list(map(narrowed, g.feeds.values())))
            (wanted,) = runtime_outputs(g.model(), g.feeds)
            finite, bound = np.isfinite(wanted), 1e-4 * (wanted.dtype.kind == "f")
            np.testing.assert_allclose(result[finite], wanted[finite], bound, bound, err_msg=seed)
    assert 120 < imported < 280
