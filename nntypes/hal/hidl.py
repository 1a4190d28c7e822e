"""The structs and enums that several of the HIDL versions, 1.0 to 1.3, share unchanged."""

from operator import itemgetter
from typing import TYPE_CHECKING, Annotated, ClassVar, Self, Unpack

from pydantic import model_validator

from nntypes.hal import driver_types
from nntypes.hal.base import LocationBase, ModelBase, OperandBase, SubgraphBase, count_consumers
from nntypes.hal.enums import ErrorStatusBase, NamedCode
from nntypes.hal.fields import LifetimeForm, UInt32, UInt64
from nntypes.hal.memory import Memory
from nntypes.hal.request import FlaggedArgument, RequestBase

if TYPE_CHECKING:
    from nntypes.hal import keywords

_NOT_MEASURED = 2**64 - 1


class OperandLifeTime(NamedCode):
    """Where an operand's value comes from, in 1.0 to 1.2."""

    TEMPORARY_VARIABLE = 0
    MODEL_INPUT = 1
    MODEL_OUTPUT = 2
    CONSTANT_COPY = 3
    CONSTANT_REFERENCE = 4
    NO_VALUE = 5


class ErrorStatus(ErrorStatusBase):
    """A driver call's result, in 1.0 to 1.2."""

    NONE = 0
    DEVICE_UNAVAILABLE = 1
    GENERAL_FAILURE = 2
    OUTPUT_INSUFFICIENT_SIZE = 3
    INVALID_ARGUMENT = 4


class DataLocation(LocationBase, frozen=True):
    """Where a value's bytes lie: in a pool, or in the model's `operandValues`."""

    padding: ClassVar[int] = 0
    pointer: ClassVar[None] = None


class CountedOperand(OperandBase, frozen=True):
    """An operand that says how often it is read. A graph fills in a count that is left out."""

    lifetime: Annotated[OperandLifeTime | int, LifetimeForm(OperandLifeTime)]
    location: DataLocation = DataLocation._defaults()
    number_of_consumers: UInt32 | None = None


class CountedSubgraph(SubgraphBase, frozen=True):
    """A graph of `CountedOperand`s."""

    @model_validator(mode="after")
    def _count_consumers(self) -> Self:
        if None in map(itemgetter("number_of_consumers"), map(vars, self.operands)):
            counts = count_consumers(self.operations, len(self.operands))
            self.__dict__["operands"] = tuple(
                operand._completed(number_of_consumers=counts[index])
                if operand.number_of_consumers is None
                else operand
                for index, operand in enumerate(self.operands)
            )
        return self


class FlatModel(ModelBase, CountedSubgraph, frozen=True):
    """A model before 1.3, whose one graph stands at its top."""

    referenced: ClassVar[tuple[()]] = ()

    @property
    def main(self) -> Self:
        """The model itself, as its only graph."""
        return self


class RequestArgument(FlaggedArgument, frozen=True):
    """Where one input or output of an execution lies, with the sizes of a dynamic shape."""

    location: DataLocation = DataLocation._defaults()

    if TYPE_CHECKING:

        def __init__(self, **fields: Unpack[keywords.OfFlaggedArgument[DataLocation]]) -> None: ...


class PooledRequest(RequestBase, frozen=True):
    """A request before 1.3, whose pools are all shared memory."""

    inputs: tuple[RequestArgument, ...]
    outputs: tuple[RequestArgument, ...]
    pools: tuple[Memory, ...] = ()


class Timing(driver_types.TimingBase, frozen=True):
    """How long an execution took, in microseconds. A time that was not measured is 2**64 - 1."""

    time_on_device: UInt64 = _NOT_MEASURED
    time_in_driver: UInt64 = _NOT_MEASURED

    @property
    def nanoseconds(self) -> tuple[int | None, int | None]:
        """The times on the device and in the driver, with None for one that was not measured."""
        on_device, in_driver = (None if time == _NOT_MEASURED else time * 1000 for _, time in self)
        return on_device, in_driver

    @classmethod
    def from_nanoseconds(cls, on_device: int | None, in_driver: int | None) -> Self:
        """The inverse of `nanoseconds`, which rounds up as Android does."""
        on_device, in_driver = (
            _NOT_MEASURED if time is None else -(-time // 1000) for time in (on_device, in_driver)
        )
        return cls(time_on_device=on_device, time_in_driver=in_driver)
