"""Importing one operator: by its mapper, or as the function or the branch that it runs."""

from collections import ChainMap
from collections.abc import Collection, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto

from nntypes._plumbing.wording import quote
from nntypes.errors import BuildError, Diagnostic, Error
from nntypes.formats.onnx import operators  # noqa: F401 (they fill the tables)
from nntypes.formats.onnx.definitions import (
    attribute_values,
    bound_attributes,
    checked_schema,
    standard_body,
)
from nntypes.formats.onnx.file import (
    Declared,
    OnnxOperator,
    functions_of,
    needed_names,
    operators_of,
    opsets_of,
    text,
)
from nntypes.formats.onnx.operators.arithmetic import scalar_of
from nntypes.formats.onnx.operators.taps import BYTES_FOR_A_NODE
from nntypes.formats.onnx.provider import provider_notes
from nntypes.formats.onnx.step import MAPPERS, NEWEST_OPSET, Malformed, Step
from nntypes.formats.onnx.stored import Store, damaged
from nntypes.formats.onnx.tensors import (
    Absent,
    Held,
    Known,
    Operand,
    View,
    declared_of,
    is_too_large,
    mention,
    too_large,
)
from nntypes.formats.onnx.unmapped import UNMAPPED, unmapped
from nntypes.formats.onnx.workshop import Workshop
from nntypes.formats.refusal import Refusal, explain, malformed

_DEEPEST_NESTING = 50


@dataclass
class Namespace:
    """The tensors that the operators of a graph or of a function's body can read."""

    tensors: MutableMapping[str, Held]
    opsets: Mapping[str, int]
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)
    """In a function's body, those of its caller."""
    depth: int = 0
    is_in_file: bool = True
    """False in the body by which ONNX defines one of its own operators."""


def stored_tensors(graph: GraphProto, store: Store) -> dict[str, Held]:
    """A graph's initializers."""
    arrays = {text(tensor.name): store.array(tensor) for tensor in graph.initializer}
    arrays |= {text(each.values.name): store.dense(each) for each in graph.sparse_initializer}
    return {name: Known(array, array.dtype) for name, array in arrays.items()}


class Translator:
    """Adds the nodes of operators to a workshop, and gathers their `warnings`."""

    def __init__(self, model: ModelProto, shop: Workshop) -> None:
        self.shop = shop
        self.warnings: list[Diagnostic] = []
        self._functions = functions_of(model)

    def translate(self, operator: OnnxOperator, space: Namespace, needed: Collection[str]) -> None:
        """Put what holds each of an operator's outputs into its namespace. Raises `Refusal`."""
        try:
            results = self._results(operator, space, [name in needed for name in operator.outputs])
        except BuildError as error:
            inputs = [mention(name, declared_of(space.tensors[name])) for name in operator.reads]
            outputs = [mention(name, Declared()) for name in operator.outputs]
            raise explain(error, operator.title, inputs, outputs) from None
        except (ValueError, IndexError, ArithmeticError) as error:
            if isinstance(error, Error):
                raise
            # This is how numpy and unpacking say that the operands' ranks or sizes don't fit.
            detail = "the number, ranks or sizes of its operands do not fit"
            raise malformed(operator.title, detail) from None
        for position, name in enumerate(operator.outputs):
            result = results[position] if position < len(results) else None
            if result is not None and name:
                space.tensors[name] = result
            elif name and name in needed:
                cause = f"NNAPI does not give this result of {operator.title}"
                raise Refusal(cause, f"it is {quote(name)}", "Leave that output unused.")

    def _results(
        self, operator: OnnxOperator, space: Namespace, wanted: Sequence[bool]
    ) -> Sequence[Held | None]:
        node, opset = operator.proto, space.opsets.get(operator.domain)
        if opset is None:
            raise Malformed(f"the file names no opset for its domain, {quote(operator.domain)}")
        attributes = bound_attributes(node, space.attributes)
        held = [space.tensors[name] if name else None for name in operator.inputs]
        function = self._functions.get(operator.callee)
        if function is not None and operator.name not in MAPPERS:
            return self._call(function, held, attributes, wanted, space)
        values = attribute_values(attributes, self.shop.store)
        if space.is_in_file and not (operator.name == "If" and _is_known(held)):
            self.warnings += provider_notes(operator, held, values)
        schema = None if operator.domain else checked_schema(operator, opset, attributes)
        if operator.name == "If" and _is_known(held):
            return self._branch(held, values, space)
        if operator.name in MAPPERS:
            version = NEWEST_OPSET if operator.domain else opset
            return self._map(Step(self.shop, operator.name, [], values, wanted, version), held)
        body = None
        if schema is not None and operator.name not in UNMAPPED:
            body = standard_body(schema, operator, opset, attributes, held)
        if schema is None or body is None:
            raise Refusal.of(unmapped(operator.name, is_defined=schema is not None))
        defaults = {name: each.default_value for name, each in schema.attributes.items()}
        given = {name: each for name, each in defaults.items() if each.type} | attributes
        return self._call(body, held, given, wanted, replace(space, is_in_file=False))

    def _map(self, op: Step, held: Sequence[Held | None]) -> Sequence[Operand | None]:
        inputs: list[Operand | None] = []
        for tensor in held:
            if isinstance(tensor, Absent):
                raise Refusal.of(tensor.note)
            inputs.append(self.shop.computable(tensor) if isinstance(tensor, View) else tensor)
        op.inputs, op.warnings = inputs, self.warnings
        first = len(op.tape.nodes)
        results = op.results()
        for node in op.tape.nodes[first:]:
            if any(map(is_too_large, (*node.inputs, *node.outputs))):
                raise too_large("one that it works on")
        return results

    def _call(
        self,
        function: FunctionProto,
        held: Sequence[Held | None],
        attributes: Mapping[str, AttributeProto],
        wanted: Sequence[bool],
        caller: Namespace,
    ) -> list[Held | None]:
        formal, results = list(map(text, function.input)), list(map(text, function.output))
        given = {name: tensor for name, tensor in zip(formal, held, strict=False) if tensor}
        space = Namespace(
            given,
            {**caller.opsets, **opsets_of(function)},
            {text(each.name): each for each in function.attribute_proto} | dict(attributes),
            caller.depth + 1,
            caller.is_in_file,
        )
        omitted = set(formal).difference(given)
        body = [each.without(omitted) for each in operators_of(function.node, set(formal))]
        self._run(body, space, [name for name, w in zip(results, wanted, strict=False) if w])
        return [space.tensors.get(name) for name in results]

    def _branch(
        self, held: Sequence[Held | None], values: Mapping[str, object], outer: Namespace
    ) -> list[Held | None]:
        (condition,) = held
        flag = scalar_of(condition) if isinstance(condition, Known) else None
        graph = values.get("then_branch" if flag else "else_branch")
        if flag is None or not isinstance(graph, GraphProto) or graph.input:
            raise Malformed("it needs one condition and two branches")
        tensors = ChainMap(stored_tensors(graph, self.shop.store), outer.tensors)
        results = [text(output.name) for output in graph.output]
        space = replace(outer, tensors=tensors, depth=outer.depth + 1)
        self._run(operators_of(graph.node, tensors), space, results)
        return [tensors.get(name) for name in results]

    def _run(self, body: Sequence[OnnxOperator], space: Namespace, results: Sequence[str]) -> None:
        if space.depth > _DEEPEST_NESTING:
            raise damaged(f"its functions call one another over {_DEEPEST_NESTING} levels deep")
        self.shop.tape.budget.spend(BYTES_FOR_A_NODE * (len(body) + 1))
        needed = needed_names(body, results)
        for operator in body:
            if not needed.isdisjoint(operator.outputs):
                try:
                    self.translate(operator, space, needed)
                except Refusal as refusal:
                    note = refusal.note
                    if space.depth == 1:
                        place = f"at the {operator.title} inside it"
                        detail = f"{place}, {note.detail}" if note.detail else place
                        note = replace(note, detail=detail)
                    raise Refusal.of(note) from None


def _is_known(held: Sequence[Held | None]) -> bool:
    return all(isinstance(tensor, Known) for tensor in held)
