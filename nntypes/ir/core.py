"""The IR's types: `Value`, `Node`, `Block` and `Program`. Nodes hold values, not indexes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeAlias, TypeVar

from nntypes._plumbing.bulk import Bulk
from nntypes._plumbing.wording import near_miss, quote, series
from nntypes.errors import BuildError, Diagnostic
from nntypes.hal import canonical
from nntypes.hal.base import ExtensionNameAndPrefix, ExtraParams, OperandBase
from nntypes.hal.catalog import code_name
from nntypes.hal.enums import Lifetime, OperandType
from nntypes.hal.fields import to_float32
from nntypes.hal.memory import Memory
from nntypes.ir.arrays import Array, constant_array
from nntypes.validation.control_flow import LEADING_INPUTS
from nntypes.validation.shapes.call import Call, OperandFacts, Shape
from nntypes.validation.shapes.sizes import describe
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.matching import operand_findings
from nntypes.validation.signatures.shorthand import Q8, Q8_SIGNED
from nntypes.validation.signatures.terms import Arg

_Argument = TypeVar("_Argument")

NOWHERE = canonical.DataLocation._defaults()
_PICKLED = ("channel_quant", "extension_data", "name", "present", "region", "subgraph")

Decoded: TypeAlias = "Value | list[Value] | float | None"
"""An argument as `Node.arguments` gives it. To a type checker, `float` covers enums and bools."""


class NoSuchArgumentError(BuildError, KeyError):
    """An operation was asked for an argument that it does not have."""


def no_such_argument(operation: str, name: object, known: list[str]) -> NoSuchArgumentError:
    """The error for a wrong name, which offers the near miss or else all the right ones."""
    hint = near_miss(str(name), known) or f"; it has {series(known, 'and')}"
    return NoSuchArgumentError(f"this {operation} has no argument {quote(name)}{hint}")


class NodeArguments(Mapping[str, _Argument]):
    """One node's arguments. `Graph.set_arguments` changes them."""

    def __init__(self, operation: str, by_name: dict[str, _Argument]) -> None:
        self._operation = operation
        self._by_name = by_name

    def __getitem__(self, name: str) -> _Argument:
        if name not in self._by_name:
            raise no_such_argument(self._operation, name, list(self._by_name))
        return self._by_name[name]

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def __repr__(self) -> str:
        return repr(self._by_name)


class Region(NamedTuple):
    """The part of a pool that holds a constant."""

    memory: Memory
    offset: int
    length: int


class Value(OperandFacts):
    """A tensor or a scalar in a graph. Two values are equal only if they are the same object.

    It is a constant if it has `data` or a `region`, a subgraph if it has `subgraph`, and omitted if
    it is not `present`. Otherwise it is an input of its graph, or some node writes it.
    """

    __slots__ = ("_readers", "extension_data", "name", "producer", "region", "subgraph")

    def __init__(
        self, type: int, shape: Shape = None, scale: float = 0.0, zero_point: int = 0
    ) -> None:
        super().__init__(type, shape, to_float32(scale) if scale else 0.0, zero_point)
        self.name: str | None = None
        self.extension_data: bytes | None = None
        self.region: Region | None = None
        self.subgraph: Block | None = None
        self.producer: Node | None = None
        """The node that writes it, while it is part of a `Graph`."""
        self._readers: dict[Node, None] | None = None

    @classmethod
    def of(cls, operand: OperandBase) -> Self:
        """A value with an operand's type, shape and quantization, but without its contents."""
        value = super().of(operand)
        value.extension_data = operand.extra_params.extension if operand.extra_params else None
        return value

    def __repr__(self) -> str:
        return f"<{code_name(self.type)} {describe(self.shape)}>"

    def __reduce__(self) -> tuple[object, ...]:
        # Without the links to nodes, which a graph restores: pickling would recurse along them.
        state = {name: getattr(self, name) for name in _PICKLED}
        state["data"] = None if self.data is None else bytes(self.data)
        return Value, (self.type, self.shape, self.scale, self.zero_point), (None, state)

    @property
    def consumers(self) -> list["Node"]:
        """The nodes that read it, each once, while it is part of a `Graph`."""
        return list(self._readers or ())

    @property
    def _contents(self) -> Bulk | None:
        """As `data`, but lazy bytes, such as those of dequantized weights, are not computed."""
        return self.data

    @property
    def is_constant(self) -> bool:
        """Whether it is a constant. `array` is still None for one in a pool with no contents."""
        return self._contents is not None or self.region is not None

    def array(self) -> Array | None:
        """A constant's value, read-only, or None if it is not at hand."""
        return constant_array(self)

    def like(self, shape: Shape = None) -> "Value":
        """A new temporary with this one's type, scale and zero point."""
        return Value(self.type, shape, self.scale, self.zero_point)

    def operand(
        self,
        lifetime: Lifetime = Lifetime.TEMPORARY_VARIABLE,
        location: canonical.DataLocation = NOWHERE,
    ) -> canonical.Operand:
        """The struct that describes this value."""
        extra = None
        if self.channel_quant is not None or self.extension_data is not None:
            extra = ExtraParams._assemble(
                {"channel_quant": self.channel_quant, "extension": self.extension_data}
            )
        return canonical.Operand._assemble(
            {
                "type": self.type,
                "dimensions": self.dimensions,
                "scale": self.scale,
                "zero_point": self.zero_point,
                "lifetime": lifetime,
                "location": location,
                "extra_params": extra,
            }
        )


def has_static_shape(value: Value) -> bool:
    """Whether a value's rank and sizes are all known before it runs."""
    return value.shape is not None and None not in value.shape


def is_variable(value: Value) -> bool:
    """Whether a value is computed or passed in: not a constant, a subgraph or omitted."""
    return not (value.is_constant or value.subgraph is not None or value.present is False)


def is_empty(value: Value) -> bool:
    """Whether a value is known to have no elements."""
    return value.shape is not None and 0 in value.shape


def is_8_bit(value: Value) -> bool:
    """Whether a value has one of the two quantized types that operations compute on."""
    return value.type in (Q8, Q8_SIGNED)


class Node(Call[Value]):
    """An operation in a graph, with the values that it reads and writes.

    `origin` holds the indexes of the operators, in the model or file that was read, that it came
    from.
    """

    __slots__ = ("origin",)

    def __init__(
        self,
        type: int,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        origin: tuple[int, ...] = (),
    ) -> None:
        super().__init__(type, inputs, outputs)
        self.origin = origin

    def __repr__(self) -> str:
        return f"{code_name(self.type)}{list(self.inputs)} -> {list(self.outputs)}"

    def __reduce__(self) -> tuple[object, ...]:
        return Node, (self.type, self.inputs, self.outputs, self.origin)

    @property
    def arguments(self) -> Mapping[str, Decoded]:
        """The inputs by the names that `nntypes explain OPERATION` shows.

        A constant scalar is a number, a bool or an enum; an omitted argument is None; a run of
        tensors is a list; and all else is a `Value`. Trailing arguments that were left off have
        their defaults. An extension's operation, or a miscounted one, has only "inputs".
        """
        form = self.fit.inputs if self.type in SIGNATURES else None
        found: dict[str, Decoded] = {}
        if form is None:
            found.update(zip(LEADING_INPUTS.get(self.type, ()), self.inputs, strict=False))
            found["inputs"] = list(self.inputs[len(found) :])
            return NodeArguments(code_name(self.type), found)
        forms = SIGNATURES[self.type].input_forms
        for arg in [each for each in forms if each.label == form.label][-1].args:
            if arg.name not in self:
                found[arg.name] = _decoded(arg, arg.default)
            elif arg.at_least is not None:
                found[arg.name] = list(self.many(arg.name))
            elif self[arg.name].shape == () and (elements := self[arg.name].elements()):
                found[arg.name] = _decoded(arg, elements[0])
            else:
                found[arg.name] = None if self[arg.name].present is False else self[arg.name]
        return NodeArguments(code_name(self.type), found)

    def findings(self) -> list[Diagnostic]:
        """What its signature says of this node: faults, warnings, and the versions needed."""
        if self.type not in SIGNATURES:
            return []
        fit = self.fit
        return [*fit.findings, *operand_findings(self.type, fit, self.inputs, self.outputs)]


def _decoded(arg: Arg, number: float | None) -> float | None:
    if arg.enum and number in list(arg.enum):
        return arg.enum(int(number or 0))
    return bool(number) if arg.types.allowed == (OperandType.BOOL,) else number


@dataclass(eq=False)
class Block:
    """Nodes in the order in which they run, between inputs and outputs."""

    inputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)

    def values(self) -> list[Value]:
        """Every value that the graph mentions, once, in the order of first mention."""
        found = dict.fromkeys(self.inputs)
        for node in self.nodes:
            for value in (*node.inputs, *node.outputs):
                found[value] = None
        return list(found | dict.fromkeys(self.outputs))


@dataclass(eq=False)
class Program:
    """A whole model in editable form: its main graph, its relax flag and its extensions."""

    main: Block
    relaxed: bool = False
    extensions: Sequence[ExtensionNameAndPrefix] = ()
    borrows: bool = False
    """Whether its model may leave the weights where they are, as one that is only written can."""

    def graphs(
        self, spare: Sequence[Value] = (), replacements: Mapping[Block, Block] | None = None
    ) -> Iterator[Block]:
        """The main graph and every subgraph that it runs, directly or not, each once.

        The subgraphs that `spare` values name count too. For a graph in `replacements`, it is the
        replacement that is searched for subgraphs.
        """
        queue, seen = [self.main], {self.main}
        for graph in queue:
            yield graph
            read = [
                value
                for node in (replacements or {}).get(graph, graph).nodes
                for value in node.inputs
            ]
            for value in (*read, *spare) if graph is self.main else read:
                if value.subgraph is not None and value.subgraph not in seen:
                    seen.add(value.subgraph)
                    queue.append(value.subgraph)
