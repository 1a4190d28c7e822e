"""Pooling, resizing, and moving blocks of an image."""

from typing import Any

from nntypes.formats.tflite.importer.context import ImportContext
from nntypes.formats.tflite.importer.registry import imports
from nntypes.hal.enums import Padding
from nntypes.ir.core import Value
from nntypes.ir.patterns.failures import ranked
from nntypes.ir.patterns.movement import reshape, strided_slice

_WINDOW_ARGUMENTS = {
    "stride_w": "stride_width",
    "stride_h": "stride_height",
    "dilation_w_factor": "dilation_width",
    "dilation_h_factor": "dilation_height",
    "filter_width": "filter_width",
    "filter_height": "filter_height",
}


def window(op: ImportContext) -> dict[str, Any]:
    """The options of a convolution or a pooling, as NNAPI's arguments."""
    options = op.options
    if options["padding"] not in ("SAME", "VALID"):
        raise op.malformed("its padding is neither SAME nor VALID")
    named = {name: options[key] for key, name in _WINDOW_ARGUMENTS.items() if key in options}
    return {**named, "padding": Padding[options["padding"]], "activation": op.fused_activation()}


@imports("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", plain=True)
def _pool(op: ImportContext) -> Value:
    """{}."""
    if op.fused_activation():
        op.require_scales()
    return op.emit(op.name, op.kept(), **window(op))


@imports("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", plain=True)
def _resize(op: ImportContext) -> Value:
    """{}, to a constant size."""
    height, width = op.constant_integers(1, "size", 2)
    flags = {name: op.options[name] for name in ("align_corners", "half_pixel_centers")}
    return op.emit(op.name, op.kept(), output_width=width, output_height=height, **flags)


@imports("DEPTH_TO_SPACE SPACE_TO_DEPTH", plain=True)
def _move_depth(op: ImportContext) -> Value:
    """{}."""
    return op.emit(op.name, op.kept(), **op.options)


def _as_image(op: ImportContext, edges: str) -> tuple[Value, list[int], list[list[int]]]:
    """The input, block and edges of a move to or from the batch. Rank 3 gains a width of 1."""
    shape = op.value_shape_of_rank(0, 3, 4)
    block = op.constant_integers(1, "block shape", len(shape) - 2)
    flat = op.constant_integers(2, edges, 2 * len(block))
    if len(shape) == 4:
        return op.kept(), block, [flat[:2], flat[2:]]
    return reshape(op.tape, op.kept(), (*shape[:2], 1, shape[2])), [*block, 1], [flat, [0, 0]]


def _as_given(op: ImportContext, image: Value) -> Value:
    shape = ranked(image)
    return image if len(op.value_shape()) == 4 else reshape(op.tape, image, (*shape[:2], shape[3]))


@imports("SPACE_TO_BATCH_ND", plain=True)
def _space_to_batch(op: ImportContext) -> Value:
    """SPACE_TO_BATCH_ND, between RESHAPEs for rank 3."""
    if not op.value(2).is_constant and len(op.value_shape_of_rank(0, 3, 4)) == 4:
        return op.emit(op.name, op.kept(), op.value(1), op.value(2))
    return _as_given(op, op.emit(op.name, *_as_image(op, "padding table")))


@imports("BATCH_TO_SPACE_ND", plain=True)
def _batch_to_space(op: ImportContext) -> Value:
    """BATCH_TO_SPACE_ND, with a STRIDED_SLICE for any crops, and between RESHAPEs for rank 3."""
    x, block, crops = _as_image(op, "crop table")
    if min(map(min, crops)) < 0:
        raise op.malformed("it has a negative crop")
    image = op.emit(op.name, x, block)
    if any(map(any, crops)):
        kept = [slice(head, -tail or None) for head, tail in crops]
        image = strided_slice(op.tape, image, [slice(None), *kept, slice(None)])
    return _as_given(op, image)
