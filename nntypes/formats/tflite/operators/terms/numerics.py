"""What an entry can promise of an operator's arithmetic, so that `fix` knows what rounding costs.

Each is a promise, so an entry that makes none is treated with the most caution.
"""

from enum import Flag, auto


class Numerics(Flag):
    """A set of promises."""

    CONTINUOUS = auto()
    """A small change in its real inputs changes its real results only a little."""
    CORRECTLY_ROUNDED = auto()
    """IEEE 754 fixes every bit of its results in float32."""
    KEEPS_NUMBERS = auto()
    """It picks or places numbers, so that none is rounded unless its scale changes."""
    WITHIN_A_STEP = auto()
    """LiteRT's quantized kernels stay within a step of the true result."""
    ALIKE_IN_BOTH_SIGNS = auto()
    """LiteRT's int8 and uint8 kernels do the same arithmetic."""
    KEEPS_MAGNITUDE = auto()
    """No element of its results is larger than the inputs' largest, and no step overflows."""
    AVERAGES = auto()
    """Its results stay within the inputs' bound, but an input that overflowed spoils them."""
    SATURATES = auto()
    """It gives the right result for an infinity: the entry's `bound`."""


NONE = Numerics(0)
CONTINUOUS = Numerics.CONTINUOUS
CORRECTLY_ROUNDED = Numerics.CORRECTLY_ROUNDED
KEEPS_NUMBERS = Numerics.KEEPS_NUMBERS
WITHIN_A_STEP = Numerics.WITHIN_A_STEP
ALIKE_IN_BOTH_SIGNS = Numerics.ALIKE_IN_BOTH_SIGNS
KEEPS_MAGNITUDE = Numerics.KEEPS_MAGNITUDE
AVERAGES = Numerics.AVERAGES
SATURATES = Numerics.SATURATES

CLOSE_IN_BOTH_SIGNS = WITHIN_A_STEP | ALIKE_IN_BOTH_SIGNS
"""The quantized kernels are one good kernel."""
EXACT = KEEPS_NUMBERS | CLOSE_IN_BOTH_SIGNS
"""It does no arithmetic of its own, in any type."""
OF_SELECTING = CONTINUOUS | KEEPS_NUMBERS | WITHIN_A_STEP | KEEPS_MAGNITUDE
"""What follows from an entry's `moves` or `picks`."""
