"""Chains above rank 4 whose batch is dynamic, as Keras writes them by default."""

import os

import numpy as np
import pytest

import nntypes
from tests.support.fix_judge import complaints
from tests.support.tflite_loops import TypedSketch

ROUNDS = int(os.environ.get("NNTYPES_FUZZ_ROUNDS", 1))


def whole(data, target="android-10"):
    fixed = nntypes.fix(data, target)
    assert fixed.whole, fixed.remaining
    assert complaints(data, fixed, target, draws=["normal"], twice=False) == []


def replaced(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


def step(s, rng, x, kind):
    shape = s.tensors[x].partial_shape
    axis = int(rng.choice([axis for axis, size in enumerate(shape) if size]))
    if kind == "transpose":
        order = rng.permutation(len(shape)).tolist()
        return s.do("TRANSPOSE", x, order, shape=[shape[axis] for axis in order])
    if kind == "tile":
        times = list(replaced([1] * len(shape), axis, 2))
        return s.do("TILE", x, times, shape=replaced(shape, axis, 2 * shape[axis]))
    if kind == "join":
        joined = replaced(shape, axis, 2 * shape[axis])
        return s.do("CONCATENATION", x, s.do("TANH", x), shape=joined, axis=axis)
    if kind == "slice":
        begin = list(replaced([0] * len(shape), axis, shape[axis] // 2))
        left, ones = replaced(shape, axis, shape[axis] - shape[axis] // 2), [1] * len(shape)
        return s.do("STRIDED_SLICE", x, begin, ones, ones, shape=left, end_mask=31)
    if kind == "centre":
        mean = s.do("MEAN", x, [axis], shape=replaced(shape, axis, 1), keep_dims=True)
        return s.do("SUB", x, mean)
    return s.do("MUL", x, s.constant(rng.normal(size=replaced([1] * 5, axis, shape[axis]))))


@pytest.mark.parametrize("seed", range(6 * ROUNDS))
def test_a_chain_runs_whole_at_any_batch(seed):
    rng, s = np.random.default_rng(seed), TypedSketch()
    sizes = rng.integers(1, 4, 4).tolist()
    x = s.reshape(s.open(s.input, "float32", (None, int(np.prod(sizes)))), [None, *sizes])
    for kind in rng.choice(["transpose", "tile", "join", "slice", "centre", "scale"], 4):
        x = step(s, rng, x, kind)
    whole(s.data(s.do("TANH", s.reshape(x, [None, s.tensors[x].size]))))


@pytest.mark.parametrize("target", ["android-9", "android-10"])
def test_upsampling_by_repeats(target):
    s = TypedSketch()
    x = s.open(s.input, "float32", (None, 3, 4, 5))
    x = s.do("EXPAND_DIMS", x, s.int(2), shape=(None, 3, 1, 4, 5))
    x = s.do("TILE", x, [1, 1, 2, 1, 1], shape=(None, 3, 2, 4, 5))
    whole(s.data(s.reshape(x, [None, 6, 4, 5])), target)


def test_two_dynamic_sizes_may_broadcast_with_each_other():
    s = TypedSketch()
    x = s.reshape(s.open(s.input, "float32", (None, 24)), [None, 2, 3, 2, 2])
    y = s.reshape(s.open(s.input, "float32", (None, 24)), [None, 2, 3, 2, 2])
    data = s.data(s.reshape(s.do("ADD", x, y), [None, 24]))
    model = nntypes.load(data)
    a, b = (np.arange(24 * n, dtype=np.float32).reshape(n, 24) for n in (3, 1))
    np.testing.assert_array_equal(nntypes.run(model, [a, b])[0], a + b)


@pytest.mark.parametrize("target", ["android-9", "android-11"])
@pytest.mark.parametrize("seed", range(6 * ROUNDS))
def test_the_cpu_reshapes_the_inputs_and_outputs_of_a_chain_that_android_rejects(seed, target):
    rng, s = np.random.default_rng(seed), TypedSketch()
    shape = replaced(rng.integers(2, 4, 5).tolist(), seed % 5, None)
    x = s.do("FLOOR", s.open(s.input, "float32", shape))
    for kind in rng.choice(["transpose", "tile", "join", "slice", "centre", "scale"], seed % 3):
        x = step(s, rng, x, kind)
    fixed = nntypes.fix(data := s.data(x), target)
    assert not fixed.before.works
    assert all(each.works for each in (fixed.after, *fixed.later)), fixed.remaining
    assert complaints(data, fixed, target, draws=["normal"]) == []
