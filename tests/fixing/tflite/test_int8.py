"""What today's int8 files have, made whole by default with every bit of an app's results."""

import numpy as np
import pytest

import nntypes
from nntypes.formats.tflite.format.records import OMITTED, Quantization
from nntypes.formats.tflite.format.writer import write_file
from tests.support.tflite_graphs import GraphSketch
from tests.support.tflite_writer import run_litert

SHIPPED = "AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"


def assert_whole_and_identical(s, result, target, x):
    data = write_file(s.file(result))
    fixed = nntypes.fix(data, target)
    assert fixed.after.whole, fixed.remaining
    for kernels in SHIPPED:
        np.testing.assert_array_equal(*(run_litert(f, [x], kernels) for f in (data, fixed.data)))


@pytest.mark.parametrize("seed", range(4))
def test_a_rescaling_ahead_of_a_finer_scale_stays_exact_on_android_10(seed):
    generator, s = np.random.default_rng(seed), GraphSketch()
    old, new = generator.uniform(0.05, 0.1, 2)
    x = s.input("int8", (1, 256), old, int(generator.integers(-20, 20)))
    x = s.op("QUANTIZE", x, to=s.tensor("int8", (1, 256), new, 9), version=2)
    result = s.op("ADD", x, x, to=s.tensor("int8", (1, 256), new / 4), version=2)
    assert_whole_and_identical(s, result, "android-10", np.arange(-128, 128, dtype=np.int8)[None])


@pytest.mark.parametrize("target", ["android-10", "android-11"])
def test_dense_layers_with_per_channel_scales_follow_one_another(target):
    generator, s = np.random.default_rng(0), GraphSketch()
    x = s.input("int8", (8, 64), 0.02, 3)
    for _ in range(3):
        weights = s.constant(generator.integers(-127, 128, (64, 64)), "int8")
        scales = Quantization(tuple(np.float32(generator.uniform(1, 2, 64) / 1e3)), (0,) * 64)
        s.tensors[weights] = s.tensors[weights]._replace(quantization=scales)
        x = s.op("FULLY_CONNECTED", x, weights, OMITTED, version=4)
    assert_whole_and_identical(s, x, target, generator.integers(-128, 128, (8, 64), np.int8))


@pytest.mark.parametrize("target", ["android-10", "android-11", "android-13"])
@pytest.mark.parametrize(("name", "scale"), [("LOG", 0.1), ("EXP", 1.0)])
def test_a_function_that_is_infinite_in_floats_saturates(name, scale, target):
    s, x = GraphSketch(), np.arange(-128, 128, dtype=np.int8)[None]
    result = s.tensor("int8", (1, 256), 0.02, -28)
    data = write_file(s.file(s.op(name, s.input("int8", (1, 256), scale, 9), to=result, version=2)))
    fixed = nntypes.fix(data, target)
    assert fixed.whole, fixed.remaining
    for kernels in (*SHIPPED, "BUILTIN_REF"):
        (old,), (new,) = (run_litert(f, [x], kernels) for f in (data, fixed.data))
        assert np.abs(new.astype(int) - old).max() <= 1
