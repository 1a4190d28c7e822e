"""Tensors of rank 5 and above give numpy's results, with no operation above rank 4."""

import math

import numpy as np
import pytest

import nntypes
from nntypes.hal.enums import OperandType
from nntypes.ir.assembly import assemble
from nntypes.ir.budget import Budget
from nntypes.ir.core import Block, Program, Value
from nntypes.ir.patterns.failures import ShapeMismatch
from nntypes.ir.patterns.high_rank import Shaped, aligned, repeated, shaped
from nntypes.ir.patterns.movement import copy
from nntypes.ir.patterns.tape import PatternTape


def flat(shape):
    return Shaped(Value(OperandType.TENSOR_FLOAT32, (math.prod(shape),)), tuple(shape))


def computed(pattern, *arrays):
    """The flat result of a pattern on some arrays."""
    tape, inputs = PatternTape(Budget(1 << 20)), [flat(array.shape) for array in arrays]
    result = copy(tape, pattern(tape, *inputs))
    assert all(len(value.shape) <= 4 for node in tape.nodes for value in node.outputs)
    model = assemble(Program(Block([x.value for x in inputs], tape.nodes, [result])))
    (found,) = nntypes.run(model, [array.ravel() for array in arrays])
    return found.ravel()


def sample(rng, shape):
    return rng.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("seed", range(40))
def test_any_broadcast_and_difference(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice([1, 2, 2, 3, 3], rng.integers(5, 9)).tolist())
    a, b = (sample(rng, np.where(rng.random(len(shape)) < 0.6, shape, 1)[n:]) for n in (0, 1))
    found = computed(lambda tape, a: repeated(tape, a, shape).value, a)
    np.testing.assert_array_equal(found, np.broadcast_to(a, shape).ravel())
    found = computed(lambda tape, *both: tape.op("SUB", *aligned(tape, both)), a, b)
    np.testing.assert_array_equal(found, (a - b).ravel())


def test_shapes_that_do_not_fit_are_a_mismatch():
    tape = PatternTape(Budget(0))
    with pytest.raises(ShapeMismatch, match="can't reshape"):
        shaped(tape, flat([6]).value, (1, 1, 1, 2, 2))
    with pytest.raises(ShapeMismatch, match="does not broadcast to"):
        repeated(tape, flat([2, 2]), (1, 1, 1, 1, 2))
    with pytest.raises(ShapeMismatch, match="does not broadcast with"):
        aligned(tape, [flat([2]), flat([3])])
