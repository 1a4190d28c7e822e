"""JSON Schema for each version's documents, from the Pydantic classes."""

from pydantic.json_schema import JsonSchemaValue

from nntypes._plumbing.wording import quote, series
from nntypes.errors import FormatError
from nntypes.hal import structs
from nntypes.hal.base import ModelBase
from nntypes.hal.document import Document, class_name, document_class
from nntypes.hal.request import MemoryDescBase, RequestBase
from nntypes.hal.versions import HalVersion

DIALECT = "https://json-schema.org/draft/2020-12/schema"
KINDS: dict[str, type[Document]] = {
    "model": ModelBase,
    "request": RequestBase,
    "memory-desc": MemoryDescBase,
}

# A field means the same in every struct and version that has it, so it is described once.
_DESCRIPTIONS = {
    "$schema": "Where an editor finds this schema. Loading ignores it.",
    "halVersion": "The version that the document claims.",
    "main": "The graph that runs.",
    "referenced": "The subgraphs that IF and WHILE run. A SUBGRAPH operand's offset indexes this.",
    "operands": "The graph's tensors and scalars. Operations name them by their index here.",
    "operations": "The graph's operations, in the order in which they run.",
    "inputIndexes": "The operands that are the graph's inputs, in order.",
    "outputIndexes": "The operands that are the graph's outputs, in order.",
    "operandValues": "The bytes of every CONSTANT_COPY operand, little-endian, in base64.",
    "pools": "The memory that locations point into.",
    "relaxComputationFloat32toFloat16": "Whether a driver may compute float32 as float16.",
    "extensionNameToPrefix": "Which extension each prefix in the type codes stands for.",
    "prefix": "The high 16 bits of the extension's type codes.",
    "ExtensionNameAndPrefix.name": 'The extension\'s name, such as "com.example.ops".',
    "type": "The type's name, or its code. An extension's type has only a code.",
    "dimensions": "The sizes. 0 is an unknown size, and [] a scalar or an unknown rank.",
    "numberOfConsumers": "How many times operations read the operand. Counted if left out.",
    "scale": "A quantized element q stands for (q - zeroPoint) * scale. 0 for other types.",
    "zeroPoint": "The quantized element that stands for 0.",
    "lifetime": "Where the value comes from, by name or code.",
    "location": "Where the value's bytes lie.",
    "value": (
        "A constant's elements as they are stored, in place of lifetime and location: one for a "
        'scalar, and a flat or nested list for a tensor. A float may be "NaN" or "Infinity".'
    ),
    "Operand.name": "What messages and listings call the operand.",
    "extraParams": "Per-channel scales, or an extension's data.",
    "channelQuant": "The scales of a TENSOR_QUANT8_SYMM_PER_CHANNEL operand.",
    "scales": "One scale for each index along channelDim.",
    "channelDim": "The dimension that the scales run along.",
    "extension": "Parameters that only the extension's driver understands, in base64.",
    "poolIndex": "An index into pools.",
    "offset": "The first byte; for a SUBGRAPH operand, an index into referenced.",
    "length": "The number of bytes.",
    "padding": "Spare bytes after the value, which only a request may have.",
    "pointer": "The bytes of a POINTER value, in base64.",
    "Operation.inputs": "The operands read, in the order that `nntypes explain OPERATION` shows.",
    "Operation.outputs": "The operands written.",
    "Memory.name": "The kind of memory.",
    "size": "The pool's size in bytes.",
    "data": "The pool's contents, in base64.",
    "path": "A file that holds the pool's contents, relative to the document.",
    "token": "A buffer that the driver allocated.",
    "inputs": "An argument for each of the model's inputs.",
    "outputs": "An argument for each of the model's outputs.",
    "hasNoValue": "Whether the argument is omitted.",
    "inputRoles": "The inputs of models that the buffer may serve as.",
    "outputRoles": "The outputs of models that the buffer may serve as.",
    "modelIndex": "Which of the models is meant.",
    "ioIndex": "Which of that model's inputs or outputs is meant.",
    "frequency": "How likely this use is: above 0, and at most 1.",
    "probability": "How likely this use is: above 0, and at most 1.",
}


def json_schema(
    version: HalVersion | str | int | None = None, kind: str = "model"
) -> dict[str, object]:
    """The JSON Schema of a version's "model", "request" or "memory-desc" documents.

    Without a version, it holds each document to the version that it claims.
    It checks form, as loading does, in the spellings that `dumps` writes. It can't check legality.
    """
    if kind not in list(KINDS):
        raise FormatError(f"unknown kind of document {quote(kind)}; expected {series(KINDS)}")
    if version is None:
        return {"$schema": DIALECT, **_of_any_version(kind), "title": f"NNAPI {kind}"}
    version = HalVersion(version)
    return {"$schema": DIALECT, **_of_version(kind, version), "title": f"NNAPI {version} {kind}"}


def _of_any_version(kind: str) -> JsonSchemaValue:
    """A choice by `halVersion`, so that an editor reports the faults for that version alone."""
    versions = [each for each in HalVersion if hasattr(structs(each), class_name(KINDS[kind]))]
    definitions: JsonSchemaValue = {}
    choices = []
    for version in versions:
        schema = _of_version(kind, version, f"{version}.")
        definitions |= {f"{version}.{name}": each for name, each in schema.pop("$defs", {}).items()}
        definitions[version.value] = schema
        claim = {"properties": {"halVersion": {"const": version.value}}, "required": ["halVersion"]}
        choices.append({"if": claim, "then": {"$ref": f"#/$defs/{version}"}})
    claims = {"enum": [each.value for each in versions], "description": _DESCRIPTIONS["halVersion"]}
    return {
        "type": "object",
        "properties": {"halVersion": claims},
        "required": ["halVersion"],
        "allOf": choices,
        "$defs": definitions,
    }


def _of_version(kind: str, version: HalVersion, prefix: str = "") -> JsonSchemaValue:
    """One version's schema, whose references put `prefix` before each definition's name."""
    document = document_class(KINDS[kind], version)
    schema = document.model_json_schema(ref_template=f"#/$defs/{prefix}{{model}}")
    schema["properties"]["halVersion"] = {"type": "string", "const": version.value}
    schema["properties"]["$schema"] = {"type": "string"}
    schema["required"] = ["halVersion", *schema.get("required", ())]
    for struct in (schema, *schema.get("$defs", {}).values()):
        for name, field in struct["properties"].items():
            field.pop("title", None)
            field["description"] = (
                _DESCRIPTIONS.get(f"{struct['title']}.{name}") or _DESCRIPTIONS[name]
            )
    return schema
