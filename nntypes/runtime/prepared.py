"""The executor's public interface: `run`, `prepare` and `PreparedModel`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from nntypes._plumbing.arguments import as_integer
from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.wording import count, quote, sizes
from nntypes.errors import ExecutionError, InputError
from nntypes.hal.base import ModelBase
from nntypes.hal.catalog import code_name
from nntypes.hal.constants import Constants
from nntypes.hal.request import RequestBase
from nntypes.hal.versions import HalVersion
from nntypes.ir.arrays import Array, dtype_of, is_opaque, little_endian
from nntypes.runtime.call import Kernel
from nntypes.runtime.execution import Execution, Observer, Trace
from nntypes.runtime.plan import KernelKey, Plan, kernels_by_code
from nntypes.runtime.requests import RequestResult, execute
from nntypes.validation.model import analyze
from nntypes.validation.shapes.sizes import agree, describe

DEFAULT_MEMORY_LIMIT = 2 << 30
DEFAULT_LOOP_TIMEOUT = 2.0
MAX_LOOP_TIMEOUT = 15.0

Input = Array | np.generic | float | None
"""An array of the operand's dtype, a Python number for a scalar operand, or None to omit it."""

_NUMBER_KINDS: dict[type, str] = {bool: "b", int: "iuf", float: "f"}


class _KernelTable(Protocol):
    def items(self) -> Iterable[tuple[KernelKey, Kernel]]: ...


# A type checker takes a `Mapping` only if its keys have exactly the type named, both kinds at once.
Kernels = Mapping[KernelKey, Kernel] | _KernelTable


class PreparedModel:
    """A model that was validated and planned once, to run many times and from any thread.

    See `prepare` for the options. It can be deep-copied, and pickled if its `kernels` can.
    """

    def __init__(
        self,
        model: ModelBase,
        *,
        kernels: Kernels | None = None,
        memory_limit: int = DEFAULT_MEMORY_LIMIT,
        loop_timeout: float = DEFAULT_LOOP_TIMEOUT,
    ) -> None:
        if not (isinstance(loop_timeout, int | float) and 0 < loop_timeout <= MAX_LOOP_TIMEOUT):
            raise InputError(
                f"the loop timeout is {quote(loop_timeout)}; it must be above 0 and at most "
                f"{MAX_LOOP_TIMEOUT:g} s, as on Android"
            )
        if not isinstance(kernels, Mapping | None):
            raise InputError(f"expected a dict of kernels, found {type(kernels).__name__}")
        findings, scopes = analyze(model, HalVersion.CANONICAL)
        if faults := findings.faults:
            raise ExecutionError("can't run an invalid model", faults)
        self.model = model
        self.memory_limit = as_integer(memory_limit, "a number of bytes", InputError)
        self.loop_timeout = loop_timeout
        self._kernels = dict(kernels.items() if kernels else ())
        constants = Constants(model)
        with collector_paused():
            by_code = kernels_by_code(model, self._kernels)
            self._plans = [Plan(scope, constants, by_code) for scope in scopes]

    def __reduce__(self) -> tuple[Callable[[ModelBase], "PreparedModel"], tuple[ModelBase]]:
        # Plans hold views of mapped files, which can't be copied, so a copy is planned anew.
        again = partial(
            type(self),
            kernels=self._kernels,
            memory_limit=self.memory_limit,
            loop_timeout=self.loop_timeout,
        )
        return again, (self.model,)

    def run(self, inputs: Sequence[Input], *, observer: Observer | None = None) -> list[Array]:
        """The model's outputs for these inputs. `observer` gets a `Trace` after each operation."""
        if not (observer is None or callable(observer)):
            raise InputError(f"expected a function to observe with, found {quote(observer)}")
        arrays = self._checked(inputs)
        execution = Execution(self._plans, self.memory_limit, self.loop_timeout, observer)
        outputs = execution.run(arrays)
        # A kernel may hand back its input or a view of it. Callers get arrays of their own.
        taken = set(map(id, arrays))
        for position, array in enumerate(outputs):
            flags = array.flags
            if id(array) in taken or not (flags.owndata and flags.c_contiguous):
                outputs[position] = array.copy()
            taken.add(id(array))
        return outputs

    def tensors(self, inputs: Sequence[Input]) -> dict[int, Array]:
        """Run the model, and return all that its main graph writes, by operand index."""
        written: dict[int, Array] = {}

        def keep(trace: Trace) -> None:
            if trace.subgraph is None:
                written.update({index: array.copy() for index, array in trace.outputs.items()})

        self.run(inputs, observer=keep)
        return written

    def execute(self, request: RequestBase) -> RequestResult:
        """Run a request as a driver does: from its pools, and reporting each output's shape."""
        return execute(request, self.model, self.run, self.memory_limit)

    def _checked(self, inputs: Sequence[Input]) -> list[Array | None]:
        if not isinstance(inputs, Sequence) or isinstance(inputs, str | bytes):
            raise InputError(f"expected a list of inputs, found {type(inputs).__name__}")
        expected = len(self.model.main.input_indexes)
        if len(inputs) != expected:
            raise InputError(f"the model takes {count(expected, 'input')}, not {len(inputs)}")
        return [self._checked_input(position, given) for position, given in enumerate(inputs)]

    def _checked_input(self, position: int, given: object) -> Array | None:
        if given is None:
            return None
        index = self.model.main.input_indexes[position]
        name, declared = self.model.main.operand_name(index), self._plans[0].declared[index]
        subject = f"input {position}" + (f" ({quote(name)})" if name else "")
        dtype = dtype_of(declared.type)
        if declared.shape == () and dtype.kind in _NUMBER_KINDS.get(type(given), ""):
            try:
                with np.errstate(over="raise"):
                    return np.array(given, dtype)
            except (OverflowError, FloatingPointError):
                raise InputError(f"{subject} is {quote(given)}, too large for {dtype}") from None
        if not isinstance(given, np.ndarray | np.generic):
            raise InputError(f"{subject} is a {type(given).__name__}; expected a {dtype} array")
        array = little_endian(given)
        if is_opaque(declared.type):
            return array
        if array.dtype != dtype:
            raise InputError(
                f"{subject} has the dtype {array.dtype}; {code_name(declared.type)} takes {dtype}, "
                "and inputs are never cast"
            )
        if array.shape in ((), (1,)):
            # NNAPI has no tensor of rank 0, and files often store a scalar as one element.
            array = array.reshape(() if declared.shape == () else (1,))
        if not agree(array.shape, declared.shape):
            raise InputError(
                f"{subject} has the shape {sizes(np.shape(given))}; the model takes "
                f"{describe(declared.shape)}"
            )
        return array


def prepare(
    model: ModelBase,
    *,
    kernels: Kernels | None = None,
    memory_limit: int = DEFAULT_MEMORY_LIMIT,
    loop_timeout: float = DEFAULT_LOOP_TIMEOUT,
) -> PreparedModel:
    """Validate and plan a model of any version. Raises `ExecutionError` if it can't run.

    `kernels` gives functions for extension and OEM operations, by `(extension name, code)` or by
    the operation's full code. `memory_limit` bounds the bytes of the tensors that a run holds at
    once, and `loop_timeout` the seconds that a WHILE may take, up to 15.
    """
    return PreparedModel(
        model, kernels=kernels, memory_limit=memory_limit, loop_timeout=loop_timeout
    )


def run(
    model: ModelBase,
    inputs: Sequence[Input],
    *,
    kernels: Kernels | None = None,
    memory_limit: int = DEFAULT_MEMORY_LIMIT,
    loop_timeout: float = DEFAULT_LOOP_TIMEOUT,
) -> list[Array]:
    """Run a model once, with the options of `prepare`. Raises `ExecutionError`."""
    prepared = prepare(model, kernels=kernels, memory_limit=memory_limit, loop_timeout=loop_timeout)
    return prepared.run(inputs)
