"""Activations."""

from functools import partial

import numpy as np

from nntypes.formats.onnx.context import NodeContext, axis_in, maps
from nntypes.formats.onnx.layout import Layout
from nntypes.formats.onnx.operators.convolution import scaled
from nntypes.formats.onnx.operators.layout_propagation import elementwise, order_of, reshaped
from nntypes.formats.onnx.symbolic_shapes import as_sizes, volume
from nntypes.formats.onnx.tensors import BOOL, INT64, Computed, Constant, Tensor, scalar_of
from nntypes.hal.enums import Activation
from nntypes.ir.core import Value
from nntypes.ir.patterns.formulas import exact_gelu, tanh_gelu

_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_RANGES: dict[tuple[float | None, ...], list[str]] = {
    (0, None): ["RELU"],
    (0, 6): ["RELU6"],
    (-1, 1): ["RELU1"],
    (0, 1): ["RELU1", "RELU"],
}


@maps("Relu")
def _relu(op: NodeContext) -> Tensor:
    """RELU, fused into the operation before if it can be."""
    return op.apply("Clip", op.input(), 0)


@maps("Clip")
def _clip(op: NodeContext) -> Tensor:
    """RELU, RELU1 or RELU6 where the bounds are theirs, and otherwise MAXIMUM and MINIMUM."""
    x, bounds = op.input(), []
    for position, name, sign in ((1, "min", -1), (2, "max", 1)):
        bound = op.optional(position)
        if name in op.attributes:
            bound = Constant.of(op.number(name), x.dtype)
        is_idle = sign * (scalar_of(bound) or 0) >= (2**31 if x.dtype == INT64 else _LARGEST_FLOAT)
        bounds.append(None if bound is None or is_idle else reshaped(op, bound, ()))
    numbers = tuple(scalar_of(bound) for bound in bounds)
    if x.dtype.kind == "f" and numbers in _RANGES and not isinstance(bounds[1], Computed):
        for operation in _RANGES[numbers]:
            x = elementwise(op, operation, x)
        return x
    for name, bound in zip(("Max", "Min"), bounds, strict=True):
        x = x if bound is None else op.apply(name, x, bound)
    return x


@maps("Sigmoid")
def _sigmoid(op: NodeContext) -> Tensor:
    """LOGISTIC."""
    return elementwise(op, "LOGISTIC", op.floats())


@maps("HardSigmoid")
def _hard_sigmoid(op: NodeContext) -> Tensor:
    """MULs around an ADD with RELU6."""
    x, slope, offset = op.floats(), op.number("alpha", 0.2), op.number("beta", 0.5)
    if op.context.is_dequantized(x):
        line = scaled(op, x, Constant.of(slope, x.dtype), Constant.of(offset, x.dtype))
        return op.apply("Min", op.apply("Max", line, 0), 1)
    line = op.apply("Add", op.apply("Mul", x, float(np.float32(6 * slope))), 6 * offset)
    return op.apply("Mul", op.apply("Clip", line, 0, 6), 1 / 6)


@maps("HardSwish")
def _hard_swish(op: NodeContext) -> Tensor:
    """MULs after an ADD with RELU6, which Android 8.1 has. Quantized, HARD_SWISH."""

    def compute(x: Value) -> Value:
        gate = op.emit("MUL", op.emit("ADD", x, [3.0], Activation.RELU6), [1 / 6])
        return op.emit("MUL", x, gate)

    is_quantized = op.context.is_dequantized(op.input())
    return elementwise(op, "HARD_SWISH" if is_quantized else compute, op.floats())


@maps("LeakyRelu")
def _leaky_relu(op: NodeContext) -> Tensor:
    """PRELU with a constant slope."""
    return op.apply("PRelu", op.input(), op.number("alpha", 0.01))


@maps("PRelu")
def _prelu(op: NodeContext) -> Tensor:
    """PRELU."""
    return elementwise(op, "PRELU", op.floats(), op.input(1))


@maps("Elu")
def _elu(op: NodeContext) -> Tensor:
    """ELU."""
    return elementwise(op, lambda x: op.emit("ELU", x, op.number("alpha", 1.0)), op.floats())


@maps("Selu")
def _selu(op: NodeContext) -> Tensor:
    """ELU and MUL."""
    curve = op.apply("Elu", op.input(), alpha=op.number("alpha", 1.6732632))
    return op.apply("Mul", curve, op.number("gamma", 1.050701))


@maps("Softplus")
def _softplus(op: NodeContext) -> Tensor:
    """max(x, 0) + log(1 + exp(-|x|)), which can't overflow."""
    x = op.floats()
    rest = op.apply("Exp", op.apply("Neg", op.apply("Abs", x)))
    return op.apply("Add", op.apply("Relu", x), op.apply("Log", op.apply("Add", rest, 1)))


@maps("Gelu com.microsoft.Gelu")
def _gelu(op: NodeContext) -> Tensor:
    """MULs and ADDs around TANH, to float32's rounding in the exact form too."""
    formula = tanh_gelu if op.string("approximate", "none", "tanh") == "tanh" else exact_gelu
    return elementwise(op, partial(formula, op.tape), op.floats())


@maps("Softmax LogSoftmax Hardmax")
def _along_rows(op: NodeContext) -> Tensor:
    """SOFTMAX, LOG_SOFTMAX, or ARGMAX and EQUAL. Before opset 13, over all axes from `axis` on."""
    x = op.floats()
    if op.opset < 13:
        axis = axis_in(op.integer("axis", 1), len(x.shape))
        if volume(x.shape[axis + 1 :]) != 1:
            rows = reshaped(op, x, (*x.shape[:axis], volume(x.shape[axis:])))
            return reshaped(op, op.apply(op.name, rows), x.shape)
    else:
        axis = axis_in(op.integer("axis", -1), len(x.shape))
    if op.name == "Hardmax":
        (length,) = op.reserve(x.shape[axis : axis + 1])
        places = np.arange(length).reshape(-1, *[1] * (len(x.shape) - axis - 1))
        return op.cast(op.apply("Equal", op.apply("ArgMax", x, axis=axis), places), x.dtype)
    # Only the last axis of rank 2 or 4 will do for Android 9, and only the last for TFLite.
    order = [*(other for other in order_of(x) if other != axis), axis]
    stored = tuple(x.shape[each] for each in order)
    flat = volume(stored[:-1]), stored[-1]
    if len(stored) > 4 or (len(stored) in (1, 3) and as_sizes(flat).count(None) < 2):
        stored = flat
    result = op.emit(
        "SOFTMAX" if op.name == "Softmax" else "LOG_SOFTMAX",
        op.materialize(x, order, stored),
    )
    return op.computed(result, Layout.of(x.shape, order, stored), x.dtype)


@maps("Dropout")
def _dropout(op: NodeContext) -> list[Tensor | None]:
    """Nothing, unless it is in training mode."""
    x = op.input()
    if op.has(2) and scalar_of(op.input(2)) != 0 and scalar_of(op.optional(1)) != 0:
        raise op.unsupported("in training mode", "Export the model in evaluation mode.")
    if not op.wants(1) or op.opset < 12:
        return [x]
    return [x, Constant.of(np.broadcast_to(True, op.reserve(x.shape, 1)), BOOL)]
