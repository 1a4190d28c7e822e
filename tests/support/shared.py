"""The conformance data and model files, which lie in a folder beside the repository."""

import json
import lzma
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = Path(os.environ.get("NNTYPES_SHARED", ROOT.parent / "shared"))

EXAMPLE_FILES = ["V1_0", "V1_1", "V1_2", "V1_3", "V1_3_cts_only", "AIDL_V2", "AIDL_V3", "large"]


def shared_path(name):
    """A file in the shared folder. Without it a test skips, or under CI fails."""
    path = SHARED / name
    if not path.exists():
        reason = f"{name} is not in {SHARED}; set NNTYPES_SHARED to the folder that has it"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    return path


def cases(name):
    """Each line of a conformance file, such as "verdicts/models" or "examples/V1_0"."""
    with lzma.open(shared_path(f"conformance/{name}.jsonl.xz"), "rt") as lines:
        yield from map(json.loads, lines)


def assert_none(failures):
    """Fail with the first few of a run's failures, and their number."""
    assert not failures, f"{len(failures)} cases failed:\n" + "\n".join(map(str, failures[:15]))
