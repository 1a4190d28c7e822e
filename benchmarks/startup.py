"""Time `nntypes check` and `nntypes compat` as whole processes, against bare imports.

Runs alternate between a command and its baseline, and each one's least time counts.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"
PYDANTIC = "from pydantic import BaseModel\nclass Point(BaseModel):\n    x: int\nPoint(x=1)"
NUMPY_AND_PYDANTIC = "import numpy\nfrom pydantic import BaseModel"


def seconds(*arguments: str | Path) -> float:
    """The time that Python takes with these arguments."""
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def main() -> None:
    """Print both ratios."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tflite", type=Path, help="the .tflite file for compat")
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args()
    # The first run leaves bytecode, as an installed package has it.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for command, model, baseline in (
        ("check", EXAMPLES / "edges.json", PYDANTIC),
        ("compat", options.tflite, NUMPY_AND_PYDANTIC),
    ):
        times = [
            (seconds("-m", "nntypes", command, model), seconds("-c", baseline))
            for _ in range(options.rounds)
        ]
        ours, theirs = map(min, zip(*times, strict=True))
        print(f"{command}: {ours / theirs:.2f} times its baseline of {theirs * 1000:.0f} ms")


if __name__ == "__main__":
    main()
