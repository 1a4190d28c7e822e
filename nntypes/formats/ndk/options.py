"""The options of `to_c`, apart from it so that a command can take them without numpy."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from nntypes._plumbing.files import FilePath

if TYPE_CHECKING:
    from nntypes.ir.arrays import Array

DEFAULT_NAME = "model"


class COptions(NamedTuple):
    """The arguments of `to_c`, which describes them."""

    weights_file: FilePath | None = None
    main: bool = False
    inputs: "Sequence[Array | None] | None" = None
    outputs: "Sequence[Array | None] | None" = None
    name: str = DEFAULT_NAME
