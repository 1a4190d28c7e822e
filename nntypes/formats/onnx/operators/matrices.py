"""Matrix products."""

import re
from collections.abc import Sequence

import numpy as np

from nntypes.formats.onnx.context import FOLDERS, Malformed, NodeContext, maps
from nntypes.formats.onnx.layout import Layout
from nntypes.formats.onnx.operators.convolution import bias_value
from nntypes.formats.onnx.operators.layout_propagation import (
    order_of,
    reshaped,
    transposed,
    with_rank,
)
from nntypes.formats.onnx.symbolic_shapes import (
    SymbolicDim,
    as_sizes,
    broadcast_shapes,
    shape_text,
    static,
    volume,
)
from nntypes.formats.onnx.tensors import Computed, Constant, Tensor, is_byte
from nntypes.ir.patterns.failures import USUAL_MAX_RANK


@maps("Gemm")
def _gemm(op: NodeContext) -> Tensor:
    """FULLY_CONNECTED."""
    a, b = op.input(0), op.input(1)
    if len(b.shape) != 2:
        raise Malformed(f"its B is {shape_text(b.shape)}, which is no matrix")
    if op.integer("transA", 0) and (rank := len(a.shape)) > 1:
        a = transposed(op, a, (*range(rank - 2), rank - 1, rank - 2))
    if op.integer("transB", 0):
        b = transposed(op, b, (1, 0))
    alpha, beta = op.number("alpha", 1.0), op.number("beta", 1.0)
    if a.dtype.kind != "f" and not (alpha.is_integer() and beta.is_integer()):
        raise op.unsupported("of integers with fractional factors", "Cast them to float32.")
    product = op.apply("Mul", op.apply("MatMul", a, b), alpha)
    if not op.has(2) or not beta:
        return product
    return op.apply(
        "Add", product, op.input(2) if beta == 1 else op.apply("Mul", op.input(2), beta)
    )


def _fold(op: NodeContext) -> Constant | None:
    a, b = op.constant(0, "inputs"), op.constant(1, "inputs")
    if not 0 < len(b.shape) <= 2 or not a.shape or a.dtype.kind not in "iuf":
        return None
    # A byte of the budget for 16 multiply-adds bounds the time as well as the result.
    op.reserve((*a.shape[:-1], *b.shape[1:], 8 + a.array.shape[-1] // 16), 1)
    return Constant.of(np.matmul(a.numbers, b.numbers), a.dtype)


FOLDERS["MatMul"] = _fold


@maps("MatMul")
def _matrix_product(op: NodeContext) -> Tensor:
    """FULLY_CONNECTED by one matrix, and BATCH_MATMUL by a batch of them."""
    a, b = op.input(0), op.input(1)
    mismatch = Malformed(f"it multiplies {shape_text(a.shape)} by {shape_text(b.shape)}")
    if not a.shape or not b.shape or is_byte(a):
        raise mismatch
    left, right = with_rank(op, a, 2), b if len(b.shape) > 1 else reshaped(op, b, (*b.shape, 1))
    batch = broadcast_shapes([left.shape[:-2], right.shape[:-2]])
    depths = left.shape[-1], right.shape[-2]
    if batch is None or (
        depths[0] != depths[1] and not any(isinstance(n, SymbolicDim) for n in depths)
    ):
        raise mismatch
    if volume(right.shape[:-2]) == 1 and a.dtype.kind == "f" and None not in as_sizes(right.shape):
        result = _dense(op, left, reshaped(op, right, right.shape[-2:]))
    else:
        left, right = (op.apply("Expand", x, (*batch, 1, 1)) for x in (left, right))
        result = _batched(op, left, right)
    return reshaped(op, result, (*batch, *a.shape[-2:-1], *b.shape[1:][-1:]))


def _dense(op: NodeContext, x: Tensor, matrix: Tensor) -> Tensor:
    """The product with one matrix. Where the input's rows lie whole in its value, none moves."""
    depth, units = static(matrix.shape)
    shape, rows = (*x.shape[:-1], units), volume(x.shape[:-1])
    layout = Layout.of(shape, None, (rows, units))
    inner = x.layout.axes[-1] if isinstance(x, Computed) else ()
    if (
        isinstance(x, Computed)
        and inner
        and min(inner) == len(x.layout.factors) - len(inner)
        and x.shape[-1] == depth
    ):
        factors, axes, first = x.layout.factors, x.layout.axes, min(inner)
        # The matrix's rows are put in the order in which the input has its columns.
        split = reshaped(op, matrix, (*(factors[factor] for factor in inner), units))
        order = [len(inner), *sorted(range(len(inner)), key=inner.__getitem__)]
        weights = op.materialize(split, order, (units, depth))
        last = (first,) if units > 1 else ()
        layout = Layout((rows, units), (*factors[:first], *[units] * len(last)), (*axes[:-1], last))
        stored = x.layout.stored
        stored = stored if len(stored) > 1 and stored[-1] == depth else (rows, depth)
        value = op.materialize(
            op.with_layout(x, Layout.of(stored, None, x.layout.stored)), None, stored
        )
    else:
        weights = op.materialize(matrix, (1, 0))
        value = op.materialize(x, None, (rows, depth))
    result = op.emit("FULLY_CONNECTED", value, weights, bias_value(op, None, units))
    return op.computed(result, layout, x.dtype)


def _batched(op: NodeContext, a: Tensor, b: Tensor) -> Tensor:
    """The product of two batches of one shape."""
    *batch, rows, _ = a.shape
    stored = tuple(batch) if len(a.shape) <= USUAL_MAX_RANK else (volume(batch),)
    values, adjoints = [], []
    for x in (a, b):
        last = len(batch)
        is_swapped = order_of(x).index(last) > order_of(x).index(last + 1) and 1 not in x.shape[-2:]
        pair = (last + 1, last) if is_swapped else (last, last + 1)
        sizes = (*stored, *(x.shape[axis] for axis in pair))
        values.append(op.materialize(x, (*range(last), *pair), sizes))
        adjoints.append(is_swapped)
    matrix = rows, b.shape[-1]
    result = op.emit("BATCH_MATMUL", *values, *adjoints)
    return op.computed(result, Layout.of((*batch, *matrix), None, (*stored, *matrix)), a.dtype)


@maps("Einsum")
def _einsum(op: NodeContext) -> Tensor:
    """Transposes, sums and matrix products, where no input repeats a letter."""
    tensors = op.all_inputs()
    *terms, result = _subscripts(op.string("equation").replace(" ", ""), tensors)
    if any(len(set(term)) < len(term) for term in terms):
        raise op.unsupported("that takes a diagonal", "Take it with Gather.", is_ours=True)
    x, held = tensors[0], terms[0]
    for position in range(1, len(tensors)):
        later = {letter for term in (*terms[position + 1 :], result) for letter in term}
        y, other = _summed(op, tensors[position], terms[position], later | set(held))
        x, held = _summed(op, x, held, later | set(other))
        shared = [letter for letter in held if letter in other]
        batch, inner = ([c for c in shared if (c in later) == kept] for kept in (True, False))
        rows, columns = ([c for c in term if c not in shared] for term in (held, other))
        sizes = dict(zip((*other, *held), (*y.shape, *x.shape), strict=True))
        a = _grouped(op, x, held, batch, rows, inner)
        product = op.apply("MatMul", a, _grouped(op, y, other, batch, inner, columns))
        held = [*batch, *rows, *columns]
        x = reshaped(op, product, (*product.shape[:-2], *(sizes[c] for c in (*rows, *columns))))
    x, held = _summed(op, x, held, set(result))
    return transposed(op, x, list(map(held.index, result)))


def _subscripts(equation: str, tensors: Sequence[Tensor]) -> list[list[str]]:
    """The letters of each input and of the result. An ellipsis becomes numbered ones."""
    inputs, arrow, output = equation.partition("->")
    terms = inputs.split(",")
    is_sound = all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", t) for t in (*terms, output))
    if not is_sound or len(terms) != len(tensors):
        raise Malformed("its equation does not fit its inputs")
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    spans = [len(x.shape) - len(t.replace("...", "")) for t, x in zip(terms, tensors, strict=True)]
    expanded = []
    for term, span in zip((*terms, output), (*spans, max(spans)), strict=True):
        head, dots, tail = term.partition("...")
        expanded.append([*head, *map(str, range(span if dots else 0, 0, -1)), *tail])
    *given, result = expanded
    ranks_agree = [len(term) for term in given] == [len(x.shape) for x in tensors]
    if not ranks_agree or len(set(result)) < len(result):
        raise Malformed("its equation does not fit its inputs")
    return expanded


def _summed(
    op: NodeContext, x: Tensor, letters: list[str], kept: set[str]
) -> tuple[Tensor, list[str]]:
    axes = [axis for axis, letter in enumerate(letters) if letter not in kept]
    result = op.apply("ReduceSum", x, axes, keepdims=0) if axes else x
    return result, [letter for letter in letters if letter in kept]


def _grouped(op: NodeContext, x: Tensor, letters: list[str], *groups: list[str]) -> Tensor:
    """A tensor with the first group's axes, and then one axis for each other group."""
    sizes = dict(zip(letters, x.shape, strict=True))
    ordered = transposed(op, x, [letters.index(letter) for group in groups for letter in group])
    merged = [volume(sizes[letter] for letter in group) for group in groups[1:]]
    return reshaped(op, ordered, (*(sizes[letter] for letter in groups[0]), *merged))
