"""A size limit on the constants that an import or a rewrite makes, so small models stay small."""

from typing import Self

from nntypes.errors import BuildError

_MIB = 2**20
_SMALL_CONSTANT = 4 * _MIB
_GROWTH_FACTOR = 16
_TOTAL_GROWTH = 256 * _MIB
_FREE_GROWTH = 4

OUR_OWN = "a limit of nntypes and not of NNAPI"
SIZE_CAP = (
    f"new constants of at most {_SMALL_CONSTANT // _MIB} MiB each, or {_GROWTH_FACTOR} times what "
    f"they replace, and {_TOTAL_GROWTH // _MIB} MiB of growth in all"
)
"""What `Budget.for_rewrites` allows, in words."""


class OverBudget(BuildError):
    """A constant of `size` bytes is more than nntypes allows itself. NNAPI might well take it."""

    def __init__(self, size: int) -> None:
        super().__init__(f"a constant of {size:,} bytes is more than nntypes allows itself to make")
        self.size = size


class Budget:
    """The bytes by which a model's constants may still grow. Set `left` back to undo spending."""

    def __init__(self, total: int, largest_new: int | None = None) -> None:
        self.left = total
        self._largest_new = total if largest_new is None else largest_new

    @classmethod
    def for_file(cls, file_size: int) -> Self:
        """The budget for importing a file of so many bytes."""
        return cls(64 * file_size + 32 * _MIB)

    @classmethod
    def for_rewrites(cls) -> Self:
        """The budget for lowering one model, which `SIZE_CAP` describes."""
        return cls(_TOTAL_GROWTH, _SMALL_CONSTANT)

    def spend(self, size: int, replaced: int = 0) -> None:
        """Allow for a new constant that takes the place of `replaced` bytes, or raise `OverBudget`.

        Growth to four times what is replaced, as from 8-bit weights to float32, costs nothing.
        """
        growth = max(size - _FREE_GROWTH * replaced, 0)
        if size > max(self._largest_new, _GROWTH_FACTOR * replaced) or growth > self.left:
            raise OverBudget(size)
        self.left -= growth
