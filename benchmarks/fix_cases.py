"""How many files `fix` makes whole, and whether it breaks a promise.

The files are the delegate's recorded cases, or with --random the graphs of the property test.
With --onnx they are the cases of ONNX Runtime's provider, and stay .onnx files.
Run it from the top of the repository: python -m benchmarks.fix_cases
"""

import argparse
import base64
import os
import sys
import time
from collections import Counter
from contextlib import nullcontext
from unittest import mock

# Otherwise ONNX Runtime reports each model that it loads to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import nntypes
from nntypes.fixing.api import FixedFormat
from nntypes.fixing.tflite.running import litert_process
from tests.support import delegate_cases, fix_judge, onnx_fix_judge, provider_cases
from tests.support.random_tflite import random_file

Reach = tuple[bool, bool, float]


def reach(outcome: nntypes.Delegation, has_work: bool) -> Reach:
    """Whether a file works on a release, whether it is whole, and its share of multiply-adds."""
    share = outcome.multiply_add_share if has_work else 0
    return outcome.works, outcome.whole, 1 if outcome.whole else round(share, 2)


def main() -> int:
    """Print each complaint and the counts for each release. The status is 1 after a complaint."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--api", type=int, nargs="+", default=[28, 29, 30])
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--random", type=int, metavar="N", help="take N generated graphs")
    source.add_argument("--onnx", action="store_true", help="take the provider's cases")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth case")
    parser.add_argument("--first", type=int, default=0, metavar="N", help="start at the Nth case")
    parser.add_argument("--without-litert", action="store_true", help="hide LiteRT from fix")
    parser.add_argument("--lossy", action="store_true", help="fix with lossy=True")
    parser.add_argument("--twice", action="store_true", help="check that fixing again is idle")
    parser.add_argument("--count-only", action="store_true", help="leave out the judge")
    options = parser.parse_args()
    part = slice(options.first, None, options.every)
    format: FixedFormat = "onnx" if options.onnx else "tflite"
    complaints = onnx_fix_judge.complaints if options.onnx else fix_judge.complaints
    if options.random:
        cases = [(f"seed {n}", random_file(n), None) for n in range(options.random)[part]]
    else:
        recorded = provider_cases.recorded() if options.onnx else delegate_cases.corpus()
        cases = [(c["id"], base64.b64decode(c[format]), c.get("feeds")) for c in recorded[part]]
    hidden, status = mock.patch.object(litert_process, "is_installed", lambda: False), 0
    reached: dict[tuple[str, int], Reach] = {}
    for api in options.api:
        counts, start, target = Counter[str](), time.monotonic(), f"api-{api}"
        for name, data, feeds in cases:
            found = []
            with hidden if options.without_litert else nullcontext():
                try:
                    fixed = nntypes.fix(data, target, format=format, lossy=options.lossy)
                except nntypes.LimitError:
                    counts["beyond a limit"] += 1
                    continue
                if not options.count_only:
                    found = complaints(data, fixed, target, feeds, twice=options.twice)
            counts["whole before"] += fixed.before.whole
            counts["whole after"] += fixed.after.whole
            if not options.lossy:
                offer = fixed.with_lossy
                counts["more offered whole with lossy"] += bool(offer and offer.after.whole)
            has_work = any(fixed.before.multiply_adds)
            older = reached.get((name, api), ())
            if reach(fixed.after, has_work) < older:
                counts["worse than for an older target"] += 1
                print(f"API {api}, {name}: an older target does better", flush=True)
            for each in fixed.later:
                key, own = (name, each.api_level), reach(each, has_work)
                reached[key] = max(reached.get(key, own), own)
            counts["changed"] += bool(fixed.rewrites)
            counts["with complaints"] += bool(found)
            if found:
                status = 1
                print(f"API {api}, {name}:", "; ".join(found), flush=True)
        totals = ", ".join(f"{n} {what}" for what, n in counts.items())
        print(f"API {api}, {len(cases)} cases in {time.monotonic() - start:.0f} s: {totals}")
    return status


if __name__ == "__main__":
    sys.exit(main())
