"""What fixed files do in LiteRT once an app resizes their inputs.

Run it from the top of the repository: python -m benchmarks.fix_resizing
"""

import argparse
import base64
import sys
from collections import Counter
from pathlib import Path

import nntypes
from tests.support.delegate_cases import corpus
from tests.support.resizing import outcomes

_WORST_FIRST = "wrong", "crash", "fail", "same"


def main() -> int:
    """Count the files by their worst outcome. The status is 1 if one answers wrongly."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="files in place of the cases")
    parser.add_argument("--api", type=int, nargs="+", default=[28, 29, 30])
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth case")
    parser.add_argument("--first", type=int, default=0, metavar="N", help="start at the Nth case")
    parser.add_argument("--resizes", type=int, default=8, metavar="N", help="beside the batch")
    options = parser.parse_args()
    files = [(path.name, path.read_bytes(), None) for path in options.models] or [
        (case["id"], base64.b64decode(case["tflite"]), case.get("feeds"))
        for case in corpus()[options.first :: options.every]
    ]
    status = 0
    for api in options.api:
        counts = Counter[str]()
        for seed, (name, data, feeds) in enumerate(files):
            fixed = nntypes.fix(data, f"api-{api}")
            counts["whole"] += fixed.after.whole
            if not fixed.rewrites:
                continue
            counts["changed"] += 1
            counts["guarded"] += any(each.name == "guard-sizes" for each in fixed.rewrites)
            found = outcomes(data, fixed, seed, feeds, most=options.resizes)
            for title, of_batch in ("batch", True), ("other axes", False):
                seen = {outcome for kind, outcome in found if (kind == "batch") == of_batch}
                if worst := next((each for each in _WORST_FIRST if each in seen), None):
                    counts[f"{title}: {worst}"] += 1
                if worst in ("wrong", "crash"):
                    status = 1
                    print(f"API {api}, {name}, {title}: {worst}", flush=True)
        print(f"API {api}, {len(files)} files:", dict(sorted(counts.items())), flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
