"""Rewrites that round differently, ahead of operations that would turn that into a jump."""

import numpy as np
import pytest

import nntypes
from nntypes import OperationType
from nntypes.ir.constants import constant
from nntypes.ir.core import Block, Node, Program
from nntypes.ir.tape import Tape
from nntypes.lowering.control_flow import reference_to
from nntypes.lowering.lower import lower
from nntypes.lowering.sensitivity import sensitive_values, upstream
from tests.support.lowering_checks import f16, f32, model_of, refusal, run_lowered, s8, u8
from tests.support.operations import tensor

FLIPS = "rounds differently, which could flip"


def count_of_mask(between=0):
    tape = Tape()
    x = tape.op("REDUCE_SUM", f32(1, 49), [1], True)
    for _ in range(between):
        x = tape.op("RELU", x)
    tape.op("FLOOR", x)
    return model_of(tape)


@pytest.mark.parametrize("between", [0, 3000])
def test_a_sum_is_not_made_a_mean_ahead_of_a_floor(between):
    assert f"sum-to-mean {FLIPS}" in refusal(count_of_mask(between), "1.1")


def test_lossy_makes_it_and_says_so():
    model = count_of_mask()
    lowered = lower(model, "1.1", lossy=True)
    assert [(each.name, each.lossy) for each in lowered.rewrites] == [("sum-to-mean", True)]
    masks = [np.float32(np.arange(49) < ones)[None] for ones in range(50)]
    assert [run_lowered(lowered, [mask])[0].item() for mask in masks] != list(range(50))


def test_reports_and_partitions_agree_with_lower():
    model = count_of_mask()
    assert [part.model is None for part in nntypes.partition(model, "1.1")] == [True, False]
    first, _ = nntypes.partition(model, "1.1", exclude=[1], lossy=True)
    assert first.model is not None
    assert all(part.model is None for part in nntypes.partition(model, "1.1", exclude=[1]))


def test_rounding_after_the_floor_or_beside_it_is_allowed():
    tape, x = Tape(), f32(1, 49)
    after = tape.op("REDUCE_SUM", tape.op("FLOOR", x), [1], True)
    lowered = lower(model_of(tape, after, tape.op("HARD_SWISH", x)), "1.1")
    assert [each.lossy for each in lowered.rewrites] == [False, False]


@pytest.mark.parametrize(("divisor", "is_exact"), [(0.25, True), (49.0, False)])
def test_a_rule_is_used_where_it_is_bit_exact(divisor, is_exact):
    tape = Tape()
    tape.op("FLOOR", tape.op("DIV", tape.op("SUB", f32(4), f32(4)), [divisor]))
    assert any(each.lossy for each in lower(model_of(tape), "1.0", lossy=True).rewrites) != is_exact


@pytest.mark.parametrize(("scale", "meets_a_tie"), [(0.1, True), (0.15, False)])
def test_a_change_of_scale_is_bit_exact_if_no_step_lands_near_a_tie(scale, meets_a_tie):
    tape = Tape()
    joined = tape.op("CONCATENATION", [u8(256), u8(1, scale=scale)], 0, out=u8(257, scale=scale))
    tape.op("FLOOR", tape.op("DEQUANTIZE", joined))
    model = model_of(tape)
    lowered = lower(model, "1.0", lossy=True)
    assert [each.lossy for each in lowered.rewrites] == [meets_a_tie]
    every = [np.arange(256, dtype=np.uint8), np.zeros(1, np.uint8)]
    assert meets_a_tie or np.array_equal(run_lowered(lowered, every), nntypes.run(model, every))


@pytest.mark.parametrize(("name", "rounds"), [("AVERAGE_POOL_2D", True), ("MAX_POOL_2D", False)])
def test_a_change_of_sign_counts_only_where_it_moves_a_tie(name, rounds):
    tape = Tape()
    tape.op("ARGMAX", tape.op(name, s8(1, 4, 4, 3), filter_height=2, filter_width=2), 3)
    assert [each.lossy for each in lower(model_of(tape), "1.2", lossy=True).rewrites] == [rounds]
    assert not rounds or f"signed-to-unsigned {FLIPS}" in refusal(model_of(tape), "1.2")


def test_float16_is_not_widened_ahead_of_a_floor():
    tape = Tape()
    tape.op("FLOOR", tape.op("MUL", f16(4), f16(4)))
    assert f"float16-to-float32 {FLIPS}" in refusal(model_of(tape), "1.1")


def block(name, *args):
    tape, x = Tape(), f32(1)
    return Block([x], tape.nodes, [tape.op(name, x, *args)])


@pytest.mark.parametrize("floors_inside", [False, True])
def test_sensitivity_passes_into_and_out_of_a_branch(floors_inside):
    tape = Tape()
    inner, outer = ("FLOOR", "HARD_SWISH") if floors_inside else ("HARD_SWISH", "FLOOR")
    branches = [reference_to(block(inner)), reference_to(block("RELU"))]
    x = tape.op(outer, f32(1)) if floors_inside else f32(1)
    tape.nodes.append(Node(OperationType.IF, [constant([True]), *branches, x], [y := f32(1)]))
    if not floors_inside:
        tape.op(outer, y)
    assert f"hard-swish-to-mul {FLIPS}" in refusal(model_of(tape), "1.1")


def test_what_a_loop_tests_is_sensitive_in_its_body():
    test, body = block("LESS", [9.0]), block("HARD_SWISH")
    x, y = f32(1), tensor("TENSOR_FLOAT32", (1,))
    loop = Node(OperationType.WHILE, [reference_to(test), reference_to(body), x], [y])
    found = sensitive_values(Program(Block([x], [loop], [y])))
    assert {x, *body.outputs} <= found and y not in found


def test_upstream_follows_cycles_and_ignores_what_comes_after():
    assert upstream("c", [("a", "b"), ("bc", "cd"), ("d", "e")]) == {"a", "b", "c"}
