"""What every version's Capabilities have in common."""

from typing import TYPE_CHECKING, Unpack

from nntypes.hal.fields import Float32, OperandCode, to_float32
from nntypes.hal.struct import SharedBase, Struct

if TYPE_CHECKING:
    from nntypes.hal import keywords


class PerformanceInfo(Struct, frozen=True):
    """A driver's cost as a ratio to the CPU's. Lower is better."""

    exec_time: Float32
    power_usage: Float32


_FLOAT32_MAX = to_float32(3.4028235e38)

UNSUPPORTED = PerformanceInfo._assemble({"exec_time": _FLOAT32_MAX, "power_usage": _FLOAT32_MAX})
"""The cost that Android assumes for whatever a driver does not list."""


class OperandPerformance(Struct, frozen=True):
    """The cost of operations whose first input has one type."""

    type: OperandCode
    info: PerformanceInfo

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfOperandPerformance]) -> None: ...


class CapabilitiesBase(SharedBase, frozen=True):
    """A driver's performance, in any version."""


class CapabilitiesByType(CapabilitiesBase, frozen=True):
    """The fields of Capabilities from 1.2 on."""

    relaxed_float32_to_float16_performance_scalar: PerformanceInfo
    relaxed_float32_to_float16_performance_tensor: PerformanceInfo
    operand_performance: tuple[OperandPerformance, ...]

    def performance(self, operand_type: int) -> PerformanceInfo:
        """The cost listed for an operand type, or `UNSUPPORTED`."""
        listed = (entry.info for entry in self.operand_performance if entry.type == operand_type)
        return next(listed, UNSUPPORTED)


class CapabilitiesWithControlFlow(CapabilitiesByType, frozen=True):
    """The fields of Capabilities from 1.3 on."""

    if_performance: PerformanceInfo
    while_performance: PerformanceInfo
