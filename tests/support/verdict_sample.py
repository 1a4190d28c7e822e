"""A sample of Android's verdicts that is committed, so that a bare clone tests against them too.

Its cases were generated for this project, and judged by Android 13's validators. To draw it anew
from the shared folder: python -m tests.support.verdict_sample
"""

import json
import lzma
import random
from functools import cache
from pathlib import Path

import nntypes
from tests.support.documents import load
from tests.support.shared import cases

SAMPLE = Path(__file__).parents[1] / "validation/verdict_sample.json.xz"
FILES = [f"verdicts/{name}" for name in ("operations", "models", "requests", "memory")]
SEED = 0


@cache
def _sample():
    return json.loads(lzma.decompress(SAMPLE.read_bytes()))


def sampled(name):
    """The sample's cases of one conformance file, such as "verdicts/models"."""
    return _sample()[name]


def findings(case):
    """The diagnostics that a case of any kind gets."""
    try:
        if "memoryDesc" in case:
            desc = nntypes.loads_memory_desc(json.dumps(case["memoryDesc"]))
            return nntypes.validate_memory_desc(desc, list(map(load, case["models"]))).diagnostics
        if "request" in case:
            request = nntypes.loads_request(json.dumps(case["request"]))
            return nntypes.validate_request(request, load(case["model"])).diagnostics
        return nntypes.validate(load(case["model"])).diagnostics
    except nntypes.FormatError as error:
        return error.diagnostics


def operations_of(case):
    """The types of the operations in the main graph of a case's model."""
    graph = case["model"].get("main", case["model"])
    return {operation["type"] for operation in graph.get("operations", [])}


def _traits(name, case):
    """What a case shows. A rule that alone decides a case is one that the case holds in place."""
    found, expect = findings(case), case["expect"]
    rules = frozenset(each.rule for each in found if each.severity == "error")
    verdict = expect["valid"], expect.get("level"), expect.get("runtimeOnly")
    yield from (each.rule for each in found)
    if len(rules) > 1:
        return
    document = case.get("memoryDesc") or case.get("request") or case["model"]
    yield document["halVersion"], verdict, rules
    yield from ((rules, each.path.translate(dict.fromkeys(b"0123456789"))) for each in found)
    if name == "verdicts/models":
        yield from operations_of(case)
    if name == "verdicts/operations":
        graph = case["model"].get("main", case["model"])
        types = frozenset(operand["type"] for operand in graph["operands"] if expect["valid"])
        yield from ((operation, verdict, rules, types) for operation in operations_of(case))


def draw():
    """From each file, in a seeded order, every case that shows something that none before it did."""
    sample = {}
    for name in FILES:
        shuffled, seen, sample[name] = list(cases(name)), set(), []
        random.Random(SEED).shuffle(shuffled)
        for case in shuffled:
            if new := set(_traits(name, case)) - seen:
                seen |= new
                sample[name].append(case)
        sample[name].sort(key=lambda case: case["id"])
    return sample


if __name__ == "__main__":
    SAMPLE.write_bytes(lzma.compress(json.dumps(draw(), separators=(",", ":")).encode(), preset=9))
