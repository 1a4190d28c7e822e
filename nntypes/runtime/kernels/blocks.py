"""Moving blocks of pixels between an image's space and its depth or its batch."""

from nntypes.ir.arrays import Array
from nntypes.runtime.call import KernelCall
from nntypes.runtime.kernels.registry import kernel
from nntypes.runtime.layout import any_layout, nhwc_output_shape, padded


@kernel("DEPTH_TO_SPACE")
@any_layout
def _depth_to_space(call: KernelCall, image: Array) -> Array:
    block = call.integer("block_size")
    blocks = image.reshape(*image.shape[:3], block, block, -1)
    return blocks.swapaxes(2, 3).reshape(nhwc_output_shape(call))


@kernel("SPACE_TO_DEPTH")
@any_layout
def _space_to_depth(call: KernelCall, image: Array) -> Array:
    block = call.integer("block_size")
    batch, height, width, _ = shape = nhwc_output_shape(call)
    return image.reshape(batch, height, block, width, block, -1).swapaxes(2, 3).reshape(shape)


@kernel("BATCH_TO_SPACE_ND")
@any_layout
def _batch_to_space(call: KernelCall, image: Array) -> Array:
    blocks = image.reshape(*call.integers("block_shape"), -1, *image.shape[1:])
    return blocks.transpose(2, 3, 0, 4, 1, 5).reshape(nhwc_output_shape(call))


@kernel("SPACE_TO_BATCH_ND")
@any_layout
def _space_to_batch(call: KernelCall, image: Array) -> Array:
    rows, columns = call.integers("block_shape")
    top, bottom, left, right = call.integers("paddings")
    image = padded(call, image, (top, bottom), (left, right), call["input"].zero_point)
    _, height, width, channels = shape = nhwc_output_shape(call)
    blocks = image.reshape(-1, height, rows, width, columns, channels)
    return blocks.transpose(2, 4, 0, 1, 3, 5).reshape(shape)
