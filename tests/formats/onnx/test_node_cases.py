"""ONNX's own node tests, with every input after the first made a constant."""

import warnings

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case import node

import nntypes
from nntypes.formats.onnx import read_onnx
from tests.support.onnx_graphs import narrowed
from tests.support.shared import assert_none

# Some cases ask, with no absolute tolerance, for log(1 + 3e-8). ONNX Runtime too gives 0 there.
FLOAT32_ROUNDING = 3e-7


def as_array(data):
    return numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else data


def imported(case):
    """A case's model, inputs and outputs, or None if it is refused."""
    inputs, outputs = (list(map(as_array, side)) for side in case.data_sets[0])
    if not all(isinstance(array, np.ndarray | np.generic) for array in inputs[1:]):
        return None
    graph = case.model.graph
    for info, array in zip(graph.input[1:], inputs[1:], strict=True):
        graph.initializer.append(numpy_helper.from_array(np.asarray(array), info.name))
    source = read_onnx(case.model.SerializeToString())
    return None if source.refusals() else (source.as_model(), inputs[:1], outputs)


def test_most_import_and_none_to_another_result():
    with warnings.catch_warnings(action="ignore"):
        cases = node.collect_testcases(None)
    failures, matched = [], 0
    for case in cases:
        if found := imported(case):
            model, inputs, outputs = found
            results = nntypes.run(model, list(map(narrowed, inputs)))
            is_right = nntypes.validate(model, shapes=True).ok and all(
                (result.dtype, result.shape) == (wanted.dtype, wanted.shape or (1,))
                and np.allclose(
                    result.astype(float),
                    wanted.astype(float),
                    case.rtol,
                    max(case.atol, FLOAT32_ROUNDING),
                    equal_nan=True,
                )
                for result, wanted in zip(results, map(narrowed, outputs), strict=True)
            )
            matched += is_right
            failures += [case.name] * (not is_right)
    assert_none(failures)
    assert matched > 0.55 * len(cases)
