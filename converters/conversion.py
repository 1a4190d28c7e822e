"""Moving models, and their parts, between versions. The graph never changes; `lower` does that."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Protocol, TypeVar, cast, overload

from pydantic import ValidationError

from nntypes._plumbing.collector import collector_paused
from nntypes.converters import relabeling
from nntypes.converters.blockers import Convertible, check_versions, parts_of
from nntypes.converters.pointers import flush_model, flush_request
from nntypes.converters.relabeling import driver_type_losses, relabel_driver_type
from nntypes.errors import ConversionError, Diagnostic
from nntypes.hal import structs
from nntypes.hal.base import ModelBase, OperandBase, OperationBase
from nntypes.hal.capabilities import CapabilitiesBase
from nntypes.hal.document import spot_at
from nntypes.hal.driver_types import (
    DeviceStatus,
    DeviceTypeBase,
    DriverType,
    Extension,
    OutputShape,
    TimingBase,
)
from nntypes.hal.enums import ErrorStatusBase
from nntypes.hal.json.form_errors import explain
from nntypes.hal.request import MemoryDescBase, RequestBase
from nntypes.hal.struct import Struct
from nntypes.hal.versions import HalVersion
from nntypes.rules import NO_FIELD

if TYPE_CHECKING:
    from nntypes.hal import v1_0, v1_1, v1_2, v1_3

# Constrained, so that a 1.3 model comes back typed as a model and not as a 1.3 model.
Kind = TypeVar(
    "Kind",
    ModelBase,
    OperandBase,
    OperationBase,
    Sequence[OperandBase],
    Sequence[OperationBase],
    RequestBase,
    MemoryDescBase,
    CapabilitiesBase,
    ErrorStatusBase,
    DeviceStatus,
    DeviceTypeBase,
    Extension,
    OutputShape,
    TimingBase,
)


def convert(value: Kind, /, version: HalVersion | str) -> Kind:
    """A model in another version's form. Raises `ConversionError`, listing all that blocks it.

    The contents are judged, not the claim, so a model that claims too old a version converts
    upward. This also takes a request, a memory descriptor, Capabilities, an ErrorStatus, a
    DeviceStatus, a DeviceType, an Extension, an OutputShape, a Timing, and an operand or an
    operation or a list of them, which are checked as far as they can be alone.
    """
    version = HalVersion(version)
    with collector_paused():
        check = check_versions(value, version)
        if blockers := check.blockers(version):
            why = ", as it is invalid" if check.findings.faults else ""
            raise ConversionError(f"can't convert this to {version.label}{why}", blockers)
        flushed: Convertible = value
        if getattr(value, "hal_version", None) is HalVersion.CANONICAL is not version:
            if isinstance(value, ModelBase):
                flushed = flush_model(value)
            elif isinstance(value, RequestBase):
                flushed = flush_request(value)
        return cast("Kind", _relabel(flushed, version))


def unchecked_convert(value: Kind, /, version: HalVersion | str) -> Kind:
    """As `convert`, with no validation. It fails only where the target has no field for a value."""
    version = HalVersion(version)
    with collector_paused():
        losses = list(_losses(value, version))
        if not losses:
            result = _relabel(value, version)
            losses = _out_of_range(value, result, version)
        if losses:
            raise ConversionError(f"{version.label} has no field for some values", losses)
        return cast("Kind", result)


def compliant_with(value: Convertible, /, version: HalVersion | str) -> bool:
    """Whether `convert` would succeed."""
    version = HalVersion(version)
    return not check_versions(value, version).blockers(version)


def required_version(value: Convertible, /) -> HalVersion:
    """The oldest version that `convert` can reach: `CANONICAL` for a runtime-only model.

    Raises `ConversionError` for a fault that holds in every version.
    """
    check = check_versions(value, HalVersion.CANONICAL)
    if faults := check.findings.faults:
        raise ConversionError("no version can hold this, as it is invalid", faults)
    return check.oldest()


def _relabel(value: Convertible, version: HalVersion) -> object:
    relabeler = relabeling.Relabeler(version)
    if getattr(value, "hal_version", None) is version:
        return value
    if isinstance(value, ModelBase):
        return relabeler.model(value)
    if isinstance(value, RequestBase):
        return relabeler.request(value)
    if isinstance(value, MemoryDescBase):
        return relabeler.memory_desc(value)
    if isinstance(value, CapabilitiesBase):
        from nntypes.converters.capabilities import relabel_capabilities

        return relabel_capabilities(value, version)
    if isinstance(value, DriverType):
        return relabel_driver_type(value, version)
    if isinstance(value, ErrorStatusBase):
        statuses = structs(version).ErrorStatus
        return statuses.__members__.get(value.name, statuses.GENERAL_FAILURE)
    if isinstance(value, OperandBase):
        return relabeler.operands([value])[0]
    if isinstance(value, OperationBase):
        return relabeler.operations([value])[0]
    return [_relabel(part, version) for part in value]


def _losses(value: Convertible, version: HalVersion) -> Iterable[Diagnostic]:
    if isinstance(value, ModelBase):
        return relabeling.model_losses(value, version)
    if isinstance(value, RequestBase):
        return relabeling.request_losses(value, version)
    if isinstance(value, DriverType):
        return driver_type_losses(value, version)
    if isinstance(value, MemoryDescBase) and version < HalVersion.V1_3:
        return [NO_FIELD.at((), f"{version} has no memory descriptors")]
    if isinstance(value, MemoryDescBase | CapabilitiesBase | ErrorStatusBase):
        return ()
    return [
        loss
        for at, part in parts_of(value).items()
        if isinstance(part, OperandBase)
        for loss in relabeling.operand_losses(part, version, at)
    ]


def _out_of_range(source: Convertible, result: object, version: HalVersion) -> list[Diagnostic]:
    """The integers that don't fit their new fields, which only a move to or from AIDL can cause."""
    claim = getattr(source, "hal_version", None)
    if claim is not None and claim.is_aidl == version.is_aidl:
        return []
    losses = []
    for index, struct in enumerate(result if isinstance(result, list) else [result]):
        if isinstance(struct, Struct):
            try:
                struct.model_validate(struct.model_dump())
            except ValidationError as error:
                at = (index,) if isinstance(result, list) else ()
                found = explain(error, type(struct).__name__, version).diagnostics
                losses += [NO_FIELD.at(spot_at(at + d.spot.field), d.message) for d in found]
    return losses


_Source_contra = TypeVar("_Source_contra", contravariant=True)
_Model_co = TypeVar("_Model_co", covariant=True)
_Operand = TypeVar("_Operand")
_Operation = TypeVar("_Operation")
_Request_co = TypeVar("_Request_co", covariant=True)
_Capabilities_co = TypeVar("_Capabilities_co", covariant=True)
_Status_co = TypeVar("_Status_co", covariant=True)
_Small = TypeVar("_Small", DeviceStatus, DeviceTypeBase, Extension, OutputShape, TimingBase)


class Converter(
    Protocol[
        _Source_contra, _Model_co, _Operand, _Operation, _Request_co, _Capabilities_co, _Status_co
    ]
):
    """`convert` for one version, typed with that version's classes."""

    @overload
    def __call__(self, value: _Source_contra, /) -> _Model_co: ...
    @overload
    def __call__(self, value: OperandBase, /) -> _Operand: ...
    @overload
    def __call__(self, value: OperationBase, /) -> _Operation: ...
    @overload
    def __call__(self, value: Sequence[OperandBase], /) -> list[_Operand]: ...
    @overload
    def __call__(self, value: Sequence[OperationBase], /) -> list[_Operation]: ...
    @overload
    def __call__(self, value: RequestBase, /) -> _Request_co: ...
    @overload
    def __call__(self, value: CapabilitiesBase, /) -> _Capabilities_co: ...
    @overload
    def __call__(self, value: ErrorStatusBase, /) -> _Status_co: ...
    @overload
    def __call__(self, value: _Small, /) -> _Small: ...


def for_version(converts: Callable[[Kind, HalVersion], Kind], version: HalVersion) -> object:
    """A form of `convert` with its version filled in, named after that version."""

    def convert_to(value: Kind, /) -> Kind:
        return converts(value, version)

    convert_to.__name__ = convert_to.__qualname__ = f"convert_to_{version.name.lower()}"
    convert_to.__module__ = converts.__module__  # Where pickle looks for it.
    convert_to.__doc__ = f"`convert` to {version.label}, typed with that version's classes."
    return convert_to


if TYPE_CHECKING:
    convert_to_v1_0: Converter[
        ModelBase,
        v1_0.Model,
        v1_0.Operand,
        v1_0.Operation,
        v1_0.Request,
        v1_0.Capabilities,
        v1_0.ErrorStatus,
    ]
    convert_to_v1_1: Converter[
        ModelBase,
        v1_1.Model,
        v1_1.Operand,
        v1_1.Operation,
        v1_1.Request,
        v1_1.Capabilities,
        v1_1.ErrorStatus,
    ]
    convert_to_v1_2: Converter[
        ModelBase,
        v1_2.Model,
        v1_2.Operand,
        v1_2.Operation,
        v1_2.Request,
        v1_2.Capabilities,
        v1_2.ErrorStatus,
    ]
    convert_to_v1_3: Converter[
        ModelBase,
        v1_3.Model,
        v1_3.Operand,
        v1_3.Operation,
        v1_3.Request,
        v1_3.Capabilities,
        v1_3.ErrorStatus,
    ]
else:
    convert_to_v1_0 = for_version(convert, HalVersion.V1_0)
    convert_to_v1_1 = for_version(convert, HalVersion.V1_1)
    convert_to_v1_2 = for_version(convert, HalVersion.V1_2)
    convert_to_v1_3 = for_version(convert, HalVersion.V1_3)
