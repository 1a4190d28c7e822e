"""L2, local response and instance normalization."""

import numpy as np

from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall, kernel
from nntypes.runtime.fixed_point import high_product, shift_right
from nntypes.runtime.kernels.layout import any_layout
from nntypes.runtime.quantization import centered, is_quantized, saturate
from nntypes.validation.signatures.shorthand import Q8_SIGNED

_LEAST_NORM = 1e-6

_SPACE = 1, 2


@kernel("L2_NORMALIZATION")
def _l2_normalization(call: KernelCall) -> Array:
    source, output, axis = call["input"], call.outputs[0], call.integer("axis")
    if not is_quantized(source):
        real = call.real("input")
        norms = np.sqrt(np.square(real).sum(axis, keepdims=True))
        result: Array = real / np.maximum(norms, _LEAST_NORM)
        return result
    call.reserve(source.array.size * 32)
    steps = centered(source.array, source)
    squares = np.maximum(np.square(steps).sum(axis, keepdims=True), 1)
    # TFLite splits the inverse root at this bit, which decides how its two roundings fall.
    shift = np.maximum(np.frexp(squares)[1] // 2 - 3, 0).astype(np.int64)
    inverse = np.rint(np.ldexp(1 / np.sqrt(squares), 31 + shift)).astype(np.int64)
    # The output has 7 fraction bits. One of Android's kernels takes them off the shift instead.
    folds = source.type == Q8_SIGNED and axis in (-1, steps.ndim - 1)
    folded = np.minimum(shift, 7) if folds else 0
    scaled = shift_right(high_product(steps << (7 - folded), inverse), shift - folded)
    return saturate(scaled + output.zero_point, output)


@kernel("LOCAL_RESPONSE_NORMALIZATION")
def _local_response_normalization(call: KernelCall) -> Array:
    axis = call.integer("axis")
    real = np.moveaxis(call.real("input"), axis, 0)
    call.reserve(real.nbytes * 8)
    result = _window_sums(np.square(real), min(call.integer("radius"), len(real) - 1))
    result *= call.number("alpha")
    result += call.number("bias")
    result **= -call.number("beta")
    result *= real
    return np.moveaxis(result, 0, axis)


def _window_sums(rows: Array, radius: int) -> Array:
    """The sum of the rows within `radius` of each, from runs whose lengths are powers of two.

    Differences of a running total would be quicker, but would lose small rows after a large one.
    """
    runs = np.pad(rows, [(radius, radius)] + [(0, 0)] * (rows.ndim - 1))
    sums = runs[: len(rows)].copy()
    covered = 1
    for bit in range(radius.bit_length()):
        runs = runs[: -(1 << bit)] + runs[1 << bit :]
        if radius >> bit & 1:
            sums += runs[covered : covered + len(rows)]
            covered += 2 << bit
    return sums


@kernel("INSTANCE_NORMALIZATION")
@any_layout
def _instance_normalization(call: KernelCall, image: Array) -> Array:
    real = image.astype(np.float32, copy=False)
    centered = real - _spatial_mean(real)
    deviation = np.sqrt(_spatial_mean(np.square(centered)) + call.number("epsilon"))
    normalized: Array = centered * call.number("gamma") / deviation + call.number("beta")
    return normalized


def _spatial_mean(real: Array) -> Array:
    # Numpy adds along outer axes one element at a time, which in float32 drifts on a large image.
    mean: Array = real.mean(_SPACE, np.float64, keepdims=True)
    return mean.astype(np.float32)
