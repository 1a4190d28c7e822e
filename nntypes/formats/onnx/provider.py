"""What ONNX Runtime's NNAPI provider takes, which is less than NNAPI can express.

The facts are those of `tools/mobile_helpers` in the onnxruntime package, version 1.32: the list in
nnapi_supported_ops.md, and the two limits on shapes that its usability checker applies.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from nntypes._plumbing.wording import count
from nntypes.errors import Diagnostic
from nntypes.formats.onnx.file import OnnxOperator
from nntypes.formats.onnx.open_sizes import Extents, is_fixed, spelt
from nntypes.formats.onnx.tensors import INT32, Held, Known, declared_of, mention
from nntypes.ir.patterns.failures import USUAL_MAX_RANK
from nntypes.ir.source import FileOperator
from nntypes.rules import ONNX_RUNTIME_LIMIT

_PROVIDER = "ONNX Runtime's NNAPI provider"
_SOURCE = "by its documentation"
_USE_TFLITE = "NNAPI can express it, so a .tflite file may get there where this one does not."
_FIX_SIZES = (
    "Export with fixed sizes, or set them with onnxruntime.tools.make_dynamic_shape_fixed. To see "
    "what that would give, pass --input-shape."
)


class _Candidate(NamedTuple):
    """An operator as a limit sees it."""

    inputs: Mapping[int, Held]
    attributes: Mapping[str, object]
    outputs: int

    def shape(self, position: int = 0) -> Extents | None:
        return declared_of(self.inputs[position]).shape if position in self.inputs else None

    def varies(self, *positions: int) -> bool:
        return any(not isinstance(self.inputs[p], Known) for p in positions if p in self.inputs)

    def integers(self, name: str, position: int) -> list[int]:
        given = self.inputs.get(position)
        listed = (
            given.array.ravel().tolist() if isinstance(given, Known) else self.attributes.get(name)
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
            lambda use: use.varies(1) and declared_of(use.inputs[1]).dtype != INT32,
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


def _note(finding: str, detail: str = "", advice: str = _USE_TFLITE) -> Diagnostic:
    return ONNX_RUNTIME_LIMIT.because(f"{_PROVIDER} {finding}, {_SOURCE}", detail, advice)


def provider_notes(
    operator: OnnxOperator, held: Sequence[Held | None], attributes: Mapping[str, object]
) -> list[Diagnostic]:
    """Each reason for which the provider leaves an operator to the CPU."""
    inputs = {position: tensor for position, tensor in enumerate(held) if tensor is not None}
    computed = {
        operator.inputs[position]: declared_of(tensor)
        for position, tensor in inputs.items()
        if not isinstance(tensor, Known) or tensor.is_open
    }
    opened = [name for name, each in computed.items() if not is_fixed(each.shape or ())]
    # ONNX Runtime works out constants, and fixed shapes, before a provider sees the graph.
    if not computed or (operator.name in ("Shape", "Size") and not opened):
        return []
    use, notes = _Candidate(inputs, attributes, len(operator.outputs)), []
    if operator.name not in PROVIDER_LIST:
        notes.append(_note(f"does not take {operator.title}"))
    for limit in PROVIDER_LIST.get(operator.name, ()):
        if limit.is_broken(use):
            notes.append(_note(f"takes {operator.name} only {limit.demand}"))
    high = [name for name, each in computed.items() if len(each.shape or ()) > USUAL_MAX_RANK]
    for names, finding, advice in (
        (opened, "takes no tensor with an open size", _FIX_SIZES),
        (high, f"takes no tensor of a rank above {USUAL_MAX_RANK}", _USE_TFLITE),
    ):
        for name in names[:1]:
            shape = spelt(computed[name].shape or ())
            notes.append(
                _note(finding, f"{mention(name, computed[name]).title} is {shape}", advice)
            )
    return notes


def without_way_out(notes: Iterable[Diagnostic]) -> list[Diagnostic]:
    """The notes of an operator that NNAPI can't express, which a .tflite file won't help."""
    return [
        replace(note, cause=replace(note.cause, advice=""))
        if note.cause.advice is _USE_TFLITE
        else note
        for note in notes
    ]


def provider_summary(operators: Iterable[FileOperator], *, has_given_shapes: bool) -> Diagnostic:
    """The note for a whole file, which says that NNAPI's share is not ONNX Runtime's."""
    left = sum(any(note.rule == ONNX_RUNTIME_LIMIT.id for note in op.warnings) for op in operators)
    detail = f"that leaves {count(left, 'operator')} of this file to the CPU"
    if not left:
        detail = "that rules out no operator of this file, though its code checks more"
    if has_given_shapes:
        detail += ", once the file itself has the input shapes that were given"
    return _note("takes less than NNAPI can express", detail, "")
