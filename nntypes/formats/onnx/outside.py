"""The types of the tensors that NNAPI is handed: inputs, and the results of refused operators."""

import math
from collections.abc import Mapping, Sequence

from onnx import ModelProto

from nntypes._plumbing.input_shapes import InputShapes, shapes_by_position
from nntypes._plumbing.wording import quote, sizes
from nntypes.errors import Diagnostic, FormatError
from nntypes.formats.onnx.definitions import inferred_types
from nntypes.formats.onnx.file import (
    Declared,
    OnnxOperator,
    declared,
    functions_of,
    opsets_of,
    text,
)
from nntypes.formats.onnx.open_sizes import Extent, Extents, Open, as_sizes, spelt
from nntypes.formats.onnx.tensors import FLOAT32, Held, Known, declared_of
from nntypes.rules import IMPORT_LIMIT

_KEEPING_NAMES = """
    Abs BatchNormalization Clip Dropout Elu Erf Exp Gelu HardSigmoid HardSwish Identity LeakyRelu
    Log LogSoftmax Neg PRelu Relu Sigmoid Softmax Softplus Sqrt Tanh
"""
_KEEP_THE_TYPE = frozenset(_KEEPING_NAMES.split())
_LONGEST_LOOK_AHEAD = 8


class Outsiders:
    """Finds out all that can be known of such tensors' types."""

    def __init__(
        self,
        model: ModelProto,
        operators: Sequence[OnnxOperator],
        inputs: Sequence[str],
        input_shapes: InputShapes | None,
    ) -> None:
        graph, self._opsets, self._functions = model.graph, opsets_of(model), functions_of(model)
        self._read = {name for operator in operators for name in operator.reads}
        described = (*graph.value_info, *graph.output, *graph.input)
        self._protos = {text(each.name): each.type for each in described}
        self._readers = {op.inputs[0]: op for op in reversed(operators) if op.inputs}
        self._named_sizes: dict[Extent, Extent] = {}
        self._is_resized = False
        given = shapes_by_position(input_shapes, inputs)
        self.given = {inputs[position]: shape for position, shape in given.items()}
        for name, shape in self.given.items():
            self._learn(name, shape)

    def _learn(self, name: str, shape: tuple[int, ...]) -> None:
        """Take an input's given sizes for all sizes of the same names."""
        stated = declared(self._protos[name]).shape
        if stated is not None and len(stated) != len(shape):
            raise FormatError(
                f"the input {quote(name)} is {spelt(stated)}, and can't be {sizes(shape)}"
            )
        for before, after in zip(stated or (), shape, strict=False):
            if isinstance(before, Open):
                self._named_sizes.setdefault(before, after)
            else:
                self._is_resized |= before != after

    def _stated(self, name: str) -> Declared:
        found = declared(self._protos[name]) if name in self._protos else Declared()
        return found._replace(
            shape=found.shape and tuple(self._named_sizes.get(n, n) for n in found.shape)
        )

    def input(self, name: str, tensors: Mapping[str, Held]) -> Declared:
        """The type of one of the graph's inputs."""
        stated = self._stated(name)
        return self._completed(
            name, stated._replace(shape=self.given.get(name, stated.shape)), tensors
        )

    def results(
        self, operator: OnnxOperator, tensors: Mapping[str, Held], warnings: list[Diagnostic]
    ) -> dict[str, Declared]:
        """The types of a refused operator's outputs. One that must be assumed adds a warning."""
        function = self._functions.get(operator.callee)
        inferred, results = inferred_types(operator, function, self._opsets, tensors), {}
        first = declared_of(tensors[operator.reads[0]]) if operator.reads else Declared()
        for name in filter(None, operator.outputs):
            found = _merged(inferred.get(name, Declared()), self._current(name))
            found = self._completed(name, found, tensors)
            if (
                found.kind == "tensor"
                and found.shape is None
                and first.shape
                and name in self._read
            ):
                found = _merged(found, Declared(first.dtype, _unknown(len(first.shape))))
                warnings.append(
                    IMPORT_LIMIT.because(
                        "the file does not give the rank of a refused operator's result",
                        f"{quote(name)} is taken to be like its first input, with open sizes",
                        "Give that tensor a value_info, to be sure of the operators after it.",
                    )
                )
            results[name] = found
        return results

    def _current(self, name: str) -> Declared:
        """What the file says of a computed tensor, less the sizes if those may be out of date."""
        stated = self._stated(name)
        if self._is_resized and stated.shape:
            return stated._replace(shape=_unknown(len(stated.shape)))
        return stated

    def _completed(self, name: str, found: Declared, tensors: Mapping[str, Held]) -> Declared:
        """A type, with a rank that it lacks taken from what the operators after it demand."""
        for _ in range(_LONGEST_LOOK_AHEAD):
            reader = self._readers.get(name)
            if (found.shape is not None and found.dtype) or found.kind != "tensor" or not reader:
                break
            if reader.name not in _KEEP_THE_TYPE or not reader.outputs:
                return _merged(found, _demanded(reader, tensors))
            name = reader.outputs[0]
            found = _merged(found, self._current(name))
        return found


def refused_work(operator: OnnxOperator, tensors: Mapping[str, Held]) -> int:
    """The multiply-adds of a refused convolution or matrix product. An open size counts as 1."""
    names = [*operator.inputs[:2], *operator.outputs[:1]]
    shapes = [declared_of(tensors[name]).shape or (1,) for name in names if name]
    if len(shapes) < 3:
        return 0
    x, weights, result = ([size or 1 for size in as_sizes(shape)] for shape in shapes)
    if operator.name in ("Conv", "ConvInteger", "DeformConv", "ConvTranspose"):
        return math.prod(x if operator.name == "ConvTranspose" else result) * math.prod(weights[1:])
    if operator.name == "Gemm":
        return math.prod(x) * result[-1]
    return math.prod(result) * x[-1] if operator.name in ("MatMul", "MatMulInteger") else 0


def _unknown(rank: int) -> Extents:
    return tuple(Open.new() for _ in range(rank))


def _demanded(reader: OnnxOperator, tensors: Mapping[str, Held]) -> Declared:
    """The type that an operator's first input must have, if that is plain."""
    weights = tensors.get(reader.inputs[1]) if len(reader.inputs) > 1 else None
    if reader.name in ("Conv", "ConvTranspose", "Gemm") and isinstance(weights, Known):
        return Declared(weights.dtype, _unknown(len(weights.shape)))
    for attribute in reader.proto.attribute:
        if attribute.name == "kernel_shape" and not reader.name.startswith("QLinear"):
            return Declared(FLOAT32, _unknown(2 + len(attribute.ints[:3])))
    return Declared()


def _merged(first: Declared, second: Declared) -> Declared:
    """A type, with what it leaves open taken from another."""
    shape = second.shape if first.shape is None else first.shape
    if first.shape and second.shape and len(first.shape) == len(second.shape):
        pairs = zip(first.shape, second.shape, strict=True)
        shape = tuple(b if isinstance(a, Open) and a.is_new else a for a, b in pairs)
    kind = second.kind if first.kind == "tensor" and first.dtype is None else first.kind
    return Declared(first.dtype or second.dtype, shape, kind)
