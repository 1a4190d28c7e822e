"""The tables of the functions that map each kind of operator."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from nntypes.formats.tflite.importer.mapping import Mapping
from nntypes.ir.core import Value
from nntypes.ir.patterns.merging import Shaped

Result = Value | Shaped
"""What holds an output. It is `Shaped` wherever the rank may be 0, or be above its value's.

A float32 value is accepted where the file declares an 8-bit output, and is then quantized.
"""
Results = Result | Sequence[Result | None]
"""What holds each output, or None where NNAPI doesn't give it."""

MapFunction = Callable[[Mapping], Results]


class Mapper(NamedTuple):
    """How one kind of operator is mapped. The function's docstring is its line in the docs."""

    function: MapFunction
    selects: bool
    """Its results hold only elements of its inputs, so that int64 ones fit where those do."""
    is_elementwise: bool
    """Its inputs broadcast to its one result, so their axes can be merged to lower their rank."""
    takes_plain_integers: bool
    """It is right for 8-bit tensors that have no scale, or refuses those that it is wrong for."""


MAPPERS: dict[str, Mapper] = {}
CUSTOM_MAPPERS: dict[str, Mapper] = {}


def maps(
    names: str,
    *,
    selects: bool = False,
    elementwise: bool = False,
    plain: bool = False,
    table: dict[str, Mapper] = MAPPERS,
) -> Callable[[MapFunction], MapFunction]:
    """Make a function the mapper of some operators. `{}` in its docstring is the operator."""

    def register(function: MapFunction) -> MapFunction:
        mapper = Mapper(function, selects, elementwise, plain or selects)
        table.update(dict.fromkeys(names.split(), mapper))
        return function

    return register
