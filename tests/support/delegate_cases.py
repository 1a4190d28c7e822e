"""The real delegate's recorded decisions, and a committed sample of them for a bare clone.

The sample is a few cases, picked greedily in a seeded order, that show all that the whole corpus
shows of the tables' rows. To draw it anew: python -m tests.support.delegate_cases
"""

import base64
import json
import lzma
import random
from functools import cache
from pathlib import Path

from nntypes.backends.backend import RELEASES
from nntypes.backends.tflite import float16
from nntypes.backends.tflite.delegate import delegate_releases
from nntypes.formats.tflite.format.reader import read_file
from nntypes.formats.tflite.operators import ENTRIES, delegated_entries
from nntypes.formats.tflite.operators.conversions import dequantizes_float16_weights
from nntypes.formats.tflite.operators.terms.requirements import NewestVersion, TakesTypes
from nntypes.formats.tflite.prepare import prepare_graph
from tests.support.shared import shared_path

SAMPLE = Path(__file__).parents[1] / "backends/tflite/sample.jsonl.xz"
SEED = 0

REQUIREMENTS = {name: entry.requires for name, entry in delegated_entries().items()}


def _read(path):
    with lzma.open(path, "rt") as lines:
        return list(map(json.loads, lines))


@cache
def sample():
    """The committed cases."""
    return _read(SAMPLE)


def corpus():
    """All the cases in the shared folder."""
    return _read(shared_path("delegate/cases.jsonl.xz"))


@cache
def shared_case(name):
    """The bytes of the shared case whose id starts with a name."""
    (case,) = (case for case in corpus() if case["id"].startswith(name))
    return base64.b64decode(case["tflite"])


def file_of(case):
    """A case's file, as records."""
    return read_file(base64.b64decode(case["tflite"]))


def operators_of(file):
    """The main graph's operators as the delegate is asked about them."""
    prepared = prepare_graph(file)
    asked = [] if prepared.dynamic else float16.bypass_dequantize(prepared.operators)
    return [op for op in asked if not dequantizes_float16_weights(op)]


def variant_of(op):
    """An operator's key in `REQUIREMENTS`."""
    variant = op.name in ENTRIES and ENTRIES[op.name].delegate_variant
    return variant.name if variant and variant.applies(op) else op.name


def rows_shown(file):
    """Each requirement that a file is put to, whether it fails, and the type or version tried."""
    for op in operators_of(file):
        for number, row in enumerate(REQUIREMENTS.get(variant_of(op), ())):
            tried = None
            if isinstance(row, TakesTypes):
                tried = (op.output if row.role == "output" else op.input)(row.position).type
            elif isinstance(row, NewestVersion):
                tried = min(op.record.version, row.newest + 1)
            yield variant_of(op), number, row.check(op) is not None, tried


def _shown(case):
    file = file_of(case)
    found = set(rows_shown(file))
    operators = operators_of(file)
    for release, outcome in delegate_releases(file).items():
        expected = case["expect"][str(release.api_level)]
        found |= {(each.rule, each.cause) for each in outcome.faults + outcome.warnings}
        found.add((release, outcome.error and outcome.error.cause, min(len(outcome.dropped), 2)))
        if not outcome.error and "android" not in expected:
            taken = {index for part in outcome.partitions for index in part}
            found |= {
                (variant_of(op), release, op.output().type)
                for op in operators
                if op.position in taken
            }
    return found


def recorded(free, limited):
    """Two delegations, without the limit and with it, in the terms of a recorded entry."""
    entry = {
        "partitions": free.partitions,
        "kept": limited.partitions,
        "failures": {str(index): each.failures for index, each in free.refusals.items()},
    }
    if free.error:
        entry["error"] = free.error.kind
    elif limited.error:
        entry["keptError"] = limited.error.kind
    if free.subgraphs:
        entry["subgraphs"] = {
            str(index): recorded(graph, limited.subgraphs[index])
            for index, graph in free.subgraphs.items()
        }
    return entry


def compare(file, expect):
    """For each phone: its API level, our entry, the recorded one, Android's mark, our faults."""
    free = delegate_releases(file, max_partitions=0)
    is_split = any(len(each.partitions) > 3 for each in free.values())
    limited = delegate_releases(file) if is_split else free
    for release in RELEASES:
        expected = dict(expect[str(release.api_level)])
        mark, _ = expected.pop("android", None), expected.pop("androidLog", None)
        ours = recorded(free[release], limited[release])
        yield release.api_level, ours, expected, mark, free[release].faults


def main():
    """Draw the sample."""
    cases = corpus()
    random.Random(SEED).shuffle(cases)
    shown = [_shown(case) for case in cases]
    wanted, drawn = set().union(*shown), []
    while wanted:
        best = max(range(len(cases)), key=lambda i: len(shown[i] & wanted))
        wanted -= shown[best]
        drawn.append({key: cases[best][key] for key in ("id", "tflite", "expect")})
    lines = [json.dumps(case) + "\n" for case in sorted(drawn, key=lambda case: case["id"])]
    SAMPLE.write_bytes(lzma.compress("".join(lines).encode(), preset=9 | lzma.PRESET_EXTREME))


if __name__ == "__main__":
    main()
