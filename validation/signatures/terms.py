"""The terms in which operations' signatures are written."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import Literal, NamedTuple, Protocol

from nntypes._plumbing.limits import MAX_RANK
from nntypes.errors import Diagnostic, Rule
from nntypes.hal.base import SymmPerChannelQuantParams
from nntypes.hal.enums import NamedCode, OperandType
from nntypes.hal.versions import HalVersion

ARGUMENT_COUNT = Rule(
    "argument-count",
    "An operation has as many inputs and outputs as one of its signatures. `nntypes explain "
    "OPERATION` shows them.",
)
ARGUMENT_TYPE = Rule(
    "argument-type",
    "Each input and output of an operation has a type that its signature allows, given the types "
    "of the others.",
)
ARGUMENT_RANK = Rule(
    "argument-rank",
    "Many operations limit the rank of a tensor, most often to 4. An unknown rank passes.",
)

ANY_RANK = range(1, MAX_RANK + 1)


class Types:
    """A type variable: all arguments of one operation that share it have the same type.

    A type is allowed from the version that has both it and the operation, unless `later` says
    otherwise.
    """

    def __init__(
        self, *allowed: OperandType, later: Mapping[OperandType, HalVersion] | None = None
    ) -> None:
        self.later = later or {}
        self.allowed = (*allowed, *self.later)
        self.parent: Types | None = None
        self.by_parent: Mapping[OperandType, tuple[OperandType, ...]] = {}

    def then(self, choices: Mapping[OperandType, OperandType | tuple[OperandType, ...]]) -> "Types":
        """A type variable that follows this one: by `choices`, or else with the same type."""
        by_parent = {}
        for own in self.allowed:
            choice = choices.get(own, own)
            by_parent[own] = choice if isinstance(choice, tuple) else (choice,)
        child = Types(*dict.fromkeys(t for types in by_parent.values() for t in types))
        child.parent, child.by_parent = self, by_parent
        return child


@cache
def only(operand_type: OperandType) -> Types:
    """The variable that has one choice."""
    return Types(operand_type)


class Arg(NamedTuple):
    """One input or output of an operation, or with `at_least`, a run of them."""

    name: str
    types: Types
    default: float | None = None
    """What the builder fills in, and what a trailing argument means when it is left off."""
    ranks: range = ANY_RANK
    """The ranks that Android's validator allows, where the rank is known."""
    optional: bool = False
    """Whether it may have no value."""
    enum: type[NamedCode] | None = None
    since: HalVersion = HalVersion.V1_0
    at_least: int | None = None
    quantization: Literal["input"] | tuple[float, int] | None = None
    """What a quantized output must have: the input's, or a scale and an unsigned zero point."""
    like: str | None = None
    """The input whose quantization the builder gives an output, if not the first of its type."""


class Trailing:
    """Arguments that may be left off together, along with all that follow them."""

    def __init__(self, *args: Arg, since: HalVersion) -> None:
        self.args = tuple(arg._replace(since=since) for arg in args)


class OneOf:
    """Alternative runs of arguments, by name."""

    def __init__(self, **branches: Sequence[Arg]) -> None:
        self.branches = branches


Item = Arg | Trailing | OneOf


class Form:
    """One complete list of inputs, or of outputs, that an operation can have."""

    def __init__(self, label: str, args: tuple[Arg, ...], shorter: "Form | None" = None) -> None:
        self.label = label
        self.args = args
        self.shorter = shorter
        """This form without its last trailing arguments, if it has any."""
        self.run = next((i for i, arg in enumerate(args) if arg.at_least is not None), None)

    @cached_property
    def index_of(self) -> dict[str, int]:
        """Each argument's place in `args`."""
        return {arg.name: index for index, arg in enumerate(self.args)}

    @property
    def least(self) -> int:
        """The fewest operands that fit."""
        return sum(1 if arg.at_least is None else arg.at_least for arg in self.args)

    def fits(self, count: int) -> bool:
        """Whether an operation with this many operands can have this form."""
        return count == len(self.args) if self.run is None else count >= self.least

    def positions(self, name: str, count: int) -> range:
        """Where an argument stands among `count` operands: nowhere, once, or as a run."""
        index = self.index_of.get(name)
        if index is None:
            return range(0)
        if self.run is None or index < self.run:
            return range(index, index + 1)
        end = index + count - len(self.args) + 1
        return range(index if index == self.run else end - 1, end)

    def arg_at(self, position: int, count: int) -> Arg:
        """The argument that stands at a position among `count` operands."""
        if self.run is None or position < self.run:
            return self.args[position]
        return self.args[max(self.run, position - count + len(self.args))]


def argument_of(finding: Diagnostic) -> tuple[str, int | None]:
    """The field of an operation that a finding is about, and the position in it if it has one."""
    field, *position = finding.spot.field
    return str(field), int(position[0]) if position else None


class Described(Protocol):
    """What a signature looks at in an operand: a struct has it, and so has a graph's value."""

    @property
    def type(self) -> int: ...
    @property
    def dimensions(self) -> tuple[int, ...]: ...
    @property
    def scale(self) -> float: ...
    @property
    def zero_point(self) -> int: ...
    @property
    def channel_quant(self) -> SymmPerChannelQuantParams | None: ...


Operands = Sequence[Described]
Constraint = Callable[[int, Operands, Operands], Iterable[Diagnostic]]
"""A rule that types and ranks can't state. Its docstring is its line in the reference."""
CONCERNED_TYPES: dict[Constraint, frozenset[int]] = {}
"""For a constraint that concerns only some types, one of which the first two inputs must have."""


class Signature:
    """All that Android's validator asks of one operation."""

    def __init__(
        self, inputs: Sequence[Item], outputs: Sequence[Item], *constraints: Constraint
    ) -> None:
        self.inputs = inputs
        self.outputs = outputs
        self.constraints = constraints

    @cached_property
    def input_forms(self) -> list[Form]:
        """Every list of inputs, each branch from its shortest to its longest."""
        return _forms(self.inputs)

    @cached_property
    def output_forms(self) -> list[Form]:
        """Every list of outputs, in the same order."""
        return _forms(self.outputs)

    @cached_property
    def args(self) -> dict[str, Arg]:
        """The inputs of every form, by name."""
        return {arg.name: arg for form in self.input_forms for arg in form.args}

    @cached_property
    def bindings(self) -> list[dict[Types, OperandType]]:
        """Every allowed way to give each type variable a type."""
        variables = {
            arg.types: None for f in self.input_forms + self.output_forms for arg in f.args
        }
        bindings: list[dict[Types, OperandType]] = [{}]
        for variable in sorted(variables, key=lambda variable: variable.parent is not None):
            bindings = [
                {**binding, variable: choice}
                for binding in bindings
                for choice in (
                    variable.by_parent[binding[variable.parent]]
                    if variable.parent
                    else variable.allowed
                )
            ]
        return bindings


def _forms(items: Sequence[Item]) -> list[Form]:
    branches: list[tuple[str, tuple[Arg, ...]]] = [("", ())]
    for item in items:
        if isinstance(item, OneOf):
            choices = item.branches.items()
            branches = [(name, (*args, *more)) for _, args in branches for name, more in choices]
        elif isinstance(item, Arg):
            branches = [(name, (*args, item)) for name, args in branches]
    forms = []
    for name, args in branches:
        forms.append(Form(name, args))
        for item in items:
            if isinstance(item, Trailing):
                forms.append(Form(name, forms[-1].args + item.args, forms[-1]))
    return forms
