import numpy as np
import pytest

from nntypes.ir.budget import Budget, OverBudget
from nntypes.ir.constants import constant
from nntypes.ir.core import Value
from nntypes.ir.tape import Tape
from nntypes.runtime.folding import NotFoldable, evaluate, fold

ONES = constant(np.ones((2, 2), np.float32))


def recorded(*steps, x=ONES):
    tape = Tape()
    for name, *arguments in steps:
        x = tape.op(name, x, *arguments)
    return tape.nodes, [x]


def test_a_run_of_nodes_becomes_a_constant_and_is_charged_for_all_that_it_touches():
    budget = Budget(48)
    (result,) = fold(*recorded(("NEG",), ("ABS",)), budget)
    assert (result.array().tolist(), budget.left) == ([[1, 1], [1, 1]], 0)
    assert fold(*recorded(("NEG",), ("ABS",)), Budget(47)) is None


@pytest.mark.parametrize(
    "run",
    [
        recorded(("NEG",), ("ADD", Value(ONES.type, (2,)))),
        recorded(("FULLY_CONNECTED", ONES, [0.0, 0.0])),
        recorded(("RANDOM_MULTINOMIAL", 1, [1, 2])),
    ],
    ids=["varying", "costly", "random"],
)
def test_what_is_left_to_run(run):
    assert fold(*run, Budget(1 << 20)) is None


def test_evaluating_says_why_it_cannot():
    tape = Tape()
    past_the_end = tape.op("GATHER", ONES, 0, tape.op("ABS", constant([7])))
    with pytest.raises(NotFoldable, match="an operation that runs"):
        evaluate(tape.nodes, [past_the_end], Budget(1 << 20))
    with pytest.raises(OverBudget):
        evaluate(*recorded(("TILE", [100, 100])), Budget(1000))
