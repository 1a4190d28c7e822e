"""Symbolic sizes, which stand in for integers in the shape rules and the value rules.

A `Size` is a polynomial in unknowns. A comparison that its bounds don't decide is a branch, and
`Solver.outcomes` runs a rule once for each way through its branches. A `Size` is no `int`, so a
rule that needs its value, to index or to count, raises `TypeError` and can't freeze it by mistake.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import NamedTuple, cast

from nntypes.formats.tflite.view import OperatorError, UnknownValueError

Axis = tuple[int, int]
"""The position of one of a graph's inputs, and one of its axes."""

Equality = tuple[Axis, Axis | int]
"""An axis, and the other axis whose size it has, or that size."""

_Terms = Mapping[tuple[int, ...], int]
"""The coefficient of each product of unknowns. The empty product has the constant."""

# These keep the cost of a rule bounded. Beyond them less is known, and nothing is guessed.
_MOST_TERMS, _MOST_FACTORS, _LARGEST_COEFFICIENT, _MOST_PATHS = 16, 8, 2**63, 256


class _Unknown(NamedTuple):
    axes: frozenset[Axis]
    least: float
    most: float
    key: Hashable


class Size:
    """An integer that depends on the sizes of some `axes` of a graph's inputs."""

    __slots__ = ("axes", "least", "most", "solver", "terms")
    # A set would compare hashes, and so decide a branch unseen.
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, solver: "Solver", terms: _Terms) -> None:
        self.solver, self.terms = solver, terms
        self.axes: frozenset[Axis] = frozenset()
        self.least: float = 0
        self.most: float = 0
        for product, coefficient in terms.items():
            least = most = cast("float", coefficient)
            for unknown in map(solver.unknowns.__getitem__, product):
                self.axes |= unknown.axes
                ends = [a and b and a * b for a in (least, most) for b in unknown[1:3]]
                least, most = min(ends), max(ends)
            self.least += least
            self.most += most

    def __repr__(self) -> str:
        return "?"

    def __format__(self, specification: str) -> str:
        return "?"

    def __add__(self, other: "Operand") -> int:
        if isinstance(other, float):
            return self.solver.unknown([self])
        terms = dict(self.terms)
        for product, coefficient in _terms(other).items():
            terms[product] = terms.get(product, 0) + coefficient
        return self.solver.polynomial(terms)

    def __mul__(self, other: "Operand") -> int:
        if isinstance(other, float):
            return self.solver.unknown([self])
        terms: dict[tuple[int, ...], int] = {}
        for left, a in self.terms.items():
            for right, b in _terms(other).items():
                product = tuple(sorted(left + right))
                terms[product] = terms.get(product, 0) + a * b
        return self.solver.polynomial(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> int:
        return self * -1

    def __sub__(self, other: "Operand") -> int:
        return self + -other

    def __rsub__(self, other: int) -> int:
        return -self + other

    def __abs__(self) -> int:
        return larger(cast("int", self), -self)

    def __floordiv__(self, other: "Operand") -> int:
        if isinstance(other, float):
            return self.solver.unknown([self])
        if (exact := _exact_quotient(self.terms, _terms(other))) is not None:
            return self.solver.polynomial(exact)
        if isinstance(other, Size) or other < 0:
            return _quotient(self.solver, self, other)
        # Whole multiples of the divisor come out, so that equal quotients look alike.
        whole = self.solver.polynomial({p: c // other for p, c in self.terms.items()})
        rest = self.solver.polynomial({p: c % other for p, c in self.terms.items()})
        return whole + (_quotient(self.solver, rest, other) if axes_of([rest]) else 0)

    def __rfloordiv__(self, other: int) -> int:
        return _quotient(self.solver, other, self)

    def __mod__(self, other: "Operand") -> int:
        return self - self // other * other

    def __rmod__(self, other: int) -> int:
        return other - other // self * self

    def __divmod__(self, other: int) -> tuple[int, int]:
        return self // other, self % other

    def __rdivmod__(self, other: int) -> tuple[int, int]:
        return other // self, other % self

    def __truediv__(self, other: "Operand") -> int:
        return self.solver.unknown([self, other])

    __rtruediv__ = __truediv__

    def __floor__(self) -> int:
        return self.solver.unknown([self])

    __ceil__ = __floor__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size | int | float) and self.solver.is_zero(self - other)

    def __bool__(self) -> bool:
        return not self.solver.is_zero(self)

    def __lt__(self, other: "Operand") -> bool:
        return self.solver.is_negative(self - other)

    def __gt__(self, other: "Operand") -> bool:
        return self.solver.is_negative(other - cast("int", self))

    def __le__(self, other: "Operand") -> bool:
        return not self > other

    def __ge__(self, other: "Operand") -> bool:
        return not self < other


Operand = Size | int | float


class Outcome(NamedTuple):
    """What a rule gave on one way through its branches, and what held on that way."""

    numbers: object
    equalities: frozenset[Equality]
    axes: frozenset[Axis]
    """The axes on which the branches depended."""


class Solver:
    """Makes the sizes of one analysis, and takes the branches on them.

    To the rules a `Size` is an `int`, so that is the type under which it is handed out.
    """

    def __init__(self) -> None:
        self.unknowns: list[_Unknown] = []
        self._named: dict[Hashable, int] = {}
        self._choices: list[bool] = []
        self._taken: dict[Hashable, tuple[Size, bool]] = {}
        self._equalities: set[Equality] = set()

    def input_size(self, axis: Axis, least: int) -> int:
        """The size of an input along an axis."""
        return self._new(frozenset([axis]), least, math.inf, ("input", axis))

    def unknown(
        self,
        sources: Iterable[Operand],
        least: float = -math.inf,
        most: float = math.inf,
        key: Hashable = None,
    ) -> int:
        """Some function of other sizes, within bounds. Those with one `key` are equal."""
        return int(least) if least == most else self._new(axes_of(sources), least, most, key)

    def depending_on(self, axes: frozenset[Axis], least: float = -math.inf) -> int:
        """Some function of the sizes of some axes."""
        return self._new(axes, least, math.inf, None)

    def _new(self, axes: frozenset[Axis], least: float, most: float, key: Hashable) -> int:
        if key in self._named:
            return self._named[key]
        self.unknowns.append(_Unknown(axes, least, most, key))
        size = cast("int", Size(self, {(len(self.unknowns) - 1,): 1}))
        return size if key is None else self._named.setdefault(key, size)

    def polynomial(self, terms: _Terms) -> int:
        """The size with some terms, or a plain integer if it has no unknown."""
        terms = {product: coefficient for product, coefficient in terms.items() if coefficient}
        if not any(terms):
            return terms.get((), 0)
        size = Size(self, terms)
        if (
            len(terms) > _MOST_TERMS
            or max(map(len, terms)) > _MOST_FACTORS
            or max(map(abs, terms.values())) > _LARGEST_COEFFICIENT
        ):
            return self.depending_on(size.axes, 0 if size.least >= 0 else -math.inf)
        return cast("int", size)

    def is_zero(self, size: Operand) -> bool:
        """Whether a size is 0, on the way that is being tried."""
        if not isinstance(size, Size):
            return size == 0
        step = math.gcd(*[coefficient for product, coefficient in size.terms.items() if product])
        if size.least > 0 or size.most < 0 or size.terms.get((), 0) % step:
            return False
        if is_zero := self._branch(size, "=", min(key_of(size), key_of(-size))):
            self._note_equality(size.terms)
        return is_zero

    def is_negative(self, size: Operand) -> bool:
        """Whether a size is below 0, on the way that is being tried."""
        least, most = bounds(size)
        if not isinstance(size, Size) or least >= 0 or most < 0:
            return most < 0
        return self._branch(size, "<", key_of(size))

    def _branch(self, size: Size, *question: Hashable) -> bool:
        if question not in self._taken:
            if len(self._taken) == len(self._choices):
                self._choices.append(True)
            self._taken[question] = size, self._choices[len(self._taken)]
        return self._taken[question][1]

    def _note_equality(self, terms: _Terms) -> None:
        """Keep what a sum of 0 says of the inputs, if that is simple."""
        axes: list[Axis] = []
        for product in sorted(filter(None, terms)):
            unknown = self.unknowns[product[0]]
            if len(product) > 1 or unknown.key != ("input", min(unknown.axes)):
                return
            axes += unknown.axes
        if len(axes) == 1:
            self._equalities.add((axes[0], -terms.get((), 0) // terms[max(terms)]))
        elif len(axes) == len(terms) == 2 and not sum(terms.values()):
            self._equalities.add((max(axes), min(axes)))

    def outcomes(self, rule: Callable[[], object]) -> list[Outcome]:
        """What a rule gives on each way through it on which LiteRT does not fail.

        Raises `UnknownValueError` if there are too many ways.
        """
        found, self._choices = [], []
        for _ in range(_MOST_PATHS):
            self._taken, self._equalities = {}, set()
            try:
                result = rule()
            except OperatorError:
                pass
            else:
                axes = axes_of(size for size, _ in self._taken.values())
                found.append(Outcome(result, frozenset(self._equalities), axes))
            while self._choices and not self._choices[-1]:
                self._choices.pop()
            if not self._choices:
                return found
            self._choices[-1] = False
        raise UnknownValueError


def axes_of(sizes: Iterable[Operand]) -> frozenset[Axis]:
    """The axes on which some sizes depend."""
    return frozenset[Axis]().union(*[size.axes for size in sizes if isinstance(size, Size)])


def bounds(size: Operand) -> tuple[float, float]:
    """The least and the most that a size can be."""
    return (size.least, size.most) if isinstance(size, Size) else (size, size)


def key_of(size: Operand) -> tuple[object, ...]:
    """What is equal only for sizes that are. Comparing keys takes no branch."""
    return tuple(sorted(size.terms.items())) if isinstance(size, Size) else (((), size),)


def larger(a: int, b: int) -> int:
    """As `max`. It takes no branch, of which one for each axis would make too many ways."""
    if isinstance(gap := cast("Operand", a - b), Size) and gap.least < 0 < gap.most:
        least, most = map(max, bounds(a), bounds(b))
        return gap.solver.unknown([a, b], least, most, ("max", frozenset(map(key_of, (a, b)))))
    return a if bounds(gap)[0] >= 0 else b


def smaller(a: int, b: int) -> int:
    """As `min`, without a branch."""
    return -larger(-a, -b)


def stretched(a: int, b: int) -> int:
    """The size to which two broadcast, if they do. It takes no branch."""
    x, y = cast("tuple[Operand, Operand]", (a, b))
    if not isinstance(x, Size):
        return b if x == 1 else a
    if not isinstance(y, Size) or key_of(x) == key_of(y):
        return a if key_of(y) == key_of(1) else b
    # Broadcasting with the same size again changes nothing.
    key = "broadcast", _broadcast_parts(x) | _broadcast_parts(y)
    return x.solver.unknown([x, y], min(x.least, y.least), max(x.most, y.most), key)


def _broadcast_parts(size: Size) -> frozenset[Hashable]:
    match list(size.terms.items()):
        case [((unknown,), 1)]:
            match size.solver.unknowns[unknown].key:
                case ("broadcast", frozenset() as parts):
                    return parts
    return frozenset([key_of(size)])


def _terms(size: Size | int) -> _Terms:
    return size.terms if isinstance(size, Size) else {(): size}


def _exact_quotient(dividend: _Terms, divisor: _Terms) -> _Terms | None:
    """The quotient by a divisor that is one term, or that differs by one term's factor."""
    lead = max(divisor, key=lambda product: (len(product), product))
    top = max(dividend, key=lambda product: (len(product), product))
    quotient = {}
    for product in dividend if len(divisor) == 1 else [top]:
        left = list(product)
        for unknown in lead:
            if unknown not in left:
                return None
            left.remove(unknown)
        quotient[tuple(left)] = dividend[product] // divisor[lead]
    back = {tuple(sorted(p + q)): a * b for p, a in quotient.items() for q, b in divisor.items()}
    return quotient if back == dividend else None


def _quotient(solver: Solver, a: Size | int, b: Size | int) -> int:
    (a_least, a_most), (b_least, b_most) = bounds(a), bounds(b)
    least, most = -math.inf, math.inf
    if a_least >= 0 and b_least >= 0:
        least = a_least // b_most
        most = a_most if math.isinf(a_most) else a_most // max(b_least, 1)
    return solver.unknown([a, b], least, most, ("quotient", key_of(a), key_of(b)))
