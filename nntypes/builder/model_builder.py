"""The builder's short form, in which an operation is one line."""

from collections import ChainMap
from collections.abc import Iterable, Sequence

from nntypes.builder.indexed import (
    AN_INPUT,
    AN_OUTPUT,
    IndexedBuilder,
    OperandIndex,
)
from nntypes.errors import BuildError
from nntypes.hal.enums import OperandType, OperationType
from nntypes.ir.arrays import Numbers
from nntypes.ir.checks import (
    as_integer,
    as_name,
    checked_constant,
    output_spec,
)
from nntypes.ir.core import Node, Value
from nntypes.ir.tape import MAX_OUTPUTS, Argument, OutputSpec, make_node
from nntypes.validation.shapes.call import Shape


class ModelBuilder(IndexedBuilder):
    """Builds a canonical model, with Android's calls or with a short form, or with both.

    The short form is `input`, `constant`, `op` and `output`. Each misuse raises `BuildError` at
    the call that made it, and leaves the builder as it was.
    """

    def input(
        self,
        dimensions: Iterable[int | None],
        type: OperandType | int | str = OperandType.TENSOR_FLOAT32,
        scale: float = 0.0,
        zero_point: int = 0,
        *,
        name: str | None = None,
    ) -> OperandIndex:
        """Add the model's next input."""
        self._require_open()
        value = self._describe(type, dimensions, scale, zero_point, name)
        if value.type == OperandType.SUBGRAPH:
            raise BuildError("a SUBGRAPH can't be an input")
        self._roles[value] = AN_INPUT
        return self._add(value)

    def constant(
        self,
        value: Numbers,
        type: OperandType | int | str | None = None,
        scale: float | Sequence[float] = 0.0,
        zero_point: int = 0,
        *,
        channel_dim: int = 0,
        name: str | None = None,
    ) -> OperandIndex:
        """Add a constant. `op` does so for an array, unless the array needs a scale.

        The type defaults to the one that goes with the dtype. A list of scales makes it
        per-channel, along `channel_dim`.
        """
        self._require_open()
        code = None if type is None else self._code(OperandType, type)
        return self._add(checked_constant(value, code, scale, zero_point, channel_dim, name))

    def op(
        self,
        operation: OperationType | int | str,
        /,
        *args: Argument,
        type: OperandType | int | str | None = None,
        scale: float | None = None,
        zero_point: int | None = None,
        name: str | None = None,
        **named: Argument,
    ) -> OperandIndex:
        """Add an operation that has one output, whose shape is inferred, and return that output.

        Arguments have the names that `nntypes explain OPERATION` shows, and those that are left
        out get their defaults. Each is an operand from this builder, an array, a list, a number,
        an enum's name such as "relu6", or None to omit it. The output's `type`, `scale` and
        `zero_point` follow the input's, or what the operation fixes, unless they are given.
        """
        code = None if type is None else self._code(OperandType, type)
        wanted = output_spec(code, scale, zero_point)
        node = self._node(operation, args, named, wanted)
        node.outputs[0].name = as_name(name)
        return self._record(node)[0]

    def multi_op(
        self,
        operation: OperationType | int | str,
        /,
        *args: Argument,
        outputs: int | Sequence[int | None] | None = None,
        **named: Argument,
    ) -> list[OperandIndex]:
        """As `op`, for an operation with any number of outputs.

        `outputs` is how many there are, where the operation has a choice; or for each one, None
        or an operand from `add_operand` that gives its quantization.
        """
        wanted: list[Value | None] | None = None
        if isinstance(outputs, list | tuple):
            self._check_writable(str(operation), [index for index in outputs if index is not None])
            wanted = [None if index is None else self._operand(index) for index in outputs]
        elif outputs is not None:
            number = as_integer(outputs, "a number of outputs, or a list")
            if not 0 <= number < MAX_OUTPUTS:
                raise BuildError(f"an operation can't have {number} outputs")
            wanted = [None] * number
        return self._record(self._node(operation, args, named, wanted))

    def output(self, *operands: int) -> None:
        """Add the model's next outputs."""
        self._require_open()
        added: dict[Value, str] = {}
        for index in operands:
            self._claim(index, AN_OUTPUT, ChainMap(added, self._roles))
        self._roles.update(added)

    def shape(self, index: int) -> Shape:
        """An operand's shape so far, with None for an unknown size or an unknown rank."""
        return self._operand(index).shape

    def _node(
        self,
        operation: OperationType | int | str,
        args: Sequence[Argument],
        named: dict[str, Argument],
        out: Sequence[Value | None] | OutputSpec | None,
    ) -> Node:
        self._require_open()
        resolved = {name: self._resolve(item) for name, item in named.items()}
        return make_node(operation, list(map(self._resolve, args)), resolved, out)

    def _resolve(self, item: Argument) -> Argument:
        if isinstance(item, OperandIndex):
            if self._indexes[self._operand(item)] is not item:
                raise BuildError(f"operand {item} is from another builder")
            return self._operand(item)
        if isinstance(item, list | tuple) and any(isinstance(i, OperandIndex) for i in item):
            return list(map(self._resolve, item))
        return item

    def _record(self, node: Node) -> list[OperandIndex]:
        for value in node.inputs:
            self._add(value)
        self._append(node)
        return list(map(self._add, node.outputs))
