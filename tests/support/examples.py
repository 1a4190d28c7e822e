"""Android's examples as arrays, and the tolerances within which a result matches."""

import base64
import copy

import numpy as np

from nntypes import OperandType
from nntypes.ir.arrays import dtype_of
from tests.support.documents import load

FLOAT16_TYPES = {OperandType.FLOAT16, OperandType.TENSOR_FLOAT16}


def is_runnable(case):
    return case["expect"]["valid"] and not case["expect"].get("runFails")


def operation_names(case):
    graphs = [case["model"]["main"], *case["model"].get("referenced", [])]
    return {operation["type"] for graph in graphs for operation in graph["operations"]}


def _arrays(entries, model, indexes):
    return [
        entry
        and np.frombuffer(
            base64.b64decode(entry["data"]), dtype_of(model.main.operands[index].type)
        ).reshape(entry["dimensions"])
        for entry, index in zip(entries, indexes, strict=True)
    ]


def inputs_of(case, model):
    return _arrays(case["inputs"], model, model.main.input_indexes)


def with_outputs_hidden(case):
    """The example's model with its outputs' sizes unknown, or None where Android spares it that."""
    if operation_names(case) & {"RANK", "IF", "WHILE"}:
        return None
    document = copy.deepcopy(case["model"])
    for index in document["main"]["outputIndexes"]:
        operand = document["main"]["operands"][index]
        operand["dimensions"] = [0] * len(operand.get("dimensions", []))
    return load(document)


def mismatch(case, model, outputs, steps=1):
    """How `outputs` differ from the example's, or None if they match. `model` is the example's."""
    coarse = model.relax_computation_float32_to_float16 or any(
        operand.type in FLOAT16_TYPES
        for _, graph in model.subgraphs()
        for operand in graph.operands
    )
    if "multinomialTolerance" in case:
        return _sampling_mismatch(case, model, outputs[0])
    for position, (entry, actual) in enumerate(zip(case["outputs"], outputs, strict=True)):
        if entry is None or entry.get("ignored"):
            continue
        (expected,) = _arrays([entry], model, [model.main.output_indexes[position]])
        if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
            return f"output {position}: {actual.dtype} {actual.shape}, not {expected.shape}"
        if expected.dtype.kind == "f":
            atol, rtol = (5 * 2**-10, 5 * 2**-10) if coarse else (1e-5, 5 * 2**-23)
        else:
            plain = model.main.operands[model.main.output_indexes[position]].scale == 0
            atol, rtol = 0 if expected.dtype.kind == "b" else 1 if plain else steps, 0
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        close = np.isclose(actual, expected, rtol, atol, equal_nan=True)
        if not close.all():
            return f"output {position}: {actual[~close][:4]}, not {expected[~close][:4]}"
    return None


def _sampling_mismatch(case, model, samples):
    if list(samples.shape) != case["outputs"][0]["dimensions"]:
        return f"the samples have the shape {samples.shape}"
    logits = inputs_of(case, model)[0].astype(np.float64)
    for row, drawn in zip(logits, samples, strict=True):
        weights = np.exp(row - row.max())
        shares = np.bincount(drawn, minlength=len(row)) / len(drawn)
        if (error := np.abs(shares - weights / weights.sum()).max()) > case["multinomialTolerance"]:
            return f"a class's share is off by {error}"
    return None
