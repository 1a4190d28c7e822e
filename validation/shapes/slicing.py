"""Shape rules of the operations that cut a tensor's borders off, or add to them."""

from nntypes._plumbing.limits import MAX_RANK
from nntypes._plumbing.wording import count, sizes
from nntypes.hal.enums import MirrorMode
from nntypes.validation.shapes.axes import entries, ranked_input, representable, without
from nntypes.validation.shapes.call import AnyCall, Shape, ShapeError, Size, Sizes, shape_rule


@shape_rule("SLICE")
def _slice(call: AnyCall) -> list[Shape]:
    shape = ranked_input(call, MAX_RANK, "begin", "size")
    if shape is None:
        return [None]
    begins = entries(call, "begin", len(shape), least=0)
    lengths = entries(call, "size", len(shape), least=-1)
    result = []
    for axis, (size, begin, length) in enumerate(zip(shape, begins, lengths, strict=True)):
        if size is not None:
            room = size - (begin or 0)
            if room < 0:
                raise ShapeError("begin", f"is {begin} on axis {axis}; it must be at most {size}")
            if length is not None and length > room:
                clause = f"is {length} on axis {axis}; the input, {sizes(shape)}, leaves {room}"
                raise ShapeError("size", clause)
        if length == -1:
            length = None if size is None or begin is None else size - begin
        result.append(length)
    return [representable("size", result)]


def strided_window(call: AnyCall, axis: int) -> slice | None:
    """What STRIDED_SLICE takes along one axis, if that is known. Its bounds clamp as Python's."""
    strides = call.integers("strides")
    bounds: list[int | None] = []
    for name in ("begin", "end"):
        mask, values = call.integer(f"{name}_mask"), call.integers(name)
        if mask is not None and mask >> axis & 1:
            bounds.append(None)
        elif mask is not None and values is not None:
            bounds.append(values[axis])
    return slice(bounds[0], bounds[1], strides[axis]) if strides and len(bounds) == 2 else None


@shape_rule("STRIDED_SLICE")
def _strided_slice(call: AnyCall) -> list[Shape]:
    shape = ranked_input(call, 4, "begin", "end", "strides")
    if shape is None:
        return [None]
    strides = entries(call, "strides", len(shape))
    if 0 in strides:
        raise ShapeError("strides", f"is {sizes(strides)}; no stride may be 0")
    lengths: list[Size] = []
    for axis, size in enumerate(shape):
        window = strided_window(call, axis)
        lengths.append(None if window is None or size is None else len(range(size)[window]))
    mask = call.integer("shrink_axis_mask")
    if mask is None:
        return [tuple(lengths) if len(shape) == 1 else None]
    shrunk = [axis for axis in range(len(shape)) if mask >> axis & 1]
    for axis in shrunk:
        if (strides[axis] or 0) < 0:
            clause = f"is {strides[axis]} on axis {axis}, which shrinks; it must be above 0"
            raise ShapeError("strides", clause)
        if (length := lengths[axis]) is not None and length != 1:
            clause = f"drops axis {axis}, where the slice has {count(length, 'element')}, not 1"
            raise ShapeError("shrink_axis_mask", clause)
    return [without(tuple(lengths), shrunk)]


@shape_rule("PAD", "PAD_V2")
def _pad(call: AnyCall) -> list[Shape]:
    shape = ranked_input(call, 4, "paddings", row=(2,))
    return [None if shape is None else _padded(call, shape)]


@shape_rule("MIRROR_PAD")
def _mirror_pad(call: AnyCall) -> list[Shape]:
    shape = ranked_input(call, MAX_RANK, "paddings", row=(2,))
    if shape is None:
        return [None]
    skipped = call.integer("mode") == MirrorMode.REFLECT
    for position, padding in enumerate(call.integers("paddings") or ()):
        axis = position // 2
        if (size := shape[axis]) is not None and padding > (most := max(size - skipped, 0)):
            clause = f"has {padding} on axis {axis}; a size of {size} can mirror at most {most}"
            raise ShapeError("paddings", clause)
    return [_padded(call, shape)]


def _padded(call: AnyCall, shape: Sizes) -> Sizes:
    paddings = entries(call, "paddings", 2 * len(shape), least=0)
    return representable(
        "paddings",
        [
            None if size is None or before is None or after is None else before + size + after
            for size, before, after in zip(shape, paddings[::2], paddings[1::2], strict=True)
        ],
    )
