"""Quantized operators, each as its float operator between DEQUANTIZE and QUANTIZE.

`qdq_fusion` then fuses those into NNAPI's quantized operations, for QDQ and QLinear alike.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from nntypes.formats.onnx.context import Malformed, NodeContext, axis_in, maps
from nntypes.formats.onnx.operators.layout_propagation import elementwise, reshaped, transposed
from nntypes.formats.onnx.reader import element_type
from nntypes.formats.onnx.symbolic_shapes import static
from nntypes.formats.onnx.tensors import (
    FLOAT32,
    INT8,
    INT32,
    TYPES,
    UINT8,
    Computed,
    Constant,
    Inexact,
    Loss,
    QuantParams,
    Tensor,
    is_byte,
    scalar_of,
    unsupported_dtype,
)
from nntypes.ir.core import Value
from nntypes.validation.signatures.shorthand import F32

_QLINEAR = "com.microsoft.QLinear"
_FLOAT_EQUIVALENTS = "Add AveragePool GlobalAveragePool LeakyRelu Mul ReduceMean Sigmoid Softmax"


def _broadcast_parameter(op: NodeContext, position: int) -> Tensor:
    """A scale or a zero point as floats that broadcast against the first input."""
    x = op.input()
    if not op.has(position):
        return Constant.of(0, FLOAT32)
    numbers, block = op.cast(op.input(position), FLOAT32), op.integer("block_size", 0)
    if set(numbers.shape) <= {1}:
        return reshaped(op, numbers, ())
    axis = axis_in(op.integer("axis", 1), len(x.shape))
    if block > 0:
        (length,) = op.reserve(x.shape[axis : axis + 1])
        return op.apply("Gather", numbers, np.arange(length) // block, axis=axis)
    return reshaped(op, numbers, (*numbers.shape, *[1] * (len(x.shape) - axis - 1)))


def _per_tensor(op: NodeContext) -> tuple[float, int] | None:
    """The scale and the zero point, if NNAPI can give them to a tensor."""
    scale, zero_point = scalar_of(op.input(1)), scalar_of(op.input(2)) if op.has(2) else 0
    if scale is None or zero_point is None or not 0 < scale < math.inf:
        return None
    return scale, int(zero_point)


@maps("DequantizeLinear com.microsoft.DequantizeLinear")
def _dequantize(op: NodeContext) -> Tensor:
    """Part of the quantized operation after it, or else DEQUANTIZE."""
    x, dtype = op.input(), element_type(op.integer("output_dtype", 0)) or op.input(1).dtype
    if op.has(2) and op.input(2).dtype != x.dtype:
        raise Malformed("its zero point is of another type than its input")
    if dtype not in TYPES:
        raise unsupported_dtype("its result", dtype)
    if isinstance(x, Computed) and is_byte(x) and (quantization := _per_tensor(op)):
        dequantize = partial(op.emit, "DEQUANTIZE", out=Value(F32))
        result = elementwise(op, dequantize, op.context.rescaled(x, *quantization), dtype=dtype)
        assert isinstance(result, Computed)
        op.context.dequantized.add(result.value)
        return result
    scales, zero_points = _broadcast_parameter(op, 1), _broadcast_parameter(op, 2)
    real = op.apply("Mul", op.apply("Sub", op.cast(x, FLOAT32), zero_points), scales)
    if (
        isinstance(real, Constant)
        and isinstance(scales, Constant)
        and isinstance(zero_points, Constant)
    ):
        quant_params = QuantParams(scales.array.ravel(), zero_points.array.ravel().astype(x.dtype))
        return Constant(
            real.array.astype(dtype, copy=False), dtype, quant_params if is_byte(x) else None
        )
    return op.cast(real, dtype)


@maps("QuantizeLinear com.microsoft.QuantizeLinear")
def _quantize(op: NodeContext) -> Tensor:
    """Part of the quantized operation before it, or QUANTIZE, which rounds ties away from 0."""
    x = op.cast(op.input(), FLOAT32)
    dtype = op.input(2).dtype if op.has(2) else element_type(op.integer("output_dtype", 0)) or UINT8
    if dtype not in (UINT8, INT8) and not (isinstance(x, Constant) and dtype.kind in "iu"):
        raise unsupported_dtype("its result", dtype)
    quantization = _per_tensor(op) if isinstance(x, Computed) else None
    if quantization is None:
        steps = op.apply("Round", op.apply("Div", x, _broadcast_parameter(op, 1)))
        x, quantization = op.apply("Add", steps, _broadcast_parameter(op, 2)), (1.0, 0)
    if isinstance(x, Constant):
        limits = np.iinfo(dtype.name)
        return Constant.of(x.array.clip(limits.min, limits.max), dtype)
    quantize = partial(op.emit, "QUANTIZE", out=Value(TYPES[dtype], None, *quantization))
    return elementwise(op, quantize, x, dtype=dtype)


def _dequantized(op: NodeContext, position: int, axis: int = 1) -> Tensor:
    """Dequantize an input that is followed by its scale and its zero point."""
    given = op.input(position), op.input(position + 1), op.optional(position + 2)
    return op.cast(op.apply("DequantizeLinear", *given, axis=axis), FLOAT32)


def _quantized(op: NodeContext, real: Tensor, position: int, like: Tensor) -> Tensor:
    """Quantize a result, with the scale and the zero point that are inputs from `position` on."""
    zero_point = op.optional(position + 1) or Constant.of(0, like.dtype)
    return op.apply("QuantizeLinear", real, op.input(position), zero_point)


def _bias(op: NodeContext, position: int) -> Tensor | None:
    """An int32 bias as floats. Its scale is the product of the two operands' scales."""
    if not op.has(position):
        return None
    scale = op.apply("Mul", op.cast(op.input(1), FLOAT32), op.cast(op.input(4), FLOAT32))
    return op.apply("Mul", op.cast(op.input(position), FLOAT32), scale)


@maps("QLinearConv")
def _convolution(op: NodeContext) -> Tensor:
    """As Conv, quantized."""
    real = op.apply(
        "Conv", _dequantized(op, 0), _dequantized(op, 3, 0), _bias(op, 8), **op.attributes
    )
    return _quantized(op, real, 6, op.input())


@maps("QLinearMatMul")
def _matrix_product(op: NodeContext) -> Tensor:
    """As MatMul, quantized."""
    real = op.apply("MatMul", _dequantized(op, 0, -2), _dequantized(op, 3, -1))
    return _quantized(op, real, 6, op.input())


@maps("com.microsoft.QGemm")
def _gemm(op: NodeContext) -> Tensor:
    """As Gemm, quantized."""
    weights = _dequantized(op, 3, 0 if op.integer("transB", 0) else 1)
    alpha = op.number("alpha", 1.0)
    real = op.apply(
        "Gemm", _dequantized(op, 0), weights, _bias(op, 6), **{**op.attributes, "beta": alpha}
    )
    return _quantized(op, real, 7, op.input()) if op.has(7) else real


@maps(" ".join(_QLINEAR + name for name in _FLOAT_EQUIVALENTS.split()))
def _between_conversions(op: NodeContext) -> Tensor:
    """As the operator without QLinear in its name, quantized."""
    name = op.name.removeprefix(_QLINEAR)
    reals = [
        _dequantized(op, position) for position in ((0, 3) if name in ("Add", "Mul") else (0,))
    ]
    order = list(range(len(reals[0].shape)))
    if op.integer("channels_last", 0):
        order.insert(1, order.pop())
        reals = [transposed(op, reals[0], order)]
    # Softmax has an attribute that names the opset whose meaning it has.
    inner = replace(op, name=name, inputs=reals, opset=op.integer("opset", op.opset))
    real = inner.results()[0]
    assert real is not None
    if op.integer("channels_last", 0):
        real = transposed(op, real, list(map(order.index, range(len(order)))))
    return _quantized(op, real, 3 * len(reals), op.input())


@maps("com.microsoft.QLinearConcat")
def _concatenation(op: NodeContext) -> Tensor:
    """As Concat, quantized."""
    parts = [_dequantized(op, position) for position in range(2, max(len(op.inputs), 3), 3)]
    return _quantized(op, op.apply("Concat", *parts, axis=op.integer("axis")), 0, op.input(2))


@maps("com.microsoft.QLinearWhere")
def _where(op: NodeContext) -> Tensor:
    """As Where, quantized."""
    real = op.apply("Where", op.input(), _dequantized(op, 1), _dequantized(op, 4))
    return _quantized(op, real, 7, op.input(1))


@maps("MatMulInteger ConvInteger")
def _integer_product(op: NodeContext) -> Tensor:
    """As MatMul or Conv, in float32 between casts, as NNAPI gives no int32 sums."""
    is_matrix, operands = op.name == "MatMulInteger", []
    for position, axis in enumerate((-2, -1) if is_matrix else (1, 0)):
        given = op.input(position), Constant.of(1, FLOAT32), op.optional(position + 2)
        operands.append(op.apply("DequantizeLinear", *given, axis=axis))
    sums = op.cast(op.apply(op.name.removesuffix("Integer"), *operands, **op.attributes), INT32)
    if isinstance(sums, Constant) or _largest_sum(operands[1], is_matrix) <= 2**24:
        return sums
    return replace(sums, inexact=Inexact(op.tape.origin[0], Loss.ROUNDED))


def _largest_sum(weights: Tensor, is_matrix: bool) -> float:
    """How large a sum of products of these weights and 8-bit steps can be."""
    rank = len(weights.shape)
    axes = (max(rank - 2, 0),) if is_matrix else tuple(range(1, rank))
    depth = math.prod(static(weights.shape[axis] for axis in axes))
    if isinstance(weights, Computed) or depth * 255**2 <= 2**24:
        return depth * 255**2
    return 255 * float(np.abs(weights.array).sum(axes, float).max())
