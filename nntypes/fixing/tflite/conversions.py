"""Boundary conversions: those that patches leave at their edges, which often undo one another."""

from collections.abc import Callable, Container, Mapping, Sequence

from nntypes.fixing.tflite.patches import PatchedSubgraph, Placed, without_dead_code
from nntypes.formats.tflite.format.records import UNQUANTIZED, Operator, Subgraph, Tensor
from nntypes.formats.tflite.format.versions import least_version

_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
_ZEROS = {"uint8": 128, "int8": 0}


def is_conversion(operator: Operator) -> bool:
    """Whether an operator only changes how one tensor's numbers are stored."""
    return operator.name in _CONVERSIONS and len(operator.inputs) == len(operator.outputs) == 1


def changes_only_sign(operator: Operator, tensors: Sequence[Tensor]) -> bool:
    """Whether an operator is a QUANTIZE between 8-bit tensors that hold the same real numbers."""
    if not is_conversion(operator):
        return False
    source, result = tensors[operator.inputs[0]], tensors[operator.outputs[0]]
    return _steps(source) == _steps(result) is not None


def with_signs_merged(result: PatchedSubgraph, original: Subgraph) -> PatchedSubgraph:
    """A graph in which no conversion follows or feeds one that changes only the sign."""
    tensors, boundary = result.graph.tensors, {*original.inputs, *original.outputs}
    writers: dict[int, Operator] = {}
    placed = []
    for origin, operator in zip(result.origins, result.graph.operators, strict=True):
        if is_conversion(operator):
            earlier = writers.get(operator.inputs[0])
            if earlier and _can_merge(earlier, operator, tensors):
                operator = operator._replace(inputs=earlier.inputs)
                operator = operator._replace(version=least_version(operator, tensors))
            writers[operator.outputs[0]] = operator
        placed.append(Placed(origin, operator))

    # What is left of two opposite conversions is a copy, whose two tensors become one.
    renamed: dict[int, int] = {}
    joined = set[int]()
    kept = []
    for each in placed:
        if changes_only_sign(each.operator, tensors):
            source, result_index = each.operator.inputs[0], each.operator.outputs[0]
            is_copy = tensors[source].type == tensors[result_index].type
            gone, stays = (
                (source, result_index) if result_index in boundary else (result_index, source)
            )
            is_free = gone not in boundary and tensors[gone].data is None
            if is_copy and is_free and gone not in joined and stays not in renamed:
                renamed[gone] = stays
                joined.update((gone, stays))
                continue
        kept.append(each)
    return without_dead_code(original, [Placed(o, _renamed(op, renamed)) for o, op in kept])


def with_casts_merged(
    result: PatchedSubgraph, original: Subgraph, whole_floats: Container[int]
) -> PatchedSubgraph:
    """A graph in which floats that hold whole numbers are not cast to int32 and straight back."""
    floats: dict[int, int] = {}
    renamed: dict[int, int] = {}
    placed, boundary = [], set(original.outputs)
    for origin, operator in zip(result.origins, result.graph.operators, strict=True):
        operator = _renamed(operator, renamed)
        if operator.name == "CAST" and len(operator.inputs) == len(operator.outputs) == 1:
            (source,), (made,) = operator.inputs, operator.outputs
            type = original.tensors[made].type
            if source in whole_floats and type == "int32":
                floats[made] = source
            elif source in floats and type == "float32" and made not in boundary:
                renamed[made] = floats[source]
                continue
        placed.append(Placed(origin, operator))
    return without_dead_code(original, placed)


def with_conversions_legalized(
    result: PatchedSubgraph,
    original: Subgraph,
    legalize: Callable[[Operator, Operator | None], Sequence[Operator]],
) -> PatchedSubgraph:
    """A graph with what `legalize` gives for each conversion that the original lacks.

    It is also told the operator that writes the conversion's input.
    """
    writers = {index: op for op in result.graph.operators for index in op.outputs}
    untouched = set(map(id, original.operators))
    placed = [
        Placed(origin, each)
        for origin, op in zip(result.origins, result.graph.operators, strict=True)
        for each in (
            legalize(op, writers.get(op.inputs[0]))
            if is_conversion(op) and id(op) not in untouched
            else [op]
        )
    ]
    return PatchedSubgraph.of(result.graph, placed)


def through_floats(operator: Operator, tensors: list[Tensor]) -> list[Operator]:
    """A change of sign as a DEQUANTIZE and a QUANTIZE, which is exact.

    Android 10's delegate takes a QUANTIZE of int8 that has a zero point, and Android then rejects
    it. The DEQUANTIZE of such a tensor stays on the CPU there.
    """
    source = tensors[operator.inputs[0]]
    name, reals = f"{source.name}_float_{len(tensors)}", (len(tensors),)
    tensors.append(source._replace(name=name, type="float32", quantization=UNQUANTIZED))
    first = Operator("DEQUANTIZE", operator.inputs, reals)
    return [first._replace(version=least_version(first, tensors)), operator._replace(inputs=reals)]


def _steps(tensor: Tensor) -> tuple[float, int] | None:
    """An 8-bit tensor's scale, and its zero point as int8 would have it."""
    if tensor.type not in _ZEROS or not tensor.quantization.scale:
        return None
    return tensor.quantization.scale, tensor.quantization.zero_point - _ZEROS[tensor.type]


def _can_merge(first: Operator, second: Operator, tensors: Sequence[Tensor]) -> bool:
    boundary = tensors[first.inputs[0]], tensors[second.outputs[0]]
    # LiteRT has no conversion between uint8 and int16.
    if first.name != "QUANTIZE" or any(t.type not in ("float32", *_ZEROS) for t in boundary):
        return False
    return changes_only_sign(first, tensors) or changes_only_sign(second, tensors)


def _renamed(operator: Operator, names: Mapping[int, int]) -> Operator:
    if names.keys().isdisjoint(operator.inputs + operator.outputs):
        return operator
    inputs, outputs = (
        tuple([names.get(index, index) for index in side])
        for side in (operator.inputs, operator.outputs)
    )
    return operator._replace(inputs=inputs, outputs=outputs)
