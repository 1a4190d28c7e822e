"""The interpreter loop: one run of a planned model, within its memory limit and loop timeout."""

import time
from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple

import numpy as np

from nntypes._plumbing.progress import stage
from nntypes._plumbing.results import as_data
from nntypes._plumbing.wording import count, sizes
from nntypes.errors import Error, ExecutionError, LimitError
from nntypes.hal.enums import OperationType
from nntypes.ir.arrays import Array, dtype_of, is_opaque
from nntypes.runtime.call import KernelCall, LiveTensor
from nntypes.runtime.plan import Memo, Plan, PlannedStep
from nntypes.validation.control_flow import LEADING_INPUTS
from nntypes.validation.shapes.call import ShapeError
from nntypes.validation.shapes.rules import infer, settle
from nntypes.validation.shapes.sizes import agree, describe, product


@as_data()
class Trace(NamedTuple):
    """An operation that has just run, with what it wrote, by operand index."""

    subgraph: int | None
    """The index in `referenced`, or None for the main graph."""
    operation: int
    outputs: dict[int, Array]

    def _dump_outputs(self) -> dict[int, object]:
        return {index: array.tolist() for index, array in self.outputs.items()}


Observer = Callable[[Trace], object]

_Values = Sequence[Array | None]
# A graph asks for a subgraph's results by yielding, so that nesting takes no Python stack.
_Running = Generator[tuple[int, _Values], _Values, _Values]


class Execution:
    """The state of one run: the memory that it holds, and the deadline of its outermost loop."""

    def __init__(
        self,
        plans: Sequence[Plan],
        memory_limit: int,
        loop_timeout: float,
        observer: Observer | None,
    ) -> None:
        self._plans = plans
        self._memory_limit = memory_limit
        self._loop_timeout = loop_timeout
        self._observer = observer
        self._in_use = 0
        self._loop: tuple[str, float] | None = None

    def run(self, inputs: _Values) -> list[Array]:
        """The main graph's outputs."""
        stack = [self._graph(None, inputs)]
        results: _Values | None = None
        steps = len(self._plans[0].steps)
        with np.errstate(all="ignore"), stage("Running", steps) as self._running:
            while stack:
                try:
                    call = next(stack[-1]) if results is None else stack[-1].send(results)
                    stack.append(self._graph(*call))
                    results = None
                except StopIteration as finished:
                    stack.pop()
                    results = finished.value
        return [array for array in results or () if array is not None]

    def _graph(self, subgraph: int | None, inputs: _Values) -> _Running:
        plan = self._plans[0 if subgraph is None else subgraph + 1]
        in_use_outside = self._in_use
        live = dict(plan.fixed)
        for position, (index, array) in enumerate(
            zip(plan.graph.input_indexes, inputs, strict=True)
        ):
            if subgraph is not None and array is not None:
                _check_shape(f"{plan.prefix}inputIndexes[{position}]", array, plan.declared[index])
            live[index] = plan.declared[index].with_array(array)
        for number, step in enumerate(plan.steps):
            if self._loop and time.monotonic() > self._loop[1]:
                raise LimitError(
                    f"{self._loop[0]} was still looping at the timeout of {self._loop_timeout:g} s"
                )
            operation = step.operation
            operands = [live[index] for index in operation.inputs]
            results: _Values
            if step.kernel is None:
                results = yield from self._control_flow(plan, number, operands)
            else:
                results = self._compute(plan, number, step, operands)
            self._store(plan, number, live, results)
            self._running.done += subgraph is None
            if self._observer:
                outputs = {index: live[index].array for index in operation.outputs}
                self._observer(Trace(subgraph, number, outputs))
            del operands, results
            for index in step.last_uses:
                self._in_use -= live.pop(index).array.nbytes
        self._in_use = in_use_outside
        return [live[index].array for index in plan.graph.output_indexes]

    def _store(
        self, plan: Plan, number: int, live: dict[int, LiveTensor], results: _Values
    ) -> None:
        step = plan.steps[number]
        for position, (index, array) in enumerate(
            zip(step.operation.outputs, results, strict=True)
        ):
            if array is None:
                raise ExecutionError(f"{plan.title(number)} would return an omitted input")
            if step.fit is None:
                _check_shape(
                    f"{plan.title(number)}: output {position}", array, plan.declared[index]
                )
            live[index] = plan.declared[index].with_array(array)
            self._in_use += array.nbytes

    def _compute(
        self, plan: Plan, number: int, step: PlannedStep, operands: list[LiveTensor]
    ) -> list[Array]:
        assert step.kernel is not None
        outputs = [plan.declared[index] for index in step.operation.outputs]
        if step.fit is None:
            # A caller's kernel must not change what others read, least of all the run's inputs.
            operands = [t.with_array(_read_only(t.array)) if t.present else t for t in operands]
        call = KernelCall(step.operation.type, operands, outputs, step.fit)
        dtypes = [dtype_of(output.type) for output in outputs]
        try:
            call.reserve = self._reserve
            described = [(tensor.shape, tensor.present) for tensor in operands]
            if (memo := plan.memos.get(number)) and memo.inputs == described:
                call.shapes, call.setups, size = memo.shapes, dict(memo.setups), memo.size
            else:
                memo, call.setups = None, {}
                call.shapes = infer(call) if step.fit else [output.shape for output in outputs]
                counts = [None if shape is None else product(shape) for shape in call.shapes]
                if step.fit and all(number == 0 for number in counts):
                    shapes = [[size or 0 for size in shape or ()] for shape in call.shapes]
                    return list(map(np.zeros, shapes, dtypes))
                size = sum((n or 0) * d.itemsize for n, d in zip(counts, dtypes, strict=True))
            self._reserve(size)
            returned = step.kernel(call)
            results = [returned] if isinstance(returned, np.ndarray | np.generic) else returned
            if len(results) != len(outputs):
                have = count(len(results), "array")
                raise ExecutionError(f"its kernel gave {have} for {count(len(outputs), 'output')}")
            arrays = [
                np.asarray(result, None if is_opaque(output.type) else dtype)
                for result, output, dtype in zip(results, outputs, dtypes, strict=True)
            ]
            if step.fit and [array.shape for array in arrays] != call.shapes:
                settle(call, [array.shape for array in arrays])
            if not memo and _only_constants_read(plan, step, operands):
                plan.memos[number] = Memo(described, call.shapes, size, call.setups)
            return arrays
        except ShapeError as error:
            raise ExecutionError(f"{plan.title(number)}: its {error}") from None
        except LimitError as error:
            raise LimitError(f"{plan.title(number)}: {error}") from None
        except MemoryError as error:
            raise LimitError(f"{plan.title(number)} ran out of memory") from error
        except Error as error:
            raise ExecutionError(f"{plan.title(number)}: {error}") from None
        except Exception as error:
            # A caller's kernel can raise anything, and numpy refuses some extreme sizes.
            raise ExecutionError(f"{plan.title(number)} failed: {error!r}") from error

    def _reserve(self, size: int) -> None:
        if self._in_use + size > self._memory_limit:
            raise LimitError(
                f"it needs {size:,} bytes, with {self._in_use:,} already in use; the limit is "
                f"{self._memory_limit:,} (see memory_limit, or --memory-limit)"
            )

    def _control_flow(self, plan: Plan, number: int, operands: list[LiveTensor]) -> _Running:
        operation = plan.steps[number].operation
        values: _Values = [tensor.array if tensor.present else None for tensor in operands]
        passed = values[len(LEADING_INPUTS[operation.type]) :]
        if operation.type == OperationType.IF:
            if values[0] is None:
                raise ExecutionError(f"{plan.title(number)}: its condition has no value")
            return (yield plan.references[operation.inputs[1 if values[0].any() else 2]], passed)

        test, body = (plan.references[index] for index in operation.inputs[:2])
        outer_loop, in_use_outside = self._loop, self._in_use
        self._loop = outer_loop or (plan.title(number), time.monotonic() + self._loop_timeout)
        while np.any((yield test, passed)[0]):
            state = yield body, passed
            passed = [*state, *passed[len(state) :]]
            self._in_use = in_use_outside + sum(
                array.nbytes for array in state if array is not None
            )
        self._loop, self._in_use = outer_loop, in_use_outside
        return passed[: len(operation.outputs)]


def _only_constants_read(plan: Plan, step: PlannedStep, operands: list[LiveTensor]) -> bool:
    pairs = zip(step.operation.inputs, operands, strict=True)
    return all(index in plan.fixed for index, tensor in pairs if tensor.was_read)


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def _check_shape(subject: str, array: Array, declared: LiveTensor) -> None:
    if not is_opaque(declared.type) and not agree(array.shape, declared.shape):
        raise ExecutionError(
            f"{subject} is declared as {describe(declared.shape)}, but gets {sizes(array.shape)}"
        )
