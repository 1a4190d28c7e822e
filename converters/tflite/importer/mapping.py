"""One operator on its way into NNAPI, and the table of the functions that map each kind."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np

from nntypes._plumbing.wording import count, sizes
from nntypes.converters.refusal import Refusal, malformed
from nntypes.converters.source import Note
from nntypes.converters.tflite.importer.file import OMITTED, OperatorRecord, TensorRecord
from nntypes.converters.tflite.importer.schema import ACTIVATIONS
from nntypes.converters.tflite.importer.state import GraphImport
from nntypes.converters.tflite.importer.tensors import described
from nntypes.hal.enums import Activation
from nntypes.ir.arrays import Array
from nntypes.ir.core import Value
from nntypes.ir.idioms.failures import ranked
from nntypes.ir.idioms.idiom_tape import IdiomTape
from nntypes.ir.idioms.literals import retyped
from nntypes.ir.idioms.quantizing import alike, real, widen
from nntypes.ir.tape import Argument
from nntypes.validation.shapes.call import Sizes
from nntypes.validation.signatures.shorthand import F32, I32, Q8, Q8_SIGNED


class Mapping:
    """An operator's tensors by position, its options, and the tape that its nodes go on.

    A method that can't give what it is asked for raises `Refusal`, or an idiom's `BuildError`.
    """

    def __init__(
        self, scope: GraphImport, operator: OperatorRecord, origin: tuple[int, ...]
    ) -> None:
        self.scope = scope
        self.operator = operator
        self.name = operator.name
        self.options = operator.options
        self.tape = IdiomTape(scope.whole.budget, origin, scope.whole.widened)
        self.warnings: list[Note] = []
        self.bound: int | None = None
        """A mapper that allows an int64 result sets this, in the sense of `bound_of`."""

    def emit(
        self, operation: str, /, *args: Argument, out: Value | None = None, **named: Argument
    ) -> Value:
        """Add an operation, as `Tape.op` does."""
        return self.tape.op(operation, *args, out=out, **named)

    def warn(self, cause: str, detail: str = "", advice: str = "") -> None:
        """Note something that the model's owner should know."""
        self.warnings.append(Note(cause, detail, advice))

    def malformed(self, detail: str) -> Refusal:
        """The refusal for an operator that makes no sense."""
        return malformed(self.name, detail)

    def has(self, position: int) -> bool:
        """Whether an optional input is there. Some exporters write an empty tensor for none."""
        inputs = self.operator.inputs
        if position >= len(inputs) or inputs[position] == OMITTED:
            return False
        return inputs[position] in self.scope.varying or self.tensor(position).size > 0

    def tensor(self, position: int) -> TensorRecord:
        """An input as the file has it."""
        inputs = self.operator.inputs
        if position >= len(inputs) or inputs[position] == OMITTED:
            raise self.malformed(f"it lacks input {position}")
        return self.scope.graph.tensors[inputs[position]]

    def output_tensor(self, position: int = 0) -> TensorRecord:
        """An output as the file has it."""
        if position >= len(self.operator.outputs):
            raise self.malformed(f"it lacks output {position}")
        return self.scope.graph.tensors[self.operator.outputs[position]]

    def input(self, position: int = 0) -> Value:
        """An input's value."""
        return self.scope[self.tensor(position).number].value

    def result(self, position: int = 0) -> Value:
        """A new value with an output's type and quantization."""
        tensor = self.output_tensor(position)
        if tensor.type == "int8" and len(tensor.quantization.scales) > 1:
            raise Refusal(
                "NNAPI has per-channel scales for weights only",
                f"{tensor.title} is computed, and has them",
                "Quantize the activations per tensor.",
            )
        value = described(tensor)
        value.name = None
        return value

    def kept(self, position: int = 0, output: int = 0) -> Value:
        """An input whose stored elements TFLite passes on, under the output's quantization."""
        source, result = self.input(position), self.result(output)
        if source.type != result.type or alike(source, result):
            return source
        self.warn(
            f"{self.name} changes the scale or zero point, which NNAPI's operation must keep",
            f"{self.tensor(position).title} is relabelled with a CAST, which TFLite's delegate "
            "does not add",
            "Quantize the model again with a current converter, which keeps them equal.",
        )
        return self.emit("CAST", source, out=result)

    def real(self, value: Value) -> Value:
        """A value as float32 if it is quantized, and otherwise as it is."""
        return real(self.tape, value)

    def weights(self, position: int, source: Value) -> Value:
        """An input that is applied to `source`: float32 if that is, even if stored in 8 bits."""
        value = self.input(position)
        if source.type != F32 or value.type in (F32, I32):
            return value
        self.constant(position, "8-bit or float16 weight tensor beside float32 activations")
        if value.zero_point:
            title = self.tensor(position).title
            raise self.malformed(f"its activations are float32, yet {title} has a zero point")
        if value.type == Q8:
            # The first converters stored symmetric int8 weights under the type uint8.
            signed = self.scope.whole.signed
            value = signed.setdefault(value, retyped(value, Q8_SIGNED, value.scale))
        return widen(self.tape, value)

    def shape(self, position: int = 0) -> Sizes:
        """An input's shape as TFLite sees it, which is () for rank 0."""
        held = self.scope[self.tensor(position).number]
        return () if held.is_scalar else ranked(held.value)

    def shape_of_rank(self, position: int, *ranks: int) -> Sizes:
        """The shape of an input that TFLite takes in only some ranks."""
        if self.input(position).shape is None and len(ranks) == 1:
            return (None,) * ranks[0]
        shape = self.shape(position)
        if len(shape) not in ranks:
            raise self.malformed(f"{self.tensor(position).title} has the shape {sizes(shape)}")
        return shape

    def constant(self, position: int, role: str) -> Value:
        """An input that must be a constant."""
        value = self.input(position)
        if not value.is_constant:
            raise Refusal(
                f"NNAPI can express {self.name} only with a constant {role}",
                f"{self.tensor(position).title} is computed as the model runs",
                f"Make the {role} a constant. If it comes from a shape, export with fixed sizes.",
            )
        return value

    def array(self, position: int, role: str) -> Array:
        """The contents of an input that must be a constant."""
        return np.asarray(self.constant(position, role).array())

    def integers(self, position: int, role: str, length: int | None = None) -> list[int]:
        """The flat elements of an input that must be a constant of integers."""
        if not self.tensor(position).size and not self.has(position) and not length:
            return []
        array = self.array(position, role)
        if self.input(position).type != I32 or length not in (None, array.size):
            wanted = "integers" if length is None else count(length, "integer")
            raise self.malformed(f"its {role}, {self.tensor(position).title}, is not {wanted}")
        self.tape.budget.spend(32 * array.size)
        return cast("list[int]", array.ravel().tolist())

    def integer(self, position: int, role: str) -> int:
        """An input that must be a constant of one integer."""
        return self.integers(position, role, 1)[0]

    def axis(self, axis: int, rank: int) -> int:
        """An axis that may count from the end, as one that counts from the start."""
        if not -rank <= axis < rank:
            raise self.malformed(f"it has the axis {axis} for a rank of {rank}")
        return axis % rank

    def activation(self, highest: int = Activation.RELU6) -> int:
        """The fused activation, whose code is the same in NNAPI."""
        code: int = self.options["activation"]
        if not 0 <= code <= highest:
            name = ACTIVATIONS[code] if 0 <= code < len(ACTIVATIONS) else f"activation {code}"
            raise Refusal(
                f"NNAPI can't fuse {name} into {self.name}",
                f"its fused_activation_function is {name}",
                "Apply the activation as an operator of its own.",
            )
        return code

    def bound_of(self, position: int) -> int:
        """An integer input's elements are at most this, and at least its negative less 1."""
        held = self.scope[self.tensor(position).number]
        return held.bound if self.tensor(position).type == "int64" else 2**31 - 1


Results = Value | Sequence[Value | None]
"""What holds each output, or None where NNAPI doesn't give it. Float32 for an 8-bit one will do."""

MapFunction = Callable[[Mapping], Results]


class Mapper(NamedTuple):
    """How one kind of operator is mapped. The function's docstring is its line in the docs."""

    function: MapFunction
    selects: bool
    """Its results hold only elements of its inputs, so that int64 ones fit where those do."""


MAPPERS: dict[str, Mapper] = {}
CUSTOM_MAPPERS: dict[str, Mapper] = {}


def maps(
    names: str, *, selects: bool = False, table: dict[str, Mapper] = MAPPERS
) -> Callable[[MapFunction], MapFunction]:
    """Make a function the mapper of some operators. `{}` in its docstring is the operator."""

    def register(function: MapFunction) -> MapFunction:
        table.update(dict.fromkeys(names.split(), Mapper(function, selects)))
        return function

    return register
