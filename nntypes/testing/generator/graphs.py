"""Growing a graph: which operation comes next, and which tensor it reads."""

import math
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import cast

from nntypes.converters.conversion import convert
from nntypes.errors import BuildError
from nntypes.hal.base import ModelBase
from nntypes.hal.enums import OperandType
from nntypes.hal.enums import OperationType as Op
from nntypes.ir.assembly import assemble
from nntypes.ir.core import Block, Node, Program, is_variable
from nntypes.testing.generator.choices import Binding, Choices, bindings, runnable_types
from nntypes.testing.generator.control_flow import can_return, draw_if, draw_while
from nntypes.testing.generator.operations import (
    Rejected,
    draw_operation,
    first_input,
    fits,
    new_input,
    varies,
)
from nntypes.testing.generator.tensors import Random, Tensor
from nntypes.validation.signatures.shorthand import F32

_SIZES = (1, 1, 2, 2, 2, 3, 3, 4, 4, 4, 5, 6, 8)
LARGEST_SIZE = _SIZES[-1]

# Only the latest tensors are read, so that a step costs the same in a graph of any size.
_REACH = 12
_ATTEMPTS = 6
_MOST_ATTEMPTS = 5000

_CONTROL_FLOW = {Op.IF: draw_if, Op.WHILE: draw_while}
_IN_SUBGRAPHS = (
    *(Op.ADD, Op.SUB, Op.MAXIMUM, Op.MINIMUM, Op.ABS, Op.NEG, Op.RELU, Op.RELU1, Op.RELU6),
    *(Op.LOGICAL_NOT, Op.LOGICAL_AND, Op.LOGICAL_OR, Op.CAST),
)


class RandomGraph:
    """A graph that grows by one random operation at a time. `rng` may be replaced between steps."""

    def __init__(self, choices: Choices, rng: Random, largest_size: int = LARGEST_SIZE) -> None:
        self.choices, self.version, self.rng = choices, choices.version, rng
        self.takes_inputs = True
        self.nodes: list[Node] = []
        self._operations = list(choices.types)
        self._largest_size = largest_size
        self._latest: deque[Tensor] = deque(maxlen=_REACH)
        self._inputs: list[Tensor] = []
        self._is_read: dict[Tensor, bool] = {}
        """Every input and result, in order, and whether an operation reads it."""
        self._also_returned: set[Tensor] = set()
        self._first_read: dict[Op, Tensor] = {}
        """What each operation first computed on, to go back to when the latest tensors won't do."""

    def size(self) -> int:
        """A random size for one dimension."""
        return min(self.rng.choice(_SIZES), self._largest_size)

    def readable(self) -> Sequence[Tensor]:
        """The tensors that the next operation may read."""
        return self._latest

    def start(self, code: Op, type: OperandType | None = None) -> None:
        """Add an operation that computes on a new input."""
        limit = self._largest_size
        for attempt in range(_MOST_ATTEMPTS):
            # Some operations don't take the smallest tensors.
            self._largest_size = limit + attempt // _ATTEMPTS
            with suppress(Rejected):
                chosen = self.rng.choice(self.choices.types[code]) if type is None else type
                self._add(code, *self._draw_on_input(code, chosen))
                self._largest_size = limit
                return
        raise BuildError(f"found no {code} for {self.version.label} in {_MOST_ATTEMPTS} attempts")

    def extend(self, code: Op) -> bool:
        """Add an operation that reads the graph's tensors. False if it can't."""
        return self._extend_from(code, self._latest) or (
            code in self._first_read and self._extend_from(code, [self._first_read[code]])
        )

    def extend_by_any(self) -> Op:
        """Add any operation that can read the graph's tensors, and return which."""
        for _ in range(_MOST_ATTEMPTS):
            if self.extend(code := self.rng.choice(self._operations)):
                return code
        self.start(code)
        return code

    def finish(self) -> ModelBase:
        """The model. Its outputs are the results that nothing reads, and a few others."""
        outputs = [
            t for t, is_read in self._is_read.items() if not is_read or t in self._also_returned
        ]
        block = Block([*self._inputs], self.nodes, [*outputs])
        return convert(assemble(Program(block)), self.version)

    def _extend_from(self, code: Op, tensors: Sequence[Tensor]) -> bool:
        types = self.choices.types[code]
        options: list[tuple[Tensor, Binding]]
        if code in _CONTROL_FLOW:
            options = [(x, {}) for x in tensors if x.type in types and can_return(x.type)]
        else:
            options = [
                (x, binding)
                for type in types
                for binding in bindings(code, self.version, type, types)
                for x in tensors
                if fits(code, binding, x)
            ]
        weights = [self._appeal(x) for x, _ in options]
        for x, binding in self.rng.choices(options, weights, k=_ATTEMPTS) if options else ():
            with suppress(Rejected):
                if code in _CONTROL_FLOW:
                    self._add(code, x, self._draw_control_flow(code, [x]))
                else:
                    self._add(code, x, draw_operation(self, code, binding, x))
                return True
        return False

    def _appeal(self, x: Tensor) -> float:
        """Unread tensors are preferred, which makes a graph deep, and so are larger ones."""
        return min(math.prod(x.sizes), 16) * (1 if self._is_read[x] else 12)

    def _add(self, code: Op, x: Tensor, node: Node) -> None:
        self.nodes.append(node)
        self._first_read.setdefault(code, x)
        for tensor in cast("Sequence[Tensor]", node.inputs):
            if is_variable(tensor):
                if tensor not in self._is_read:
                    self._inputs.append(tensor)
                    self._latest.append(tensor)
                self._is_read[tensor] = True
        for tensor in cast("Sequence[Tensor]", node.outputs):
            self._is_read[tensor] = False
            if self.rng.chance(0.08):
                self._also_returned.add(tensor)
            if None not in tensor.sizes and (not tensor.sizes or varies(tensor)):
                self._latest.append(tensor)

    def _draw_on_input(self, code: Op, type: OperandType) -> tuple[Tensor, Node]:
        if code not in _CONTROL_FLOW:
            binding = self.rng.choice(bindings(code, self.version, type, self.choices.types[code]))
            x = first_input(self, code, binding)
            return x, draw_operation(self, code, binding, x)
        shape = [self.size() for _ in range(self.rng.randint(1, 3))]
        passed = [new_input(self, type, shape)]
        if not can_return(type):
            passed.insert(0, new_input(self, F32, shape))
        return passed[0], self._draw_control_flow(code, passed)

    def _draw_control_flow(self, code: Op, passed: list[Tensor]) -> Node:
        x = passed[0]
        alike = [t for t in self._latest if (t.type, t.shape) == (x.type, x.shape) and t is not x]
        passed += self.rng.sample(alike, min(len(alike), self.rng.randint(0, 1)))
        return _CONTROL_FLOW[code](self, passed, self._draw_chain)

    def _draw_chain(self, inputs: Sequence[Tensor]) -> list[Node]:
        """The nodes of a subgraph: of the caller's operations, if any of them will do."""
        inner = RandomGraph(self.choices, self.rng, self._largest_size)
        inner.takes_inputs = False
        inner._latest.extend(inputs)
        x = like = inputs[0]
        type = OperandType(x.type)
        able = [code for code in _IN_SUBGRAPHS if type in runnable_types(code, self.version)]
        able = [code for code in able if code in self.choices.types] or able
        for code in self.rng.choices(able, k=self.rng.randint(1, 2)):
            binding = bindings(code, self.version, type, (type,))[0]
            if not fits(code, binding, x):
                raise Rejected
            inner.nodes.append(draw_operation(inner, code, binding, x, like))
            x = cast("Tensor", inner.nodes[-1].outputs[0])
            x.amplified = any(tensor.amplified for tensor in inputs)
        return inner.nodes
