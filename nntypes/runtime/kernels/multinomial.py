"""RANDOM_MULTINOMIAL."""

import numpy as np

from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall
from nntypes.runtime.kernels.registry import kernel


@kernel("RANDOM_MULTINOMIAL")
def _random_multinomial(call: KernelCall) -> Array:
    """Evenly spaced draws from a random offset, shuffled: each is fair, and shares vary least.

    As on Android, a logit that is not finite is never drawn, and a row with no finite one gives
    the number of classes.
    """
    call.reserve(call.array("input").size * 64)
    logits, samples = call.array("input").astype(np.float64), call.integer("samples")
    batches, classes = logits.shape
    generator = np.random.default_rng(call.array("seeds").view(np.uint32).tolist())
    logits[~np.isfinite(logits)] = -np.inf
    running = np.exp(logits - logits.max(1, keepdims=True)).cumsum(1)
    shares = np.nan_to_num(running / running[:, -1:])
    # How many of the points offset, offset + 1, ... lie below each class's upper edge.
    whole, part = np.divmod(shares * samples, 1)
    below = whole.astype(np.int64) + (generator.random((batches, 1)) < part)
    counts = np.diff(below, prepend=0, append=samples)
    labels = np.tile(np.arange(classes + 1, dtype=np.int32), batches)
    drawn = labels.repeat(counts.ravel()).reshape(batches, samples)
    generator.permuted(drawn, axis=1, out=drawn)
    return drawn
