"""Whether a patch still holds if the driver computes float32 in 16 bits, as `allow_fp16` lets it.

Float16 holds integers exactly only up to 2,048, and no number beyond 65,504. The original's own
tensors are taken to be within that, and the bounds of a patch's new ones follow from them.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from nntypes._plumbing.bulk import whole
from nntypes.errors import Diagnostic
from nntypes.formats.tflite.format.records import OMITTED, Operator, Tensor
from nntypes.formats.tflite.operators import ENTRIES, entry_of
from nntypes.formats.tflite.operators.terms import numerics as num
from nntypes.lowering.engine import reason

PASSES_INTEGERS = reason(
    "needs-float32",
    "its replacement passes integers through floats, which float16 rounds beyond 2,048",
)
MAY_OVERFLOW = reason(
    "needs-float32", "its replacement can overflow float16 where the operator itself does not"
)

_LARGEST = 65504.0
# Float16 rounds all that is below this to its largest number.
_OVERFLOWS = 65520.0
_MOST_SCANNED = 1 << 16
_WIDE_INTEGERS = frozenset(("int16", "uint16", "int32", "uint32", "int64", "uint64"))


class _Magnitude(NamedTuple):
    most: float
    least: float = 0.0
    is_spoilt: bool = False
    """Whether an overflow before it can make it wrong although it is in range itself."""
    base: int | None = None
    """The tensor of which it is a power."""
    each: npt.NDArray[np.float64] | None = None
    """A bound for each element, which shows that a blend with constant weights stays in range."""


def why_needs_float32(
    sources: Sequence[Operator], made: Sequence[Operator], tensors: Sequence[Tensor]
) -> Diagnostic | None:
    """Why some operators can stand for others only in float32, if that is so."""
    if _integer_casts(made, tensors) > _integer_casts(sources, tensors):
        return PASSES_INTEGERS
    return MAY_OVERFLOW if _may_overflow(sources, made, tensors) else None


def _integer_casts(operators: Iterable[Operator], tensors: Sequence[Tensor]) -> int:
    casts = [op for op in operators if op.name == "CAST"]
    types = [{tensors[index].type for index in op.inputs + op.outputs} for op in casts]
    return sum("float32" in pair and not _WIDE_INTEGERS.isdisjoint(pair) for pair in types)


def _may_overflow(
    sources: Sequence[Operator], made: Sequence[Operator], tensors: Sequence[Tensor]
) -> bool:
    """Whether a new tensor can overflow, and a later step would have brought it back in range."""
    given = {index for op in sources for index in op.inputs}
    results = {index for op in sources for index in op.outputs}
    known: dict[int, _Magnitude] = {}
    for op in made:
        floats = [i for i in op.inputs if i != OMITTED and tensors[i].type == "float32"]
        for index in floats:
            if index not in known:
                found = _stated(tensors[index])._replace(base=index)
                known[index] = (
                    found._replace(most=min(found.most, _LARGEST)) if index in given else found
                )
        # A constant that is infinite in float16 is only harmless where it is moved or compared.
        is_huge = any(tensors[i].data and known[i].most >= _OVERFLOWS for i in floats)
        if is_huge and not entry_of(op).promises(num.KEEPS_MAGNITUDE):
            return True
        result = _result(op, [known[index] for index in floats], tensors)
        if result.is_spoilt and not results.isdisjoint(op.outputs):
            return True
        for index in op.outputs:
            if index not in results and (floats or op.name != "DEQUANTIZE"):
                known[index] = result._replace(base=index) if result.base is None else result
            elif index not in results:
                known[index] = _stated(tensors[op.inputs[0]])._replace(base=index)
    return False


def _result(op: Operator, inputs: Sequence[_Magnitude], tensors: Sequence[Tensor]) -> _Magnitude:
    if not inputs:
        # It converts 8-bit integers, or makes no floats.
        return _Magnitude(255.0)
    most = max(each.most for each in inputs)
    overflows, base, bounds = most >= _OVERFLOWS, None, None
    is_spoilt = any(each.is_spoilt for each in inputs)
    entry = entry_of(op)
    if entry.promises(num.KEEPS_MAGNITUDE) or op.name == "QUANTIZE":
        overflows = False
    elif op.name in ("ADD", "SUB"):
        # A partial sum overflows no sooner than the sum in the original's own kernel may.
        most, overflows = sum(each.most for each in inputs), False
        a, b = inputs[0], inputs[-1]
        if a.each is not None and b.each is not None and a.each.shape == b.each.shape:
            most = float((a.each + b.each).max())
    elif op.name == "MUL" and len(inputs) == 2:
        a, b = inputs
        most, base = (
            a.most * b.most if a.most and b.most else 0.0,
            a.base if a.base == b.base else None,
        )
        overflows = base is None and any(
            x.most >= _OVERFLOWS and y.least < 1 for x, y in ((a, b), (b, a))
        )
        if a.each is None and b.each is not None and math.isfinite(a.most):
            bounds = b.each * a.most
    elif op.name in ("FULLY_CONNECTED", "CONV_2D") and len(inputs) > 1:
        weights = _elements(tensors[op.inputs[1]])
        gain = (
            math.inf if weights is None else float(weights.reshape(len(weights), -1).sum(1).max())
        )
        most = inputs[0].most * gain + sum(each.most for each in inputs[2:])
    elif not entry.promises(num.AVERAGES):
        most = entry.bound
    for last in entry, ENTRIES.get(op.options.get("fused_activation_function", "NONE")):
        if last and last.promises(num.SATURATES):
            return _Magnitude(last.bound)
    return _Magnitude(most, 0.0, is_spoilt or overflows, base, bounds)


def _stated(tensor: Tensor) -> _Magnitude:
    """What a tensor's own record tells of its elements."""
    if (elements := _elements(tensor)) is not None:
        return _Magnitude(float(elements.max()), float(elements.min()), each=elements)
    is_bytes = tensor.type in ("int8", "uint8") and tensor.quantization.scales
    return _Magnitude(255 * max(tensor.quantization.scales) if is_bytes else _LARGEST)


def _elements(tensor: Tensor) -> npt.NDArray[np.float64] | None:
    """The absolute values of a small float32 constant."""
    is_plain = tensor.type == "float32" and not tensor.sparsity and tensor.size <= _MOST_SCANNED
    if not (is_plain and tensor.data and len(tensor.data) == 4 * tensor.size):
        return None
    elements = np.frombuffer(whole(tensor.data), "<f4").reshape(tensor.shape or 1)
    return np.abs(np.where(np.isnan(elements), 0, elements), dtype=np.float64)
