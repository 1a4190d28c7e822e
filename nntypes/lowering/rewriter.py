"""A rewrite of one operation, and the decorator that makes one of a function."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import cleandoc

from nntypes.hal.enums import OperationType
from nntypes.lowering.rewrite_info import RewriteInfo
from nntypes.lowering.site import Site


@dataclass(frozen=True, eq=False)
class Rewriter:
    """A rewrite of one operation into others, which may need rewriting in their turn."""

    info: RewriteInfo
    operations: frozenset[int]
    """Those that it is tried on; if empty, all that have a signature."""
    when: Callable[[Site], object]
    apply: Callable[[Site], object]


def rewrite(
    name: str,
    operations: str = "",
    *,
    needs: str,
    cost: str,
    when: Callable[[Site], object] = lambda site: True,
    lossy: bool = False,
) -> Callable[[Callable[[Site], object]], Rewriter]:
    """Make a rule of a function, whose docstring says what it does.

    `when` says whether the rule is about an operation at all. If it is but can't be applied, the
    function raises `Unmet`, and the user is told.
    """

    def make(apply: Callable[[Site], object]) -> Rewriter:
        does = " ".join(cleandoc(apply.__doc__ or "").split())
        codes = frozenset(OperationType[operation] for operation in operations.split())
        return Rewriter(RewriteInfo(name, does, needs, cost, lossy), codes, when, apply)

    return make
