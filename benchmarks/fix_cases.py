"""How many of the delegate's recorded cases `fix` makes whole, and whether it breaks a promise.

Run it from the top of the repository: python -m benchmarks.fix_cases
"""

import argparse
import base64
import sys
from collections import Counter
from unittest import mock

import nntypes
from nntypes.fixing.tflite import litert_process
from tests.support.delegate_cases import corpus
from tests.support.fix_judge import complaints


def main() -> int:
    """Print each complaint and the counts for each release. The status is 1 after a complaint."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--api", type=int, nargs="+", default=[28, 29, 30])
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth case")
    parser.add_argument("--first", type=int, default=0, metavar="N", help="start at the Nth case")
    parser.add_argument("--without-litert", action="store_true", help="hide LiteRT from fix")
    options = parser.parse_args()
    cases, status = corpus()[options.first :: options.every], 0
    for api in options.api:
        counts = Counter[str]()
        for case in cases:
            data, target = base64.b64decode(case["tflite"]), f"api-{api}"
            installed = not options.without_litert
            with mock.patch.object(litert_process, "is_installed", return_value=installed):
                fixed = nntypes.fix(data, target)
                found = complaints(data, fixed, target, case.get("feeds"))
            counts["whole before"] += fixed.before.whole
            counts["whole after"] += fixed.after.whole
            counts["changed"] += bool(fixed.rewrites)
            counts["with complaints"] += bool(found)
            if found:
                status = 1
                print(f"API {api}, {case['id']}:", "; ".join(found), flush=True)
        print(f"API {api}, {len(cases)} cases:", ", ".join(f"{n} {k}" for k, n in counts.items()))
    return status


if __name__ == "__main__":
    sys.exit(main())
