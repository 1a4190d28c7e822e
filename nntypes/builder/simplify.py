"""The clean-up that Android gives a finished model, which can lower the version that it needs."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from nntypes._plumbing.collector import collector_paused
from nntypes.errors import ConversionError
from nntypes.hal.base import ModelBase, OperandBase, OperationBase, SubgraphBase, count_consumers
from nntypes.hal.catalog import extension_prefix
from nntypes.hal.constants import Constants
from nntypes.hal.enums import Lifetime
from nntypes.hal.memory import Packer
from nntypes.hal.struct import Struct
from nntypes.hal.versions import HalVersion
from nntypes.validation.model import analyze
from nntypes.validation.scope import Scope
from nntypes.validation.shapes.call import call_of, restates_default, shortest_form

_Model = TypeVar("_Model", bound=ModelBase)
_Struct = TypeVar("_Struct", bound=Struct)


def simplify(model: _Model) -> _Model:
    """A model without default trailing arguments, and without whatever no operation then uses.

    That is dead operands, and the values, pools, subgraphs and extensions that only they named.
    The model keeps its version, inputs and outputs. Raises `ConversionError` if it is invalid.
    """
    findings, scopes = analyze(model, HalVersion.CANONICAL)
    if faults := findings.faults:
        raise ConversionError("can't simplify an invalid model", faults)
    return simplify_valid(model, scopes)


def simplify_valid(model: _Model, scopes: Sequence[Scope]) -> _Model:
    """`simplify`, for a model that has just passed validation with these scopes."""
    with collector_paused():
        constants = Constants(model)
        # By index in `referenced`, where the main graph is -1.
        pruned: dict[int, SubgraphBase] = {}
        pending = [-1]
        while pending:
            index = pending.pop()
            if index not in pruned:
                pruned[index] = graph = _prune(scopes[index + 1], constants)
                pending += [o.location.offset for o in _with(Lifetime.SUBGRAPH, [graph])]
        subgraph_at = {old: new for new, old in enumerate(sorted(pruned), -1)}
        pools = {o.location.pool_index for o in _with(Lifetime.CONSTANT_REFERENCE, pruned.values())}
        pool_at = {old: new for new, old in enumerate(sorted(pools))}
        values, offsets = Packer(), dict[tuple[int, int], int]()

        # Values that overlap would take more room apart, and then stay where they are.
        copied = _with(Lifetime.CONSTANT_COPY, pruned.values())
        spans = {(operand.location.offset, operand.location.length) for operand in copied}
        if sum(length for _, length in spans) > len(model.operand_values):
            values.add(model.operand_values)
            offsets = {span: span[0] for span in spans}

        def relocate(operand: OperandBase) -> OperandBase:
            place = operand.location
            if operand.lifetime == Lifetime.CONSTANT_COPY:
                span = place.offset, place.length
                if span not in offsets:
                    offsets[span] = values.add(constants.read(operand))
                place = _changed(place, offset=offsets[span])
            elif operand.lifetime == Lifetime.CONSTANT_REFERENCE:
                place = _changed(place, pool_index=pool_at[place.pool_index])
            elif operand.lifetime == Lifetime.SUBGRAPH:
                place = _changed(place, offset=subgraph_at[place.offset])
            return operand if place is operand.location else _changed(operand, location=place)

        main, *referenced = graphs = [
            pruned[old]._changed(operands=tuple(map(relocate, pruned[old].operands)))
            for old in subgraph_at
        ]
        codes = {
            item.type for g in graphs for items in (g.operands, g.operations) for item in items
        }
        prefixes = set(map(extension_prefix, codes))
        changes = {
            "main": main,
            "referenced": tuple(referenced),
            "operand_values": values.contents(),
            "pools": tuple(model.pools[old] for old in pool_at),
            "extension_name_to_prefix": tuple(
                entry for entry in model.extension_name_to_prefix if entry.prefix in prefixes
            ),
        }
        # Before 1.3, the main graph is the model.
        base = main if isinstance(main, type(model)) else model
        fields = type(model).model_fields
        return base._changed(**{name: changes[name] for name in changes if name in fields})


def _with(lifetime: Lifetime, graphs: Iterable[SubgraphBase]) -> list[OperandBase]:
    return [o for graph in graphs for o in graph.operands if o.lifetime == lifetime]


def _changed(struct: _Struct, **changes: object) -> _Struct:
    fields = struct.__dict__ | changes
    return struct if fields == struct.__dict__ else struct._changed(**changes)


def _prune(scope: Scope, constants: Constants) -> SubgraphBase:
    graph = scope.graph
    operations = [
        _without_defaults(scope, step, constants) for step in range(len(graph.operations))
    ]
    reads = count_consumers(operations, len(graph.operands))
    used = sorted({*graph.input_indexes, *(i for o in operations for i in o.inputs + o.outputs)})
    renumber = {old: new for new, old in enumerate(used)}.__getitem__
    operands = [graph.operands[index] for index in used]
    if "number_of_consumers" in graph.operands[0].__dict__:
        operands = [_changed(graph.operands[i], number_of_consumers=reads[i]) for i in used]
    return graph._changed(
        # An operation may have no operands, but a graph may not.
        operands=tuple(operands or graph.operands[:1]),
        operations=tuple(
            _changed(
                o,
                inputs=tuple(map(renumber, o.inputs)),
                outputs=tuple(map(renumber, o.outputs)),
            )
            for o in operations
        ),
        input_indexes=tuple(map(renumber, graph.input_indexes)),
        output_indexes=tuple(map(renumber, graph.output_indexes)),
    )


def _without_defaults(scope: Scope, step: int, constants: Constants) -> OperationBase:
    operation, fit = scope.graph.operations[step], scope.matches[step]
    if not (fit and fit.inputs and fit.inputs.shorter):
        return operation
    call = call_of(operation, scope.graph, constants)
    form = shortest_form(fit.inputs, lambda arg: restates_default(arg, call[arg.name]))
    return _changed(operation, inputs=operation.inputs[: len(form.args)])
