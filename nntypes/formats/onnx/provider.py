"""What ONNX Runtime's NNAPI provider takes, which is less than NNAPI can express.

The facts are those of `tools/mobile_helpers` in the onnxruntime package, version 1.32: the list in
nnapi_supported_ops.md, and the two limits on shapes that its usability checker applies.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from nntypes._plumbing.wording import count
from nntypes.errors import Cause, Diagnostic
from nntypes.formats.onnx.reader import OnnxOperator
from nntypes.formats.onnx.symbolic_shapes import Shape, is_static, shape_text
from nntypes.formats.onnx.tensors import INT32, AnyTensor, Constant, tensor_info, type_of
from nntypes.ir.patterns.failures import USUAL_MAX_RANK
from nntypes.ir.source import FileOperator
from nntypes.rules import ONNX_RUNTIME_LIMIT

_PROVIDER = "ONNX Runtime's NNAPI provider"
_SOURCE = "by its documentation"
_UNSUPPORTED, _DYNAMIC_SHAPE = "provider-unsupported", "provider-dynamic-shape"
_ADVICE = {
    _UNSUPPORTED: "NNAPI can express it, so a .tflite file may get there where this one does not.",
    _DYNAMIC_SHAPE: "Export with fixed sizes, or set them with "
    "onnxruntime.tools.make_dynamic_shape_fixed. To see what that would give, pass --input-shape.",
    ONNX_RUNTIME_LIMIT.id: "",
}
"""The advice for each cause, by its id."""


class _Candidate(NamedTuple):
    """What a limit can check of an operator."""

    inputs: Mapping[int, AnyTensor]
    attributes: Mapping[str, object]
    outputs: int

    def shape(self, position: int = 0) -> Shape | None:
        return type_of(self.inputs[position]).shape if position in self.inputs else None

    def varies(self, *positions: int) -> bool:
        return any(not isinstance(self.inputs[p], Constant) for p in positions if p in self.inputs)

    def integers(self, name: str, position: int) -> list[int]:
        given = self.inputs.get(position)
        listed = (
            given.array.ravel().tolist()
            if isinstance(given, Constant)
            else self.attributes.get(name)
        )
        return [n for n in listed if isinstance(n, int)] if isinstance(listed, list) else []


class ProviderLimit(NamedTuple):
    """A condition on an operator that the provider lists."""

    demand: str
    """What follows "takes Conv only"."""
    is_broken: Callable[[_Candidate], bool]


def _constant(what: str, *positions: int) -> ProviderLimit:
    return ProviderLimit(f"with constant {what}", lambda use: use.varies(*positions))


def _scales(*positions: int) -> ProviderLimit:
    pairs = [each for position in positions for each in (position, position + 1)]
    return _constant("scales and zero points", *pairs)


def _mode(mode: str) -> ProviderLimit:
    return ProviderLimit(
        f"in the mode {mode}", lambda use: use.attributes.get("mode", mode) != mode
    )


def _is_uneven(use: _Candidate) -> bool:
    shape, axis = use.shape() or (), use.attributes.get("axis", 0)
    size = shape[axis] if isinstance(axis, int) and -len(shape) <= axis < len(shape) else None
    return isinstance(size, int) and size % use.outputs != 0


_PLANAR = ProviderLimit("in two dimensions", lambda use: len(use.shape() or range(4)) != 4)
_WITHOUT_LIMITS = """
    Abs Add BatchNormalization Cast Clip Concat Div Elu Exp Flatten Floor Identity LeakyRelu Log LRN
    MatMul Max Min Mul Neg Pow PRelu ReduceMean Relu Reshape Sigmoid Sin Slice Softmax Sqrt Sub Tanh
    Transpose
"""
PROVIDER_LIST: dict[str, Sequence[ProviderLimit]] = {
    **dict.fromkeys(_WITHOUT_LIMITS.split(), ()),
    "AveragePool": [_PLANAR],
    "Conv": [_PLANAR, _constant("weights and bias", 1, 2)],
    "DepthToSpace": [_mode("DCR")],
    "DequantizeLinear": [_scales(1)],
    "Gather": [
        ProviderLimit(
            "with indices that are constant or int32",
            lambda use: use.varies(1) and type_of(use.inputs[1]).dtype != INT32,
        )
    ],
    "Gemm": [
        ProviderLimit(
            "with a B that is constant or transposed",
            lambda use: use.varies(1) and use.attributes.get("transB") != 1,
        )
    ],
    "GlobalAveragePool": [_PLANAR],
    "GlobalMaxPool": [_PLANAR],
    "MaxPool": [_PLANAR],
    "Pad": [
        _mode("constant"),
        _constant("pads and value", 1, 2),
        ProviderLimit("with no negative pad", lambda use: min([0, *use.integers("pads", 1)]) < 0),
    ],
    "QLinearConv": [_PLANAR, _constant("weights and bias", 3, 8), _scales(1, 4, 6)],
    "QLinearMatMul": [_scales(1, 4, 6)],
    "QuantizeLinear": [_scales(1)],
    "Resize": [_PLANAR],
    "Split": [
        ProviderLimit("into a number of parts that divides the axis", _is_uneven),
        _constant("sizes", 1),
    ],
    "Squeeze": [_constant("axes", 1)],
    "Unsqueeze": [_constant("axes", 1)],
    "com.microsoft.QLinearAdd": [_scales(1, 4, 6)],
    "com.microsoft.QLinearAveragePool": [_PLANAR, _scales(1, 3)],
    "com.microsoft.QLinearSigmoid": [_scales(1, 3)],
}
"""Each operator that the provider takes, and the limits that it puts on it."""


def _warning(cause: str, clause: str, detail: str = "") -> Diagnostic:
    summary = f"{_PROVIDER} {clause}, {_SOURCE}"
    return ONNX_RUNTIME_LIMIT.caused_by(Cause(cause, summary, _ADVICE[cause]), detail=detail)


def provider_warnings(
    operator: OnnxOperator, tensors: Sequence[AnyTensor | None], attributes: Mapping[str, object]
) -> list[Diagnostic]:
    """Each reason why the provider makes an operator fall back to the CPU."""
    inputs = {position: tensor for position, tensor in enumerate(tensors) if tensor is not None}
    computed = {
        operator.inputs[position]: type_of(tensor)
        for position, tensor in inputs.items()
        if not isinstance(tensor, Constant) or tensor.is_symbolic
    }
    dynamic = [name for name, each in computed.items() if not is_static(each.shape or ())]
    # ONNX Runtime works out constants, and fixed shapes, before a provider sees the graph.
    if not computed or (operator.name in ("Shape", "Size") and not dynamic):
        return []
    use, warnings = _Candidate(inputs, attributes, len(operator.outputs)), []
    if operator.name not in PROVIDER_LIST:
        warnings.append(_warning(_UNSUPPORTED, f"does not take {operator.title}"))
    for limit in PROVIDER_LIST.get(operator.name, ()):
        if limit.is_broken(use):
            warnings.append(_warning(_UNSUPPORTED, f"takes {operator.name} only {limit.demand}"))
    high = [name for name, each in computed.items() if len(each.shape or ()) > USUAL_MAX_RANK]
    for names, cause, clause in (
        (dynamic, _DYNAMIC_SHAPE, "takes no tensor with an open size"),
        (high, _UNSUPPORTED, f"takes no tensor of a rank above {USUAL_MAX_RANK}"),
    ):
        for name in names[:1]:
            shape = shape_text(computed[name].shape or ())
            warnings.append(
                _warning(cause, clause, f"{tensor_info(name, computed[name]).title} is {shape}")
            )
    return warnings


def without_tflite_advice(warnings: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Warnings without the advice to use TFLite, for an operator that NNAPI can't express."""
    return [
        replace(warning, cause=replace(warning.cause, advice=""))
        if warning.cause.id == _UNSUPPORTED
        else warning
        for warning in warnings
    ]


def provider_summary(operators: Iterable[FileOperator], *, has_given_shapes: bool) -> Diagnostic:
    """The warning for a whole file, that ONNX Runtime hands NNAPI less than it can express."""
    left = sum(
        any(warning.rule == ONNX_RUNTIME_LIMIT.id for warning in op.warnings) for op in operators
    )
    detail = f"that leaves {count(left, 'operator')} of this file to the CPU"
    if not left:
        detail = "that rules out no operator of this file, though its code checks more"
    if has_given_shapes:
        detail += ", once the file itself has the input shapes that were given"
    return _warning(ONNX_RUNTIME_LIMIT.id, "takes less than NNAPI can express", detail)
