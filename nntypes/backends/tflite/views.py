"""A graph's operators and tensors as the delegate finds them, once LiteRT has prepared them."""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nntypes._plumbing.bulk import whole
from nntypes._plumbing.wording import count
from nntypes.errors import FormatError, Spot, TensorLabel
from nntypes.formats.tflite.format.records import OMITTED, Operator, Tensor
from nntypes.formats.tflite.preparation.prepared import PreparedGraph

EIGHT_BITS = ("uint8", "int8")

BASIC_LSTM = "LSTM(basic)"
COMPUTED_FLOAT16 = "DEQUANTIZE(float16)"

_ACTIVATIONS = ("NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT")
_ELEMENT_FORMATS = {
    **{"int32": "i", "int64": "q", "int16": "h", "int8": "b", "uint8": "B"},
    # The delegate reads no float16 but a pad value, and takes its bits for an integer.
    **{"float32": "f", "float16": "H"},
}


class SeenTensor:
    """A tensor. `data` is its value if that is known, even where LiteRT folded it."""

    __slots__ = (
        "channel_axis", "data", "index", "is_constant", "name", "scale", "scales", "shape", "type",
        "zero_point",
    )  # fmt: skip

    def __init__(
        self, index: int, record: Tensor, shape: tuple[int, ...], folded: Sequence[int] | None
    ) -> None:
        self.index, self.name, self.type, self.shape = index, record.name, record.type, shape
        self.is_constant = record.data is not None
        """Whether the file stores it. To the delegate, a folded value counts as computed."""
        self.data = record.data
        if folded is not None and self.data is None and self.type in ("int32", "int64"):
            self.data = struct.pack(f"<{len(folded)}{_ELEMENT_FORMATS[self.type]}", *folded)
        quantization = record.quantization
        self.scale, self.zero_point = quantization.scale, quantization.zero_point
        self.scales, self.channel_axis = quantization.scales, quantization.axis

    @property
    def quantization(self) -> tuple[float, int]:
        """Its one scale and zero point, or zeros if it has none or several."""
        return self.scale, self.zero_point

    @property
    def is_float16_constant(self) -> bool:
        """Whether it holds stored float16 weights."""
        return self.is_constant and self.type == "float16"

    def numbers(self) -> tuple[float, ...]:
        """Its elements, flat. There are none if they are not known."""
        if self.data is None or self.type not in _ELEMENT_FORMATS:
            return ()
        code = _ELEMENT_FORMATS[self.type]
        return struct.unpack_from(
            f"<{len(self.data) // struct.calcsize(code)}{code}", whole(self.data)
        )

    def integers(self) -> tuple[int, ...]:
        """Its elements, flat, if it has an integer type."""
        return tuple([n for n in self.numbers() if isinstance(n, int)])

    def label(self) -> TensorLabel:
        """The tensor as a message names it."""
        return TensorLabel(self.index, self.name, self.type, self.shape)


class Views(dict[int, SeenTensor]):
    """The tensors of one graph by index, each made when it is first asked for."""

    def __init__(
        self, records: Sequence[Tensor], subgraph: int = 0, prepared: PreparedGraph | None = None
    ) -> None:
        super().__init__()
        self.records, self.subgraph, self._prepared = records, subgraph, prepared

    def __missing__(self, index: int) -> SeenTensor:
        record, prepared = self.records[index], self._prepared
        shape = prepared.shapes[index] if prepared else record.fixed_shape
        folded = prepared.values.get(index) if prepared else None
        view = self[index] = SeenTensor(index, record, shape, folded)
        return view

    def operator(self, index: int, record: Operator) -> "SeenOperator":
        """An operator on these tensors."""
        inputs = tuple([None if i == OMITTED else self[i] for i in record.inputs])
        outputs = tuple([self[i] for i in record.outputs])
        return SeenOperator(index, record.name, inputs, outputs, record, self)


class SeenOperator(NamedTuple):
    """An operator. Asking for something that it lacks raises `FormatError`, as LiteRT would."""

    position: int
    name: str
    inputs: tuple[SeenTensor | None, ...]
    outputs: tuple[SeenTensor, ...]
    record: Operator
    graph: Views

    @property
    def version(self) -> int:
        """The operator version that the file states."""
        return self.record.version

    @property
    def variant(self) -> str:
        """Its name, unless it is a form that the delegate treats as an operator of its own."""
        if self.name == "LSTM" and len(self.inputs) == 5:
            return BASIC_LSTM
        if self.name == "DEQUANTIZE" and self.input(0).type == "float16":
            return COMPUTED_FLOAT16
        return self.name

    @property
    def widens_weights(self) -> bool:
        """Whether it only turns stored float16 weights into float32."""
        return self.name == "DEQUANTIZE" and self.input(0).is_float16_constant

    @property
    def activation(self) -> int:
        """The code of its fused activation, which is the same in TFLite and NNAPI."""
        name = self.option("fused_activation_function")
        return _ACTIVATIONS.index(name) if name in _ACTIVATIONS else 0

    @property
    def dilation(self) -> tuple[int, int]:
        """A convolution's dilation along the width and the height."""
        return self.integer("dilation_w_factor"), self.integer("dilation_h_factor")

    def option(self, name: str) -> object:
        """An option, by the schema's name."""
        return self.record.options[name]

    def integer(self, name: str) -> int:
        """An integer or boolean option."""
        return int(self.record.options[name])

    def number(self, name: str) -> float:
        """A float option."""
        return float(self.record.options[name])

    def integers(self, name: str) -> tuple[int, ...]:
        """An option that is a list of integers."""
        return tuple(self.record.options[name] or ())

    def has(self, position: int) -> bool:
        """Whether an input is listed, and is not omitted."""
        return position < len(self.inputs) and self.inputs[position] is not None

    def input(self, position: int) -> SeenTensor:
        """An input that it must have."""
        if position < len(self.inputs) and (tensor := self.inputs[position]):
            return tensor
        raise self.malformed(f"lacks input {position}")

    def output(self, position: int = 0) -> SeenTensor:
        """An output that it must have."""
        if position >= len(self.outputs):
            raise self.malformed(f"lacks output {position}")
        return self.outputs[position]

    def element(self, position: int, place: int = 0) -> float:
        """One element of an input whose value is known."""
        numbers = self.input(position).numbers()
        if place >= len(numbers):
            raise self.malformed(f"has {count(len(numbers), 'number')} in input {position}")
        return numbers[place]

    def integer_element(self, position: int, place: int = 0) -> int:
        """One element of an integer input whose value is known."""
        number = self.element(position, place)
        if not isinstance(number, int):
            raise self.malformed(f"has no integers in input {position}")
        return number

    def axis_of(self, tensor: SeenTensor, axis: int) -> int:
        """An axis of a tensor, counted from the front."""
        rank = len(tensor.shape)
        if not -rank <= axis < rank:
            raise self.malformed(f"asks for axis {axis} of a tensor of rank {rank}")
        return axis % rank

    def size(self, tensor: SeenTensor, axis: int) -> int:
        """A tensor's size along an axis that it must have."""
        return tensor.shape[self.axis_of(tensor, axis)]

    def tensors(self) -> Iterator[SeenTensor]:
        """Its inputs that are not omitted, and its outputs."""
        return filter(None, self.inputs + self.outputs)

    def spot(self, tensor: SeenTensor | None = None) -> Spot:
        """The place of some trouble with this operator."""
        label = tensor.label() if tensor else None
        return Spot(self.graph.subgraph, self.position, self.record.label, label)

    def malformed(self, clause: str) -> FormatError:
        """The error for an operator that no converter would write."""
        return FormatError(f"{self.spot()}, {clause}, so TFLite can't run it; export it again")
