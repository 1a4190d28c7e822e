"""The processor time of `check` and `compat` on .tflite files, as ratios within one run.

Each figure is the least of several whole processes, which take turns.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from nntypes.formats.tflite.format.records import (
    UNQUANTIZED,
    Operator,
    Quantization,
    Subgraph,
    Tensor,
    TfliteFile,
    options_of,
)
from nntypes.formats.tflite.format.writer import write_file

ROOT = Path(__file__).resolve().parent.parent
CHANNELS = 8
KINDS = [("float32", "HARD_SWISH"), ("float32", "RELU"), ("int8", "HARD_SWISH")]
"""With RELU every version holds the model, so that `compat` has no lowering to judge."""
LITERT = (
    "import sys; from ai_edge_litert.interpreter import Interpreter, OpResolverType as Type; "
    "Interpreter(sys.argv[1], experimental_op_resolver_type=Type.BUILTIN_WITHOUT_DEFAULT_DELEGATES)"
    ".allocate_tensors()"
)

Job = tuple[Path, Sequence[str | Path]]
"""The checkout to import from, and Python's arguments."""


def blocks(operators: int, type: str, activation: str) -> bytes:
    """Residual blocks of five operators. In int8, every tensor has a scale of its own."""
    rng, tensors, steps = np.random.default_rng(0), list[Tensor](), list[Operator]()

    def tensor(
        shape: tuple[int, ...], dtype: str = type, scale: float = 0, fixed: bool = False
    ) -> int:
        scale = scale or float(np.float32(rng.uniform(0.01, 0.1)))
        quantization = UNQUANTIZED if type == "float32" else Quantization((scale,), (0,))
        data = rng.uniform(-9, 9, shape).astype(dtype).tobytes() if fixed else None
        tensors.append(Tensor(f"t{len(tensors)}", dtype, shape, data, quantization))
        return len(tensors) - 1

    def add(name: str, *inputs: int, **options: object) -> int:
        result = tensor((1, 8, 8, CHANNELS))
        steps.append(Operator(name, inputs, (result,), options_of(name, **options)))
        return result

    def layer(name: str, x: int, shape: tuple[int, ...], **options: object) -> int:
        weights = tensor(shape, fixed=True)
        scale = tensors[x].quantization.scale * tensors[weights].quantization.scale
        bias = tensor((CHANNELS,), type if type == "float32" else "int32", scale, fixed=True)
        return add(name, x, weights, bias, stride_w=1, stride_h=1, **options)

    x = tensor((1, 8, 8, CHANNELS))
    while len(steps) < operators:
        y = add(activation, layer("CONV_2D", x, (CHANNELS, 1, 1, CHANNELS)))
        y = layer("DEPTHWISE_CONV_2D", y, (1, 3, 3, CHANNELS), depth_multiplier=1)
        x = add("ADD", x, layer("CONV_2D", y, (CHANNELS, 1, 1, CHANNELS)))
    return write_file(TfliteFile([Subgraph(tensors, (0,), (x,), steps)]))


def seconds(job: Job) -> float:
    """The processor time of one process."""
    checkout, arguments = job
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    environment = {**os.environ, "PYTHONPATH": str(checkout), "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=checkout, env=environment, capture_output=True
    )
    if done.returncode > 1 or b"Traceback" in done.stderr:
        sys.exit(done.stderr.decode())
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(title: str, ours: Job, others: Mapping[str, Job], rounds: int) -> None:
    """Print one job's time as a multiple of each of some others'."""
    times = [[seconds(job) for job in (ours, *others.values())] for _ in range(rounds)]
    own, *theirs = map(min, zip(*times, strict=True))
    ratios = [f"{own / time:.2f} x {name}" for name, time in zip(others, theirs, strict=True)]
    print(f"{title:<46}{own:6.2f} s  {', '.join(ratios)}", flush=True)


def command(*words: str | Path, checkout: Path = ROOT) -> Job:
    """A run of the `nntypes` command."""
    return checkout, ["-m", "nntypes", *words]


def main() -> None:
    """Print the ratios."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="another checkout, such as that of 0.1.0")
    parser.add_argument("--small", type=Path, help="a small file that takes much lowering")
    parser.add_argument("--operators", type=int, default=5_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # Both checkouts get bytecode in the first round, as an installed package has it.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(Path(folder, "bytecode"))
        for type, activation in KINDS:
            path = Path(folder, f"{type}.tflite")
            path.write_bytes(blocks(options.operators, type, activation))
            for name, *flags in (["check"], ["compat"], ["compat", "--target=android-9"]):
                others = {"LiteRT's load and allocate": (ROOT, ["-c", LITERT, path])}
                if options.against:
                    others["the other checkout"] = command(
                        name, path, *flags, checkout=options.against.resolve()
                    )
                title = f"{name}{' --target' * bool(flags)}, {type} {activation}"
                compare(title, command(name, path, *flags), others, options.rounds)
    for flags in ([], ["--target", "android-9"]) if options.small else ():
        example = command("compat", ROOT / "examples/classifier.tflite", *flags)
        ours = command("compat", options.small.resolve(), *flags)
        compare(
            " ".join(["compat, small", *flags[:1]]), ours, {"the example": example}, options.rounds
        )


if __name__ == "__main__":
    main()
