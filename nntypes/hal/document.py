"""Documents: the structs that stand alone as JSON, and so claim a version.

There are three kinds: models, requests and memory descriptors. Each has a base class, such as
`ModelBase`, which stands for the kind, and a class in each version's module, such as `v1_2.Model`.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self, TypeVar, cast

from pydantic import BaseModel, GetCoreSchemaHandler, ValidationInfo
from pydantic_core import CoreSchema, core_schema

from nntypes._plumbing.wording import quote
from nntypes.errors import FormatError, Location, Spot, TensorLabel
from nntypes.hal import structs
from nntypes.hal.enums import NamedCode
from nntypes.hal.struct import SharedBase, Struct, dump_whole
from nntypes.hal.versions import HalVersion

NOUNS = {"Model": "model", "Request": "request", "MemoryDesc": "memory descriptor"}
"""What messages call each kind of document, by its `class_name`."""


class Document(SharedBase, frozen=True):
    """A struct that can stand alone as JSON, and so says which version it claims."""

    hal_version: HalVersion

    if not TYPE_CHECKING:

        def __new__(cls, /, **fields: object) -> "Document":
            # Calling a base, such as `RequestBase`, makes the class of the version that is claimed.
            if Document in cls.__bases__ and (
                claim := fields.get("hal_version") or fields.get("halVersion")
            ):
                cls = document_class(cls, HalVersion(claim))
            return super().__new__(cls)

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: type[BaseModel], handler: GetCoreSchemaHandler, /
    ) -> CoreSchema:
        if Document not in cls.__bases__:
            return super().__get_pydantic_core_schema__(source, handler)
        return _any_version_schema(cls, handler)

    @classmethod
    def _from_object(cls, fields: dict[str, object], context: object) -> Self:
        """Read a JSON object, which this may change. Raises Pydantic's `ValidationError`."""
        return cls.model_validate(fields, by_alias=True, by_name=False, context=context)


_Document = TypeVar("_Document", bound=Document)


def class_name(kind: type[Document]) -> str:
    """The name of a kind's class in each version's module: "Model" for `ModelBase`."""
    return kind.__name__.removesuffix("Base")


def noun(kind: type[Document]) -> str:
    """What messages call a kind of document."""
    return NOUNS[class_name(kind)]


def document_class(kind: type[_Document], version: HalVersion) -> type[_Document]:
    """A version's Model, Request or MemoryDesc class."""
    found = getattr(structs(version), class_name(kind), None)
    if found is None:
        raise FormatError(f"{noun(kind)}s came with {HalVersion.V1_3.label}; {version} has none")
    return cast("type[_Document]", found)._built()


def export_classes(namespace: dict[str, object]) -> None:
    """Set a version module's `__all__` to every struct and enum that it defines or imports.

    So that its bases stay out, the module names those through their modules.
    """
    classes = {name: value for name, value in namespace.items() if isinstance(value, type)}
    namespace["__all__"] = sorted(n for n in classes if issubclass(classes[n], Struct | NamedCode))


def read_claim(claim: object) -> HalVersion:
    """The version that the value of a document's `halVersion` names."""
    # JavaScript writes the number 1.0 as 1.
    if type(claim) is int and claim == 1:
        return HalVersion.V1_0
    try:
        return HalVersion(claim if isinstance(claim, str) else quote(claim))
    except FormatError:
        raise FormatError(
            f"expected one of {', '.join(HalVersion)}, found {quote(claim)}"
        ) from None


def spot_at(field: Location, tensor: TensorLabel | None = None) -> Spot:
    """The spot of a document's field, with the subgraph and the operation that it lies in."""
    match field:
        case ("operations", int(step), *_) | ("main", "operations", int(step), *_):
            return Spot(0, step, "", tensor, field)
        case ("referenced", int(index), "operations", int(step), *_):
            return Spot(index + 1, step, "", tensor, field)
        case ("referenced", int(index), *_):
            return Spot(index + 1, None, "", tensor, field)
    return Spot(0, None, "", tensor, field)


def _any_version_schema(kind: type[Document], handler: GetCoreSchemaHandler) -> CoreSchema:
    """The schema of a base such as `ModelBase`, which reads the class of the version claimed.

    Pydantic would dump a field of that type with only the base's fields, and so without its graph.
    """

    def read(value: object, info: ValidationInfo) -> Document:
        if isinstance(value, kind):
            return value
        if not isinstance(value, Mapping):
            raise ValueError(f"expected a {noun(kind)}, found {quote(value)}")
        fields = {key: item for key, item in value.items() if key != "$schema"}
        if "halVersion" not in fields:
            hint = ', though it has "hal_version"' * ("hal_version" in fields)
            raise ValueError(f'"halVersion" is missing{hint}, so the version is unknown')
        version = fields["halVersion"] = read_claim(fields["halVersion"])
        return document_class(kind, version)._from_object(fields, info.context)

    modules = dict.fromkeys(map(structs, HalVersion))
    classes = [getattr(module, class_name(kind), None) for module in modules]
    either = core_schema.union_schema([handler.generate_schema(cls) for cls in classes if cls])
    as_own_class = core_schema.plain_serializer_function_ser_schema(dump_whole, info_arg=True)
    return core_schema.with_info_before_validator_function(read, either, serialization=as_own_class)
