"""Tensors of rank 5 and above give numpy's results, with no operation above rank 4."""

import math

import numpy as np
import pytest

import nntypes
from nntypes.hal.enums import OperandType
from nntypes.ir.assembly import assemble
from nntypes.ir.budget import Budget
from nntypes.ir.core import Block, Program, Value
from nntypes.ir.idioms.failures import ShapeMismatch
from nntypes.ir.idioms.idiom_tape import IdiomTape
from nntypes.ir.idioms.merging import Shaped, aligned, repeated, shaped, transposed
from nntypes.ir.idioms.moves import copy


def flat(shape):
    return Shaped(Value(OperandType.TENSOR_FLOAT32, (math.prod(shape),)), tuple(shape))


def computed(idiom, *arrays):
    """The flat result of an idiom on some arrays, and its operations."""
    tape, inputs = IdiomTape(Budget(1 << 20)), [flat(array.shape) for array in arrays]
    result = copy(tape, idiom(tape, *inputs))
    assert all(len(value.shape) <= 4 for node in tape.nodes for value in node.outputs)
    model = assemble(Program(Block([x.value for x in inputs], tape.nodes, [result])))
    (found,) = nntypes.run(model, [array.ravel() for array in arrays])
    return found.ravel(), [node.type.name for node in tape.nodes]


def sample(rng, shape):
    return rng.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("seed", range(40))
def test_any_transpose_broadcast_and_difference(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice([1, 2, 2, 3, 3], rng.integers(5, 9)).tolist())
    order = rng.permutation(len(shape)).tolist()
    x = sample(rng, shape)
    found, _ = computed(lambda tape, x: transposed(tape, x, order).value, x)
    np.testing.assert_array_equal(found, x.transpose(order).ravel())

    a, b = (sample(rng, np.where(rng.random(len(shape)) < 0.6, shape, 1)[n:]) for n in (0, 1))
    found, _ = computed(lambda tape, a: repeated(tape, a, shape).value, a)
    np.testing.assert_array_equal(found, np.broadcast_to(a, shape).ravel())
    found, _ = computed(lambda tape, *both: tape.op("SUB", *aligned(tape, both)), a, b)
    np.testing.assert_array_equal(found, (a - b).ravel())


def test_a_channel_shuffle_is_one_transpose():
    x = np.zeros((2, 4, 4, 2, 3), np.float32)
    _, names = computed(lambda tape, x: transposed(tape, x, [0, 1, 2, 4, 3]).value, x)
    assert names.count("TRANSPOSE") == 1


def test_shapes_that_do_not_fit_are_a_mismatch():
    tape = IdiomTape(Budget(0))
    with pytest.raises(ShapeMismatch, match="can't reshape"):
        shaped(tape, flat([6]).value, (1, 1, 1, 2, 2))
    with pytest.raises(ShapeMismatch, match="does not broadcast to"):
        repeated(tape, flat([2, 2]), (1, 1, 1, 1, 2))
    with pytest.raises(ShapeMismatch, match="does not broadcast with"):
        aligned(tape, [flat([2]), flat([3])])
