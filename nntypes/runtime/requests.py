"""Running a request: inputs read from its pools, and outputs written back to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nntypes._plumbing.arguments import expect
from nntypes._plumbing.results import as_data
from nntypes._plumbing.wording import sizes
from nntypes.errors import ExecutionError, FormatError, InputError
from nntypes.hal.base import ModelBase, OperandBase
from nntypes.hal.canonical import ErrorStatus
from nntypes.hal.enums import ArgumentLifetime
from nntypes.hal.memory import Memory
from nntypes.hal.request import ArgumentBase, MemoryToken, RequestBase
from nntypes.hal.versions import HalVersion
from nntypes.ir.arrays import Array, constant_array
from nntypes.validation.report import Findings
from nntypes.validation.request import check_against, check_request_alone
from nntypes.validation.shapes.call import OperandFacts
from nntypes.validation.shapes.sizes import agree, describe


@as_data()
class OutputShape(NamedTuple):
    """An output's computed dimensions, and whether the request left enough room for it."""

    dimensions: tuple[int, ...]
    is_sufficient: bool


@as_data()
@dataclass(frozen=True, eq=False)
class RequestResult:
    """What a driver answers to a request. Unless `status` is NONE, nothing was written."""

    status: ErrorStatus
    """NONE, or OUTPUT_INSUFFICIENT_SIZE."""
    output_shapes: list[OutputShape]
    outputs: list[Array | None]
    """Each output that was asked for and written, and None for the others."""
    pools: list[Memory | MemoryToken]
    """The request's pools, with the outputs written into copies of those that hold them."""

    @property
    def ok(self) -> bool:
        """Whether the status is NONE."""
        return self.status is ErrorStatus.NONE

    def __bool__(self) -> bool:
        return self.ok

    def _dump_outputs(self) -> list[object]:
        return [None if array is None else array.tolist() for array in self.outputs]


def execute(
    request: RequestBase,
    model: ModelBase,
    run: Callable[[Sequence[Array | None]], list[Array]],
    memory_limit: int,
) -> RequestResult:
    """Check a request against a valid model, and answer it with `run`."""
    expect(request, RequestBase, "a request", InputError)
    findings = Findings(HalVersion.CANONICAL)
    check_against(request, model, findings, check_request_alone(request, findings))
    if faults := findings.faults:
        raise ExecutionError("can't run an invalid request", faults)
    operands = [model.main.operands[index] for index in model.main.input_indexes]
    inputs = []
    for position, (argument, operand) in enumerate(zip(request.inputs, operands, strict=True)):
        try:
            inputs.append(_read(argument, operand, request))
        except FormatError as error:
            raise ExecutionError(f"can't read the request's inputs[{position}]: {error}") from None

    wanted: dict[int, Array] = {}
    shapes = []
    for position, (argument, array) in enumerate(zip(request.outputs, run(inputs), strict=True)):
        if argument.lifetime != ArgumentLifetime.NO_VALUE:
            wanted[position] = array
            asked = tuple(size or None for size in argument.dimensions) or None
            if array.ndim and not agree(asked, array.shape):
                raise ExecutionError(
                    f"the request's outputs[{position}] is {describe(asked)}, but comes out as "
                    f"{sizes(array.shape)}"
                )
        fits = position not in wanted or array.nbytes <= argument.location.length
        shapes.append(OutputShape(array.shape, fits))
        if position in wanted and argument.lifetime == ArgumentLifetime.POOL:
            _memory(request, argument, f"can't write the request's outputs[{position}]: ")
    if not all(shape.is_sufficient for shape in shapes):
        status = ErrorStatus.OUTPUT_INSUFFICIENT_SIZE
        return RequestResult(status, shapes, [None] * len(shapes), list(request.pools))
    outputs = [wanted.get(position) for position in range(len(shapes))]
    return RequestResult(ErrorStatus.NONE, shapes, outputs, _written(request, wanted, memory_limit))


def _memory(request: RequestBase, argument: ArgumentBase, context: str = "") -> Memory:
    pool = request.pools[argument.location.pool_index]
    if not isinstance(pool, Memory) or not pool.addressable_size:
        raise ExecutionError(
            f"{context}pool {argument.location.pool_index} is a buffer that only a driver can reach"
        )
    return pool


def _read(argument: ArgumentBase, operand: OperandBase, request: RequestBase) -> Array | None:
    if argument.lifetime == ArgumentLifetime.NO_VALUE:
        return None
    place, tensor = argument.location, OperandFacts.of(operand)
    if argument.lifetime == ArgumentLifetime.POINTER:
        contents = memoryview(place.pointer or b"")
    else:
        contents = _memory(request, argument, "can't read the request's inputs: ").contents()
    tensor.data = contents[place.offset : place.offset + place.length]
    if len(tensor.data) < place.length:
        raise FormatError(f"it ends past the {len(contents):,} bytes that are there")
    if tensor.shape != ():
        tensor.shape = argument.dimensions or tensor.shape
    return constant_array(tensor)


def _written(
    request: RequestBase, outputs: dict[int, Array], memory_limit: int
) -> list[Memory | MemoryToken]:
    buffers: dict[int, bytearray] = {}
    for position, array in outputs.items():
        argument = request.outputs[position]
        if argument.lifetime != ArgumentLifetime.POOL:
            continue
        index, offset = argument.location.pool_index, argument.location.offset
        if index not in buffers:
            pool = _memory(request, argument)
            memory_limit -= pool.size
            if memory_limit < 0:
                raise ExecutionError(f"pool {index} has {pool.size:,} bytes, past the memory limit")
            try:
                before = b"" if pool.data is None and pool.path is None else pool.contents()
            except FormatError as error:
                raise ExecutionError(f"can't write into pool {index}: {error}") from None
            buffers[index] = bytearray(before).ljust(pool.size, b"\0")
        buffers[index][offset : offset + array.nbytes] = np.asarray(array).tobytes()
    return [
        pool._changed(data=bytes(buffers[i]), path=None) if i in buffers else pool
        for i, pool in enumerate(request.pools)
    ]
