"""Documents as fields of other people's Pydantic models, whatever their version.

Pydantic would dump a field that is typed as `ModelBase` with only that base's fields, and so
without its graph.
"""

from collections.abc import Mapping
from typing import Annotated, TypeAlias

from pydantic import Field, GetCoreSchemaHandler, ValidationInfo
from pydantic_core import CoreSchema, core_schema

from nntypes._plumbing.wording import quote
from nntypes.hal import structs
from nntypes.hal.base import Document, ModelBase
from nntypes.hal.json.form_errors import NOUNS
from nntypes.hal.json.reading import CLASS_NAMES, document_class, read_claim
from nntypes.hal.struct import dump_whole
from nntypes.hal.versions import HalVersion

AnyModel: TypeAlias = Annotated[
    ModelBase, Field(description="An NNAPI model of any version, told apart by halVersion.")
]
"""The type for a Pydantic field that holds any version's Model, and gives the same one back."""


def document_schema(kind: type[Document], handler: GetCoreSchemaHandler) -> CoreSchema:
    """The schema of a base such as `ModelBase`: the class of the version that a value claims."""

    def read(value: object, info: ValidationInfo) -> Document:
        if isinstance(value, kind):
            return value
        if not isinstance(value, Mapping):
            raise ValueError(f"expected a {NOUNS[CLASS_NAMES[kind]]}, found {quote(value)}")
        fields = {key: item for key, item in value.items() if key != "$schema"}
        claim = "hal_version" if "hal_version" in fields else "halVersion"
        if claim not in fields:
            raise ValueError('"halVersion" is missing, so the version is unknown')
        version = fields[claim] = read_claim(fields[claim])
        return document_class(kind, version).model_validate(fields, context=info.context)

    modules = dict.fromkeys(map(structs, HalVersion))
    classes = [getattr(module, CLASS_NAMES[kind], None) for module in modules]
    either = core_schema.union_schema([handler.generate_schema(cls) for cls in classes if cls])
    as_own_class = core_schema.plain_serializer_function_ser_schema(dump_whole, info_arg=True)
    return core_schema.with_info_before_validator_function(read, either, serialization=as_own_class)
