"""Short names, and the arguments that many signatures share."""

from nntypes.hal.enums import Activation, NamedCode, OperandType
from nntypes.hal.versions import HalVersion
from nntypes.validation.signatures.terms import Arg, Trailing, Types, only

V1_2, V1_3 = HalVersion.V1_2, HalVersion.V1_3

F32 = OperandType.TENSOR_FLOAT32
F16 = OperandType.TENSOR_FLOAT16
I32 = OperandType.TENSOR_INT32
B8 = OperandType.TENSOR_BOOL8
Q8 = OperandType.TENSOR_QUANT8_ASYMM
Q8_SIGNED = OperandType.TENSOR_QUANT8_ASYMM_SIGNED
Q8_SYMM = OperandType.TENSOR_QUANT8_SYMM
Q8_CHANNEL = OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL
Q16 = OperandType.TENSOR_QUANT16_ASYMM
Q16_SYMM = OperandType.TENSOR_QUANT16_SYMM

FLOAT = Types(F32, F16)
REAL = Types(F32, F16, Q8, Q8_SIGNED)
NUMBER = Types(F32, F16, I32, Q8, Q8_SIGNED)
BOOLS = only(B8)
INTS = only(I32)

UP_TO_4 = range(1, 5)


def when_quantized(types: Types, choice: OperandType) -> Types:
    """The type of an argument that follows a float tensor, but is `choice` beside an 8-bit one."""
    return types.then({Q8: choice, Q8_SIGNED: choice})


def scalar_of(types: Types, quantized: OperandType = OperandType.FLOAT32) -> Types:
    """The type of a scalar that follows a tensor's type."""
    scalars = {F32: OperandType.FLOAT32, F16: OperandType.FLOAT16, I32: OperandType.INT32}
    return types.then({**scalars, Q8: quantized, Q8_SIGNED: quantized})


FLOAT_SCALAR = scalar_of(FLOAT)
REAL_SCALAR = scalar_of(REAL)
BIAS = when_quantized(REAL, I32)


def integer(name: str, default: int | None = None, enum: type[NamedCode] | None = None) -> Arg:
    """An INT32 scalar."""
    return Arg(name, only(OperandType.INT32), default, enum=enum)


def flag(name: str) -> Arg:
    """A BOOL scalar, off by default."""
    return Arg(name, only(OperandType.BOOL), False)


def like_input(types: Types, name: str = "output") -> Arg:
    """An output that holds the input's elements, and so has its scale and zero point."""
    return Arg(name, types, quantization="input")


ACTIVATION = integer("activation", Activation.NONE, Activation)
NCHW = flag("nchw")
TRAILING_NCHW = Trailing(NCHW, since=V1_2)
TRAILING_AXIS = Trailing(integer("axis", -1), since=V1_2)
