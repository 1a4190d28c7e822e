"""Random arguments, mostly bad: no kernel crashes, and knowing less never changes an answer."""

import random

import numpy as np
import pytest

import nntypes
from nntypes.ir.constants import constant
from nntypes.ir.core import Value
from nntypes.validation.shapes.sizes import agree
from tests.support.operations import inferred_shapes, operation_model

# t is a tensor, i an integer, f a float, v a vector of integers, and p a table of paddings.
ARGUMENTS = {
    "ADD MAXIMUM PRELU LESS": "tt",
    "MEAN": "tvi",
    "REDUCE_MAX REDUCE_PROD RESHAPE SQUEEZE TRANSPOSE REVERSE TILE": "tv",
    "ARGMAX TOPK_V2 EXPAND_DIMS L2_NORMALIZATION": "ti",
    "SOFTMAX LOG_SOFTMAX": "tfi",
    "LOCAL_RESPONSE_NORMALIZATION": "tifffi",
    "CHANNEL_SHUFFLE SPLIT": "tii",
    "RANDOM_MULTINOMIAL GATHER": "tiv",
    "PAD": "tp",
    "MIRROR_PAD": "tpi",
    "SLICE": "tvv",
    "STRIDED_SLICE": "tvvviii",
    "CONCATENATION": "tti",
    "PACK": "itt",
    "FILL": "vf",
    "EMBEDDING_LOOKUP": "vt",
    "HASHTABLE_LOOKUP": "vvt",
    "LSH_PROJECTION": "tt-i",
}
KINDS = {name: kinds for names, kinds in ARGUMENTS.items() for name in names.split()}


def random_arguments(rng, kinds):
    rank = rng.choice([1, 1, 2, 2, 2, 3, 5, 64])

    def integers(*shape):
        choices = [0, 1] * 8 + [2] * 4 + [-1, -1, -2, 3, 2**31 - 1, -(2**31)]
        return np.array(rng.choices(choices, k=int(np.prod(shape))), np.int32).reshape(shape)

    def floats():
        sizes = rng.choices([0, 1, 1, 2, 2, 2, 2, 4], k=min(rank, 5))
        return np.ones(sizes + [1] * (rank - len(sizes)), np.float32)

    makers = {
        "t": floats,
        "i": integers,
        "f": lambda: np.array(rng.choice([1, 1, 0, -1, np.inf]), np.float32),
        "v": lambda: integers(rng.choice([rank, rank, rank, 1, 2, 0])),
        "p": lambda: integers(rank, 2),
        "-": lambda: None,
    }
    return [makers[kind]() for kind in kinds]


def described(array, rng=None):
    """An input of which nothing is known, or with `rng`, anything from nothing to its value."""
    if array is None:
        return None
    type = constant(array).type
    if not array.ndim:
        type = nntypes.OperandType[type.name.removeprefix("TENSOR_")]
    knowledge = rng.random() if rng else 0
    if knowledge > 0.5 and array.size:
        return constant(array, type)
    if knowledge < 0.1:
        return Value(type, None if array.ndim else ())
    return Value(type, tuple(rng.choice([size, size, None]) for size in array.shape))


def call(function, name, values):
    grouped = {"CONCATENATION": [values[:2], values[-1]], "PACK": [values[0], values[1:]]}
    out = [None] * 2 if name == "SPLIT" else None
    return function(name, *grouped.get(name, values), out=out)


@pytest.mark.parametrize("name", KINDS)
def test_random_arguments(name):
    rng, ran = random.Random(name), 0
    model = call(operation_model, name, list(map(described, random_arguments(rng, KINDS[name]))))
    prepared = nntypes.prepare(model, memory_limit=1 << 20)
    for _ in range(600):
        arrays = random_arguments(rng, KINDS[name])
        inputs = [array for array in arrays if array is not None]
        try:
            results = prepared.run(inputs)
        except nntypes.ExecutionError as error:
            assert error.__cause__ is None, arrays
            continue
        ran += 1
        for _ in range(2 * all(array.ndim <= 4 for array in inputs)):
            shapes = call(inferred_shapes, name, [described(array, rng) for array in arrays])
            for shape, result in zip(shapes, results, strict=True):
                assert agree(shape, result.shape), arrays
    assert ran
