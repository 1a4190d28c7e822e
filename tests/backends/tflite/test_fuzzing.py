"""Whatever a damaged file holds, the delegate's decision raises only `nntypes.Error`."""

import base64
import contextlib
import os
import random

import pytest

import nntypes
from nntypes.backends.tflite.delegate import delegate_releases
from nntypes.formats.tflite.format.reader import read_file
from nntypes.formats.tflite.format.records import Quantization, options_of
from nntypes.formats.tflite.format.schema import OPERATORS, TYPES
from tests.support.delegate_cases import REQUIREMENTS, file_of, sample

ROUNDS = int(os.environ.get("NNTYPES_FUZZ_ROUNDS", "1200"))
NAMES = [name for name in REQUIREMENTS if name in OPERATORS]
INTEGERS = [-(2**31), -5, -1, 0, 1, 2, 3, 4, 255, 2**31 - 1]
SCALES = [0.0, -1.0, 2**-149, 0.5, 2.0**127, float("inf"), float("nan")]


def flip_bytes(case, rng):
    data = bytearray(base64.b64decode(case["tflite"]))
    for _ in range(rng.randint(1, 3)):
        data[rng.randrange(len(data))] = rng.choice([0, 1, 2, 3, 9, 127, 255])
    return read_file(bytes(data))


def edit_records(case, rng):
    file = file_of(case)
    graph = file.subgraphs[0]
    tensors, operators = list(graph.tensors), list(graph.operators)
    for _ in range(rng.randint(1, 3)):
        at, step = rng.randrange(len(tensors)), rng.randrange(len(operators))
        op, name = operators[step], rng.choice(NAMES)
        if rng.random() < 0.6:
            zero_point = rng.choice([*INTEGERS, 2**62])
            edits = [
                {"type": rng.choice(TYPES[:10])},
                {"shape": tuple(rng.choices([0, 1, 2, 3, 2**31 - 1], [1, 5, 5, 2, 1], k=rng.randrange(6)))},
                {"data": rng.choice([None, b"", bytes(3), bytes(16), rng.randbytes(4), rng.randbytes(32)])},
                {"quantization": Quantization(tuple(rng.choices(SCALES, k=rng.choice([0, 1, 1, 2]))), (zero_point,), rng.choice(INTEGERS))},
            ]  # fmt: skip
            tensors[at] = tensors[at]._replace(**rng.choice(edits))
        else:
            numeric = [key for key, value in op.options.items() if isinstance(value, int | str)]
            edits = [
                {"name": name, "options": options_of(name), "version": 1},
                {"inputs": op.inputs[:-1]},
                {"inputs": (*op.inputs, rng.choice([-1, at]))},
                {"inputs": tuple(rng.choice([i, i, i, -1, at]) for i in op.inputs)},
                {"outputs": rng.choice([(), (at,), (*op.outputs, at)])},
                {"options": {**op.options, **{key: rng.choice(INTEGERS) for key in rng.sample(numeric, min(len(numeric), 1))}}},
            ]  # fmt: skip
            operators[step] = op._replace(**rng.choice(edits))
    return file._replace(subgraphs=[graph._replace(tensors=tensors, operators=operators)])


@pytest.mark.parametrize("damage", [flip_bytes, edit_records])
def test_only_our_errors_come_out(damage):
    rng, answered = random.Random(0), 0
    small = [case for case in sample() if len(case["tflite"]) < 6000]
    for _ in range(ROUNDS):
        with contextlib.suppress(nntypes.Error):
            for outcome in delegate_releases(damage(rng.choice(small), rng)).values():
                found = [
                    outcome.error,
                    *outcome.refusals.values(),
                    *outcome.faults,
                    *outcome.warnings,
                ]
                assert all(str(each).isprintable() for each in found)
                assert 0 <= outcome.multiply_add_share <= 1
            answered += 1
    assert ROUNDS / 10 < answered < ROUNDS
