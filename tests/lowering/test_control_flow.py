"""IF, WHILE and the subgraphs that they run."""

import numpy as np
import pytest

import nntypes
from nntypes import OperationType
from nntypes.ir.assembly import assemble
from nntypes.ir.constants import constant
from nntypes.ir.core import Block, Node, Program
from nntypes.ir.tape import Tape
from nntypes.lowering.control_flow import reference_to
from nntypes.lowering.engine import Rewrite
from tests.support.lowering_checks import (
    f16,
    f32,
    operation_names,
    refusal,
    rewrite_names,
    verified,
)
from tests.support.operations import tensor

TRUE, FALSE = (constant(np.array([flag])) for flag in (True, False))


def branch(name, *args, like=f32):
    tape, x = Tape(), like(3)
    return Block([x], tape.nodes, [tape.op(name, x, *args)])


def choice(condition, then, otherwise, times=1):
    """A graph that runs an IF on its input some times over."""
    start = x = then.inputs[0].like((3,))
    leading = [condition, reference_to(then), reference_to(otherwise)]
    nodes = [Node(OperationType.IF, [*leading, x], [x := x.like((3,))]) for _ in range(times)]
    return Block([start] + [condition] * (condition.data is None), nodes, [x])


def model(graph):
    return assemble(Program(graph))


def flag():
    return tensor("TENSOR_BOOL8", (1,))


@pytest.mark.parametrize(("condition", "names"), [(TRUE, ["MUL"] * 2), (FALSE, ["TANH"] * 2)])
def test_a_constant_if_becomes_its_branch(condition, names):
    graph = choice(condition, branch("NEG", like=f16), branch("TANH", like=f16), times=2)
    lowered = verified(model(graph), "1.0")
    assert operation_names(lowered.model) == names
    assert Rewrite("inline-constant-if", (0, 1)) in lowered.rewrites


def test_other_ifs_remain():
    graph = choice(flag(), branch("RELU"), branch("TANH"))
    assert "inline-constant-if needs a constant condition" in refusal(model(graph), "1.2")


def test_subgraphs_are_rewritten_and_their_callers_are_named():
    inner = choice(TRUE, branch("RELU"), branch("TANH"))
    lowered = verified(model(choice(flag(), branch("REVERSE", [0]), inner, times=2)), "1.3")
    assert lowered.rewrites == [Rewrite("reverse-to-strided-slice", (0, 1))]
    assert len(lowered.model.referenced) == 4


def test_what_remains_in_a_subgraph_is_laid_at_its_caller():
    tape, x = Tape(), f32(3)
    y = tape.op("REVERSE", x, tape.op("CAST", first_element(tape, x), out=tensor("TENSOR_INT32")))
    stuck = Block([x], tape.nodes, [y])
    text = refusal(model(choice(flag(), stuck, branch("RELU"))), "1.3")
    assert "main.operations[0]: in a subgraph that it runs, the operation is REVERSE" in text
    assert operation_names(verified(model(choice(FALSE, stuck, branch("RELU"))), "1.3").model) == [
        "RELU"
    ]


def first_element(tape, x):
    return tape.op("SLICE", x, [0], [1])


def loop(step):
    """A WHILE whose subgraphs declare no sizes, and that steps while the first element is small."""
    test, body, (a, b) = Tape(), Tape(), (f32(None), f32(None))
    goes_on = test.op("LESS", first_element(test, a), [50.0])
    graphs = Block([a], test.nodes, [goes_on]), Block([b], body.nodes, [step(body, b)])
    x, y = f32(3), f32(None)
    return model(Block([x], [Node(OperationType.WHILE, [*map(reference_to, graphs), x], [y])], [y]))


def test_a_loops_sizes_are_filled_in():
    source = loop(lambda tape, x: tape.op("ADD", tape.op("REVERSE", x, [0]), [9.0]))
    assert nntypes.validate(source).runtime_only
    assert rewrite_names(verified(source, "aidl-4")) == ["fill-in-shapes"]
    assert rewrite_names(verified(source, "1.3")) == ["fill-in-shapes", "reverse-to-strided-slice"]


def test_a_loop_that_grows_remains():
    source = loop(lambda tape, x: tape.op("CONCATENATION", [x, x], 0))
    assert "known to keep the sizes" in refusal(source, "aidl-4")


def test_deep_nesting_takes_no_stack():
    graph, other = branch("REVERSE", [0]), branch("RELU")
    for _ in range(3000):
        graph = choice(TRUE, graph, other)
    assert operation_names(verified(model(graph), "1.1").model) == ["STRIDED_SLICE"]


def test_inlining_stops_before_it_explodes(monkeypatch):
    monkeypatch.setattr("nntypes.lowering.control_flow._SPARE_COPIES", 100)
    graph = branch("RELU")
    for _ in range(60):
        graph = choice(TRUE, graph, graph, times=2)
    assert "copies of subgraphs that add at most" in refusal(model(graph), "1.2")
