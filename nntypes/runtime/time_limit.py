"""The time that one verification may spend running models, in whichever runtime."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Real

from nntypes._plumbing.wording import quote
from nntypes.errors import ExecutionError, FormatError, LimitError
from nntypes.hal.base import ModelBase
from nntypes.ir.arrays import Array
from nntypes.runtime.prepared import DEFAULT_MEMORY_LIMIT, MAX_LOOP_TIMEOUT, PreparedModel

DEFAULT_SECONDS = 300.0
DEFAULT_LOOP_SECONDS = 10.0
_MOST_SECONDS = 1_000_000


@dataclass
class TimeLimit:
    """The seconds that all runs may take together, and that one run with a WHILE may."""

    total: float = DEFAULT_SECONDS
    loop: float = DEFAULT_LOOP_SECONDS
    spent: float = 0

    @contextmanager
    def spending(self) -> Iterator[float]:
        """Count the time spent within. Gives the `time.monotonic()` at which it is used up."""
        start = time.monotonic()
        try:
            yield start + self.total - self.spent
        finally:
            self.spent += time.monotonic() - start

    def exceeded(self) -> LimitError:
        """The error for having used up the total."""
        return LimitError(f"the time limit of {self.total:g} s ran out (see --time-limit)")


_current: ContextVar[TimeLimit] = ContextVar("time_limit")


def current_limit() -> TimeLimit:
    """The limit of the verification under way, or else a new one."""
    return _current.get(TimeLimit())


@contextmanager
def time_limited(seconds: float | None) -> Iterator[None]:
    """Let the runs within share so many seconds, or else the default.

    A `LimitError` that ends them says that nothing was checked.
    """
    if seconds is not None and not (isinstance(seconds, Real) and float(seconds) > 0):
        raise FormatError(f"a time limit is a number of seconds above 0, not {quote(seconds)}")
    given = seconds and float(min(seconds, _MOST_SECONDS))
    token = _current.set(limit := TimeLimit(given, given) if given else TimeLimit())
    try:
        yield
    except LimitError as error:
        if not limit.spent:
            raise
        raise LimitError(f"the result could not be checked: {error}") from error.__cause__
    finally:
        _current.reset(token)


@contextmanager
def refusal_suppressed() -> Iterator[None]:
    """Suppress a failure to run, but not a `LimitError`, which tells nothing about the model."""
    try:
        yield
    except LimitError:
        raise
    except ExecutionError:
        pass


class TimedModel:
    """A model that the executor runs within the current limit, or else raises `LimitError`."""

    def __init__(self, model: ModelBase) -> None:
        self.model, self._limit = model, current_limit()
        self._prepared = PreparedModel(model, loop_timeout=min(self._limit.loop, MAX_LOOP_TIMEOUT))
        main = model.main
        size = sum(
            main.operands[i].byte_size or 0 for i in main.input_indexes + main.output_indexes
        )
        # Those of two models are held side by side.
        if 2 * size > DEFAULT_MEMORY_LIMIT:
            raise LimitError(
                f"the model's inputs and outputs take {size / 2**30:,.1f} GiB, and a comparison "
                f"takes at most {DEFAULT_MEMORY_LIMIT >> 31} GiB of them"
            )

    def run(self, inputs: Sequence[Array | None]) -> list[Array]:
        """The model's outputs."""
        with self._limit.spending() as deadline:

            def check_time(_: object) -> None:
                if time.monotonic() > deadline:
                    raise self._limit.exceeded()

            return self._prepared.run(inputs, observer=check_time)
