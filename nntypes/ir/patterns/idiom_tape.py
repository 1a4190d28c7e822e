"""The tape that idioms write on."""

from collections.abc import Iterator, Mapping, Sequence

from nntypes.errors import BuildError
from nntypes.hal.catalog import lookup
from nntypes.hal.enums import OperationType
from nntypes.ir.budget import Budget
from nntypes.ir.core import Value
from nntypes.ir.patterns.failures import USUAL_MAX_RANK, RankTooHigh, Rejected
from nntypes.ir.tape import Argument, Tape, make_node
from nntypes.validation.signatures import SIGNATURES


class PatternTape(Tape):
    """A tape with a budget for new constants, whose errors say as data what was at fault.

    `widened` maps constants to their float32 forms. Tapes that share it widen each constant once.
    """

    def __init__(
        self,
        budget: Budget,
        origin: tuple[int, ...] = (),
        widened: dict[Value, Value] | None = None,
    ) -> None:
        super().__init__(origin)
        self.budget = budget
        self.widened = {} if widened is None else widened

    def multi(
        self,
        operation: OperationType | int | str,
        /,
        *args: Argument,
        out: Sequence[Value | None] | None = None,
        **named: Argument,
    ) -> list[Value]:
        """As `Tape.multi`, but it raises `RankTooHigh` or `Rejected`."""
        try:
            return super().multi(operation, *args, out=out, **named)
        except BuildError as error:
            values = list(_values([*args, *named.values()]))
            shape = max((value.shape or () for value in values), key=len, default=())
            if len(shape) > USUAL_MAX_RANK and _limits_rank(operation, args, named, out):
                raise RankTooHigh(error.message, shape) from None
            types = [value.type for value in (*values, *_values(out or ()))]
            raise Rejected(error.message, types) from None


def _values(arguments: Sequence[Argument]) -> Iterator[Value]:
    for argument in arguments:
        if isinstance(argument, Value):
            yield argument
        elif isinstance(argument, list | tuple):
            yield from _values(argument)


def _limits_rank(
    operation: OperationType | int | str,
    args: Sequence[Argument],
    named: Mapping[str, Argument],
    out: Sequence[Value | None] | None,
) -> bool:
    """Whether a rejected operation refuses its operands' high rank, whatever their sizes."""
    signature = SIGNATURES[lookup(OperationType, operation)]
    if signature.input_forms[0].args[0].ranks[-1] <= USUAL_MAX_RANK:
        return True

    # Other limits are in constraints and shape rules, so ask those with less and less known.
    def vague(argument: Argument, keeps_rank: bool) -> Argument:
        if isinstance(argument, list | tuple):
            return [vague(item, keeps_rank) for item in argument]
        if isinstance(argument, Value) and (rank := len(argument.shape or ())) > USUAL_MAX_RANK:
            return argument.like((None,) * rank if keeps_rank else None)
        return argument

    def is_accepted(keeps_rank: bool) -> bool:
        try:
            make_node(
                operation,
                [vague(argument, keeps_rank) for argument in args],
                {name: vague(argument, keeps_rank) for name, argument in named.items()},
                out and [value and value.like() for value in out],
            )
        except BuildError:
            return False
        return True

    return not is_accepted(keeps_rank=True) and is_accepted(keeps_rank=False)
