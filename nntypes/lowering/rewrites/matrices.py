"""Matrix products."""

import math
from collections.abc import Sequence

from nntypes.hal.enums import OperationType
from nntypes.ir.core import Value
from nntypes.lowering.rewrite_info import Unmet
from nntypes.lowering.rewriter import rewrite
from nntypes.lowering.site import (
    MAX_PIECES,
    Site,
    few_enough,
    is_float,
    rank_of,
    require_real,
    shape_of,
    size_at,
    sizes_of,
)
from nntypes.validation.signatures.shorthand import I32


@rewrite(
    "batch-matmul-to-fully-connected",
    "BATCH_MATMUL",
    needs=f"Float or quantized tensors, constant flags, and at most {MAX_PIECES} matrices in b, "
    "whose sizes are known.",
    cost="An operation for each matrix in b, or three before 1.2, and a TRANSPOSE of an input that "
    "is not constant and lies the other way round.",
)
def BATCH_MATMUL_TO_FULLY_CONNECTED(site: Site) -> None:
    """Makes each matrix of b the weights of a FULLY_CONNECTED that has no bias."""
    a = _turned(site, require_real(site["a"]), site.setting("adjoint_a"))
    b = _turned(site, site["b"], not site.setting("adjoint_b"))
    *batches, units, depth = sizes_of(b)
    count = math.prod(batches)
    few_enough(count, "matrices")
    bias = site.filled([units], 0, a if is_float(a) else Value(I32, None, a.scale * b.scale))
    b = site.reshape(b, [count * units, depth])

    def times(rows: Value, weights: Value) -> Value:
        return site.op("FULLY_CONNECTED", rows, weights, bias, out=site.output.like())

    if count == 1:
        result = times(a, b)
    elif list(sizes_of(a)[:-2]) != batches:
        raise Unmet("equal batch sizes in a and b")
    else:
        rows = size_at(a, -2)
        a = site.reshape(a, [count * rows, depth])
        products = list(map(times, _pieces(site, a, count), _pieces(site, b, count)))
        result = site.op("CONCATENATION", products, 0)
    site.reshape(result, shape_of(site.output), site.output)


def _pieces(site: Site, rows: Value, count: int) -> Sequence[Value]:
    if not rows.is_constant and site.target.has(OperationType.SPLIT, rows.type):
        return site.tape.multi("SPLIT", rows, 0, count)
    length = size_at(rows, 0) // count
    return [site.part(rows, 0, i * length, length) for i in range(count)]


def _turned(site: Site, matrices: Value, turn: int) -> Value:
    rank = rank_of(matrices)
    return site.transpose(matrices, [*range(rank - 2), rank - 1, rank - 2]) if turn else matrices
