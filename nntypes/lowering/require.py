"""What rewrites of nodes most often need to be true. Each function raises `Unmet` if it is not."""

from typing import cast

from nntypes.hal.enums import OperandType
from nntypes.ir.budget import OUR_OWN
from nntypes.ir.core import Value, has_static_shape
from nntypes.lowering.engine import Unmet
from nntypes.validation.shapes import windows
from nntypes.validation.shapes.call import Call, Sizes
from nntypes.validation.signatures.shorthand import REAL

NEEDS_REAL = "Float or quantized tensors of rank 4 or less"
"""The `needs` of the rewrites that make 1.0's and 1.1's data movement operations."""
MAX_PIECES = 256
"""The most operations that a rewrite makes for the groups, batches or runs of one tensor."""


def real(value: Value) -> Value:
    """A value that must hold floats or 8-bit quantized numbers."""
    if value.type not in REAL.allowed:
        raise Unmet(f"a float or quantized tensor, not {OperandType(value.type)}")
    return value


def shape(value: Value) -> Sizes:
    """A value's shape, whose rank must be known."""
    if value.shape is None:
        raise Unmet("a known rank")
    return value.shape


def rank(value: Value) -> int:
    """A value's rank, which must be known."""
    return len(shape(value))


def sizes(value: Value) -> tuple[int, ...]:
    """A value's sizes, which must all be known."""
    if not has_static_shape(value):
        raise Unmet("known sizes")
    return cast("tuple[int, ...]", value.shape)


def size(value: Value, axis: int) -> int:
    """One of a value's sizes, which must be known."""
    if (known := shape(value)[axis]) is None:
        raise Unmet(f"a known size along axis {axis}")
    return known


def slides(site: Call[Value]) -> tuple[windows.Slide, windows.Slide]:
    """How an operation's window moves down and across its image, which must be known."""
    if (found := windows.slides(site)) is None:
        raise Unmet("constant strides, dilations and padding, and known sizes")
    return found


def few(pieces: int, noun: str) -> None:
    """Raise `Unmet` if a rewrite would make more than `MAX_PIECES` operations."""
    if pieces > MAX_PIECES:
        raise Unmet(f"at most {MAX_PIECES} {noun}, not {pieces:,} ({OUR_OWN})")
