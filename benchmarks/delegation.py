"""Whether the delegate's decision takes time in proportion to the number of operators."""

import argparse
import time

from nntypes.backends.tflite.delegate import delegate_releases
from nntypes.formats.tflite.format.records import Operator, Subgraph, Tensor, TfliteFile, options_of

SIZES = (5_000, 50_000)
SHAPE = (1, 4, 4, 2)

# The delegate has no mapping for ROUND, so the number of partitions grows with the second model.
PATTERNS = {
    "one partition": ("ADD", "HARD_SWISH", "RELU"),
    "many partitions": ("ADD", "HARD_SWISH", "ROUND"),
    "float16 weights": ("DEQUANTIZE", "ADD", "RELU"),
}


def repeated(pattern: tuple[str, ...], operators: int) -> TfliteFile:
    """A chain that repeats some operators. An ADD takes the last weights, or else the input."""
    tensors = [Tensor("input", "float32", SHAPE)]
    chain: list[Operator] = []
    last = addend = 0
    for step in range(operators):
        name = pattern[step % len(pattern)]
        inputs = (last, addend) if name == "ADD" else (last,)
        if name == "DEQUANTIZE":
            tensors.append(Tensor("", "float16", SHAPE, bytes(64)))
            inputs, addend = (len(tensors) - 1,), len(tensors)
        else:
            last = len(tensors)
        chain.append(Operator(name, inputs, (len(tensors),), options_of(name)))
        tensors.append(Tensor("", "float32", SHAPE))
    return TfliteFile([Subgraph(tensors, (0,), (last,), chain)])


def microseconds(pattern: tuple[str, ...], operators: int) -> float:
    """The processor time for each operator, to decide on all six releases."""
    file = repeated(pattern, operators)
    start = time.process_time()
    delegate_releases(file)
    return (time.process_time() - start) / operators * 1e6


def main() -> None:
    """Print each model's cost per operator at two sizes, and the ratio of the two."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=SIZES, metavar="OPERATORS")
    sizes = parser.parse_args().sizes
    print(f"{'µs per operator':<18}", *(f"{size:>10,}" for size in sizes), f"{'ratio':>7}")
    for name, pattern in PATTERNS.items():
        microseconds(pattern, 10)
        costs = [microseconds(pattern, size) for size in sizes]
        print(f"{name:<18}", *(f"{cost:>10.0f}" for cost in costs), f"{costs[1] / costs[0]:>7.2f}")


if __name__ == "__main__":
    main()
