"""How the delegate treats float16 weights.

A file stores them as constants, each with a DEQUANTIZE. The delegate points the operators that it
accepts straight at the constants, and widens its own copy.
"""

from collections.abc import Iterable, Iterator, Sequence

from nntypes.backends.tflite.views import SeenOperator, SeenTensor
from nntypes.errors import Cause
from nntypes.rules import ErrorKind

_FLOAT32_WEIGHTS = (
    "Export with float32 weights, or lift the limit with max_number_delegated_partitions=0."
)

STAYS_BEHIND = Cause(
    "float16-weights",
    "the delegate takes a DEQUANTIZE of float16 weights only if it takes every other operator",
    "It costs little: NNAPI gets its own copy of the weights.",
)
STRANDED = Cause(
    ErrorKind.PREPARE,
    "the limit on partitions sends an operator back to the CPU after the delegate has pointed it "
    "at float16 weights, which the CPU kernel refuses",
    _FLOAT32_WEIGHTS,
)
MISREAD = Cause(
    "float16-misread",
    "the limit on partitions sends an operator back to the CPU after the delegate has pointed it "
    "at float16 weights, which the CPU kernel takes for float32",
    _FLOAT32_WEIGHTS,
)

# The inputs whose type a CPU kernel does not check while it is prepared, found with LiteRT 2.4.1.
_UNCHECKED = {
    "CONV_2D": (1,),
    "FLOOR": (0,),
    "LSH_PROJECTION": (0, 1, 2),
    "PRELU": (1,),
    "RNN": (3,),
    "SQUEEZE": (0,),
    "SVDF": (2, 3),
    "UNIDIRECTIONAL_SEQUENCE_RNN": (3,),
}


def bypassing(operators: Sequence[SeenOperator]) -> list[SeenOperator]:
    """Each operator as it is once it reads float16 constants in place of their DEQUANTIZEs."""
    stored = {op.output(): op.input(0) for op in operators if op.widens_weights}
    return [
        op
        if stored.keys().isdisjoint(op.inputs)
        else op._replace(
            inputs=tuple([tensor and stored.get(tensor, tensor) for tensor in op.inputs])
        )
        for op in operators
    ]


def stranded(
    pairs: Iterable[tuple[SeenOperator, SeenOperator]],
) -> Iterator[tuple[SeenOperator, SeenTensor, bool]]:
    """The float16 constants that operators still read when they return to the CPU.

    Each comes with its operator, and with whether TFLite's kernel checks that input's type. `pairs`
    has each operator as the file has it, and as `bypassing` left it.
    """
    for original, op in pairs:
        for position, (before, after) in enumerate(zip(original.inputs, op.inputs, strict=True)):
            if after and after is not before:
                yield op, after, position not in _UNCHECKED.get(op.name, ())
