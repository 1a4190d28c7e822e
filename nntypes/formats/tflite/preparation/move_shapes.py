"""The shapes of what operators give that only rearrange their inputs."""

import math
from collections.abc import Callable
from itertools import zip_longest

from nntypes.formats.tflite.preparation.prepared import Shape
from nntypes.formats.tflite.preparation.slices import slice_selection, strided_shape
from nntypes.formats.tflite.preparation.steps import PreparingStep, axis_in, require


def broadcast(a: Shape, b: Shape) -> Shape:
    """The shape to which two shapes are stretched."""
    if a == b:
        return a
    pairs = list(zip_longest(a[::-1], b[::-1], fillvalue=1))[::-1]
    require(all(1 in (x, y) or x == y for x, y in pairs), "{} and {} don't broadcast", a, b)
    return tuple([y if x == 1 else x for x, y in pairs])


def spliced(shape: Shape, axis: int, *sizes: int) -> Shape:
    """A shape with any number of sizes in place of one axis."""
    axis = axis_in(axis, len(shape))
    return shape[:axis] + sizes + shape[axis + 1 :]


def _with_axis(shape: Shape, axis: int, size: int) -> Shape:
    axis = axis_in(axis, len(shape) + 1)
    return (*shape[:axis], size, *shape[axis:])


def _reshape(step: PreparingStep) -> Shape:
    shape = step.shape(0)
    if step.has(1) and len(step.shape(1)) == 1 and step.tensor(1).type == "int32":
        wanted = step.integers(1)
    else:
        # Old converters wrote [0] for a scalar.
        wanted = step.operator.options["new_shape"]
        wanted = () if wanted == (0,) else wanted
    result = wanted
    if wanted.count(-1) == 1:
        # Where both sides have a size of 0, the other sizes decide.
        both_empty = 0 in wanted
        total, known = (math.prod(n for n in s if n or not both_empty) for s in (shape, wanted))
        result = spliced(wanted, wanted.index(-1), total // -known)
    require(math.prod(result) == math.prod(shape), "it can't reshape {} to {}", shape, wanted)
    return result


def _squeeze(step: PreparingStep) -> Shape:
    shape = step.shape(0)
    axes = {axis_in(axis, len(shape)) for axis in step.operator.options["squeeze_dims"]}
    require(all(shape[axis] == 1 for axis in axes), "it can't squeeze {} of {}", [*axes], shape)
    return tuple(n for axis, n in enumerate(shape) if (axis not in axes if axes else n != 1))


def _concatenation(step: PreparingStep) -> Shape:
    shapes = step.all_shapes()
    first = shapes[0]
    if not first and step.option("axis") == 0:
        # LiteRT joins scalars into a vector, but only those that it has while preparing.
        return (len(shapes),) if all(map(step.is_settled, range(len(shapes)))) else ()
    axis = axis_in(step.option("axis"), len(first))
    for shape in shapes:
        fits = len(shape) == len(first) and spliced(shape, axis) == spliced(first, axis)
        require(fits, "it can't join {} and {}", first, shape)
    return spliced(first, axis, sum(shape[axis] for shape in shapes))


def _pack(step: PreparingStep) -> Shape:
    shapes = step.all_shapes()
    for shape in shapes:
        require(shape == shapes[0], "it can't stack {} and {}", shapes[0], shape)
    return _with_axis(shapes[0], step.option("axis"), len(shapes))


def _unpack(step: PreparingStep) -> list[Shape]:
    shape, parts = step.shape(0), len(step.operator.outputs)
    axis = axis_in(step.option("axis"), len(shape))
    require(shape[axis] == parts, f"it can't unpack {{}} into {parts}", shape)
    return [spliced(shape, axis)] * parts


def _split(step: PreparingStep) -> list[Shape]:
    shape, parts = step.shape(1), len(step.operator.outputs)
    axis = axis_in(step.integer(0), len(shape))
    require(shape[axis] % parts == 0, f"it can't split {{}} into {parts} equal parts", shape)
    return [spliced(shape, axis, shape[axis] // parts)] * parts


def _split_unevenly(step: PreparingStep) -> list[Shape]:
    shape, wanted = step.shape(0), step.integers(1)
    axis = axis_in(step.integer(2), len(shape))
    rest = shape[axis] - sum(wanted) - 1
    parts = [rest if size == -1 else size for size in wanted]
    require(sum(parts) == shape[axis], "it can't split {} into parts of {}", shape, wanted)
    return [spliced(shape, axis, size) for size in parts]


def _transpose(step: PreparingStep) -> Shape:
    shape, order = step.shape(0), step.integers(1)
    axes = [axis_in(axis, len(shape)) for axis in order]
    require(len(axes) == len(shape), "{} is no order of the axes of {}", order, shape)
    return tuple(shape[axis] for axis in axes)


def _margins(step: PreparingStep, position: int) -> list[int]:
    """The total along each axis, of an input that gives an amount before and one after."""
    amounts = step.integers(position)
    require(min(amounts, default=0) >= 0, "its margins {} are negative", amounts)
    return [before + after for before, after in zip(amounts[::2], amounts[1::2], strict=True)]


def _pad(step: PreparingStep) -> Shape:
    shape = step.shape(0)
    return shape and tuple(map(sum, zip(shape, _margins(step, 1), strict=True)))


def _space_to_batch(step: PreparingStep) -> Shape:
    (batch, *space, channels), block = step.shape(0), step.integers(1)
    padded = [size + margin for size, margin in zip(space, _margins(step, 2), strict=True)]
    blocks, rests = zip(*map(divmod, padded, block), strict=True)
    require(not any(rests), "blocks of {} don't fill {}", block, padded)
    return batch * math.prod(block), *blocks, channels


def _batch_to_space(step: PreparingStep) -> Shape:
    (batch, *space, channels), block = step.shape(0), step.integers(1)
    require(
        batch % math.prod(block) == 0, "the batch of {} is not blocks of {}", step.shape(0), block
    )
    axes = zip(space, block, _margins(step, 2), strict=True)
    return batch // math.prod(block), *[size * n - crop for size, n, crop in axes], channels


def _space_to_depth(step: PreparingStep) -> Shape:
    (batch, height, width, channels), block = step.shape(0, 4), step.option("block_size")
    require(
        not height % block + width % block, "blocks of {} don't fill {}", [block], step.shape(0)
    )
    return batch, height // block, width // block, channels * block**2


def _depth_to_space(step: PreparingStep) -> Shape:
    (batch, height, width, channels), block = step.shape(0, 4), step.option("block_size")
    require(channels % block**2 == 0, "the depth of {} is not blocks of {}", step.shape(0), [block])
    return batch, height * block, width * block, channels // block**2


def _gather(step: PreparingStep) -> Shape:
    indexes = step.shape(1)
    batch_axes = len(indexes[: step.option("batch_dims")])
    step.require_same_start(0, 1, batch_axes)
    return spliced(step.shape(0), step.option("axis"), *indexes[batch_axes:])


def _gather_nd(step: PreparingStep) -> Shape:
    shape, indexes = step.shape(0), step.shape(1)
    require(indexes[-1] <= len(shape), "indexes of {} are too long for {}", indexes, shape)
    return indexes[:-1] + shape[indexes[-1] :]


def _broadcast_to(step: PreparingStep) -> Shape:
    shape, wanted = step.shape(0), step.integers(1)
    require(broadcast(shape, wanted) == wanted, "it can't stretch {} to {}", shape, wanted)
    return wanted


def _slice(step: PreparingStep) -> Shape:
    if not keeps_stored_shape(step):
        return slice_selection(step).shape
    stored = step.result().fixed_shape
    if step.is_settled(1) and step.is_settled(2) and -1 not in step.tensor(0).shape_signature:
        taken = slice_selection(step).shape
        require(taken == stored, "it takes {}, but the file fixes its result at {}", taken, stored)
    return stored


def keeps_stored_shape(step: PreparingStep) -> bool:
    """Whether a SLICE's result has a whole stored shape, which LiteRT then never changes."""
    return bool(step.result().shape) and -1 not in step.result().shape_signature


MOVE_SHAPES: dict[str, Callable[[PreparingStep], Shape | list[Shape]]] = {
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "BROADCAST_TO": _broadcast_to,
    "CONCATENATION": _concatenation,
    "DEPTH_TO_SPACE": _depth_to_space,
    "DILATE": lambda s: tuple(
        (size - 1) * gap + 1 for size, gap in zip(s.shape(0), s.integers(1), strict=True)
    ),
    "EXPAND_DIMS": lambda s: _with_axis(s.shape(0), s.integer(1), 1),
    "GATHER": _gather,
    "GATHER_ND": _gather_nd,
    "MIRROR_PAD PAD PADV2": _pad,
    "ONE_HOT": lambda s: _with_axis(s.shape(0), s.option("axis"), s.integer(1)),
    "PACK": _pack,
    "RESHAPE": _reshape,
    "SLICE": _slice,
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "SPACE_TO_DEPTH": _space_to_depth,
    "SPLIT": _split,
    "SPLIT_V": _split_unevenly,
    "SQUEEZE": _squeeze,
    "STRIDED_SLICE": strided_shape,
    "TILE": lambda s: tuple(map(math.prod, zip(s.shape(0), s.integers(1), strict=True))),
    "TRANSPOSE": _transpose,
    "UNPACK": _unpack,
}
