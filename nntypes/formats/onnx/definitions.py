"""What ONNX's own definitions say of an operator: its attributes, its body, its results' types."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

from onnx import (
    AttributeProto,
    FunctionProto,
    NodeProto,
    TypeProto,
    checker,
    defs,
    helper,
    numpy_helper,
    shape_inference,
)

from nntypes._plumbing.wording import count, quote
from nntypes.formats.onnx.file import Declared, OnnxOperator, declared, schema_of, text
from nntypes.formats.onnx.open_sizes import Extent, Open
from nntypes.formats.onnx.step import MAPPERS, NEWEST_OPSET, Malformed
from nntypes.formats.onnx.stored import Store
from nntypes.formats.onnx.tensors import Absent, Held, Known, declared_of
from nntypes.formats.refusal import Refusal
from nntypes.rules import IMPORT_LIMIT

OLDEST_OPSET = 7
"""Before it, operators broadcast by attributes of their own."""
_LARGEST_SHAPE_DATA = 256
_INFERENCE_ERRORS = (
    shape_inference.InferenceError,
    checker.ValidationError,
    LookupError,
    RuntimeError,
    ValueError,
)


def bound_attributes(
    node: NodeProto, callers: Mapping[str, AttributeProto]
) -> dict[str, AttributeProto]:
    """A node's attributes by name, with its function's caller's in the place of references."""
    found = {
        text(each.name): callers.get(text(each.ref_attr_name)) if each.ref_attr_name else each
        for each in node.attribute
    }
    return {name: attribute for name, attribute in found.items() if attribute is not None}


def attribute_values(attributes: Mapping[str, AttributeProto], store: Store) -> dict[str, object]:
    """Attributes as Python's values, and tensors as arrays."""

    def value(attribute: AttributeProto) -> object:
        match attribute.type:
            case AttributeProto.TENSOR:
                return store.array(attribute.t)
            case AttributeProto.SPARSE_TENSOR:
                return store.dense(attribute.sparse_tensor)
            case AttributeProto.STRING:
                return text(attribute.s)
            case AttributeProto.STRINGS:
                return list(map(text, attribute.strings))
        return helper.get_attribute_value(attribute)

    return {name: value(attribute) for name, attribute in attributes.items()}


def checked_schema(
    operator: OnnxOperator, opset: int, attributes: Mapping[str, AttributeProto]
) -> defs.OpSchema | None:
    """An operator's definition, which it must fit, so that no mapper overlooks an attribute."""
    schema = schema_of(operator.name, opset)
    if schema is None and operator.name in MAPPERS:
        # ONNX Runtime had some, such as LayerNormalization, before the opset that took them in.
        schema = schema_of(operator.name, defs.onnx_opset_version())
    if schema is None:
        return None
    oldest = schema_of(operator.name, OLDEST_OPSET)
    is_old = oldest is not None and schema.since_version < oldest.since_version
    if is_old or (schema.since_version > NEWEST_OPSET and operator.name in MAPPERS):
        raise Refusal(
            f"nntypes follows ONNX's definitions from opset {OLDEST_OPSET} to {NEWEST_OPSET}",
            f"this {operator.name} is that of opset {schema.since_version}",
            "Export for another opset, or convert the file with onnx.version_converter.",
            IMPORT_LIMIT,
        )
    allowed = schema.attributes if attributes else {}
    for name, attribute in attributes.items():
        if name not in allowed or attribute.type != allowed[name].type.value:  # type: ignore[attr-defined]
            raise Malformed(f"opset {opset} gives it no such attribute as its {quote(name)}")
    inputs, outputs = len(operator.inputs), len(operator.outputs)
    if not schema.min_input <= inputs <= schema.max_input or outputs > schema.max_output:
        raise Malformed(f"it has {count(inputs, 'input')} and {count(outputs, 'output')}")
    return schema


def function_opsets(schema: defs.OpSchema) -> tuple[list[int], list[int]]:
    """The opsets in which a schema has a body: one for all its uses, or one made for each use."""
    return schema.function_opset_versions, schema.context_dependent_function_opset_versions  # type: ignore[attr-defined]


def standard_body(
    schema: defs.OpSchema,
    operator: OnnxOperator,
    opset: int,
    attributes: Mapping[str, AttributeProto],
    held: Sequence[Held | None],
) -> FunctionProto | None:
    """The function of other operators by which ONNX defines an operator, if it has one."""
    plain, special = function_opsets(schema)
    versions = sorted([*plain, *special])
    if not versions:
        return None
    for tensor in held:
        if isinstance(tensor, Absent):
            raise Refusal.of(tensor.note)
    version = max((each for each in versions if each <= opset), default=versions[0])
    if version in plain:
        return _function(schema.get_function_with_opset_version(version))  # type: ignore[attr-defined]
    node = NodeProto(op_type=operator.name, input=operator.inputs, output=operator.outputs)
    for name, attribute in attributes.items():
        node.attribute.append(attribute)
        node.attribute[-1].name = name
    types = [_type_proto(declared_of(each), {}) if each else TypeProto() for each in held]
    try:
        body = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
            version, node.SerializeToString(), [each.SerializeToString() for each in types]
        )
    except _INFERENCE_ERRORS:
        body = b""
    if not body:
        raise Malformed("ONNX does not define it for these inputs and attributes")
    return _function(body)


@lru_cache(maxsize=256)
def _function(serialized: bytes) -> FunctionProto:
    function = FunctionProto()
    function.ParseFromString(serialized)
    return function


def inferred_types(
    operator: OnnxOperator,
    function: FunctionProto | None,
    opsets: Mapping[str, int],
    tensors: Mapping[str, Held],
) -> dict[str, Declared]:
    """The types that ONNX works out for the outputs of an operator or a call, as far as it can."""
    schema = schema_of(operator.name, opsets.get("", 0))
    given = {name: declared_of(tensors[name]) for name in operator.reads}
    if any(each.dtype is None for each in given.values()):
        return {}
    names: dict[Open, str] = {}
    found: dict[str, TypeProto] = {}
    with suppress(*_INFERENCE_ERRORS):
        types = {name: _type_proto(each, names) for name, each in given.items()}
        node = operator.proto
        if function is not None:
            inputs = [types.get(name, TypeProto()) for name in operator.inputs]
            outputs = shape_inference.infer_function_output_types(function, inputs, node.attribute)
            found = dict(zip(operator.outputs, outputs, strict=False))
        elif schema is not None:
            data = {
                name: numpy_helper.from_array(tensor.array)
                for name in operator.reads
                if isinstance(tensor := tensors[name], Known)
                and tensor.array.size <= _LARGEST_SHAPE_DATA
                and tensor.array.dtype.kind in "biuf"
            }
            imports = [helper.make_opsetid("", opsets[""])]
            found = shape_inference.infer_node_outputs(schema, node, types, data, None, imports)
    sizes: dict[Extent, Extent] = {Open((name,)): size for size, name in names.items()}
    results = {name: declared(proto) for name, proto in found.items()}
    return {
        name: each._replace(
            shape=each.shape
            and tuple(n if isinstance(n, int) else sizes.get(n) or Open.new() for n in each.shape)
        )
        for name, each in results.items()
    }


def _type_proto(tensor: Declared, names: dict[Open, str]) -> TypeProto:
    """A tensor's type, in which each open size gets a name that is added to `names`."""
    if tensor.dtype is None:
        return TypeProto()
    shape = [
        size if isinstance(size, int) else names.setdefault(size, f"size{len(names)}")
        for size in tensor.shape or ()
    ]
    code = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return helper.make_tensor_type_proto(code, None if tensor.shape is None else shape)
