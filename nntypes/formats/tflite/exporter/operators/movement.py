"""Exporters of the operations that move, select or look up elements."""

import numpy as np

from nntypes.formats.tflite.exporter.builder import (
    OperatorBuilder,
    Unsupported,
    dims,
    exports,
    integers,
    one_element,
)
from nntypes.hal.enums import LshType, MirrorMode, OperandType
from nntypes.ir.arrays import dtype_of
from nntypes.ir.constants import constant
from nntypes.ir.core import has_static_shape, is_8_bit
from nntypes.validation.signatures.shorthand import F32, Q8_SIGNED


@exports("RESHAPE")
def _reshape(builder: OperatorBuilder) -> None:
    """RESHAPE, to a constant shape wherever the result's sizes are known."""
    if has_static_shape(builder.output):
        builder.reshape(builder["input"], dims(builder.output), builder.output)
    else:
        builder.emit_outputs("RESHAPE", *builder.inputs)


@exports("SQUEEZE")
def _squeeze(builder: OperatorBuilder) -> None:
    """SQUEEZE, or RESHAPE where the axes are not constant or none would be left."""
    shape, axes = dims(builder["input"]), builder.integers("axes")
    if builder.present("axes") is False and None not in shape:
        axes = [axis for axis, size in enumerate(shape) if size == 1]
    dropped = sorted({axis % len(shape) for axis in axes or ()})
    if 0 < len(dropped) < len(shape):
        builder.emit_outputs("SQUEEZE", builder["input"], squeeze_dims=tuple(dropped))
    else:
        builder.reshape(builder["input"], dims(builder.output), builder.output)


@exports("EXPAND_DIMS TILE FILL RANK PAD HASHTABLE_LOOKUP")
def _as_it_is(builder: OperatorBuilder) -> None:
    """{}."""
    builder.emit_outputs(builder.name, *builder.inputs)


@exports("SLICE")
def _slice(builder: OperatorBuilder) -> None:
    """SLICE."""
    builder.require_rank(5)
    builder.emit_outputs("SLICE", *builder.inputs)


@exports("TRANSPOSE")
def _transpose(builder: OperatorBuilder) -> None:
    """TRANSPOSE."""
    x, order = builder.inputs
    if len(dims(x)) == 2:
        # At any other rank, a run that omits the permutation fails.
        order = builder.optional("permutation") or integers([1, 0])
    builder.emit_outputs("TRANSPOSE", x, order)


@exports("REVERSE")
def _reverse(builder: OperatorBuilder) -> None:
    """REVERSE_V2."""
    builder.require_rank(8)
    builder.emit_outputs("REVERSE_V2", *builder.inputs)


@exports("PAD_V2")
def _pad_with_value(builder: OperatorBuilder) -> None:
    """PADV2, or PAD for a value that stands for 0."""
    x, paddings, value = builder.inputs
    if builder.number("value") == x.zero_point:
        builder.emit_outputs("PAD", x, paddings)
        return
    if is_8_bit(x):
        # Android reads only the low byte.
        value = one_element(
            np.array(builder.int_option("value")).astype(dtype_of(x.type)).item(), x
        )
    builder.emit_outputs("PADV2", x, paddings, value)


@exports("MIRROR_PAD")
def _mirror_pad(builder: OperatorBuilder) -> None:
    """MIRROR_PAD."""
    builder.emit_outputs(
        "MIRROR_PAD", *builder.inputs[:2], mode=MirrorMode(builder.int_option("mode")).name
    )


@exports("STRIDED_SLICE")
def _strided_slice(builder: OperatorBuilder) -> None:
    """STRIDED_SLICE."""
    every_axis = (1 << len(dims(builder["input"]))) - 1
    names = "begin_mask", "end_mask", "shrink_axis_mask"
    masks = {name: builder.int_option(name) & every_axis for name in names}
    shrunk = masks["shrink_axis_mask"]
    if shrunk == every_axis or (shrunk and not _shrinks_plainly(builder, masks)):
        # An axis that shrinks has one element, so a RESHAPE can drop it.
        x, sizes = builder["input"], iter(dims(builder.output))
        kept = [1 if shrunk >> axis & 1 else next(sizes) for axis in range(len(dims(x)))]
        masks["shrink_axis_mask"] = 0
        cut = builder.emit("STRIDED_SLICE", *builder.inputs[:4], out=x.like(tuple(kept)), **masks)
        if has_static_shape(builder.output):
            builder.reshape(cut, dims(builder.output), builder.output)
        else:
            # With a -1, a RESHAPE would take the empty slice of an index that is out of range.
            dropped = tuple([axis for axis in range(len(kept)) if shrunk >> axis & 1])
            builder.emit_outputs("SQUEEZE", cut, squeeze_dims=dropped)
    else:
        builder.emit_outputs("STRIDED_SLICE", *builder.inputs[:4], **masks)


def _shrinks_plainly(builder: OperatorBuilder, masks: dict[str, int]) -> bool:
    """Whether each axis that shrinks starts at a constant index within it, as TFLite requires."""
    begins, shrunk = builder.integers("begin"), masks["shrink_axis_mask"]
    return begins is not None and all(
        size is not None and -size <= begin < size
        for axis, (begin, size) in enumerate(zip(begins, dims(builder["input"]), strict=True))
        if shrunk >> axis & 1
    )


@exports("GATHER")
def _gather(builder: OperatorBuilder) -> None:
    """GATHER."""
    axis = builder.int_option("axis") % len(dims(builder["input"]))
    builder.emit_outputs("GATHER", builder["input"], builder["indices"], axis=axis)


@exports("SPLIT")
def _split(builder: OperatorBuilder) -> None:
    """SPLIT."""
    axis = constant(builder.int_option("axis") % len(dims(builder["input"])), OperandType.INT32)
    builder.emit_outputs("SPLIT", axis, builder["input"], num_splits=len(builder.outputs))


@exports("CONCATENATION")
def _concatenation(builder: OperatorBuilder) -> None:
    """CONCATENATION, after a QUANTIZE of each int8 input that has another scale than the output."""
    parts = builder.many("inputs")
    if builder.output.type == Q8_SIGNED:
        parts = [builder.requantized(part, builder.output) for part in parts]
    builder.emit_outputs("CONCATENATION", *parts, axis=builder.int_option("axis"))


@exports("PACK")
def _pack(builder: OperatorBuilder) -> None:
    """PACK."""
    parts = builder.many("inputs")
    builder.emit_outputs("PACK", *parts, values_count=len(parts), axis=builder.int_option("axis"))


@exports("EMBEDDING_LOOKUP")
def _embedding_lookup(builder: OperatorBuilder) -> None:
    """EMBEDDING_LOOKUP for floats, and otherwise GATHER."""
    if builder.output.type == F32:
        builder.emit_outputs("EMBEDDING_LOOKUP", *builder.inputs)
    else:
        builder.emit_outputs("GATHER", builder["values"], builder["lookups"], axis=0)


@exports("LSH_PROJECTION")
def _lsh_projection(builder: OperatorBuilder) -> None:
    """LSH_PROJECTION, and for the deprecated sparse kind a SUB of each function's offset."""
    projection, output = builder.int_option("projection"), builder.output
    inputs = builder.inputs[: 3 if builder.optional("weights") else 2]
    if projection != LshType.SPARSE_DEPRECATED:
        builder.emit_outputs("LSH_PROJECTION", *inputs, type=LshType(projection).name)
        return
    functions, bits = dims(builder["hash"])
    if functions is None or bits is None or (functions - 1) << bits >= 2**31:
        raise Unsupported("deprecated sparse LSH_PROJECTION of this size")
    hashes = builder.emit("LSH_PROJECTION", *inputs, out=output.like(output.shape), type="SPARSE")
    builder.emit_outputs("SUB", hashes, integers(np.arange(functions) << bits))
