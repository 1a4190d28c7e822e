"""What the structs' constructors take, for type checkers. Nothing imports this when it runs.

A checker would give each keyword its field's type, but a constructor converts: it takes a name for
an enum and a list for a tuple. A test holds these keywords to the fields.
"""

from collections.abc import Iterable
from typing import Generic, NotRequired, SupportsFloat, SupportsIndex, TypedDict, TypeVar

from nntypes.hal import hidl, v1_0, v1_1, v1_2
from nntypes.hal.base import ExtensionNameAndPrefix, ExtraParams
from nntypes.hal.capabilities import OperandPerformance, PerformanceInfo
from nntypes.hal.memory import Memory

_Code = SupportsIndex | str
_Integers = Iterable[SupportsIndex]
_Bytes = bytes | bytearray | memoryview | str

_Operand = TypeVar("_Operand")
_Operation = TypeVar("_Operation")
_Location = TypeVar("_Location")
_Item = TypeVar("_Item")
_Pool = TypeVar("_Pool")


class OfScales(TypedDict):
    scales: Iterable[SupportsFloat]
    channel_dim: SupportsIndex


class OfMemory(TypedDict):
    name: str
    size: SupportsIndex
    data: NotRequired[_Bytes | None]
    path: NotRequired[str | None]


class _OfAnyOperand(TypedDict, Generic[_Location]):
    type: _Code
    dimensions: NotRequired[_Integers]
    scale: NotRequired[SupportsFloat]
    zero_point: NotRequired[SupportsIndex]
    lifetime: _Code
    location: NotRequired[_Location]


class OfOperand(_OfAnyOperand[_Location], Generic[_Location, _Item], total=False):
    extra_params: _Item | None


class OfFirstOperand(_OfAnyOperand[hidl.DataLocation], total=False):
    number_of_consumers: SupportsIndex | None


class OfCountedOperand(OfOperand[hidl.DataLocation, ExtraParams], total=False):
    number_of_consumers: SupportsIndex | None


class OfOperation(TypedDict):
    type: _Code
    inputs: _Integers
    outputs: _Integers


class OfSubgraph(TypedDict, Generic[_Operand, _Operation]):
    operands: Iterable[_Operand]
    operations: Iterable[_Operation]
    input_indexes: _Integers
    output_indexes: _Integers


class _OfDocument(TypedDict, total=False):
    hal_version: str


class _OfAnyModel(_OfDocument, Generic[_Pool], total=False):
    operand_values: _Bytes
    pools: Iterable[_Pool]


class _OfRelaxable(_OfAnyModel[_Pool], total=False):
    relax_computation_float32_to_float16: bool


class _OfExtensible(_OfRelaxable[_Pool], total=False):
    extension_name_to_prefix: Iterable[ExtensionNameAndPrefix]


class OfV1_0Model(OfSubgraph[v1_0.Operand, v1_0.Operation], _OfAnyModel[Memory]): ...


class OfV1_1Model(OfSubgraph[v1_1.Operand, v1_1.Operation], _OfRelaxable[Memory]): ...


class OfV1_2Model(OfSubgraph[v1_2.Operand, v1_2.Operation], _OfExtensible[Memory]): ...


class OfModel(_OfExtensible[_Pool], Generic[_Item, _Pool]):
    main: _Item
    referenced: NotRequired[Iterable[_Item]]


class _OfAnyArgument(TypedDict, Generic[_Location], total=False):
    location: _Location
    dimensions: _Integers


class OfFlaggedArgument(_OfAnyArgument[_Location], total=False):
    has_no_value: bool


class OfArgument(_OfAnyArgument[_Location], total=False):
    lifetime: _Code


class OfRequest(_OfDocument, Generic[_Item, _Pool]):
    inputs: Iterable[_Item]
    outputs: Iterable[_Item]
    pools: NotRequired[Iterable[_Pool]]


OfPooledRequest = OfRequest[hidl.RequestArgument, Memory]


class OfMemoryDesc(_OfDocument, Generic[_Item], total=False):
    dimensions: _Integers
    input_roles: Iterable[_Item]
    output_roles: Iterable[_Item]


class OfOperandPerformance(TypedDict):
    type: _Code
    info: PerformanceInfo


class OfCapabilitiesByType(TypedDict):
    relaxed_float32_to_float16_performance_scalar: PerformanceInfo
    relaxed_float32_to_float16_performance_tensor: PerformanceInfo
    operand_performance: Iterable[OperandPerformance]


class OfCapabilities(OfCapabilitiesByType):
    if_performance: PerformanceInfo
    while_performance: PerformanceInfo


class OfOutputShape(TypedDict):
    dimensions: _Integers
    is_sufficient: bool


class OfExtension(TypedDict, Generic[_Item]):
    name: str
    operand_types: NotRequired[Iterable[_Item]]
