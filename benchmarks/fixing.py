"""What `fix` costs: on published models as a ratio to `compat`, and per operator on large ones.

Times are those of the processor, with what LiteRT's process spends. Run it from the top of the
repository: python -m benchmarks.fixing
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.delegation import SIZES, repeated
from nntypes.formats.tflite.format.writer import write_file
from tests.support.shared import shared_path

ROUNDS = 3
MODELS = {
    "published/deeplabv3_float": "android-10",
    "published/mediapipe_face_detection_full_range_sparse": "android-10",
    "published/mediapipe_palm_detection_lite": "android-9",
    "published/torchaudio_conformer": "android-11",
    "published/ultraface_rfb320": "android-10",
    "tflite/movenet_lightning_int8": "android-11",
    "tflite/selfie_segmentation_fp16": "android-10",
    "tflite/ssd_mobilenet_v1_uint8": "android-9",
}
# The delegate has no mapping for ROUND or CEIL, and only CEIL can be replaced.
PATTERNS = {
    "becomes whole": ("RELU", "CEIL", "TANH", "ADD"),
    "stays in parts": ("RELU", "CEIL", "ROUND", "ADD"),
    "float16, in parts": ("DEQUANTIZE", "ADD", "CEIL", "ROUND"),
}


def seconds(*arguments: str | Path) -> float:
    """The processor time of one command."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([sys.executable, "-m", "nntypes", *arguments], capture_output=True)
    if done.returncode > 1 or b"Traceback" in done.stderr:
        raise SystemExit(done.stderr.decode())
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    """Print both tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=SIZES, metavar="OPERATORS")
    sizes = parser.parse_args().sizes
    # The first run leaves bytecode, as an installed package has it.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "model.tflite"), Path(folder, "fixed.tflite")
        print(f"{'seconds':<44}{'compat':>8}{'fix':>8}{'ratio':>8}")
        for name, target in MODELS.items():
            path = shared_path(f"models/{name}.tflite")
            compat, fix = (
                min(seconds(*command) for _ in range(ROUNDS))
                for command in (["compat", path], ["fix", path, "--target", target, "-o", result])
            )
            print(f"{path.stem:<44}{compat:>8.2f}{fix:>8.2f}{fix / compat:>8.1f}", flush=True)
        print(
            f"\n{'µs per operator':<20}", *(f"{size:>8,}" for size in sizes), "  ratio  to compat"
        )
        for name, pattern in PATTERNS.items():
            costs = []
            for size in sizes:
                source.write_bytes(write_file(repeated(pattern, size)))
                costs.append(seconds("fix", source, "--target", "android-10", "-o", result) / size)
            to_compat = costs[1] * sizes[1] / seconds("compat", source)
            cells = [f"{cost * 1e6:>8.0f}" for cost in costs]
            print(
                f"{name:<20}", *cells, f"{costs[1] / costs[0]:>7.2f} {to_compat:>10.1f}", flush=True
            )


if __name__ == "__main__":
    main()
