"""The structs and enums that several of the HIDL versions, 1.0 to 1.3, share unchanged."""

from operator import itemgetter
from typing import Annotated, ClassVar, Self

from pydantic import model_validator

from nntypes.hal.base import (
    LocationBase,
    ModelBase,
    OperandBase,
    SubgraphBase,
    count_consumers,
)
from nntypes.hal.enums import ErrorStatusBase, NamedCode
from nntypes.hal.fields import LifetimeForm, UInt32
from nntypes.hal.memory import Memory
from nntypes.hal.request import FlaggedArgument, RequestBase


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
                operand._assemble({**operand.__dict__, "number_of_consumers": counts[index]})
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
    """Where one input or output of an execution lies, and the sizes that its model left open."""

    location: DataLocation = DataLocation._defaults()


class PooledRequest(RequestBase, frozen=True):
    """A request before 1.3, whose pools are all shared memory."""

    inputs: tuple[RequestArgument, ...]
    outputs: tuple[RequestArgument, ...]
    pools: tuple[Memory, ...] = ()
