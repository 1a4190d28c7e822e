"""What a rewrite says of itself: its entry in the reference, or what it lacks."""

from dataclasses import dataclass


class Unmet(Exception):
    """A rewrite lacks something. The text is a noun that follows "it needs"."""


@dataclass(frozen=True, eq=False)
class RewriteInfo:
    """A rewrite as the reference describes it. Its name is stable."""

    name: str
    does: str
    needs: str
    cost: str
    lossy: bool = False
    """Whether it costs accuracy beyond rounding, and so happens only when asked for."""
