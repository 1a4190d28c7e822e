"""The document that says which operations a driver takes."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from nntypes._plumbing.files import FilePath, read_file
from nntypes._plumbing.wording import near_miss, printable, quote, series
from nntypes.errors import FormatError
from nntypes.hal.catalog import Code, lookup, operation_types
from nntypes.hal.enums import OperandType, OperationType
from nntypes.hal.json import text as json_text
from nntypes.hal.json.form_errors import explain_fields
from nntypes.hal.struct import hal_name
from nntypes.hal.versions import HalVersion
from nntypes.validation.queries import signatures, supports


def _by_name(enum: type[Code]) -> tuple[BeforeValidator, PlainSerializer, WithJsonSchema]:
    """The annotations of an enum that a document spells by name only."""

    def read(given: object) -> Code:
        if not isinstance(given, str | enum):
            raise ValueError(f"expected the name of an {enum.__name__}, found {quote(given)}")
        return lookup(enum, given)

    return (
        BeforeValidator(read),
        PlainSerializer(lambda member: member.name, when_used="json"),
        WithJsonSchema({"type": "string", "enum": list(enum.__members__)}),
    )


_TypeName = Annotated[OperandType, *_by_name(OperandType)]
_OperationName = Annotated[OperationType, *_by_name(OperationType)]
_CONFIG = ConfigDict(
    extra="forbid",
    alias_generator=hal_name,
    validate_by_name=True,
    serialize_by_alias=True,
    use_attribute_docstrings=True,
    defer_build=True,
)


class OperationSupport(BaseModel, frozen=True):
    """The limits within which a driver takes one operation."""

    model_config = _CONFIG

    types: tuple[_TypeName, ...] | None = None
    """The types of the tensor that it computes on. Left out, all that its version allows."""
    constant: tuple[str, ...] = ()
    """The arguments that must be constants, by the names that `nntypes explain` shows."""


class DriverProfile(BaseModel, frozen=True):
    """What one driver takes. It can stand wherever a version is a target."""

    model_config = _CONFIG

    schema_url: str | None = Field(default=None, alias="$schema", exclude=True, repr=False)
    """Where an editor finds this schema. Loading ignores it."""
    name: str = "the driver"
    """What reports call it."""
    hal_version: Annotated[HalVersion, BeforeValidator(lambda given: HalVersion(str(given)))]
    """The version of the interface that it implements."""
    operations: Mapping[_OperationName, OperationSupport]
    """The operations that it takes. It refuses all others."""

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a profile from a JSON file. Raises `FormatError`, which lists every fault."""
        data = read_file(path)
        try:
            return cls.model_validate(json_text.parse(json_text.to_utf8(data)))
        except ValidationError as error:
            known = [hal_name(name) for name in (*cls.model_fields, *OperationSupport.model_fields)]
            found = explain_fields(error, known)
            raise FormatError(f"{printable(str(path))}: malformed driver profile", found) from None
        except FormatError as error:
            raise FormatError(f"{printable(str(path))}: {error}") from None

    @property
    def label(self) -> str:
        """The driver as a sentence names it."""
        return f"{printable(self.name)} on {self.hal_version.label}"

    @model_validator(mode="after")
    def _is_within_its_version(self) -> Self:
        if faults := list(self._faults()):
            raise ValueError("; ".join(faults))
        return self

    def _faults(self) -> Iterator[str]:
        version = self.hal_version
        for code, support in self.operations.items():
            if code not in operation_types(version):
                yield f"{version.label} has no {code}"
                continue
            allowed = [each for each in OperandType if supports(code, version, each)]
            for each in set(support.types or ()).difference(allowed):
                yield f"{code} can't compute on {each} in {version}; it takes {series(allowed)}"
            names = dict.fromkeys(arg.name for form in signatures(code) for arg in form.inputs)
            for name in support.constant:
                if name not in names:
                    hint = near_miss(name, names) or f"; it takes {series(names, 'and')}"
                    yield f"{code} has no argument {quote(name)}{hint}"
