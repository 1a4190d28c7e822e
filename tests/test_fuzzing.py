"""Seeded mutations of valid documents, of which only `nntypes.Error` may come."""

import base64
import json
import os
import random
from contextlib import suppress

import pytest

import nntypes
from tests.support import documents
from tests.support.shared import cases

ROUNDS = int(os.environ.get("NNTYPES_FUZZ_ROUNDS", "400"))
NUMBERS = [0, 0, 1, 1, 2, 3, 4, 5, -1, 64, 2**16, 2**31 - 1, -(2**31), 2**32 - 1]
STRANGERS = [None, True, 0.5, 1e-38, 3e38, 2**64, "", "é\n", [], [0], [[]], {}, {"type": 0}]
NAMES = [
    list(enum.__members__)
    for enum in (nntypes.OperandType, nntypes.OperationType, nntypes.Lifetime)
]


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from places(value[key])


def mutate(document, draw):
    parent, key = draw.choice(list(places(document)))
    old = parent[key]
    if draw.random() < 0.3 and isinstance(document.get("operandValues"), str):
        with suppress(ValueError):
            data = bytearray(base64.b64decode(document["operandValues"]))
            start = draw.randrange(len(data)) // 4 * 4
            word = draw.choice([*NUMBERS, 0x7FC00000, 0x7F800000]) % 2**32
            data[start : start + 4] = word.to_bytes(4, "little")
            document["operandValues"] = documents.b64(data)
    elif draw.random() < 0.1:
        parent[key] = json.loads(json.dumps(draw.choice(STRANGERS)))
    elif isinstance(old, int | float):
        parent[key] = draw.choice(
            [*NUMBERS, old + 1, old - 1, old * 2, old * 1e30 if old % 1 else 0]
        )
    elif isinstance(old, str):
        parent[key] = draw.choice(
            next((names for names in NAMES if old in names), documents.VERSIONS)
        )
    elif isinstance(old, list) and old and draw.random() < 0.5:
        old.append(json.loads(json.dumps(draw.choice(old))))
    else:
        del parent[key]


def exercise(text, draw):
    """Put a document through everything, and say whether it ran."""
    try:
        model = nntypes.loads(text)
    except nntypes.FormatError:
        return False
    assert nntypes.loads(nntypes.dumps(model)) == model
    nntypes.validate(model, shapes=True)
    version = draw.choice(documents.VERSIONS[:5])
    for use in (nntypes.convert, nntypes.lower):
        with suppress(nntypes.ConversionError):
            result = use(model, version)
            assert nntypes.validate(getattr(result, "model", result)).ok
    with suppress(nntypes.ConversionError):
        assert nntypes.loads(nntypes.dumps(nntypes.unchecked_convert(model, version)))
    with suppress(nntypes.ConversionError):
        assert nntypes.validate(nntypes.convert(nntypes.simplify(model), "canonical")).ok
    nntypes.compatibility(model, version)
    nntypes.to_dot(model)
    try:
        inputs = nntypes.random_inputs(model, memory_limit=2**22)
        nntypes.run(model, inputs, memory_limit=2**24, loop_timeout=0.01)
    except nntypes.ExecutionError as error:
        # With a cause, it would be a kernel's crash and not a check's finding.
        assert error.__cause__ is None
        return False
    return True


def fuzz(sources, seed):
    ran = 0
    for round in range(ROUNDS):
        draw = random.Random(f"{seed} {round}")
        document = json.loads(draw.choice(sources))
        for _ in range(draw.choice([1, 1, 2])):
            mutate(document, draw)
        text = json.dumps(document)
        try:
            ran += exercise(text, draw)
        except Exception as error:
            error.add_note(f"round {round}: {text}")
            raise
    assert ROUNDS / 20 < ran < ROUNDS


@pytest.mark.parametrize("seed", range(3))
def test_our_own_models(seed):
    written = [documents.tiny("1.0"), documents.counting_loop("aidl-1"), documents.nested_ifs(2)]
    made = [
        nntypes.dumps(nntypes.random_model(seed=seed * 10 + number, size=5)) for number in range(10)
    ]
    fuzz([*map(json.dumps, written), *made], seed)


@pytest.mark.parametrize("name", ["V1_0", "V1_2", "V1_3", "AIDL_V3"])
def test_androids_examples(name):
    by_family = {}
    for case in cases(f"examples/{name}"):
        by_family.setdefault(case["id"].split("/")[1], []).append(json.dumps(case["model"]))
    draw = random.Random(name)
    fuzz(
        [
            text
            for texts in by_family.values()
            for text in draw.choices(texts, k=8)
            if len(text) < 20_000
        ],
        name,
    )


def test_damaged_text():
    draw, text, refused = random.Random(0), json.dumps(documents.tiny()).encode(), 0
    for _ in range(3000):
        start = draw.randrange(len(text))
        damaged = (
            text[:start]
            + draw.choice([b"", b"\0", b"\xff", b"\n", b'"', b"\\", b"{", b","])
            + text[start + draw.choice([0, 1, 999]) :]
        )
        try:
            nntypes.loads(damaged)
        except nntypes.FormatError:
            refused += 1
    assert refused > 2000
