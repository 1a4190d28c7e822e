"""Drawing IF and WHILE, whose subgraphs are short chains that keep a tensor's type and shape."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from nntypes.hal.catalog import TYPE_FACTS
from nntypes.hal.enums import OperandType, OperationType
from nntypes.ir.core import Block, Node
from nntypes.testing.generator.operations import Context, new_input, require_in_range
from nntypes.testing.generator.tensors import Tensor, evaluate
from nntypes.validation.signatures.shorthand import B8, I32, Q8_CHANNEL

Chain = Callable[[Sequence[Tensor]], list[Node]]
"""Draws the nodes of a subgraph that has some inputs. The last result is like the first input."""


def can_return(type: int) -> bool:
    """Whether some operation computes a value of a type, as a subgraph's outputs need."""
    return TYPE_FACTS[type].is_tensor and type != Q8_CHANNEL


def draw_if(context: Context, passed: Sequence[Tensor], chain: Chain) -> Node:
    """An IF that computes on the first of the values that it passes."""
    conditions = [t for t in context.readable() if (t.type, t.shape) == (B8, (1,))]
    condition = conditions[-1] if conditions else new_input(context, B8, [1])
    branches, results = [], []
    for _ in ("then", "else"):
        inputs = [tensor.twin() for tensor in passed]
        nodes = chain(inputs)
        results.append(_result(nodes))
        branches.append(_subgraph(Block([*inputs], nodes, [results[-1]])))
    output = results[0].twin()
    output.positive = False
    output.samples = [
        results[not chosen.item()].samples[sample]
        for sample, chosen in enumerate(condition.samples)
    ]
    return Node(OperationType.IF, [condition, *branches, *passed], [output])


def draw_while(context: Context, passed: Sequence[Tensor], chain: Chain) -> Node:
    """A WHILE that replaces the first of the values that it passes, for 1 to 3 iterations."""
    iterations = context.rng.randint(1, 3)
    operands = [passed[0], _integer(0), *passed[1:]]

    inputs, goes_on = [tensor.twin() for tensor in operands], Tensor(B8, [1])
    less = Node(OperationType.LESS, [inputs[1], _integer(iterations)], [goes_on])
    test = Block([*inputs], [less], [goes_on])

    state, counter, *others = inputs = [tensor.twin() for tensor in operands]
    nodes, counted = chain([state, *others]), Tensor(I32, [1])
    no_activation = Tensor(OperandType.INT32).hold(0)
    add = Node(OperationType.ADD, [counter, _integer(1), no_activation], [counted])
    body = Block([*inputs], [*nodes, add], [_result(nodes), counted])

    for _ in range(iterations - 1):
        state.samples = _result(nodes).samples
        for node in nodes:
            (_result([node]).samples,) = evaluate(node)
    output = _result(nodes).twin()
    output.positive = False
    require_in_range(output.reals())
    return Node(OperationType.WHILE, [_subgraph(test), _subgraph(body), *operands], [output])


def _result(nodes: Sequence[Node]) -> Tensor:
    return cast("Tensor", nodes[-1].outputs[0])


def _integer(number: int) -> Tensor:
    return Tensor(I32).hold(np.array([number]))


def _subgraph(block: Block) -> Tensor:
    value = Tensor(OperandType.SUBGRAPH)
    value.subgraph = block
    return value
