"""Getting into and out of int8 on Android 10, where NNAPI has no such type.

The delegate hands over int8 as uint8 for most operators, but not for QUANTIZE and DEQUANTIZE. A
partition describes a tensor once, as the first operator to mention it asks.
"""

import numpy as np

from nntypes.fixing.substitutes.sketch import Sketch, substitute
from nntypes.formats.tflite.format.records import Quantization
from nntypes.lowering.retyping import SIGN_OFFSET


def _unsigned(sketch: Sketch, index: int) -> int:
    """A new uint8 tensor for the real numbers of an int8 one."""
    signed = sketch[index].quantization
    return sketch.like(
        index, "uint8", Quantization((signed.scale,), (signed.zero_point + SIGN_OFFSET,))
    )


def _is_signed(sketch: Sketch, index: int) -> bool:
    return sketch[index].type == "int8" and sketch[index].quantization.scale > 0


@substitute(
    "copy-before-leaving-int8",
    "QUANTIZE DEQUANTIZE",
    needs="An int8 input that has one scale.",
    cost="One more operator, or two for a DEQUANTIZE. The result is exact.",
)
def FROM_SIGNED(sketch: Sketch) -> None:
    """Copies an int8 tensor with a MAXIMUM, so that Android 10 gets the copy as uint8, and can
    convert that.
    """
    x = sketch.source
    if not _is_signed(sketch, x) or _is_signed(sketch, sketch.result):
        return
    shape = sketch[x].open_shape
    # Android 9 would make a partition of a RESHAPE alone, and MAXIMUM takes no scalar.
    copy = sketch.op("MAXIMUM", x, x) if shape else sketch.op("ADD", x, _zero(sketch, x))
    if sketch.operator.name == "DEQUANTIZE":
        copy = sketch.op("QUANTIZE", copy, out=_unsigned(sketch, x))
    sketch.op(sketch.operator.name, copy, out=sketch.result)


def _zero(sketch: Sketch, like: int) -> int:
    quantization = sketch[like].quantization
    return sketch.constant(quantization.zero_point, "int8", quantization)


@substitute(
    "look-up-int8",
    "QUANTIZE",
    needs="An int8 result that has one scale.",
    cost="A CAST and a GATHER, which moves one element at a time. The result is exact.",
)
def TO_SIGNED(sketch: Sketch) -> None:
    """Quantizes to uint8 and looks each element up in a table of int8, as Android 10's delegate
    takes no QUANTIZE to int8.
    """
    x, result = sketch.source, sketch.result
    if not _is_signed(sketch, result) or _is_signed(sketch, x):
        return
    steps = _unsigned(sketch, result)
    if (sketch[x].type, sketch[x].quantization[:2]) != ("uint8", sketch[steps].quantization[:2]):
        x = sketch.op("QUANTIZE", x, out=steps)
    table = sketch.constant(np.arange(256) - SIGN_OFFSET, "int8", sketch[result].quantization)
    if shape := sketch[x].open_shape:
        sketch.op("GATHER", table, sketch.cast(x, "int32"), out=result)
    else:
        indexes = sketch.cast(sketch.reshape(x, [1]), "int32")
        sketch.reshape(
            sketch.op("GATHER", table, indexes, out=sketch.twin(result, [1])), shape, result
        )
