"""What `fix` gives: the file, and the account of what was done to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nntypes._plumbing.bulk import Bulk, joined
from nntypes.backends.delegation import Delegation
from nntypes.fixing.checking import Checker
from nntypes.formats.tflite.format.records import TfliteFile
from nntypes.lowering.comparison import Verification
from nntypes.lowering.lowered import Rewrite


@dataclass(frozen=True)
class FileRewrite(Rewrite):
    """A rewrite, with the indexes that its operators have in one subgraph of the original file."""

    subgraph: int = 0


@dataclass(frozen=True)
class Fixed:
    """A .tflite file that can take the place of another, and that the delegate takes more of.

    If nothing could be gained, `data` is the original and there are no `rewrites`.
    """

    data: bytes = field(repr=False)
    rewrites: list[FileRewrite]
    before: Delegation
    after: Delegation
    """Its operator indexes are those of the new file. `origins` leads back to the original's."""
    origins: list[int] = field(default_factory=list, repr=False)
    """For each operator of that graph in the new file, the original's that it stands for."""
    remaining: Mapping[int, list[str]] = field(default_factory=dict)
    """For the original's operators that are still in trouble, why no rewrite helped, if known."""
    verification: Verification | None = None
    """How the outputs compare. None if nothing changed, or the file could not be run whole."""
    checked_with: Checker | None = None
    """What ran the files, or else each replaced operator beside its replacement."""
    has_open_sizes: bool = False
    """Whether inputs leave sizes open. Rewrites keep them so, unless `input_shapes` is given."""


class Mending(NamedTuple):
    """A fixed file that is not put together yet: its weights may still lie in the original."""

    account: Fixed
    """All but the `data`."""
    file: TfliteFile
    contents: Bulk

    def fixed(self) -> Fixed:
        """The result, with bytes of its own."""
        return replace(self.account, data=joined(self.contents))
