"""Normalizing each channel of each image."""

import numpy as np

from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall
from nntypes.runtime.kernels.registry import kernel
from nntypes.runtime.layout import any_layout

_SPACE = 1, 2


@kernel("INSTANCE_NORMALIZATION")
@any_layout
def _instance_normalization(call: KernelCall, image: Array) -> Array:
    real = image.astype(np.float32, copy=False)
    centered = real - _mean(real)
    deviation = np.sqrt(_mean(np.square(centered)) + call.number("epsilon"))
    normalized: Array = centered * call.number("gamma") / deviation + call.number("beta")
    return normalized


def _mean(real: Array) -> Array:
    # Numpy adds along outer axes one element at a time, which in float32 drifts on a large image.
    mean: Array = real.mean(_SPACE, np.float64, keepdims=True)
    return mean.astype(np.float32)
