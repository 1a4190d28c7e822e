"""Operations that come to a few multiplications."""

import math

from nntypes.ir.constants import constant
from nntypes.ir.core import Value, is_8_bit
from nntypes.lowering.rewrite_info import Unmet
from nntypes.lowering.rewriter import rewrite
from nntypes.lowering.rewrites.algebra import SATURATES, scalar
from nntypes.lowering.site import Site, is_float, shape_of, size_at
from nntypes.runtime.quantization import limits
from nntypes.validation.shapes.sizes import product

_MOST_PRODUCTS = 2**20
_FEW_MATRICES = 2
_LARGEST_EXPONENT = 8


def _has_many_matrices(site: Site) -> bool:
    count = product(shape_of(site["b"])[:-2])
    return is_float(site.output) and (count is None or count > _FEW_MATRICES)


@rewrite(
    "batch-matmul-to-sum",
    "BATCH_MATMUL",
    when=_has_many_matrices,
    needs=f"Floats, matrices of known sizes, and at most {_MOST_PRODUCTS:,} products.",
    cost="Up to seven operations, and memory for every product.",
)
def MATMUL_TO_SUM(site: Site) -> None:
    """Multiplies each row by each column with one MUL that broadcasts, and sums the products.
    That suits many small matrices, and an open number of them.
    """
    shape, a, b = shape_of(site.output), site["a"], site["b"]
    rows, columns = size_at(site.output, -2), size_at(site.output, -1)
    depth = size_at(a, -2 if site.setting("adjoint_a") else -1)
    if math.prod(size or 1 for size in shape) * depth > _MOST_PRODUCTS:
        raise Unmet(f"at most {_MOST_PRODUCTS:,} products")
    count = product(shape[:-2])
    if site.setting("adjoint_a"):
        a = site.transpose(site.reshape(a, [count, depth, rows, 1]), (0, 2, 3, 1))
    if not site.setting("adjoint_b"):
        b = site.transpose(site.reshape(b, [count, 1, depth, columns]), (0, 1, 3, 2))
    a, b = site.reshape(a, [count, rows, 1, depth]), site.reshape(b, [count, 1, columns, depth])
    site.reshape(site.op("REDUCE_SUM", site.op("MUL", a, b), [3], False), shape, site.output)


@rewrite(
    "power-to-products",
    "POW",
    needs=f"One constant exponent, a whole number from 1 to {_LARGEST_EXPONENT}.",
    cost=f"A MUL for each factor, and its rounding. {SATURATES}",
)
def POWER_TO_PRODUCTS(site: Site) -> None:
    """Multiplies the base by itself."""
    base, exponents = site.inputs[0], site.inputs[1].array()
    numbers = set() if exponents is None else set(exponents.ravel().tolist())
    is_whole = len(numbers) == 1 and numbers <= set(range(1, _LARGEST_EXPONENT + 1))
    if not is_whole or base.shape != site.output.shape:
        raise Unmet(f"one constant exponent, a whole number from 1 to {_LARGEST_EXPONENT}")
    power, *factors = [base] * int(numbers.pop())
    for factor in factors[1:]:
        power = site.op("MUL", power, factor)
    site.finish("MUL", power, base if factors else scalar(1, base))


@rewrite(
    "tanh-to-logistic",
    "TANH",
    when=lambda site: is_8_bit(site.output),
    needs="A quantized input.",
    cost="Four operations. A tie may round the other way, by one step.",
)
def TANH_TO_LOGISTIC(site: Site) -> None:
    """Computes 2 * logistic(2x) - 1, where only the scales and the zero point change around it."""
    x, result = site["input"], site.output
    lowest = limits(x)[0]
    two = constant([lowest + 128], x.type, 1 / 64, lowest)
    doubled = site.op("MUL", x, two, out=Value(x.type, None, x.scale * 2, x.zero_point))
    share = site.op(
        "MUL", site.op("LOGISTIC", doubled), two, out=Value(x.type, None, result.scale, lowest)
    )
    site.finish("ADD", share, constant([lowest], x.type, result.scale, result.zero_point))
