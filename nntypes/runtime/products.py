"""Sums of products, as convolutions and matrix products form them, in every real type.

Quantized values go through floating-point matrix products too. That is exact as long as every sum
fits the significand, and many times quicker than numpy's integer products.
"""

import numpy as np

from nntypes.builder.arrays import Array, dtype_of
from nntypes.hal.enums import Activation
from nntypes.hal.fields import to_float32
from nntypes.runtime.activation import clamp, quantized_range
from nntypes.runtime.call import KernelCall
from nntypes.runtime.fixed_point import Rescaler
from nntypes.runtime.quantization import is_quantized, limits
from nntypes.validation.shapes.call import Tensor

_EXACT_IN_FLOAT32 = 2**24


class Products:
    """What comes before and after the multiplying: zero points, bias, scales and activation.

    Each sum is of `depth` products of the arguments `left` and `right`. Sums arrive with their
    channels `repeat` times along the last axis, since numpy is slow on a short one.
    """

    def __init__(
        self, call: KernelCall, left: str, right: str, depth: int, repeat: int = 1
    ) -> None:
        self._left, self._right, self._output = call[left], call[right], call.outputs[0]
        self._activation = call.integer("activation") if "activation" in call else Activation.NONE
        self._rescaler: Rescaler | None = None
        self.dtype: type[np.floating] = np.float32
        """The dtype in which to multiply and add."""
        if is_quantized(self._output):
            self._rescaler = Rescaler(self._scales() / self._output.scale, repeat)
            if depth * _reach(self._left) * _reach(self._right) > _EXACT_IN_FLOAT32:
                self.dtype = np.float64
        self._bias = None
        if "bias" in call:
            bias = call.array("bias").astype(np.int64 if self._rescaler else np.float32)
            self._bias = np.tile(bias, repeat)

    def left(self, array: Array) -> Array:
        """Elements of the left argument, ready to multiply."""
        return self._centered(array, self._left)

    def right(self, array: Array) -> Array:
        """Elements of the right argument, ready to multiply."""
        return self._centered(array, self._right)

    def finish(self, sums: Array) -> Array:
        """The output's elements for some sums, which may be overwritten."""
        if self._rescaler:
            sums = sums.astype(np.int64)
        if self._bias is not None:
            sums += self._bias
        if not self._rescaler:
            return clamp(sums, self._activation)
        if self.dtype is np.float64:
            sums.clip(-(2**31), 2**31 - 1, out=sums)
        low, high = quantized_range(self._activation, self._output)
        zero_point = self._output.zero_point
        steps = self._rescaler.apply(sums, negatives=low < zero_point)
        steps.clip(low - zero_point, high - zero_point, out=steps)
        # The cast wraps around, and adding the zero point wraps back.
        stored = steps.astype(dtype_of(self._output.type))
        stored += zero_point
        return stored

    def _centered(self, array: Array, tensor: Tensor) -> Array:
        centered = array.astype(self.dtype, order="C", copy=bool(tensor.zero_point))
        if tensor.zero_point:
            centered -= tensor.zero_point
        return centered

    def _scales(self) -> Array:
        """The scale of the sums, or one for each channel, in the precision that TFLite has."""
        if params := self._right.channel_quant:
            return np.multiply(params.scales, self._left.scale)
        return np.array(to_float32(self._left.scale * self._right.scale))


def _reach(tensor: Tensor) -> int:
    """The farthest that an element can lie from the zero point."""
    low, high = limits(tensor)
    return max(high - tensor.zero_point, tensor.zero_point - low)
