"""What signatures and shape rules don't say about arguments: which values make sense for them.

A table's keys are regular expressions for an argument's name, with or without its operation's
before a dot. The first that matches counts. An entry need only be right often, since the shape
rule rejects the rest.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Generic, Protocol, TypeVar

import numpy as np

from nntypes.hal.enums import Activation, OperationType, Padding
from nntypes.ir.arrays import Array
from nntypes.runtime.quantization import is_quantized
from nntypes.testing.generator.tensors import Quantization, Random, Tensor, root_mean_square
from nntypes.validation.shapes.call import Sizes
from nntypes.validation.shapes.layout import from_nhwc, to_nhwc
from nntypes.validation.signatures.images import PIXEL_EIGHTHS
from nntypes.validation.signatures.shorthand import I32
from nntypes.validation.signatures.terms import Form

_Entry = TypeVar("_Entry")
Shape = tuple[int, ...]


class Drawing(Protocol):
    """An operation that is being drawn."""

    rng: Random
    x: Tensor
    """The tensor by which it is joined to the graph."""
    output_form: Form

    def __getitem__(self, name: str) -> int:
        """An integer from `VALUES`, drawn on first use. It need not be an argument."""

    def size(self) -> int:
        """A new random size."""

    def has(self, name: str) -> bool:
        """Whether an optional argument has a value."""

    def numbers(self, name: str) -> Array:
        """Any entry of `VALUES`, drawn on first use."""


class Table(Generic[_Entry]):
    """Entries by patterns of names."""

    def __init__(self, entries: Mapping[str, _Entry]) -> None:
        self._entries = entries
        self._found: dict[tuple[OperationType, str], list[_Entry]] = {}

    def all(self, code: OperationType, name: str) -> list[_Entry]:
        """Every entry that matches an argument."""
        if (code, name) not in self._found:
            self._found[code, name] = [
                entry
                for pattern, entry in self._entries.items()
                if re.fullmatch(rf"(\w+\.)?({pattern})", f"{code.name}.{name}")
            ]
        return self._found[code, name]

    def get(self, code: OperationType, name: str) -> _Entry | None:
        """An argument's entry, if it has one."""
        return next(iter(self.all(code, name)), None)


def _one_of(*values: float) -> Callable[[Drawing], float]:
    return lambda d: d.rng.choice(values)


def _axis(d: Drawing, extra: int = 0) -> int:
    rank = len(d.x.sizes) + extra
    return d.rng.randrange(rank) - rank * d.rng.chance(0.3)


def _some_axes(d: Drawing, axes: Sequence[int]) -> list[int]:
    chosen = d.rng.sample(axes, min(d.rng.choice([1, 1, 1, 2, 2, 3, 4]), len(axes)))
    return [axis - len(d.x.sizes) * d.rng.chance(0.3) for axis in chosen or [0]]


def _divisor(d: Drawing, size: int) -> int:
    divisors = [n for n in range(1, min(size, 8) + 1) if size % n == 0]
    return max(d.rng.choices(divisors, k=2))


def _image(d: Drawing) -> tuple[int, int, int, int]:
    return to_nhwc(d.x.sizes, bool(d["nchw"]))


def _reshaped(d: Drawing) -> list[int]:
    rest, shape = math.prod(d.x.sizes), []
    for _ in range(d.rng.randint(0, 3)):
        shape.append(_divisor(d, rest))
        rest //= shape[-1]
    return d.rng.sample([*shape, d.rng.choice([rest, -1])], len(shape) + 1)


def _block_paddings(d: Drawing) -> list[list[int]]:
    """Paddings that make the height and the width multiples of the block's."""
    paddings = []
    for size, block in zip(_image(d)[1:3], d.numbers("block_shape"), strict=True):
        before = d.rng.randint(0, 1)
        paddings.append([before, -(before + size) % block])
    return paddings


def _transposed_shape(d: Drawing) -> Sequence[int]:
    batch, *extents, _ = _image(d)
    for axis, way in enumerate(("height", "width")):
        stride = d[f"stride_{way}"]
        last = d.rng.randint(1, stride) if d["padding"] == Padding.SAME else d[f"filter_{way}"]
        extents[axis] = (extents[axis] - 1) * stride + last
    return from_nhwc([batch, *extents, d["units"]], bool(d["nchw"]))


def _slice_sizes(d: Drawing) -> list[int]:
    room = np.subtract(d.x.sizes, d.numbers("begin")).tolist()
    return [d.rng.choice([-1, most, d.rng.randint(1, most)]) for most in room]


def _slice_bounds(d: Drawing) -> list[tuple[int, int, int]]:
    """STRIDED_SLICE's begin, end and stride for each axis."""
    bounds = []
    for axis, size in enumerate(d.x.sizes):
        first = d.rng.randrange(size) // 2
        last, stride = (
            d.rng.randint(max(first, size - 2), size - 1),
            d.rng.choice([1, 1, 2, -1, -2]),
        )
        if d["shrink_axis_mask"] >> axis & 1:
            last, stride = first, 1
        if stride > 0:
            bounds.append((first - size * d.rng.chance(0.2), last + 1, stride))
        else:
            bounds.append((last, first - 1 - size, stride))
    return bounds


def _mask(d: Drawing) -> int:
    return sum(d.rng.chance(0.15) << axis for axis in range(len(d.x.sizes)))


def _fused_activation(d: Drawing) -> int:
    return Activation.NONE if d.x.type == I32 or d.rng.chance() else d.rng.choice(list(Activation))


VALUES: Table[Callable[[Drawing], object]] = Table(
    {
        # Sizes that several arguments share.
        r"units|\w*cells|images": lambda d: d.size(),
        "slice_bounds": _slice_bounds,
        # Axes and shapes.
        r"(EXPAND_DIMS|PACK)\.axis": partial(_axis, extra=1),
        r"REVERSE\.axis": lambda d: [_axis(d)],
        "axis": _axis,
        r"SQUEEZE\.axes": lambda d: _some_axes(d, [i for i, n in enumerate(d.x.sizes) if n == 1]),
        "axes": lambda d: _some_axes(d, range(len(d.x.sizes))),
        "permutation": lambda d: d.rng.sample(range(len(d.x.sizes)), len(d.x.sizes)),
        r"FILL\.shape": lambda d: [d.size() for _ in range(d.rng.randint(1, 4))],
        "shape": _reshaped,
        "multiples": lambda d: [d.rng.choice([1, 1, 2, 3]) for _ in d.x.sizes],
        r"SPACE_TO_BATCH_ND\.paddings": _block_paddings,
        "paddings": lambda d: [d.rng.choices([0, 0, 0, 1, 1, 2], k=2) for _ in d.x.sizes],
        r"SLICE\.begin": lambda d: [d.rng.randrange(size) // 2 for size in d.x.sizes],
        "size": _slice_sizes,
        "begin": lambda d: d.numbers("slice_bounds")[:, 0],
        "end": lambda d: d.numbers("slice_bounds")[:, 1],
        "strides": lambda d: d.numbers("slice_bounds")[:, 2],
        r"\w+_mask": _mask,
        r"GROUPED_CONV_2D\.groups": lambda d: _divisor(d, _image(d)[3]),
        "groups|splits": lambda d: _divisor(d, d.x.sizes[d["axis"]]),
        "k": lambda d: d.rng.randint(1, d.x.sizes[-1]),
        "keep_dims|time_major": _one_of(0, 1),
        # Windows and images.
        r"(ADD|SUB|MUL|DIV|FULLY_CONNECTED|\w+_2D)\.activation": _fused_activation,
        r"(stride|dilation)_\w+|depth_multiplier|rank": _one_of(1, 1, 1, 2, 2, 3),
        r"filter_\w+|samples|radius": _one_of(1, 2, 3, 3),
        r"pad_\w+": _one_of(0, 0, 1),
        "block_size": _one_of(1, 2, 2, 2, 2, 3),
        "block_shape": lambda d: d.rng.choices([1, 2, 2, 3], k=2),
        "output_shape": _transposed_shape,
        "output_(width|height)": lambda d: d.size(),
        "(width|height)_scale": _one_of(0.5, 1, 1.5, 2),
        # Other numbers.
        "value": lambda d: d.rng.randrange(128) if is_quantized(d.x) else d.rng.uniform(-2, 2),
        r"(ELU|LOCAL_\w+)\.(alpha|bias)|beta|gamma|sigma": _one_of(0.25, 0.5, 1, 1, 2),
        "epsilon": _one_of(0.001, 0.01),
        "seeds": lambda d: d.rng.sample(range(1, 1000), 2),
        # Recurrent cells.
        "merge_outputs": lambda d: d.output_form.label == "merged",
        r"\w+_clip": _one_of(0, 0, 0.5, 3),
        r"\w+_intermediate_scale": _one_of(2**-12),
        "hidden_state_scale": _one_of(2**-7),
        "hidden_state_zero_point": _one_of(0),
        # Detection.
        r"\w+_stride": _one_of(1, 2, 4),
        r"\w+_samples|min_size": _one_of(0, 1, 2),
        r"\w+_threshold": _one_of(0.125, 0.25, 0.5),
        r"max_\w+|\w+_nms_limit": _one_of(1, 2, 3, 5),
        r"scale_\w+": _one_of(5, 10),
    }
)
"""Scalars, and the lists of integers that shape rules read. Enums and flags need no entry."""


def _broadcast(d: Drawing) -> Sizes:
    if d.rng.chance(0.6):
        return d.x.sizes
    shape = d.x.sizes[d.rng.randrange(len(d.x.sizes)) :]
    return tuple(d.rng.choice([1, size, size if size > 1 else d.size()]) for size in shape)


def _joined(d: Drawing) -> Sizes:
    shape = list(d.x.sizes)
    if d.rng.chance(0.4):
        shape[d["axis"]] = d.size()
    return tuple(shape)


def _second_matrix(d: Drawing) -> Sizes:
    matrix = d.x.sizes[-2 if d["adjoint_a"] else -1], d.size()
    batch = [size if d.rng.chance(0.8) else 1 for size in d.x.sizes[:-2]]
    return *batch, *(matrix[::-1] if d["adjoint_b"] else matrix)


def _filter(d: Drawing, first: int, last: int) -> Sizes:
    return first, d["filter_height"], d["filter_width"], last


def _lstm_shapes(prefix: str) -> dict[str, Callable[[Drawing], Sizes]]:
    """Without a projection, a cell has as many outputs as units."""
    cells, projection = prefix + "cells", prefix + "projection_weights"
    return {
        prefix + "input_to_output_weights": lambda d: (d[cells], None),
        prefix + "recurrent_to_output_weights": lambda d: (
            d[cells],
            None if d.has(projection) else d[cells],
        ),
    }


SHAPES: Table[Callable[[Drawing], Sizes]] = Table(
    {
        r"(SELECT|PACK)\.\w+": lambda d: d.x.sizes,
        r"CONCATENATION\.inputs": _joined,
        r"BATCH_MATMUL\.b": _second_matrix,
        "a|b|alpha": _broadcast,
        r"DEPTHWISE_CONV_2D\.filter": lambda d: _filter(d, 1, _image(d)[3] * d["depth_multiplier"]),
        r"GROUPED_CONV_2D\.filter": lambda d: _filter(
            d, d["groups"] * d.rng.randint(1, 2), _image(d)[3] // d["groups"]
        ),
        "filter": lambda d: _filter(d, d["units"], _image(d)[3]),
        r"FULLY_CONNECTED\.weights": lambda d: (
            d["units"],
            math.prod(d.x.sizes[d.rng.choice([1, -1, -1]) :]),
        ),
        "indices": lambda d: tuple(d.size() for _ in range(d.rng.choice([1, 1, 2]))),
        r"AXIS_ALIGNED_BBOX_TRANSFORM\.image_sizes": lambda d: (d["images"], 2),
        r"DETECTION_POSTPROCESSING\.deltas": lambda d: (None, None, d.rng.choice([4, 4, 6])),
        **_lstm_shapes(""),
        **_lstm_shapes("fw_"),
        **_lstm_shapes("bw_"),
    }
)
"""The shapes that a shape rule checks without saying what it expects. None is left to the rule."""


def _weights(d: Drawing, shape: Shape, terms: int | None = None) -> Array:
    """Weights that bring sums of the input's elements to about the size of a model's inputs."""
    spread = 2.5 / root_mean_square(d.x) / math.sqrt(terms or math.prod(shape[1:]))
    return d.rng.arrays.normal(0, spread, shape)


def _small(d: Drawing, shape: Shape) -> Array:
    return d.rng.arrays.normal(0, 0.5 / math.sqrt(math.prod(shape[1:])), shape)


def _away_from_0(d: Drawing, shape: Shape) -> Array:
    return np.asarray(d.rng.arrays.uniform(0.6, 2.4, shape) * d.rng.arrays.choice([-1, 1], shape))


def _exponents(d: Drawing, shape: Shape) -> Array:
    """A negative number has only whole powers."""
    return d.rng.arrays.choice([-1, -0.5, 0.5, 1.5, 2] if d.x.positive else [1, 2, 2, 3], shape)


def _boxes(d: Drawing, shape: Shape, width: float = 16, height: float = 16) -> Array:
    """Boxes as `[x1, y1, x2, y2]`, which are not empty and lie within an image."""
    eighths = d.rng.arrays.integers([0, 0, 4, 4], [4, 4, 8, 8], (math.prod(shape) // 4, 4))
    boxes: Array = eighths / 8 * [width, height, width, height]
    return boxes.reshape(shape)


def _regions(d: Drawing, shape: Shape) -> Array:
    _, height, width, _ = _image(d)
    return _boxes(d, shape, width * d["width_stride"], height * d["height_stride"])


def _below(limit: Callable[[Drawing], int]) -> Callable[[Drawing, Shape], Array]:
    return lambda d, shape: d.rng.arrays.integers(0, limit(d), shape)


def _batches(images: Callable[[Drawing], int]) -> Callable[[Drawing, Shape], Array]:
    return lambda d, shape: np.sort(_below(images)(d, shape))


def _like_the_input(d: Drawing, shape: Shape) -> Array:
    """Numbers from the input's samples, so that comparing the two can come out either way."""
    if d.x.type == I32:
        return d.rng.arrays.integers(-2, 4, shape)
    return np.asarray(np.round(d.rng.arrays.choice(d.x.reals()[0].ravel(), shape) * 16) / 16)


CONTENTS: Table[Callable[[Drawing, Shape], Array]] = Table(
    {
        r"DEPTHWISE_CONV_2D\.filter": lambda d, shape: _weights(d, shape, shape[1] * shape[2]),
        r"BATCH_MATMUL\.b": lambda d, shape: (
            _away_from_0(d, shape)
            if d.x.type == I32
            else _weights(d, shape, shape[-1 if d["adjoint_b"] else -2])
        ),
        r"filter|(\w\w_|feature_)?weights": _weights,
        r"QUANTIZED_\w+\.\w+_bias": lambda d, shape: d.rng.arrays.integers(-2000, 2000, shape),
        r"\w*(weights|bias|state_in)|alpha|deltas": _small,
        r"(MUL|DIV)\.\w+|condition|hash|LOGICAL_\w+\.\w+": _away_from_0,
        r"POW\.b": _exponents,
        "indices": _below(lambda d: d.x.sizes[d["axis"]]),
        r"HASHTABLE_LOOKUP\.lookups": _below(lambda d: 2 * d.x.sizes[0]),
        "lookups": _below(lambda d: d.x.sizes[0]),
        "keys": lambda d, shape: np.sort(d.rng.arrays.choice(2 * shape[0], shape, replace=False)),
        r"ROI_\w+\.batches": _batches(lambda d: d.x.sizes[0]),
        "batches": _batches(lambda d: d["images"]),
        r"ROI_\w+\.boxes": _regions,
        "boxes|anchors": _boxes,
        "image_sizes": lambda d, shape: d.rng.arrays.integers(16, 64, shape),
        "a|b|inputs": _like_the_input,
        r"\w+": lambda d, shape: d.rng.arrays.standard_normal(shape),
    }
)
"""The real numbers in a constant tensor."""

QUANTIZATION: Table[Quantization] = Table(
    {
        "boxes|anchors|image_sizes": PIXEL_EIGHTHS,
        "cell_state_in": (2**-11, 0),
        r"QUANTIZED_LSTM\.output_state_in": (2**-7, 0),
        r"QUANTIZED_16BIT_LSTM\.\w+_bias": (2**-14, 0),
        r"QUANTIZED_16BIT_LSTM\.\w+": (2**-7, 128),
    }
)
"""The scales and zero points that are not free."""

VARIABLE = Table({r"POW\.b": False, r"a|b|inputs|condition|deltas|aux_input|\w*state_in": True})
"""The tensors, beside the one that joins an operation to the graph, that need not be constants."""

OPTIONS = Table(
    {
        r"\w*(to_input_weights|input_gate_bias|input_layer_norm_weights)": "input gate",
        r"\w*cell_to_\w+": "peepholes",
        r"\w+_layer_norm_weights": "layer normalization",
        r"\w*projection_(weights|bias)": "projection",
        r"\w*projection_bias": "projection bias",
        r"\w*aux_\w+": "auxiliary input",
        r"\w*aux_\w*weights": "auxiliary weights",
    }
)
"""The optional arguments that come together. One has a value if all that it matches is chosen."""
