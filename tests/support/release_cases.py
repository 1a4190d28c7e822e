"""Models that the compiled CPU code of Android 8.1, 9 and 10 has judged, and their warnings."""

import json
import lzma
from functools import cache

import nntypes
from tests.support.shared import shared_path


@cache
def judged_cases():
    """The cases that some release does not run right, and the others."""
    with lzma.open(shared_path("releases/cases.jsonl.xz"), "rt") as lines:
        cases = list(map(json.loads, lines))
    is_good = [set(case["expect"].values()) == {"ok"} for case in cases]
    return tuple(
        [case for case, good in zip(cases, is_good, strict=True) if good == wanted]
        for wanted in (False, True)
    )


def cpu_warnings(model):
    report = nntypes.validate(model, shapes=True)
    assert report.ok, report
    return [found for found in report.warnings if found.rule == "android-cpu-fault"]
