"""Quantized poolings whose window or depth is too much for an old kernel, as smaller ones."""

import math

from nntypes.ir.budget import SIZE_CAP
from nntypes.ir.core import Value
from nntypes.ir.tape import Argument
from nntypes.lowering.rewrite_info import Unmet
from nntypes.lowering.rewriter import rewrite
from nntypes.lowering.site import Site, shape_of, size_at, slides_of
from nntypes.validation.releases.conditions import MOST_AVERAGED, MOST_POOLED_CHANNELS
from nntypes.validation.shapes.layout import to_nhwc
from nntypes.validation.shapes.sizes import product
from nntypes.validation.shapes.windows import DIRECTIONS, Slide
from nntypes.validation.signatures.shorthand import I32

_POOLINGS = "AVERAGE_POOL_2D MAX_POOL_2D"
_STILL = Slide(taps=1, stride=1, dilation=1, before=0, after=0)
_NEEDS = "A constant window, strides and padding"


def _window(rows: Slide, columns: Slide) -> dict[str, Argument]:
    """The arguments that say how a window moves."""
    arguments: dict[str, Argument] = {}
    is_padded = any(way.before or way.after for way in (rows, columns))
    for direction, way in zip(DIRECTIONS, (rows, columns), strict=True):
        arguments[f"stride_{direction.extent}"] = way.stride
        if is_padded:
            arguments.update(zip(direction.edges, (way.before, way.after), strict=True))
    return arguments


def _pool(
    site: Site, image: Value, rows: Slide, columns: Slide, is_last: bool, out: Value | None = None
) -> Value:
    """One stage of a pooling. The last applies the activation."""
    return site.op(
        site.type,
        image,
        out=out,
        filter_height=rows.taps,
        filter_width=columns.taps,
        activation=site["activation"] if is_last else "none",
        nchw=bool(site.setting("nchw")),
        **_window(rows, columns),
    )


def _largest_divisor(number: int, most: int) -> int:
    return next(divisor for divisor in range(most, 0, -1) if number % divisor == 0)


def _moves_one_way(site: Site) -> bool:
    return any(
        site.integer(f"filter_{d.extent}") == site.integer(f"stride_{d.extent}") == 1
        for d in DIRECTIONS
    )


@rewrite(
    "pool-rows-then-columns",
    _POOLINGS,
    when=lambda site: not _moves_one_way(site),
    needs=f"{_NEEDS}.",
    cost="One more pooling. An average is rounded twice, and can move by one step.",
)
def POOL_ROWS_THEN_COLUMNS(site: Site) -> None:
    """Pools down the columns, and then along the rows."""
    rows, columns = slides_of(site)
    _pool(site, _pool(site, site["input"], rows, _STILL, False), _STILL, columns, True, site.output)


@rewrite(
    "pool-in-stages",
    "AVERAGE_POOL_2D",
    when=_moves_one_way,
    needs=f"A constant window of one row or column, with no padding, whose length has factors of "
    f"at most {MOST_AVERAGED} that divide its stride, if it moves.",
    cost="A pooling for each factor. Each rounds, so the average can move by one step.",
)
def POOL_IN_STAGES(site: Site) -> None:
    """Averages short runs of a long window, and then their averages."""
    rows, columns = slides_of(site)
    is_vertical = columns == _STILL
    way = rows if is_vertical else columns
    if way.before or way.after:
        raise Unmet("a window that is not padded")
    size = to_nhwc(shape_of(site["input"]), bool(site.setting("nchw")))[1 if is_vertical else 2]
    taps, stride = way.taps, way.stride
    if size and way.places(size) == 1:
        # Any stride that allows no second place will do, and this one has the window's factors.
        stride = size // taps * taps
    stages = []
    while taps > MOST_AVERAGED:
        run = _largest_divisor(math.gcd(taps, stride), MOST_AVERAGED)
        if run == 1:
            raise Unmet("a window whose length has small factors in common with its stride")
        stages.append(_STILL._replace(taps=run, stride=run))
        taps, stride = taps // run, stride // run
    image = site["input"]
    for stage in stages:
        image = _pool(site, image, *((stage, _STILL) if is_vertical else (_STILL, stage)), False)
    last = _STILL._replace(taps=taps, stride=stride)
    _pool(site, image, *((last, _STILL) if is_vertical else (_STILL, last)), True, site.output)


@rewrite(
    "average-to-convolution",
    "AVERAGE_POOL_2D",
    needs=f"A constant window and strides, no padding, a known depth, and {SIZE_CAP}.",
    cost="A filter as large as the window. A tie may round the other way, by one step.",
)
def AVERAGE_TO_CONVOLUTION(site: Site) -> None:
    """Takes a quantized average with a DEPTHWISE_CONV_2D, which sums in 32 bits."""
    x, (rows, columns), nchw = site["input"], slides_of(site), bool(site.setting("nchw"))
    if rows.before or rows.after or columns.before or columns.after:
        raise Unmet("a window that is not padded")
    depth = size_at(x, 1 if nchw else 3)
    share = Value(x.type, None, 1 / (rows.taps * columns.taps))
    site.finish(
        "DEPTHWISE_CONV_2D",
        x,
        site.filled([1, rows.taps, columns.taps, depth], 1, share),
        site.filled([depth], 0, Value(I32, None, x.scale * share.scale)),
        activation=site["activation"],
        nchw=nchw,
        **_window(rows, columns),
    )


@rewrite(
    "channels-to-columns",
    _POOLINGS,
    when=lambda site: _moves_one_way(site) and site.flag("nchw") is False,
    needs=f"{_NEEDS}, a window of one row or column, and at most one unknown size.",
    cost="A RESHAPE before and after.",
)
def CHANNELS_TO_COLUMNS(site: Site) -> None:
    """Sees a deep image as a wider and shallower one, and pools down its columns."""
    x, (rows, columns) = site["input"], slides_of(site)
    axis, way = (1, rows) if columns == _STILL else (2, columns)
    shape, depth = shape_of(x), _largest_divisor(size_at(x, 3), MOST_POOLED_CHANNELS)
    width = product([*shape[axis + 1 : 3], size_at(x, 3) // depth])
    wide = site.reshape(x, [product(shape[:axis]), shape[axis], width, depth])
    site.reshape(_pool(site, wide, way, _STILL, True), shape_of(site.output), site.output)
