"""Tensors with sample values, and the random numbers that they are made of.

A graph is run on three sample inputs while it is drawn: a typical one, and two of extreme values.
As in post-training quantization, the samples give each result its scale and zero point.
"""

import math
import random
from collections.abc import Sequence
from typing import cast

import numpy as np

from nntypes.hal.catalog import TYPE_FACTS
from nntypes.hal.enums import OperandType
from nntypes.hal.fields import to_float32
from nntypes.ir.arrays import Array, dtype_of
from nntypes.ir.core import Node, Value
from nntypes.runtime.call import KERNELS, KernelCall, LiveTensor
from nntypes.runtime.inputs import made_positive
from nntypes.runtime.quantization import from_real, is_quantized, limits, to_real
from nntypes.validation.signatures.shorthand import F32, I32

SAMPLES = 3
Quantization = tuple[float, int]


class Random(random.Random):
    """Random choices, with numpy's generator beside them for arrays."""

    def __init__(self, seed: int) -> None:
        # Python would take an integer's absolute value.
        super().__init__(hex(seed))
        self.arrays = np.random.default_rng(self.getrandbits(64))

    def chance(self, probability: float = 0.5) -> bool:
        """True with some probability."""
        return self.random() < probability


class Tensor(Value):
    """A value with what it holds on each of the sample inputs."""

    __slots__ = ("amplified", "bias_scale", "positive", "samples")

    def __init__(self, type: int, shape: Sequence[int | None] | None = None) -> None:
        if not TYPE_FACTS[type].is_tensor:
            shape = ()
        super().__init__(type, None if shape is None else tuple(shape))
        self.samples: Sequence[Array] = ()
        self.positive = False
        """Whether it is above 0 on any random input, and not just in the samples."""
        self.amplified = False
        """Whether it can grow faster than the model's inputs, as a product or a power does."""
        self.bias_scale: Array | None = None
        """For an integer bias, the real value of one step in each channel."""

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape, which must be known."""
        return cast("tuple[int, ...]", self.shape)

    def real(self, array: Array) -> Array:
        """The real numbers that some of its stored values stand for."""
        if self.bias_scale is not None:
            array = array * self.bias_scale
        return to_real(array, self)

    def reals(self) -> Array:
        """The real numbers in all of its samples."""
        return self.real(np.array(self.samples))

    def twin(self) -> "Tensor":
        """The same tensor, for a place in another graph."""
        made = Tensor(self.type, self.shape)
        for name in ("scale", "zero_point", "channel_quant", "samples", "positive", "amplified"):
            setattr(made, name, getattr(self, name))
        return made

    def hold(self, stored: object) -> "Tensor":
        """Make it a constant."""
        array = np.asarray(stored).astype(dtype_of(self.type))
        self.shape, self.data, self.samples = array.shape, array.tobytes(), [array] * SAMPLES
        return self

    def calibrate(self, low: float, high: float) -> None:
        """Give it a scale and a zero point that cover a range, if its type has them."""
        facts = TYPE_FACTS[self.type]
        if facts.scale != "positive":
            return
        (least, most), low, high = limits(self), min(low, 0), max(high, 0)
        if len(facts.zero_points) == 1:
            self.scale = _rounded(max(-low, high) / most)
        else:
            self.scale = _rounded((high - low) / (most - least))
            self.zero_point = min(least + round(-low / self.scale), most)

    def feed(self, rng: Random) -> "Tensor":
        """Give it the samples of a model input, which span what `random_inputs` makes."""
        dtype, shape = dtype_of(self.type), (SAMPLES, *self.sizes)
        if dtype.kind == "f":
            drawn = rng.arrays.standard_normal(shape)
            drawn[1] = np.copysign(rng.arrays.uniform(2, 5, self.sizes), drawn[1])
            drawn[2] = -drawn[1]
        else:
            low, high = limits(self) if is_quantized(self) else (0, 1)
            drawn = rng.arrays.integers(low, high, shape, endpoint=True).astype(np.float64)
            drawn[2] = low + high - drawn[1]
        stored = drawn.astype(dtype)
        stored = made_positive(stored, self.zero_point) if self.positive else stored
        self.samples = [np.asarray(sample) for sample in stored]
        return self


def _rounded(scale: float) -> float:
    """Two digits, so that the last bits of a sample, which vary among machines, don't show."""
    return to_float32(float(f"{scale or 1 / 128:.2g}"))


def evaluate(node: Node, *, in_float: bool = False) -> list[list[Array]]:
    """Each output's samples. With `in_float`, what they would be with no quantization."""

    def live(value: Value, array: Array | None) -> LiveTensor:
        tensor = cast("Tensor", value)
        if in_float and (is_quantized(tensor) or tensor.bias_scale is not None):
            return LiveTensor(F32, tensor.shape).with_array(
                None if array is None else tensor.real(array)
            )
        made = LiveTensor(tensor.type, tensor.shape, tensor.scale, tensor.zero_point)
        made.channel_quant = tensor.channel_quant
        return made.with_array(array)

    inputs = cast("Sequence[Tensor]", node.inputs)
    current = [live(tensor, tensor.samples[0] if tensor.present else None) for tensor in inputs]
    outputs = [live(tensor, None) for tensor in node.outputs]
    call = KernelCall(node.type, current, outputs, node.fit)
    call.shapes, call.setups, call.reserve = [t.shape for t in outputs], {}, lambda size: None
    results: list[list[Array]] = [[] for _ in outputs]
    with np.errstate(all="ignore"):
        for sample in range(SAMPLES):
            for position, tensor in enumerate(inputs if sample else ()):
                if tensor.present and tensor.data is None:
                    current[position] = live(tensor, tensor.samples[sample])
            returned = KERNELS[node.type](call)
            arrays = [returned] if isinstance(returned, np.ndarray | np.generic) else returned
            for samples, array, output in zip(results, arrays, outputs, strict=True):
                samples.append(np.asarray(array, dtype_of(output.type)))
    return results


def hold_real(tensor: Tensor, real: Array) -> None:
    """Make a tensor a constant of real numbers, quantized if its type is."""
    if params := tensor.channel_quant:
        trailing = (1,) * (real.ndim - params.channel_dim - 1)
        tensor.hold(np.round(real / np.reshape(params.scales, (-1, *trailing))).clip(-127, 127))
    elif tensor.bias_scale is not None:
        tensor.hold(np.round(real / tensor.bias_scale).clip(-(2**24), 2**24))
    elif tensor.type == I32:
        tensor.hold(np.round(real))
    elif tensor.type == OperandType.TENSOR_BOOL8:
        tensor.hold(real > 0)
    else:
        tensor.hold(from_real(real, tensor))


def root_mean_square(tensor: Tensor) -> float:
    """How large a tensor's samples are, to two digits."""
    return _rounded(math.sqrt(np.square(tensor.reals(), dtype=np.float64).mean()))
