"""Operators that look elements up by index or by key."""

import math

import numpy as np

from nntypes._plumbing.wording import sizes
from nntypes.formats.refusal import Refusal
from nntypes.formats.tflite.importer.context import ImportContext
from nntypes.formats.tflite.importer.registry import Result, Results, imports
from nntypes.hal.enums import LshType
from nntypes.ir.core import Value
from nntypes.ir.patterns.failures import fixed
from nntypes.ir.patterns.formulas import total
from nntypes.ir.patterns.high_rank import around, shaped
from nntypes.ir.patterns.movement import reshape
from nntypes.ir.patterns.tape import full
from nntypes.validation.shapes.sizes import product
from nntypes.validation.signatures.shorthand import F32, Q8


def _check_indices(op: ImportContext, limits: tuple[int | None, ...]) -> None:
    """Refuse constant indices that are out of range. Each tuple has one for each of `limits`."""
    indices = op.value(1).array()
    if indices is None:
        return
    op.tape.budget.spend(indices.size)
    rows = indices.reshape(-1, len(limits))
    if np.any((rows < 0) | (rows >= [limit or math.inf for limit in limits])):
        raise Refusal(
            "NNAPI's GATHER takes no index that is negative or past the end",
            f"{op.input(1).title} has one",
            "Count indexes from the start of the axis.",
        )


@imports("GATHER", selects=True)
def _gather(op: ImportContext) -> Result:
    """GATHER, without batch_dims, and a RESHAPE if the index is a scalar."""
    if batch_dims := op.options["batch_dims"]:
        raise Refusal(
            "NNAPI's GATHER has no batch dimensions",
            f"its batch_dims is {batch_dims}",
            "Flatten the batch into the indexed axis, and add each row's offset to its indexes.",
        )
    shape = op.value_shape()
    axis = op.axis(op.options["axis"], len(shape))
    _check_indices(op, shape[axis : axis + 1])
    if op.is_merged() and None not in op.value_shape(1):
        indices = reshape(op.tape, op.held(1).value, [product(op.value_shape(1))])
        result = op.emit("GATHER", around(op.tape, op.elements(), axis), 1, indices)
        return shaped(op.tape, result, shape[:axis] + op.value_shape(1) + shape[axis + 1 :])
    result = op.emit("GATHER", op.kept(), axis, op.value(1))
    if op.value(1).shape == (1,) and not op.value_shape(1):
        return shaped(op.tape, result, shape[:axis] + shape[axis + 1 :])
    return result


@imports("GATHER_ND", selects=True)
def _gather_nd(op: ImportContext) -> Result:
    """GATHER from the input with its indexed axes merged, at offsets that MUL and ADD compute."""
    shape, index_shape = op.value_shape(0), op.value_shape(1)
    (depth,) = fixed(index_shape[-1:] or (0,))
    if not 0 < depth <= len(shape):
        raise op.malformed(f"it indexes {sizes(shape)} with {sizes(index_shape)}")
    inner = fixed(shape[1:depth])
    _check_indices(op, shape[:depth])
    strides = [math.prod(inner[axis:]) for axis in range(depth)]
    table = reshape(op.tape, op.kept(), (product(shape[:depth]), *shape[depth:]))
    offsets: Value | np.ndarray
    if (indices := op.value(1).array()) is not None:
        offsets = indices.reshape(-1, depth) @ strides
    else:
        scaled = op.emit("MUL", op.value(1), strides)
        offsets = total(op.tape, op.tape.multi("SPLIT", scaled, len(index_shape) - 1, depth))
        if len(index_shape) + len(shape) - depth > 4:
            offsets = reshape(op.tape, offsets, [None])
    return shaped(op.tape, op.emit("GATHER", table, 0, offsets), index_shape[:-1] + shape[depth:])


@imports("EMBEDDING_LOOKUP", plain=True)
def _embedding_lookup(op: ImportContext) -> Value:
    """EMBEDDING_LOOKUP. An 8-bit table with a float result becomes float32."""
    if op.result().type == F32:
        op.require_scales()
    table = op.weights(1, op.result()) if op.result().type == F32 else op.kept(1)
    return op.emit("EMBEDDING_LOOKUP", op.value(0), table)


@imports("HASHTABLE_LOOKUP", plain=True)
def _hashtable_lookup(op: ImportContext) -> Results:
    """HASHTABLE_LOOKUP."""
    hits = Value(Q8, None, 1.0)
    return op.tape.multi(op.name, op.value(0), op.value(1), op.kept(2), out=[None, hits])


@imports("LSH_PROJECTION", plain=True)
def _lsh_projection(op: ImportContext) -> Value:
    """LSH_PROJECTION. A sparse one can't have weights."""
    projection = {"SPARSE": LshType.SPARSE, "DENSE": LshType.DENSE}.get(op.options["type"])
    if projection is None:
        raise op.malformed("its type is neither sparse nor dense")
    scores = None
    if projection == LshType.DENSE:
        scores = (
            op.value(2)
            if op.is_given(2)
            else full(op.tape, Value(F32), fixed(op.value_shape(1)[:1]), 1)
        )
    elif op.is_given(2):
        cause = "NNAPI's sparse LSH_PROJECTION takes no weights"
        raise Refusal(cause, f"it has {op.input(2).title}", "Use a dense projection.")
    return op.emit(op.name, op.value(0), op.value(1), scores, projection)
