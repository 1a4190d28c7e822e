"""Operations on quantized tensors that need another approach than those on floats."""

import numpy as np

from nntypes.hal.enums import OperationType
from nntypes.ir.constants import constant
from nntypes.ir.core import Node, Value, is_8_bit
from nntypes.lowering.rewrite_info import Unmet
from nntypes.lowering.rewriter import rewrite
from nntypes.lowering.rewrites.algebra import requantize
from nntypes.lowering.site import Site, constant_like, quantization
from nntypes.runtime.folding import evaluate
from nntypes.runtime.quantization import limits
from nntypes.validation.signatures.shorthand import F32, I32, Q8, Q8_SIGNED

_STEPS = 255
# Half a step of the gate, times the largest input for which the gate is not 0 or 1.
_GATE_ERROR = 3 * 0.5 / _STEPS


@rewrite(
    "function-to-table",
    "HARD_SWISH RSQRT",
    when=lambda site: is_8_bit(site.output) and site.target.has(OperationType.GATHER),
    needs="A quantized input, and a target that has CAST and GATHER.",
    cost="Two operations, or four for a signed input. The result is exact.",
)
def FUNCTION_TO_TABLE(site: Site) -> None:
    """Looks each element up in a table of the results for all 256 inputs."""
    x = site["input"]
    lowest, highest = limits(x)
    every = constant_like(np.arange(lowest, highest + 1), x)
    results = [site.output.like()]
    (table,) = evaluate([Node(site.type, [every], results)], results, site.ledger.budget)
    if x.type == Q8_SIGNED:
        # CAST takes no signed input, and this round trip gives back the same steps.
        real = site.op("DEQUANTIZE", x, out=Value(F32))
        x = site.op("QUANTIZE", real, out=Value(Q8, None, x.scale, x.zero_point - lowest))
    site.finish("GATHER", table, 0, site.op("CAST", x, out=Value(I32)))


@rewrite(
    "quantized-hard-swish-to-mul",
    "HARD_SWISH",
    when=lambda site: site.output.type == Q8,
    needs=f"An output scale of at least {_GATE_ERROR:.4f}, and above 1/{_STEPS} of the input's.",
    cost="Three operations. The gate's rounding can move a result by one step.",
)
def QUANTIZED_HARD_SWISH_TO_MUL(site: Site) -> None:
    """Computes x * (relu6(x + 3) * 1/6), with the gate in 8 bits."""
    x = site["input"]
    if site.output.scale < _GATE_ERROR:
        raise Unmet(f"an output scale of at least {_GATE_ERROR:.4f}")
    three, sixth = (constant([_STEPS], Q8, number / _STEPS) for number in (3, 1 / 6))
    ramp = site.op("ADD", x, three, out=Value(Q8, None, 6 / _STEPS))
    site.finish("MUL", x, site.op("MUL", ramp, sixth, out=Value(Q8, None, 1 / _STEPS)))


@rewrite(
    "rescale-before-concatenation",
    "CONCATENATION",
    when=lambda site: len(set(map(quantization, [*site.many("inputs"), site.output]))) > 1,
    needs="Nothing.",
    cost="An ADD for each input that differs.",
)
def RESCALE_BEFORE_CONCATENATION(site: Site) -> None:
    """Brings each input to the output's scale and zero point by adding 0 to it."""
    pieces = [requantize(site, value, site.output) for value in site.many("inputs")]
    site.again(site.output, inputs=pieces)
