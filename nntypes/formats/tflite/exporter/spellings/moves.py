"""Operations that move, select or look up elements without computing on them."""

import numpy as np

from nntypes.formats.tflite.exporter.draft import (
    Draft,
    Lacks,
    dims,
    integers,
    one_element,
    scalar,
    spells,
)
from nntypes.hal.enums import LshType, MirrorMode
from nntypes.ir.arrays import dtype_of
from nntypes.ir.core import is_8_bit, is_sized
from nntypes.validation.signatures.shorthand import F32, Q8_SIGNED


@spells("RESHAPE")
def _reshape(draft: Draft) -> None:
    """RESHAPE, to a constant shape wherever the result's sizes are known."""
    if is_sized(draft.output):
        draft.reshape(draft["input"], dims(draft.output), draft.output)
    else:
        draft.finish("RESHAPE", *draft.inputs)


@spells("SQUEEZE")
def _squeeze(draft: Draft) -> None:
    """SQUEEZE, or RESHAPE where the axes are not constant or none would be left."""
    shape, axes = dims(draft["input"]), draft.integers("axes")
    if draft.present("axes") is False and None not in shape:
        axes = [axis for axis, size in enumerate(shape) if size == 1]
    dropped = sorted({axis % len(shape) for axis in axes or ()})
    if 0 < len(dropped) < len(shape):
        draft.finish("SQUEEZE", draft["input"], squeeze_dims=tuple(dropped))
    else:
        draft.reshape(draft["input"], dims(draft.output), draft.output)


@spells("EXPAND_DIMS TILE FILL RANK")
def _as_it_is(draft: Draft) -> None:
    """{}."""
    draft.finish(draft.name, *draft.inputs)


@spells("SLICE")
def _slice(draft: Draft) -> None:
    """SLICE."""
    draft.require_rank(5)
    draft.finish("SLICE", *draft.inputs)


@spells("TRANSPOSE")
def _transpose(draft: Draft) -> None:
    """TRANSPOSE."""
    x, order = draft.inputs
    if len(dims(x)) == 2:
        # At any other rank, a run that omits the permutation fails.
        order = draft.given("permutation") or integers([1, 0])
    draft.finish("TRANSPOSE", x, order)


@spells("REVERSE")
def _reverse(draft: Draft) -> None:
    """REVERSE_V2."""
    draft.require_rank(8)
    draft.finish("REVERSE_V2", *draft.inputs)


@spells("PAD")
def _pad(draft: Draft) -> None:
    """PAD."""
    draft.finish("PAD", *draft.inputs)


@spells("PAD_V2")
def _pad_with_value(draft: Draft) -> None:
    """PADV2, or PAD for a value that stands for 0."""
    x, paddings, value = draft.inputs
    if draft.number("value") == x.zero_point:
        draft.finish("PAD", x, paddings)
        return
    if is_8_bit(x):
        # Android reads only the low byte.
        value = one_element(np.array(draft.setting("value")).astype(dtype_of(x.type)).item(), x)
    draft.finish("PADV2", x, paddings, value)


@spells("MIRROR_PAD")
def _mirror_pad(draft: Draft) -> None:
    """MIRROR_PAD."""
    draft.finish("MIRROR_PAD", *draft.inputs[:2], mode=MirrorMode(draft.setting("mode")).name)


@spells("STRIDED_SLICE")
def _strided_slice(draft: Draft) -> None:
    """STRIDED_SLICE."""
    every_axis = (1 << len(dims(draft["input"]))) - 1
    names = "begin_mask", "end_mask", "shrink_axis_mask"
    masks = {name: draft.setting(name) & every_axis for name in names}
    shrunk = masks["shrink_axis_mask"]
    if shrunk == every_axis or (shrunk and not _shrinks_plainly(draft, masks)):
        # An axis that shrinks has one element, so a RESHAPE can drop it.
        x, sizes = draft["input"], iter(dims(draft.output))
        kept = [1 if shrunk >> axis & 1 else next(sizes) for axis in range(len(dims(x)))]
        masks["shrink_axis_mask"] = 0
        cut = draft.add("STRIDED_SLICE", *draft.inputs[:4], out=x.like(tuple(kept)), **masks)
        draft.reshape(cut, dims(draft.output), draft.output)
    else:
        draft.finish("STRIDED_SLICE", *draft.inputs[:4], **masks)


def _shrinks_plainly(draft: Draft, masks: dict[str, int]) -> bool:
    """Whether each axis that shrinks starts at a constant index within it, as TFLite requires."""
    begins, shrunk = draft.integers("begin"), masks["shrink_axis_mask"]
    return begins is not None and all(
        size is not None and -size <= begin < size
        for axis, (begin, size) in enumerate(zip(begins, dims(draft["input"]), strict=True))
        if shrunk >> axis & 1
    )


@spells("GATHER")
def _gather(draft: Draft) -> None:
    """GATHER."""
    axis = draft.setting("axis") % len(dims(draft["input"]))
    draft.finish("GATHER", draft["input"], draft["indices"], axis=axis)


@spells("SPLIT")
def _split(draft: Draft) -> None:
    """SPLIT."""
    axis = scalar(draft.setting("axis") % len(dims(draft["input"])))
    draft.finish("SPLIT", axis, draft["input"], num_splits=len(draft.outputs))


@spells("CONCATENATION")
def _concatenation(draft: Draft) -> None:
    """CONCATENATION, after a QUANTIZE of each int8 input that has another scale than the output."""
    parts = draft.many("inputs")
    if draft.output.type == Q8_SIGNED:
        parts = [draft.requantized(part, draft.output) for part in parts]
    draft.finish("CONCATENATION", *parts, axis=draft.setting("axis"))


@spells("PACK")
def _pack(draft: Draft) -> None:
    """PACK."""
    parts = draft.many("inputs")
    draft.finish("PACK", *parts, values_count=len(parts), axis=draft.setting("axis"))


@spells("EMBEDDING_LOOKUP")
def _embedding_lookup(draft: Draft) -> None:
    """EMBEDDING_LOOKUP for floats, and otherwise GATHER."""
    if draft.output.type == F32:
        draft.finish("EMBEDDING_LOOKUP", *draft.inputs)
    else:
        draft.finish("GATHER", draft["values"], draft["lookups"], axis=0)


@spells("HASHTABLE_LOOKUP")
def _hashtable_lookup(draft: Draft) -> None:
    """HASHTABLE_LOOKUP."""
    draft.finish("HASHTABLE_LOOKUP", *draft.inputs)


@spells("LSH_PROJECTION")
def _lsh_projection(draft: Draft) -> None:
    """LSH_PROJECTION, and for the deprecated sparse kind a SUB of each function's offset."""
    projection, output = draft.setting("projection"), draft.output
    inputs = draft.inputs[: 3 if draft.given("weights") else 2]
    if projection != LshType.SPARSE_DEPRECATED:
        draft.finish("LSH_PROJECTION", *inputs, type=LshType(projection).name)
        return
    functions, bits = dims(draft["hash"])
    if functions is None or bits is None or (functions - 1) << bits >= 2**31:
        raise Lacks("deprecated sparse LSH_PROJECTION of this size")
    hashes = draft.add("LSH_PROJECTION", *inputs, out=output.like(output.shape), type="SPARSE")
    draft.finish("SUB", hashes, integers(np.arange(functions) << bits))
