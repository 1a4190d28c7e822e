"""The test data of a generated `main`: its inputs, its expected outputs and its tolerance."""

from collections.abc import Sequence

import numpy as np

from nntypes._plumbing.arguments import as_list
from nntypes._plumbing.wording import count, sizes
from nntypes.errors import ConversionError, InputError
from nntypes.formats.ndk import c_literals
from nntypes.formats.ndk.tables import Tables
from nntypes.hal.base import ModelBase, OperandBase
from nntypes.hal.catalog import code_name
from nntypes.hal.enums import OperandType, OperationType
from nntypes.ir.arrays import Array, dtype_of, is_opaque, little_endian
from nntypes.runtime.inputs import random_inputs
from nntypes.runtime.prepared import run
from nntypes.validation.shapes.call import declared_shape
from nntypes.validation.shapes.sizes import agree, describe

Arrays = Sequence[Array | None]

_FLOAT32_TOLERANCE = {"atol": "1e-5", "rtol": "(5.0 / (1 << 23))"}
_FLOAT16_TOLERANCE = {"atol": "(5.0 / (1 << 10))", "rtol": "(5.0 / (1 << 10))"}


def float_tolerance(model: ModelBase) -> dict[str, str]:
    """The `atol` and `rtol` that Android's tests allow a model's floats, as C expressions."""
    types = {operand.type for _, graph in model.subgraphs() for operand in graph.operands}
    has_float16 = types & {OperandType.FLOAT16, OperandType.TENSOR_FLOAT16}
    is_coarse = has_float16 or model.relax_computation_float32_to_float16
    return _FLOAT16_TOLERANCE if is_coarse else _FLOAT32_TOLERANCE


def define_arguments(
    model: ModelBase, tables: Tables, inputs: Arrays | None, outputs: Arrays | None
) -> None:
    """Add the table `arguments`. Inputs default to random ones, and outputs to our executor's."""
    main = model.main
    given = _checked(model, "input", random_inputs(model) if inputs is None else inputs)
    ignored: set[int] = set()
    if outputs is None:
        outputs, ignored = run(model, given), _unspecified_results(model)
    rows = []
    for side, arrays, indexes in (
        ("INPUT", given, main.input_indexes),
        ("OUTPUT", _checked(model, "output", outputs), main.output_indexes),
    ):
        for position, (index, array) in enumerate(zip(indexes, arrays, strict=True)):
            role = "IGNORED_OUTPUT" if index in ignored else side
            rows.append(f"{{{role}, {position}, {_fields(tables, main.operands[index], array)}}},")
    tables.definitions.append(c_literals.table("struct argument", "arguments", rows))


def _fields(tables: Tables, operand: OperandBase, array: Array | None) -> str:
    if array is None:
        return f"0, {tables.operand_type(operand, ())}, UINT8, 0, 0, NULL"
    is_dynamic = operand.byte_size is None
    described = tables.operand_type(operand, array.shape if is_dynamic else operand.dimensions)
    element = "BOOL8" if array.dtype == np.bool_ else array.dtype.name.upper()
    data = tables.array("data", array)
    return f"{int(is_dynamic)}, {described}, {element}, {array.size}, {array.nbytes}, {data}"


def _checked(model: ModelBase, side: str, given: object) -> list[Array | None]:
    """A caller's inputs or outputs, each of its operand's dtype and shape."""
    indexes = model.main.input_indexes if side == "input" else model.main.output_indexes
    items = as_list(given, f"{side}s", InputError)
    if len(items) != len(indexes):
        raise InputError(f"the model has {count(len(indexes), side)}, not {len(items)}")
    arrays: list[Array | None] = []
    for position, (index, item) in enumerate(zip(indexes, items, strict=True)):
        operand, subject = model.main.operands[index], f"{side} {position}"
        if is_opaque(operand.type):
            kind = code_name(operand.type)
            raise ConversionError(f"{subject} is {kind}, whose elements only its driver knows")
        if item is None and side == "input":
            arrays.append(None)
            continue
        dtype, shape = dtype_of(operand.type), declared_shape(operand.type, operand.dimensions)
        if not isinstance(item, np.ndarray | np.generic) or little_endian(item).dtype != dtype:
            raise InputError(f"{subject} must be an array of {dtype}")
        array = little_endian(item)
        if array.shape in ((), (1,)):
            array = array.reshape(() if shape == () else (1,))
        if not agree(array.shape, shape):
            raise InputError(f"{subject} is {sizes(array.shape)}; the model has {describe(shape)}")
        arrays.append(array)
    return arrays


def _unspecified_results(model: ModelBase) -> set[int]:
    """The operands that a correct driver may fill otherwise than our executor does."""
    unspecified: set[int] = set()
    for operation in model.main.operations:
        is_random = operation.type == OperationType.RANDOM_MULTINOMIAL
        if is_random or not unspecified.isdisjoint(operation.inputs):
            unspecified.update(operation.outputs)
        elif operation.type == OperationType.LSTM:
            unspecified.add(operation.outputs[0])  # Its scratch buffer.
    return unspecified
