"""Resize and Upsample, in each coordinate transformation mode."""

import math
from typing import NamedTuple

import numpy as np

from nntypes.formats.onnx.context import Malformed, NodeContext, axes_in, maps
from nntypes.formats.onnx.operators.windows import NHWC, Taps, as_planar, blend, from_nhwc, pick
from nntypes.formats.onnx.symbolic_shapes import Dim, SymbolicDim, shape_text, static
from nntypes.formats.onnx.tensors import Tensor, is_byte
from nntypes.ir.arrays import Array
from nntypes.ir.patterns.failures import NoElements

_COORDINATES = (
    "half_pixel",
    "asymmetric",
    "align_corners",
    "pytorch_half_pixel",
    "half_pixel_symmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)
_ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
_NATIVE_FLAGS: tuple[dict[str, bool], ...] = (
    {},
    {"align_corners": True},
    {"half_pixel_centers": True},
)
_PROBE_SIZES = (1, 2, 7, 12)
_HALF = np.float32(0.5)


class _ResizedAxis(NamedTuple):
    """One axis's size before and after, and its scale."""

    size: int
    length: int
    scale: np.float32


def _resized_axis(op: NodeContext, size: Dim, length: Dim, scale: np.float32) -> _ResizedAxis:
    op.reserve([length], 32)
    before, after = static([size, length])
    return _ResizedAxis(before, after, scale)


@maps("Resize Upsample")
def _resize(op: NodeContext) -> Tensor:
    """RESIZE_NEAREST_NEIGHBOR or RESIZE_BILINEAR where that samples alike, and else GATHERs."""
    x, mode = op.input(), op.string("mode", "nearest", "linear", "bilinear", "cubic")
    targets = _targets(op, x)
    if not targets:
        return x
    if min(targets) >= 2 and len(x.shape) <= 4 and (native := _native_resize(op, x, targets)):
        return native
    if mode != "nearest" and x.dtype.kind != "f":
        raise op.unsupported(f"of {x.dtype} with these options", "Resize floats.")
    for axis, (length, scale) in targets.items():
        resized = _resized_axis(op, x.shape[axis], length, scale)
        if mode == "nearest":
            x = pick(op, x, axis, _nearest(op, resized))
        else:
            x = blend(op, x, axis, _taps(op, resized))
    return x


def _targets(op: NodeContext, x: Tensor) -> dict[int, tuple[Dim, np.float32]]:
    """The new length and the scale of each axis that changes."""
    rank = len(x.shape)
    axes = axes_in(op.integers("axes"), rank) if "axes" in op.attributes else range(rank)
    sizes = [x.shape[axis] for axis in axes]
    lengths: list[Dim]
    if op.has(3):
        lengths = list(op.dims(3, "sizes"))
        pairs = [(1, 1) if a == b else (a, b) for a, b in zip(lengths, sizes, strict=True)]
        numbers = [static(pair) for pair in pairs]
        scales = [np.float32(after) / np.float32(before) for after, before in numbers]
        policy = op.string("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
        if policy != "stretch":
            scales = [(min if policy == "not_larger" else max)(scales)] * len(scales)
            lengths = [math.floor(scales[0] * size + _HALF) for size in static(sizes)]
    else:
        given = (
            op.attributes.get("scales") or op.constant(2 if op.opset > 10 else 1, "scales").numbers
        )
        scales = list(np.asarray(given, np.float32).ravel())
        if not all(0 < scale < math.inf for scale in scales):
            raise Malformed("it has a scale that is not above 0")
        lengths = list(map(_scaled, sizes, scales))
    if len(scales) != len(axes) or any(isinstance(n, int) and n < 0 for n in lengths):
        raise Malformed(f"it would make {shape_text(x.shape)} into {shape_text(lengths)}")
    if 0 in lengths:
        raise NoElements
    if lengths == sizes:
        return {}  # ONNX Runtime then copies the tensor, even under a scale such as 1.1.
    found = zip(axes, lengths, scales, strict=True)
    return {axis: (n, scale) for axis, n, scale in found if scale != 1 or n != x.shape[axis]}


def _scaled(size: Dim, scale: np.float32) -> Dim:
    if isinstance(size, SymbolicDim):
        return size * int(scale) if scale.is_integer() else SymbolicDim.fresh()
    return int(np.float32(size) * scale)


def _source_coordinates(op: NodeContext, resized: _ResizedAxis) -> Array:
    """Where each index of the output falls in the input, in float32 as in ONNX Runtime."""
    size, length, scale = resized
    mode = op.string("coordinate_transformation_mode", *_COORDINATES)
    steps = np.arange(length, dtype=np.float32)
    places: Array = (steps + _HALF) / scale
    if op.opset <= 10 or op.name == "Upsample" or mode == "asymmetric":
        places = steps / scale
    elif mode == "align_corners":
        places = steps * np.float32(size - 1) / np.float32(max(length - 1, 1))
    elif mode == "tf_crop_and_resize":
        raise op.unsupported("that crops", "Slice the image, and then resize it.", is_ours=True)
    elif mode == "pytorch_half_pixel" and length == 1:
        places = steps
    elif mode == "half_pixel_symmetric":
        offset = np.float32(size / 2) * (1 - np.float32(length) / (scale * size))
        places = (offset + (np.arange(length) + 0.5) / scale - 0.5).astype(np.float32)
    elif mode != "tf_half_pixel_for_nn":
        places = places - _HALF
    return places


def _nearest(op: NodeContext, resized: _ResizedAxis) -> Array:
    rounding = op.string("nearest_mode", *_ROUNDINGS)
    if op.opset <= 10:
        rounding = "ceil" if resized.scale < 1 else "floor"
    places = _source_coordinates(op, resized).astype(np.float64)
    if rounding.startswith("round"):
        # A scale such as 0.3 is rounded, so a tie may have become a near miss.
        ties = np.abs(places % 1 - 0.5) <= 1e-6
        places = np.where(ties, places, np.rint(places))
    whole = np.floor(places) if rounding.endswith("floor") else np.ceil(places)
    indices: Array = whole.clip(0, resized.size - 1).astype(np.int64)
    return indices


def _taps(op: NodeContext, resized: _ResizedAxis) -> Taps:
    is_cubic = op.string("mode") == "cubic"
    shrink = min(float(resized.scale), 1) if op.integer("antialias", 0) else 1
    reach = math.ceil((2 if is_cubic else 1) / shrink)
    op.reserve((2 * reach, resized.length), 32)
    places = _source_coordinates(op, resized).astype(np.float64)
    indices = np.add.outer(np.arange(1 - reach, reach + 1), np.floor(places).astype(np.int64))
    d = np.abs(indices - places) * shrink
    weights = np.maximum(1 - d, 0)
    if is_cubic:
        a = op.number("cubic_coeff_a", -0.75)
        near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
        weights = np.where(d <= 1, near, np.where(d < 2, far, 0))
    if op.integer("exclude_outside", 0):
        weights = weights * ((indices >= 0) & (indices < resized.size))
    return Taps(indices.clip(0, resized.size - 1), weights / weights.sum(0))


def _native_resize(
    op: NodeContext, x: Tensor, targets: dict[int, tuple[Dim, np.float32]]
) -> Tensor | None:
    """The result of NNAPI's own operation, in the oldest of its forms that samples alike."""
    mode = op.string("mode", "nearest", "linear", "bilinear", "cubic")
    is_blurred = op.integer("antialias", 0) and any(scale < 1 for _, scale in targets.values())
    if mode == "cubic" or is_blurred or not (x.dtype.kind == "f" or is_byte(x)):
        return None
    image, lengths, scales, resized_axes = as_planar(op, x), [], [], []
    for axis, size in enumerate(image.shape[2:], len(x.shape) - 2):
        length, scale = targets.get(axis, (size, np.float32(1)))
        if isinstance(size, int) and isinstance(length, int):
            resized_axes.append(_resized_axis(op, size, length, scale))
        elif scale.is_integer() and not op.has(3):
            resized_axes += [_resized_axis(op, n, n * int(scale), scale) for n in _PROBE_SIZES]
        else:
            return None
        lengths.append(length)
        scales.append(float(scale))
    for flags in _NATIVE_FLAGS:
        if all(_samples_alike(op, resized, flags, mode == "nearest") for resized in resized_axes):
            target: dict[str, float] = {"height_scale": scales[0], "width_scale": scales[1]}
            if isinstance(lengths[0], int) and isinstance(lengths[1], int):
                target = {"output_height": lengths[0], "output_width": lengths[1]}
            operation = "RESIZE_NEAREST_NEIGHBOR" if mode == "nearest" else "RESIZE_BILINEAR"
            result = op.emit(operation, op.materialize(image, NHWC), out=None, **target, **flags)
            return from_nhwc(op, result, x)
    return None


def _samples_alike(
    op: NodeContext, resized: _ResizedAxis, flags: dict[str, bool], is_nearest: bool
) -> bool:
    size, length, scale = resized
    if size == length and scale == 1:
        return True
    corner = "align_corners" in flags and length > 1
    offset = _HALF * ("half_pixel_centers" in flags)
    step = np.float32(size - corner) / np.float32(length - corner)
    ours = (np.arange(length, dtype=np.float32) + offset) * step
    if is_nearest:
        indices = np.floor(ours + 0.5 * ("align_corners" in flags)).clip(0, size - 1)
        return np.array_equal(indices, _nearest(op, resized))
    ours, theirs = (
        places.clip(0, size - 1) for places in (ours - offset, _source_coordinates(op, resized))
    )
    return np.allclose(ours, theirs, rtol=5e-7, atol=1e-6)
