"""Matrix products, and the accumulation that they share with convolutions.

Quantized values go through floating-point matrix products too. That is exact as long as every sum
fits the significand, and many times quicker than numpy's integer products.
"""

import math

import numpy as np

from nntypes.hal.enums import Activation, OperandType
from nntypes.hal.fields import to_float32
from nntypes.ir.arrays import Array, dtype_of
from nntypes.runtime.call import KernelCall, kernel
from nntypes.runtime.fixed_point import INT32_RANGE, Rescaler
from nntypes.runtime.kernels.activations import clamp_finite, quantized_range
from nntypes.runtime.quantization import is_quantized, limits
from nntypes.validation.shapes.call import OperandFacts

_EXACT_IN_FLOAT32 = 2**24


class Products:
    """Applies the zero points, bias, scales and activation around a convolution or a matmul.

    The factors are the operation's first two inputs, and each sum has `depth` products. The last
    axis of the sums holds the channels `repeat` times over, since numpy is slow on a short axis.
    `by_matmul` says that the sums will come from `matmul`. No input's contents are kept, so one
    instance can serve many runs.
    """

    def __init__(
        self, call: KernelCall, depth: int, repeat: int = 1, *, by_matmul: bool = True
    ) -> None:
        (left, right), output = call.inputs[:2], call.outputs[0]
        self.repeat = repeat
        self.dtype: type[np.floating] = np.float32
        """The dtype in which to multiply and add."""
        self._zero_points = left.zero_point, right.zero_point
        self._output = output
        self._activation = call.integer("activation") if "activation" in call else Activation.NONE
        self._rescaler: Rescaler | None = None
        self._depth = self._exact_depth = depth
        if is_quantized(output):
            self._rescaler = Rescaler(_scales(left, right) / output.scale, repeat)
            bounds = quantized_range(self._activation, output)
            self._range = [np.int64(bound - output.zero_point) for bound in bounds]
            self._exact_depth = _EXACT_IN_FLOAT32 // (_reach(left) * _reach(right))
            if depth > self._exact_depth and not by_matmul:
                self.dtype = np.float64

    @property
    def bytes_per_sum(self) -> int:
        """The most memory that one sum takes on its way through `finish`."""
        return 32 if self._rescaler else 8

    def left(self, array: Array) -> Array:
        """Elements of the first input, contiguous and ready to multiply."""
        return self._centered(array, self._zero_points[0])

    def right(self, array: Array) -> Array:
        """Elements of the second input, contiguous and ready to multiply."""
        return self._centered(array, self._zero_points[1])

    def matmul(self, left: Array, right: Array) -> Array:
        """A matrix product, in parts that are short enough to be exact."""
        step = self._exact_depth
        sums: Array = left[..., :step] @ right[..., :step, :]
        for start in range(step, self._depth, step):
            part = left[..., start : start + step] @ right[..., start : start + step, :]
            sums = np.add(sums, part, dtype=np.float64)
        return sums

    def bias(self, call: KernelCall) -> Array:
        """The operation's bias, as `finish` takes it."""
        bias = call.array("bias").astype(np.int64 if self._rescaler else np.float32)
        return bias[None].repeat(self.repeat, axis=0).ravel()

    def finish(self, sums: Array, bias: Array | None = None) -> Array:
        """The output's elements for some sums, which may be overwritten."""
        if self._rescaler:
            sums = sums.astype(np.int64)
        if bias is not None:
            sums += bias
        if not self._rescaler:
            return clamp_finite(sums, self._activation)
        if self._depth > self._exact_depth:
            sums.clip(*INT32_RANGE, out=sums)
        low, high = self._range
        steps = self._rescaler.apply(sums, negatives=bool(low))
        steps.clip(low, high, out=steps)
        # The cast wraps around, and adding the zero point wraps back.
        stored = steps.astype(dtype_of(self._output.type))
        stored += self._output.zero_point
        return stored

    def _centered(self, array: Array, zero_point: int) -> Array:
        centered = array.astype(self.dtype, order="C", copy=bool(zero_point))
        if zero_point:
            centered -= zero_point
        return centered


def _scales(left: OperandFacts, right: OperandFacts) -> Array:
    """The scale of the sums, or one for each channel, in the precision that TFLite has."""
    if right.channel_quant:
        return np.multiply(right.channel_quant.scales, left.scale)
    return np.array(to_float32(left.scale * right.scale))


def _reach(tensor: OperandFacts) -> int:
    """The farthest that an element can lie from the zero point."""
    low, high = limits(tensor)
    return max(high - tensor.zero_point, tensor.zero_point - low)


@kernel("FULLY_CONNECTED")
def _fully_connected(call: KernelCall) -> Array:
    weights = call.array("weights")
    products = call.cached(_dense_products)
    call.reserve(math.prod(call.output_shape()) * products.bytes_per_sum)
    rows = products.left(call.array("input")).reshape(-1, weights.shape[1])
    return products.finish(products.matmul(rows, products.right(weights).T), products.bias(call))


def _dense_products(call: KernelCall) -> Products:
    return Products(call, depth=call.array("weights").shape[1])


@kernel("BATCH_MATMUL")
def _batch_matmul(call: KernelCall) -> Array:
    a, b = (
        call.array(name).swapaxes(-1, -2) if call.flag(f"adjoint_{name}") else call.array(name)
        for name in "ab"
    )
    if call["a"].type == OperandType.TENSOR_INT32:
        wrapped: Array = a @ b
        return wrapped
    products = Products(call, depth=a.shape[-1])
    call.reserve(math.prod(call.output_shape()) * products.bytes_per_sum)
    return products.finish(products.matmul(products.left(a), products.right(b)))
