"""Building a model: call by call, as `ANeuralNetworksModel_*` does, or an operation to a line."""

from collections import ChainMap
from collections.abc import Iterable, MutableMapping, Sequence

from nntypes._plumbing.wording import count, sizes
from nntypes.builder.simplify import simplify_valid
from nntypes.errors import BuildError
from nntypes.hal import canonical
from nntypes.hal.base import ExtensionNameAndPrefix, ModelBase
from nntypes.hal.catalog import (
    CODES_PER_EXTENSION,
    EXTENSION_TYPE_BITS,
    OEM_OPERAND_TYPES,
    Code,
    code_name,
    extension_code,
    extension_prefix,
    is_extension,
)
from nntypes.hal.enums import OperandType, OperationType
from nntypes.hal.memory import MAX_OFFSET, Memory
from nntypes.hal.versions import HalVersion
from nntypes.ir import checks, constants
from nntypes.ir.arrays import Numbers
from nntypes.ir.assembly import assemble, disassemble
from nntypes.ir.checks import as_indexes, as_integer
from nntypes.ir.core import Block, Node, Program, Region, Value, is_variable
from nntypes.ir.tape import MAX_OUTPUTS, Argument, OutputSpec, make_node
from nntypes.ir.traversal import in_execution_order
from nntypes.validation.extensions import name_fault
from nntypes.validation.model import analyze
from nntypes.validation.report import is_invalid
from nntypes.validation.shapes.call import Shape

_AN_INPUT, _AN_OUTPUT = "an input", "an output"


class OperandIndex(int):
    """An operand's index, which `ModelBuilder.op` can tell from a number that is an argument."""

    __slots__ = ()


class ModelBuilder:
    """Builds a canonical model, with Android's calls or with a short form, or with both.

    The short form is `input`, `constant`, `op` and `output`. Each misuse raises `BuildError` at
    the call that made it, and leaves the builder as it was.
    """

    def __init__(self) -> None:
        self._values: list[Value] = []
        self._indexes: dict[Value, OperandIndex] = {}
        self._nodes: list[Node] = []
        self._roles: dict[Value, str] = {}
        """The model's inputs and outputs, in order, each as `_AN_INPUT` or `_AN_OUTPUT`."""
        self._written: set[Value] = set()
        self._prefixes: dict[str, int] = {}
        # What was given before, by identity. Each is held, so that no other can take its id.
        self._pools: dict[int, tuple[Memory, Memory]] = {}
        self._subgraphs: dict[int, tuple[ModelBase, Block]] = {}
        self._relaxed = False
        self._finished = False

    def add_operand(
        self,
        type: OperandType | int | str,
        dimensions: Iterable[int | None] = (),
        scale: float = 0.0,
        zero_point: int = 0,
        *,
        name: str | None = None,
    ) -> OperandIndex:
        """Add an operand and return its index. 0 or None is an unknown size.

        `name` is for messages; a model has no field for it.
        """
        self._require_open()
        code = self._code(OperandType, type)
        return self._add(checks.checked_value(code, dimensions, scale, zero_point, name))

    def set_operand_value(self, index: int, value: Numbers | bytes | None) -> None:
        """Make an operand a constant with a copy of `value`, or omit it with None.

        `value` is raw little-endian bytes, or numbers in the operand's shape or flat. Up to 128
        bytes go into `operandValues`, and larger values into one aligned pool.
        """
        operand = self._settable(index)
        data = None
        if isinstance(value, bytes | bytearray | memoryview):
            data = bytes(value)
        elif value is not None:
            array = constants.as_numbers(value)
            opaque = is_extension(operand.type) or operand.type in OEM_OPERAND_TYPES
            if array.ndim > 1 and array.shape != operand.shape and not opaque:
                declared = sizes(operand.shape or ())
                raise BuildError(
                    f"operand {index} is {declared}; the value is {sizes(array.shape)}"
                )
            data = array.tobytes() if opaque else constants.encode(array, operand.type)
        if data is not None:
            self._check_length(index, len(data))
        operand.data, operand.region, operand.present = data, None, data is not None

    def set_operand_value_from_memory(
        self, index: int, memory: Memory, offset: int, length: int
    ) -> None:
        """Make an operand a constant that lies in a region of a pool."""
        operand = self._settable(index)
        if not isinstance(memory, Memory):
            raise BuildError(f"expected a Memory, found {type(memory).__name__}")
        offset, length = as_integer(offset, "an offset"), as_integer(length, "a length")
        self._check_length(index, length)
        if not 0 <= offset <= min(memory.addressable_size - length, MAX_OFFSET):
            raise BuildError(
                f"{count(length, 'byte')} at offset {offset} don't lie within the pool's "
                f"{memory.addressable_size:,}"
            )
        operand.data, operand.present = None, True
        _, pool = self._pools.setdefault(id(memory), (memory, memory._as_class(Memory)))
        operand.region = Region(pool, offset, length)

    def set_operand_value_from_model(self, index: int, model: ModelBase) -> None:
        """Make a SUBGRAPH operand name another model, for IF or WHILE to run."""
        operand = self._settable(index, subgraph=True)
        if not isinstance(model, ModelBase):
            raise BuildError(f"expected a finished model, found {type(model).__name__}")
        if id(model) not in self._subgraphs:
            self._subgraphs[id(model)] = model, self._adopt(model)
        operand.subgraph = self._subgraphs[id(model)][1]

    def _adopt(self, model: ModelBase) -> Block:
        """Another model's main graph, with its extensions under this model's prefixes."""
        if faults := analyze(model, HalVersion.CANONICAL).findings.faults:
            raise BuildError("the model for a SUBGRAPH operand is invalid", faults)
        program, _ = disassemble(model)
        names = {entry.prefix: entry.name for entry in program.extensions}
        for graph in program.graphs():
            items: list[Node | Value] = [*graph.nodes, *graph.values()]
            for item in items:
                if is_extension(item.type) and (name := names.get(extension_prefix(item.type))):
                    item.type = self.extension_type(name, item.type % CODES_PER_EXTENSION)
        return program.main

    def set_operand_symm_per_channel_quant_params(
        self, index: int, scales: Numbers, channel_dim: int = 0
    ) -> None:
        """Give a TENSOR_QUANT8_SYMM_PER_CHANNEL operand its scales."""
        operand = self._operand(index)
        trial = operand.like(operand.shape)
        trial.channel_quant = constants.channel_quant(
            scales, as_integer(channel_dim, "a dimension")
        )
        checks.check_description(trial, f"operand {index}")
        if operand.type != OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL:
            raise BuildError(f"operand {index} is {operand.type}, which has no per-channel scales")
        operand.channel_quant = trial.channel_quant

    def extension_type(self, extension: str, code: int) -> int:
        """The full code of an extension's operand type or operation. This assigns its prefix."""
        self._require_open()
        if fault := name_fault(str(extension)):
            raise BuildError(fault)
        if not 0 <= as_integer(code, "a code") < CODES_PER_EXTENSION:
            raise BuildError(f"a code within an extension is from 0 to 65535, not {code}")
        prefix = self._prefixes.setdefault(extension, len(self._prefixes) + 1)
        return extension_code(prefix, int(code))

    def set_operand_extension_data(self, index: int, data: bytes | None) -> None:
        """Attach an extension's own parameters to an operand of its type, or remove them."""
        operand = self._operand(index)
        if not is_extension(operand.type):
            raise BuildError(f"operand {index} is {operand.type}, not of an extension's type")
        if not isinstance(data, bytes | bytearray | memoryview | None):
            raise BuildError(f"expected bytes or None, found {type(data).__name__}")
        operand.extension_data = None if data is None else bytes(data)

    def add_operation(
        self, type: OperationType | int | str, inputs: Iterable[int], outputs: Iterable[int]
    ) -> None:
        """Add an operation, before or after those that write its inputs."""
        self._require_open()
        code = self._code(OperationType, type)
        outputs = as_indexes(outputs)
        node = Node(
            code, list(map(self._operand, as_indexes(inputs))), list(map(self._operand, outputs))
        )
        faults = [finding.message for finding in node.findings() if is_invalid(finding)]
        if faults := faults or checks.control_flow_faults(node):
            raise BuildError("; ".join(faults))
        self._check_writable(code_name(code), outputs)
        self._append(node)

    def identify_inputs_and_outputs(self, inputs: Iterable[int], outputs: Iterable[int]) -> None:
        """Name the model's inputs and outputs, in order, in place of any named before."""
        self._require_open()
        roles: dict[Value, str] = {}
        for role, indexes in ((_AN_INPUT, inputs), (_AN_OUTPUT, outputs)):
            for index in as_indexes(indexes):
                self._claim(index, role, roles)
        self._roles = roles

    def relax_computation_float32_to_float16(self, allow: bool = True) -> None:
        """Let drivers compute float32 with the range and precision of float16."""
        self._require_open()
        self._relaxed = bool(allow)

    def finish(self, *, validate: bool = True) -> canonical.Model:
        """The model: in execution order, validated, and simplified. No change can follow.

        Raises `BuildError` with every fault, and the builder then stays open to be corrected.
        `validate=False` makes the model as it is, without checking or simplifying it.
        """
        self._require_open()
        inputs, outputs = (
            [value for value, role in self._roles.items() if role == side]
            for side in (_AN_INPUT, _AN_OUTPUT)
        )
        graph = Block(inputs, in_execution_order(self._nodes), outputs)
        extensions = [ExtensionNameAndPrefix(name=n, prefix=p) for n, p in self._prefixes.items()]
        model = assemble(Program(graph, self._relaxed, extensions), self._values)
        if validate:
            findings, scopes = analyze(model)
            if faults := findings.faults:
                raise BuildError("the model is invalid", faults)
            model = simplify_valid(model, scopes)
        self._finished = True
        return model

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
        code = self._code(OperandType, type)
        value = checks.checked_value(code, dimensions, scale, zero_point, name)
        if value.type == OperandType.SUBGRAPH:
            raise BuildError("a SUBGRAPH can't be an input")
        self._roles[value] = _AN_INPUT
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
        return self._add(checks.checked_constant(value, code, scale, zero_point, channel_dim, name))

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
        wanted = checks.output_spec(code, scale, zero_point)
        node = self._node(operation, args, named, wanted)
        node.outputs[0].name = checks.as_name(name)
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
            self._claim(index, _AN_OUTPUT, ChainMap(added, self._roles))
        self._roles.update(added)

    def shape(self, index: int) -> Shape:
        """An operand's shape so far, with None for an unknown size or an unknown rank."""
        return self._operand(index).shape

    def _require_open(self) -> None:
        if self._finished:
            raise BuildError("the model is finished, and can't be changed")

    def _add(self, value: Value) -> OperandIndex:
        """A value's index, which it gets now if it is new."""
        if value not in self._indexes:
            self._indexes[value] = OperandIndex(len(self._values))
            self._values.append(value)
        return self._indexes[value]

    def _check_writable(self, operation: str, indexes: Sequence[int]) -> None:
        values = list(map(self._operand, indexes))
        if len(set(values)) < len(values):
            raise BuildError(f"{operation} lists an output twice")
        for index, value in zip(indexes, values, strict=True):
            role = "written by another operation" if value in self._written else self._role(value)
            if role not in (None, _AN_OUTPUT):
                raise BuildError(f"{operation} can't write operand {index}, which is {role}")

    def _append(self, node: Node) -> None:
        self._nodes.append(node)
        self._written.update(node.outputs)

    def _operand(self, index: object) -> Value:
        self._require_open()
        position = as_integer(index, "an operand's index")
        if not 0 <= position < len(self._values):
            raise BuildError(f"there is no operand {position}; the model has {len(self._values):,}")
        return self._values[position]

    def _role(self, value: Value) -> str | None:
        if not is_variable(value):
            return "a constant" if value.present else "omitted"
        return self._roles.get(value)

    def _claim(self, index: int, role: str, roles: MutableMapping[Value, str]) -> None:
        """Enter an operand in `roles` as an input or an output, if it can be one."""
        value = self._operand(index)
        other = roles.get(value) or (None if value in self._roles else self._role(value))
        if role == _AN_INPUT and value in self._written:
            other = "written by an operation"
        if other or value.type == OperandType.SUBGRAPH:
            raise BuildError(f"operand {index} can't be {role}, as it is {other or 'a SUBGRAPH'}")
        roles[value] = role

    def _settable(self, index: int, *, subgraph: bool = False) -> Value:
        value = self._operand(index)
        role = "written by an operation" if value in self._written else self._roles.get(value)
        if role:
            raise BuildError(f"operand {index} can't be given a value, as it is {role}")
        if (value.type == OperandType.SUBGRAPH) != subgraph:
            raise BuildError(
                f"operand {index} is {code_name(value.type)}; a SUBGRAPH operand, and no other, "
                "takes its value from a model"
            )
        return value

    def _check_length(self, index: int, length: int) -> None:
        operand = self._values[index].operand()
        summary = f"{code_name(operand.type)} {sizes(operand.dimensions)}".removesuffix(" []")
        if is_extension(operand.type) or operand.type == OperandType.OEM:
            if length <= 0:
                raise BuildError(f"the value for operand {index} is empty; None omits an operand")
        elif operand.byte_size is None:
            raise BuildError(f"operand {index} is {summary}; a constant's sizes must be known")
        elif operand.byte_size != length:
            raise BuildError(
                f"operand {index} is {summary}, which takes {count(operand.byte_size, 'byte')}; "
                f"the value has {length:,}"
            )

    def _code(self, enum: type[Code], key: int | str) -> int:
        if not isinstance(key, str) and is_extension(key := as_integer(key, "a name or a code")):
            if not 0 < key >> EXTENSION_TYPE_BITS <= len(self._prefixes):
                raise BuildError(f"{code_name(key)} has no extension; get it from extension_type")
            return key
        return checks.known_code(enum, key)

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
