"""A validated graph's execution plan: its constants, its steps, and when to free what."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nntypes._plumbing.wording import quote
from nntypes.errors import ExecutionError, FormatError, InputError, Spot
from nntypes.hal.base import ModelBase, OperationBase
from nntypes.hal.catalog import (
    CODES_PER_EXTENSION,
    code_name,
    extension_code,
    extension_prefix,
    is_extension,
)
from nntypes.hal.constants import CONSTANT_LIFETIMES, Constants
from nntypes.hal.enums import Lifetime
from nntypes.ir.arrays import constant_array
from nntypes.runtime.call import Kernel, LiveTensor
from nntypes.runtime.kernels import KERNELS
from nntypes.validation.control_flow import LEADING_INPUTS
from nntypes.validation.scope import Scope
from nntypes.validation.shapes.call import Shape
from nntypes.validation.signatures.matching import Match

KernelKey = int | tuple[str, int]
"""An operation's code, or an extension's name with the operation's code within that extension."""


class PlannedStep(NamedTuple):
    """One operation. IF and WHILE have no kernel, and a caller's own operation has no fit."""

    operation: OperationBase
    fit: Match | None
    kernel: Kernel | None
    last_uses: list[int]


class Memo(NamedTuple):
    """What a step worked out from its inputs' shapes and its constants, and from nothing else."""

    inputs: list[tuple[Shape, bool | None]]
    shapes: Sequence[Shape]
    size: int
    """The bytes of the outputs, as far as their shapes are known."""
    setups: dict[object, object]


class Plan:
    """All that runs of one graph share. Threads can share it too: memos are replaced whole."""

    def __init__(self, scope: Scope, constants: Constants, kernels: Mapping[int, Kernel]) -> None:
        graph = self.graph = scope.graph
        self.prefix = f"{Spot(field=scope.location).path}." if scope.location else ""
        self.references = scope.references
        self.declared = list(map(LiveTensor.of, graph.operands))
        self.fixed: dict[int, LiveTensor] = {}
        """The operands that are the same in every run: constants, and omitted ones."""
        self.memos: dict[int, Memo] = {}
        """Each step's cached shapes and setups, replaced when its input shapes change."""

        last_step = {}
        for step, operation in enumerate(graph.operations):
            last_step.update(dict.fromkeys(operation.inputs + operation.outputs, step))
        last_uses: list[list[int]] = [[] for _ in graph.operations]
        for index, step in last_step.items():
            operand, tensor = graph.operands[index], self.declared[index]
            if operand.lifetime == Lifetime.TEMPORARY_VARIABLE:
                last_uses[step].append(index)
            elif operand.lifetime in CONSTANT_LIFETIMES:
                try:
                    tensor.data = constants.read(operand)
                except FormatError as error:
                    raise ExecutionError(
                        f"{self.title(step)} can't read {scope.operand(index)}: {error}"
                    ) from None
                self.fixed[index] = tensor.with_array(constant_array(tensor))
            elif operand.lifetime in (Lifetime.NO_VALUE, Lifetime.SUBGRAPH):
                self.fixed[index] = tensor.with_array(None)
        self.steps = [
            PlannedStep(operation, fit, self._kernel(scope.model, step, kernels), last_uses[step])
            for step, (operation, fit) in enumerate(
                zip(graph.operations, scope.matches, strict=True)
            )
        ]

    def title(self, step: int) -> str:
        """An operation as an error names it."""
        return f"{self.prefix}operations[{step}] ({code_name(self.graph.operations[step].type)})"

    def _kernel(self, model: ModelBase, step: int, kernels: Mapping[int, Kernel]) -> Kernel | None:
        code = self.graph.operations[step].type
        if code in LEADING_INPUTS:
            return None
        if found := kernels.get(code) or KERNELS.get(code):
            return found
        key = str(int(code))
        for entry in model.extension_name_to_prefix if is_extension(code) else ():
            if entry.prefix == extension_prefix(code):
                key = f"({quote(entry.name)}, {code % CODES_PER_EXTENSION})"
        raise ExecutionError(
            f"{self.title(step)} has no kernel; give it one with kernels={{{key}: function}}"
        )


def kernels_by_code(model: ModelBase, kernels: Mapping[KernelKey, Kernel]) -> dict[int, Kernel]:
    """A caller's kernels, by the codes that their operations have in one model."""
    prefixes = {entry.name: entry.prefix for entry in model.extension_name_to_prefix}
    by_code = {}
    for key, kernel in kernels.items():
        match key:
            case int():
                by_code[key] = kernel
            case (str(name), int(code)):
                if name in prefixes:
                    by_code[extension_code(prefixes[name], code)] = kernel
            case _:
                raise InputError(
                    f"a kernel's key is a code or (extension name, code), not {quote(key)}"
                )
    return by_code
