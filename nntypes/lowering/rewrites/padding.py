"""Padding, with constants or with a tensor's own edges."""

import numpy as np

from nntypes.hal.enums import MirrorMode
from nntypes.ir.budget import SIZE_CAP
from nntypes.ir.core import is_8_bit
from nntypes.lowering.rewrite_info import Unmet
from nntypes.lowering.rewriter import rewrite
from nntypes.lowering.rewrites.slicing import indexes
from nntypes.lowering.site import Site, size_at, sizes_of
from nntypes.runtime.quantization import limits


def _padded_axes(site: Site) -> list[tuple[int, list[int]]]:
    """Each axis that is padded, with the amounts before and after."""
    rows = site.contents("paddings").tolist()
    return [(axis, amounts) for axis, amounts in enumerate(rows) if any(amounts)]


@rewrite(
    "pad-v2-to-pad",
    "PAD_V2",
    when=lambda site: site.number("value") == site["input"].zero_point,
    needs="A constant value that stands for 0.",
    cost="Nothing.",
)
def PAD_V2_TO_PAD(site: Site) -> None:
    """Makes a PAD of a PAD_V2."""
    site.finish("PAD", site["input"], site["paddings"])


@rewrite(
    "pad-to-concatenation",
    "PAD PAD_V2",
    needs=f"Known sizes, constant paddings and value, and {SIZE_CAP}.",
    cost="A CONCATENATION for each padded axis. The padding is stored in the model.",
)
def PAD_TO_CONCATENATION(site: Site) -> None:
    """Joins constants to the tensor's sides. Before 1.2, PAD itself ignores a zero point."""
    x, padded = site["input"], _padded_axes(site)
    element = site.real("value") if "value" in site else x.zero_point
    if is_8_bit(x) and not limits(x)[0] <= element <= limits(x)[1]:
        raise Unmet("a value that the tensor's type can hold")
    if not padded:
        site.forward(x)
    for axis, amounts in padded:
        sizes = sizes_of(x)
        before, after = (
            [site.filled([*sizes[:axis], amount, *sizes[axis + 1 :]], element, x)] if amount else []
            for amount in amounts
        )
        out = site.output if axis == padded[-1][0] else None
        x = site.op("CONCATENATION", [*before, x, *after], axis, out=out)


@rewrite(
    "mirror-pad-to-gather",
    "MIRROR_PAD",
    needs="Constant paddings and mode, and known sizes along the padded axes.",
    cost="A GATHER for each padded axis.",
)
def MIRROR_PAD_TO_GATHER(site: Site) -> None:
    """Gathers each padded axis with its indexes mirrored at the edges."""
    x, padded = site["input"], _padded_axes(site)
    reflects = site.setting("mode") == MirrorMode.REFLECT
    if not padded:
        site.forward(x)
    for axis, (before, after) in padded:
        plain = indexes(site, size_at(x, axis))
        picks = np.pad(plain, (before, after), "reflect" if reflects else "symmetric")
        x = site.op("GATHER", x, axis, picks, out=site.output if axis == padded[-1][0] else None)
