"""`Graph`: the public way to walk and edit a model, which keeps use-def links consistent."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, overload

from nntypes._plumbing.arguments import as_list, expect
from nntypes._plumbing.collector import collector_paused
from nntypes.converters.conversion import convert, unchecked_convert
from nntypes.errors import BuildError, ConversionError
from nntypes.hal.base import ModelBase
from nntypes.hal.catalog import code_name, is_extension
from nntypes.hal.enums import OperandType, OperationType
from nntypes.hal.versions import HalVersion
from nntypes.ir.arrays import Numbers
from nntypes.ir.assembly import assemble, disassemble
from nntypes.ir.checks import (
    as_name,
    checked_constant,
    checked_value,
    control_flow_faults,
    known_code,
    output_spec,
)
from nntypes.ir.core import Block, Decoded, Node, Program, Value, is_variable, no_such_argument
from nntypes.ir.patterns.movement import copy
from nntypes.ir.tape import Argument, Tape, make_node
from nntypes.ir.traversal import live_nodes
from nntypes.ir.uses import Uses
from nntypes.validation.control_flow import LEADING_INPUTS
from nntypes.validation.model import analyze, structural_faults
from nntypes.validation.shapes.call import Shape
from nntypes.validation.signatures import SIGNATURES

if TYPE_CHECKING:
    from nntypes.hal import aidl, canonical, literals, v1_0, v1_1, v1_2, v1_3


def edit(model: ModelBase) -> "Graph":
    """A model's main graph, to walk and to edit. The model itself is never touched.

    Shapes are inferred as far as they can be. An operation may be invalid, so that an edit can
    fix it; any other fault raises `ConversionError`.
    """
    with collector_paused():
        analysis = analyze(model, HalVersion.CANONICAL, shapes=True)
        if faults := structural_faults(analysis, in_any_graph=True):
            raise ConversionError("can't edit a model whose graph is invalid", faults)
        program, values = disassemble(model)
        graph = Graph(program)
        for value, shape in zip(values, analysis.scopes[0].shapes, strict=True):
            if shape != value.shape:
                graph._declared[value] = value.shape, shape
                value.shape = shape
        return graph


class Graph:
    """Nodes between inputs and outputs. `nntypes.edit` makes one of a model; `Graph()` is empty.

    Change it through these methods, which raise `BuildError` and change nothing when misused.
    """

    def __init__(self, program: Program | None = None) -> None:
        if not isinstance(program, Program | None):
            raise BuildError("`Graph()` makes an empty graph; for a model's, call `nntypes.edit`")
        self._program = program or Program(Block())
        self._uses = Uses(self._program.main.nodes)
        self._subgraphs: dict[Block, Graph] = {}
        # For each shape that was inferred: what the model declared, and what was inferred.
        self._declared: dict[Value, tuple[Shape, Shape]] = {}

    def __getstate__(self) -> tuple[Mapping[str, object], list[Node]]:
        return {name: value for name, value in vars(self).items() if name != "_uses"}, self.nodes

    def __setstate__(self, state: tuple[Mapping[str, object], list[Node]]) -> None:
        vars(self).update(state[0])
        self._uses = Uses(state[1])

    @property
    def nodes(self) -> list[Node]:
        """The nodes in execution order. This is a copy, so a loop over it may edit the graph."""
        return self._uses.in_order()

    @property
    def inputs(self) -> list[Value]:
        """The graph's own list of its inputs, which may be changed."""
        return self._program.main.inputs

    @property
    def outputs(self) -> list[Value]:
        """The graph's own list of its outputs, which may be changed."""
        return self._program.main.outputs

    def subgraph(self, value: Decoded) -> "Graph":
        """The graph that an argument of IF or WHILE names. `finish` includes its edits."""
        block = expect(value, Value, "a value", BuildError).subgraph
        if block is None:
            raise BuildError(f"{value} names no subgraph")
        if block not in self._subgraphs:
            self._subgraphs[block] = Graph(self._program_of(block))
            self._subgraphs[block]._subgraphs = self._subgraphs
        return self._subgraphs[block]

    def input(
        self,
        dimensions: Iterable[int | None],
        type: OperandType | int | str = OperandType.TENSOR_FLOAT32,
        scale: float = 0.0,
        zero_point: int = 0,
        *,
        name: str | None = None,
    ) -> Value:
        """Add the graph's next input."""
        self.inputs.append(
            checked_value(known_code(OperandType, type), dimensions, scale, zero_point, name)
        )
        return self.inputs[-1]

    def constant(
        self,
        value: Numbers,
        type: OperandType | int | str | None = None,
        scale: float | Sequence[float] = 0.0,
        zero_point: int = 0,
        *,
        channel_dim: int = 0,
        name: str | None = None,
    ) -> Value:
        """Make a constant, as `ModelBuilder.constant` does. `op` does so for a plain array."""
        code = None if type is None else known_code(OperandType, type)
        return checked_constant(value, code, scale, zero_point, channel_dim, name)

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
    ) -> Value:
        """Add an operation that has one output, as `ModelBuilder.op` does, and return it."""
        wanted = output_spec(
            None if type is None else known_code(OperandType, type), scale, zero_point
        )
        if (code := _code_without_signature(operation)) is not None:
            raise BuildError(f"add {code_name(code)} with multi_op, which takes its outputs")
        name = as_name(name)
        (output,) = self._add(make_node(operation, args, named, wanted))
        output.name = name
        return output

    def multi_op(
        self,
        operation: OperationType | int | str,
        /,
        *args: Argument,
        outputs: Sequence[Value] | None = None,
        **named: Argument,
    ) -> list[Value]:
        """As `op`, for any number of outputs. The new ones are typed like `outputs`, if given.

        IF, WHILE and an extension's operation need `outputs`, and take only values as arguments.
        """
        like = None if outputs is None else _values(outputs)
        if (code := _code_without_signature(operation)) is None:
            out = None if like is None else [value.like() for value in like]
            return self._add(make_node(operation, args, named, out))
        if like is None:
            raise BuildError(f"the results of {code_name(code)} can't be inferred; pass outputs=")
        return self._add(_node_without_signature(code, args, named, like))

    def set_arguments(self, node: Node, /, **changes: Argument) -> None:
        """Give a node other arguments, by name. Its outputs stay, and their shapes must fit."""
        self._require_own([node])
        named: dict[str, Argument] = {**node.arguments, **changes}
        if node.type in SIGNATURES:
            like = [value.like(value.shape) for value in node.outputs]
            inputs = make_node(node.type, (), named, like).inputs
        else:
            inputs = _node_without_signature(node.type, (), named, node.outputs).inputs
        self._require_readable(inputs)
        if any(self._uses.upstream(value, [node]) for value in inputs):
            raise BuildError(f"{code_name(node.type)} can't read what depends on its own result")
        self._uses.rewire(node, inputs)

    def replace_uses(self, old: Value, new: Value) -> None:
        """Make every node that reads `old` read `new`, and replace it among the graph's outputs.

        The nodes that compute `new` keep reading `old`, so `replace_uses(x, graph.op("RELU", x))`
        inserts a RELU.
        """
        self._require_readable(_values([old, new])[1:])
        if old.consumers:
            self._require_own(old.consumers[:1])
        kept = self._uses.upstream(new, old.consumers)
        for node in old.consumers:
            if node not in kept:
                self._uses.rewire(node, [new if value is old else value for value in node.inputs])
        if old in self.outputs:
            self.outputs[:] = [new if output is old else output for output in self.outputs]
            new.name = new.name or old.name

    def remove(self, node: Node) -> None:
        """Take out a node whose results are not used. `finish` drops all such nodes anyway."""
        self._require_own([node])
        for value in node.outputs:
            if value.consumers or value in self.outputs:
                user = code_name(value.consumers[0].type) if value.consumers else "the graph"
                raise BuildError(
                    f"can't remove {code_name(node.type)}, as {user} still uses its result; call "
                    "replace_uses first"
                )
        self._uses.remove(node)

    def extract(self, nodes: Iterable[Node]) -> "Graph":
        """An independent graph of some nodes alone, with copies of their constants.

        Its inputs are what they read from elsewhere, in the order of first use. Its outputs are
        their results that the rest of the graph uses, or that nothing does.
        """
        chosen = dict.fromkeys(self._require_own(nodes))
        if not chosen:
            raise BuildError("can't extract no nodes")
        ordered, graph_outputs = self._uses.ordered(chosen), set(self.outputs)
        read = dict.fromkeys(value for node in ordered for value in node.inputs)
        inputs = [v for v in read if v.producer not in chosen and is_variable(v)]
        outputs = [
            value
            for node in ordered
            for value in node.outputs
            if value in graph_outputs
            or value not in read
            or not chosen.keys() >= set(value.consumers)
        ]
        return Graph(disassemble(self._assemble(Block(inputs, ordered, outputs)))[0])

    @overload
    def finish(self, version: "literals.V1_0", *, validate: bool = True) -> "v1_0.Model": ...
    @overload
    def finish(self, version: "literals.V1_1", *, validate: bool = True) -> "v1_1.Model": ...
    @overload
    def finish(self, version: "literals.V1_2", *, validate: bool = True) -> "v1_2.Model": ...
    @overload
    def finish(self, version: "literals.V1_3", *, validate: bool = True) -> "v1_3.Model": ...
    @overload
    def finish(self, version: "literals.Aidl", *, validate: bool = True) -> "aidl.Model": ...
    @overload
    def finish(
        self, version: "literals.Canonical" = ..., *, validate: bool = True
    ) -> "canonical.Model": ...
    @overload
    def finish(self, version: HalVersion | str | int, *, validate: bool = True) -> ModelBase: ...
    def finish(
        self, version: HalVersion | str | int = HalVersion.CANONICAL, *, validate: bool = True
    ) -> ModelBase:
        """The graph as a model of any version: sorted, pruned and validated. It stays editable.

        An output that is an input, a constant or another output gets an operation that copies it.
        Raises `ConversionError` with all that is invalid, or that the version lacks. With
        `validate=False` it makes such a model on purpose, if the version has a field for all of it.
        """
        with collector_paused():
            block = self._finished_block()
            inferred = [v for v, (_, shape) in self._declared.items() if v.shape == shape]
            # Dynamic shapes stay dynamic, since an edit may have outdated the inference.
            try:
                for value in set(inferred).difference(block.inputs):
                    value.shape = self._declared[value][0]
                model = self._assemble(block)
            finally:
                for value in inferred:
                    value.shape = self._declared[value][1]
            return (convert if validate else unchecked_convert)(model, HalVersion(version))

    def _program_of(self, main: Block) -> Program:
        return Program(main, self._program.relaxed, self._program.extensions)

    def _assemble(self, main: Block) -> ModelBase:
        finished = {block: graph._finished_block() for block, graph in self._subgraphs.items()}
        return assemble(self._program_of(main), replacements=finished)

    def _finished_block(self) -> Block:
        tape, outputs = Tape(), dict[Value, None]()
        for value in _values(self.outputs):
            if value.producer is None or value in outputs:
                source, value = value, copy(tape, value)
                value.name = source.name
            outputs[value] = None
        nodes = live_nodes(self.nodes + tape.nodes, outputs)
        return Block(_values(self.inputs), nodes, list(outputs))

    def _add(self, node: Node) -> list[Value]:
        self._require_readable(node.inputs)
        self._uses.add(node)
        return list(node.outputs)

    def _require_own(self, nodes: Iterable[Node]) -> list[Node]:
        listed = [
            expect(n, Node, "a node", BuildError) for n in as_list(nodes, "nodes", BuildError)
        ]
        for node in listed:
            if node not in self._uses:
                raise BuildError(f"this {code_name(node.type)} is not in the graph")
        return listed

    def _require_readable(self, values: Iterable[Value]) -> None:
        for value in values:
            if is_variable(value) and not (value.producer in self._uses or value in self.inputs):
                raise BuildError(f"{value} is from another graph, or its node was removed")


def _values(items: Iterable[Value]) -> list[Value]:
    return [expect(v, Value, "a value", BuildError) for v in as_list(items, "values", BuildError)]


def _code_without_signature(operation: OperationType | int | str) -> int | None:
    """The code of IF, WHILE or an extension's operation, which have no signature; else None."""
    if isinstance(operation, int) and is_extension(operation):
        return operation
    code = known_code(OperationType, operation)
    return None if code in SIGNATURES else code


def _node_without_signature(
    code: int, args: Sequence[Argument], named: Mapping[str, Argument], like: Sequence[Value]
) -> Node:
    """A checked node, with new outputs that are described as the values in `like` are.

    Its arguments are named as in `Node.arguments`. Nothing says what types they have, so each must
    be a `Value` already.
    """
    operation, names = code_name(code), [*LEADING_INPUTS.get(code, ()), "inputs"]
    for name in named:
        if name not in names:
            raise no_such_argument(operation, name, names)
    if args and named:
        raise BuildError(f"give {operation}'s arguments all by position or all by name")
    if missing := [name for name in names[:-1] if named and name not in named]:
        raise BuildError(f"{operation} needs its {missing[0]}")
    inputs = [
        expect(member, Value, f"a value for each of {operation}'s inputs", BuildError)
        for item in args or [named[name] for name in names if name in named]
        for member in (item if isinstance(item, list | tuple) else [item])
    ]
    outputs = [value.like(value.shape) for value in like]
    for output, value in zip(outputs, like, strict=True):
        output.extension_data = value.extension_data
    node = Node(code, inputs, outputs)
    if faults := control_flow_faults(node):
        raise BuildError("; ".join(faults))
    return node
