"""What every version's requests and memory descriptors have in common."""

from typing import TYPE_CHECKING, Annotated, TypeVar

from pydantic import Discriminator, Tag

from nntypes.hal.base import LocationBase
from nntypes.hal.document import Document
from nntypes.hal.enums import ArgumentLifetime
from nntypes.hal.fields import Dimensions, Flag, UInt32
from nntypes.hal.memory import Memory
from nntypes.hal.struct import SharedBase, Struct


class MemoryToken(Struct, frozen=True):
    """A buffer that the driver allocated, in place of a pool."""

    token: UInt32


def _pool_kind(pool: object) -> str:
    is_token = "token" in pool if isinstance(pool, dict) else isinstance(pool, MemoryToken)
    return "<token>" if is_token else "<memory>"


_Memory = TypeVar("_Memory", bound=Memory)
_Token = TypeVar("_Token", bound=MemoryToken)
MemoryOrToken = Annotated[
    Annotated[_Memory, Tag("<memory>")] | Annotated[_Token, Tag("<token>")],
    Discriminator(_pool_kind),
]


class ArgumentBase(SharedBase, frozen=True):
    """Where one input or output of an execution lies, with the sizes of a dynamic shape."""

    location: LocationBase
    dimensions: Dimensions = ()

    if TYPE_CHECKING:

        @property
        def lifetime(self) -> int: ...


class FlaggedArgument(ArgumentBase, frozen=True):
    """An argument as drivers get it: in a pool, or flagged as omitted."""

    has_no_value: Flag = False

    @property
    def lifetime(self) -> ArgumentLifetime:
        """`has_no_value` in canonical's terms."""
        return ArgumentLifetime.NO_VALUE if self.has_no_value else ArgumentLifetime.POOL


class RequestBase(Document, frozen=True):
    """The inputs and outputs of one execution, in any version."""

    inputs: tuple[ArgumentBase, ...]
    outputs: tuple[ArgumentBase, ...]
    pools: tuple[Memory | MemoryToken, ...] = ()


class RoleBase(SharedBase, frozen=True):
    """One use of a driver's buffer: as which input or output of which model."""

    model_index: UInt32
    io_index: UInt32

    if TYPE_CHECKING:

        @property
        def probability(self) -> float: ...


class MemoryDescBase(Document, frozen=True):
    """A description of a buffer for a driver to allocate, in any version from 1.3 on."""

    dimensions: Dimensions = ()
    input_roles: tuple[RoleBase, ...] = ()
    output_roles: tuple[RoleBase, ...] = ()
