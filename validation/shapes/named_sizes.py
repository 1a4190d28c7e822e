"""Sizes that several arguments of one operation share, for rules to refer to by name."""

from nntypes.validation.shapes.call import Call, OperandFacts, Size, Sizes
from nntypes.validation.shapes.sizes import with_sizes


class NamedSizes(dict[str, Size]):
    """What is known so far of each size. The first argument that knows a size sets it."""

    def __init__(self, call: Call[OperandFacts]) -> None:
        super().__init__()
        self.call = call

    def __missing__(self, name: str) -> Size:
        return None

    def shape(self, *pattern: str | Size) -> Sizes:
        """The shape that a pattern of names and plain sizes stands for."""
        return tuple([self[size] if isinstance(size, str) else size for size in pattern])

    def fit(self, argument: str, *pattern: str | Size) -> None:
        """Check an argument against a pattern, unless it is omitted, and learn from it."""
        found = with_sizes(self.call, argument, *self.shape(*pattern))
        for name, size in zip(pattern, found, strict=True):
            if isinstance(name, str) and self[name] is None:
                self[name] = size
        if found != self.shape(*pattern):
            # A name that stands twice has only now become known.
            with_sizes(self.call, argument, *self.shape(*pattern))
