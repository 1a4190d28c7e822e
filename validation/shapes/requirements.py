"""Checks on an argument's value or quantization, which the recurrent and detection rules share."""

from nntypes.hal.fields import short_float32
from nntypes.validation.shapes.call import Call, OperandFacts, ShapeError
from nntypes.validation.shapes.sizes import describe


def positive(call: Call[OperandFacts], *names: str) -> None:
    """Float scalars must be above 0."""
    for name in names:
        if (value := call.number(name)) is not None and not value > 0:
            raise ShapeError(name, f"is {value:g}; it must be above 0")


def not_negative(call: Call[OperandFacts], *names: str) -> None:
    """Float scalars must be 0 or more."""
    for name in names:
        if (value := call.number(name)) is not None and not value >= 0:
            raise ShapeError(name, f"is {value:g}; it must be 0 or more")


def not_empty(call: Call[OperandFacts], *names: str) -> None:
    """Tensors must have elements: these, or without names, all inputs."""
    for name in names or call.form.index_of:
        if 0 in ((shape := call.shape(name)) or ()):
            raise ShapeError(name, f"is {describe(shape)}; it must have no size of 0")


def quantized_as(call: Call[OperandFacts], name: str, scale: float, zero_point: int) -> None:
    """An input must have one scale and zero point."""
    tensor = call[name]
    if (tensor.scale, tensor.zero_point) != (scale, zero_point):
        raise ShapeError(
            name,
            f"has the scale {short_float32(tensor.scale)} and zero point {tensor.zero_point}; it "
            f"must have {short_float32(scale)} and {zero_point}",
        )
