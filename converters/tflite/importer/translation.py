"""Mapping one operator, and making its results the values of its output tensors."""

from collections.abc import Collection

from nntypes._plumbing.wording import sizes
from nntypes.converters.refusal import Refusal, empty, explain, no_type
from nntypes.converters.source import Note
from nntypes.converters.tflite.importer import operators  # noqa: F401 (they fill the tables)
from nntypes.converters.tflite.importer.file import OMITTED, TensorRecord
from nntypes.converters.tflite.importer.mapping import CUSTOM_MAPPERS, MAPPERS, Mapper, Mapping
from nntypes.converters.tflite.importer.state import Held, bound_of
from nntypes.converters.tflite.importer.unmapped import unmapped
from nntypes.errors import BuildError
from nntypes.hal.catalog import INT32_RANGE, code_name
from nntypes.ir.core import Value, is_8_bit
from nntypes.ir.idioms.failures import Rejected
from nntypes.ir.idioms.literals import twin
from nntypes.ir.idioms.moves import copy
from nntypes.ir.idioms.quantizing import alike
from nntypes.runtime.folding import fold
from nntypes.validation.operands import overflows
from nntypes.validation.shapes.call import Shape
from nntypes.validation.shapes.sizes import agree, merge
from nntypes.validation.signatures.shorthand import F32


def translate(op: Mapping, graph_outputs: Collection[int]) -> list[Held | Note]:
    """Put an operator's nodes on its tape, and give what holds each output. Raises `Refusal`."""
    mapper = (CUSTOM_MAPPERS if op.operator.is_custom else MAPPERS).get(op.name)
    if mapper is None:
        raise Refusal(*unmapped(op.name, op.operator.is_custom))
    try:
        results = _results(op, mapper)
        return _held(op, mapper, results, graph_outputs)
    except BuildError as error:
        tensors = op.scope.graph.tensors
        inputs, outputs = (
            [tensors[index].mention for index in side if index != OMITTED]
            for side in (op.operator.inputs, op.operator.outputs)
        )
        raise explain(error, op.name, inputs, outputs) from None


def _results(op: Mapping, mapper: Mapper) -> list[Value | None]:
    """The mapper's results, each in its output's type."""
    returned = mapper.function(op)
    results: list[Value | None] = [returned] if isinstance(returned, Value) else list(returned)
    if len(results) != len(op.operator.outputs):
        raise op.malformed(f"it has {len(op.operator.outputs)} outputs, not {len(results)}")
    for position, value in enumerate(results):
        if value is None or value.channel_quant is not None:
            continue
        tensor, wanted = op.output_tensor(position), op.result(position)
        if tensor.type == "int4":
            raise no_type(tensor.mention)
        if value.shape and 0 in value.shape:
            raise empty(tensor.mention)
        if overflows(value.operand()):
            raise op.malformed(f"{tensor.title} comes out as {sizes(value.shape or ())}")
        if value.type == F32 and is_8_bit(wanted):
            results[position] = op.emit("QUANTIZE", value, out=wanted)
        elif not alike(value, wanted):
            raise Rejected(
                f"{tensor.title} is {tensor.type}, with the scale {wanted.scale:g} and zero point "
                f"{wanted.zero_point}, but NNAPI gives {code_name(value.type)}, with "
                f"{value.scale:g} and {value.zero_point}",
                (value.type, wanted.type),
            )
    return results


def _held(
    op: Mapping, mapper: Mapper, results: list[Value | None], graph_outputs: Collection[int]
) -> list[Held | Note]:
    computed = [value for value in results if value is not None]
    constants = fold(op.tape.nodes, computed, op.tape.budget)
    if constants:
        op.tape.nodes.clear()
    folded = dict(zip(computed, constants or computed, strict=True))
    unclaimed = {value for node in op.tape.nodes for value in node.outputs}
    bound, has_fixed_inputs = _bound(op, mapper), _has_fixed_inputs(op)
    held: list[Held | Note] = []
    for position, result in enumerate(results):
        tensor = op.output_tensor(position)
        if result is None:
            cause = f"NNAPI does not give {op.name}'s scratch results"
            held.append(Note(cause, f"{tensor.title} is one", "Leave this tensor unused."))
            continue
        value = folded[result]
        limit = 0
        if tensor.type == "int64":
            if bound is None:
                raise no_type(tensor.mention)
            limit = bound_of(value) if value.is_constant else bound
        if value.is_constant and tensor.number not in graph_outputs:
            value = twin(value)
        elif value not in unclaimed:
            value = copy(op.tape, value)
        unclaimed.discard(value)
        value.name = tensor.name or None
        value.shape = _completed(value.shape, tensor, has_fixed_inputs)
        held.append(Held(value, not tensor.shape and value.shape == (1,), limit))
    return held


def _bound(op: Mapping, mapper: Mapper) -> int | None:
    """The bound of any int64 results, or None unless int32 is sure to hold them."""
    bound = op.bound
    if bound is None and mapper.selects:
        inputs = [i for i in range(len(op.operator.inputs)) if op.has(i)]
        wide = [op.bound_of(i) for i in inputs if op.tensor(i).type == "int64"]
        bound = max(wide, default=None)
    return bound if bound is not None and bound in INT32_RANGE else None


def _has_fixed_inputs(op: Mapping) -> bool:
    inputs = [op.scope.held.get(index) for index in op.operator.inputs]
    shapes = [held.value.shape for held in inputs if isinstance(held, Held)]
    return all(shape is not None and None not in shape for shape in shapes)


def _completed(inferred: Shape, tensor: TensorRecord, has_fixed_inputs: bool) -> Shape:
    """An inferred shape, with its gaps filled from the file's where that can be believed.

    TFLite infers shapes anew, so a file may hold stale ones, or ones for a single batch size.
    """
    stated = tensor.signature or (1,)
    is_current = tensor.has_rank and 0 not in stated and (has_fixed_inputs or None in stated)
    return merge(inferred, stated) if is_current and agree(inferred, stated) else inferred
