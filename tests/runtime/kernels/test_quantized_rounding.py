"""Quantized arithmetic against LiteRT's reference kernels, and signed against unsigned."""

import numpy as np
import pytest

from nntypes.ir.arrays import dtype_of
from nntypes.ir.constants import constant
from tests.support.one_operation import i32
from tests.support.operations import quantized, run_operation, tensor

FIXED_OUTPUTS = {
    "LOGISTIC": (1 / 256, 0),
    "SOFTMAX": (1 / 256, 0),
    "TANH": (1 / 128, 128),
    "L2_NORMALIZATION": (1 / 128, 128),
}
FUSED = ["ADD", "SUB", "MUL"]
BINARY = [*FUSED, "PRELU", "MAXIMUM", "MINIMUM", "CONCATENATION"]
UNARY = [*FIXED_OUTPUTS, "HARD_SWISH", "MEAN", "RSQRT"]


def random_case(name, seed, signed):
    """Inputs and an output. Odd seeds have powers of two for scales, which makes for many ties."""
    rng = np.random.default_rng(seed)
    shift, dtype = (128, np.int8) if signed else (0, np.uint8)

    def quantization():
        exponent = rng.integers(-7, -1) if seed % 2 else rng.uniform(-7, -1)
        return float(np.float32(2.0**exponent)), int(rng.integers(256))

    def operand(*shape):
        scale, zero_point = quantization()
        stored = (rng.integers(0, 256, shape) - shift).astype(dtype)
        return quantized(stored, scale, zero_point - shift)

    width = [1, 2, 7, 49, 300][seed % 5]
    inputs = [operand(300, width)] + ([operand(1, width)] if name in BINARY else [])
    scale, zero_point = FIXED_OUTPUTS.get(name) or quantization()
    if name == "MUL":
        scale = float(np.float32(inputs[0].scale * inputs[1].scale / scale))
    if name == "MEAN":
        scale, zero_point = inputs[0].scale, inputs[0].zero_point + shift
        inputs.append(constant(i32([1])))
    return inputs, tensor(inputs[0].type.name, None, scale, zero_point - shift)


def run(name, inputs, output, seed):
    if name == "CONCATENATION":
        return run_operation(name, inputs, 0, out=[output])
    return run_operation(name, *inputs, *[seed % 4] * (name in FUSED), out=[output])


def run_on_litert(name, inputs, output, options):
    from tests.support.tflite_writer import Net, run_litert

    def described(value):
        return value.shape, dtype_of(value.type), value.scale or None, value.zero_point

    net = Net()
    operands = [net.input(*described(value)) for value in inputs]
    net.output(net.op(name, operands, net.tensor(*described(output)), **options))
    return run_litert(net.tobytes(), [value.array() for value in inputs])[0]


@pytest.mark.parametrize(
    ("name", "signed"),
    [
        *[(name, signed) for name in [*FUSED, "PRELU", *UNARY[:-1]] for signed in (False, True)],
        ("CONCATENATION", False),
    ],
)
def test_bit_exact_with_litert(name, signed):
    for seed in range(10):
        inputs, output = random_case(name, seed, signed)
        actual = run(name, inputs, output, seed)
        options = {"fused_activation_function": seed % 4} if name in FUSED else {}
        options |= {"beta": 1.0} if name == "SOFTMAX" else {}
        expected = run_on_litert(name, inputs, output, options)
        assert np.array_equal(actual, expected), seed


@pytest.mark.parametrize("name", BINARY + UNARY)
def test_signed_equals_shifted_unsigned(name):
    # Android has a separate L2 kernel for signed rows, and MAXIMUM rounds after adding the zero
    # point, so that a tie falls away from a different zero.
    steps = name in ("L2_NORMALIZATION", "MAXIMUM", "MINIMUM")
    for seed in range(6):
        unsigned, signed = (run(name, *random_case(name, seed, s), seed) for s in (False, True))
        assert signed.dtype == np.int8
        assert np.abs(unsigned.astype(int) - 128 - signed).max() <= steps, seed
