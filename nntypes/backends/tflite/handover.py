"""What the delegate hands to NNAPI for one operator, and the means of writing that down."""

from collections.abc import Sequence
from functools import cache

from nntypes.backends.tflite.handed import OPERAND_TYPES, Handed, HandedNode, Style, describe_tensor
from nntypes.backends.tflite.offences import hybrid_weights
from nntypes.backends.tflite.requirement_kinds import advice_on_type
from nntypes.backends.tflite.views import SeenOperator, SeenTensor
from nntypes.errors import Cause
from nntypes.hal.enums import OperandType, OperationType
from nntypes.hal.versions import HalVersion
from nntypes.ir.core import Node
from nntypes.rules import ErrorKind
from nntypes.validation.signatures.shorthand import F32, Q8, Q8_SIGNED

_COMPARISONS = "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL"
_LIFT_SCALARS = f"ADD DIV LEAKY_RELU MAXIMUM MINIMUM MUL POW PRELU SUB {_COMPARISONS}".split()
_HYBRIDS = ("CONV_2D", "FULLY_CONNECTED", "LSTM")
_LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
# Before Android 11 the delegate shifts int8 to uint8 for all that it accepts, except these.
_NEVER_SHIFTED = (
    *("CAST", "DEQUANTIZE", "FLOOR", "LOCAL_RESPONSE_NORMALIZATION", "LSH_PROJECTION", "LSTM"),
    *("QUANTIZE", "SQUEEZE", "SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM"),
)

Catalog = dict[tuple[object, ...], Handed]
"""The operands of one graph, so that equal descriptions of a tensor are one object."""


class Unbuildable(Exception):
    """The delegate has accepted an operator, and gives up while describing it."""

    def __init__(self, cause: Cause, tensor: SeenTensor | None) -> None:
        super().__init__(cause.summary)
        self.cause, self.tensor = cause, tensor


class Handover:
    """The operations that stand for one operator on one release.

    A partition describes each tensor once, as its first operator to mention it asks. `mentions`
    holds what this operator asks for.
    """

    def __init__(
        self, op: SeenOperator, release: HalVersion, catalog: Catalog, *, densifies: bool = False
    ) -> None:
        self.op, self.release, self._catalog = op, release, catalog
        self.densifies = densifies
        """Whether it is a CONV_2D whose sparse filter the delegate unpacks itself."""
        self.nodes: list[Node] = []
        self.mentions: dict[int, Handed] = {}
        self.states: list[Handed] = []
        """Outputs of the partition that the file lacks, which the delegate feeds back."""
        self.garbles: list[tuple[Cause, SeenTensor]] = []
        """What the delegate gets wrong so that Android rejects the model."""
        self.distorts: list[tuple[Cause, SeenTensor]] = []
        """What the delegate gets wrong so that the result differs."""
        self.style = _style(op, release)
        self._input_style, self._output_style = _side_styles(self.style, op.name)

    def tensor(self, tensor: SeenTensor, style: Style) -> Handed:
        """The operand for one of the file's tensors."""
        if tensor.index not in self.mentions:
            if tensor.type not in OPERAND_TYPES:
                raise self.cannot_build(tensor)
            value = describe_tensor(tensor, style)
            key = (tensor.index, *value.description())
            self.mentions[tensor.index] = self._catalog.setdefault(key, value)
        return self.mentions[tensor.index]

    def input(self, position: int, style: Style | None = None) -> Handed:
        """An input, in the operator's usual style unless another is given."""
        return self.tensor(self.op.input(position), self._input_style if style is None else style)

    def inputs(self, style: Style | None = None) -> list[Handed]:
        """All inputs, as `input` gives each."""
        return [self.input(position, style) for position in range(len(self.op.inputs))]

    def outputs(self, style: Style | None = None) -> list[Handed]:
        """All outputs, in the operator's usual style unless another is given."""
        style = self._output_style if style is None else style
        return [self.tensor(tensor, style) for tensor in self.op.outputs]

    def computed_scalar(self, position: int, type: OperandType) -> Handed:
        """An input of one element that is not stored, as the scalar that NNAPI wants there."""
        tensor = self.op.input(position)
        value = Handed(type, ())
        value.source = tensor
        return self.mentions.setdefault(tensor.index, value)

    def temporary(self, like: SeenTensor, shape: Sequence[int]) -> Handed:
        """A new operand with a tensor's type and quantization."""
        types = {"float32": F32, "uint8": Q8, "int8": Q8_SIGNED}
        if like.type not in types:
            raise self.cannot_build(like)
        if Style.SHIFTED in self.style:
            return Handed(Q8, shape, like.scale, like.zero_point + 128)
        return Handed(types[like.type], shape, *like.quantization)

    def cannot_build(self, tensor: SeenTensor) -> Unbuildable:
        """The error for a tensor of a type that the operator's recipe lacks."""
        summary = (
            f"the delegate accepts {self.op.name} with a tensor of {tensor.type}, and then can't "
            "describe that to NNAPI"
        )
        return Unbuildable(Cause(ErrorKind.BUILD, summary, advice_on_type(tensor.type)), tensor)

    def emit(
        self, type: OperationType, inputs: Sequence[Handed], outputs: Sequence[Handed] | None = None
    ) -> None:
        """Add an operation, which by default writes the operator's own outputs."""
        outputs = self.outputs() if outputs is None else outputs
        self.nodes.append(HandedNode(type, inputs, outputs, self.op.position))

    def through(self, type: OperationType, inputs: Sequence[Handed], result: Handed) -> Handed:
        """Add an operation that writes a temporary, and return that."""
        self.emit(type, inputs, [result])
        return result


def _style(op: SeenOperator, release: HalVersion) -> Style:
    if op.name in _HYBRIDS and len(op.inputs) != 5 and hybrid_weights(op):
        return Style.HYBRID
    if release >= HalVersion.V1_3:
        return Style.SIGNED
    return Style.SHIFTED if _is_shifted(op) else Style.PLAIN


@cache
def _side_styles(style: Style, operator: str) -> tuple[Style, Style]:
    """The usual styles of an operator's inputs and of its outputs."""
    lifted = Style.LIFTED if operator in _LIFT_SCALARS else Style.PLAIN
    return style | Style.WIDENED | lifted, style & ~Style.HYBRID


def _is_shifted(op: SeenOperator) -> bool:
    if op.name == "TRANSPOSE_CONV":
        # The delegate means the operator's input 2, and reads the graph's tensor 2.
        return any(tensor.type == "int8" for tensor in op.graph.records[2:3])
    if op.name in _NEVER_SHIFTED or op.input(int(op.name == "SELECT")).type != "int8":
        return False
    return op.name not in _LAYERS or bool(op.input(1).scales)
