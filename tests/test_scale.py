"""Models that are extreme in one direction. Anything quadratic or recursive would never finish."""

import json

import numpy as np
import pytest

import nntypes
from nntypes.cli import main
from tests.support import documents
from tests.support.documents import b64, load, operand

MANY = 100_000


def exercise(source, version, inputs):
    model = load(source)
    assert nntypes.validate(model, shapes=True).ok
    assert nntypes.loads(nntypes.dumps(nntypes.convert(nntypes.simplify(model), "aidl-1")))
    (part,) = nntypes.partition(model, version)
    assert nntypes.to_dot(model)
    return nntypes.run(part.model, inputs)[0]


def test_a_long_chain():
    result = exercise(documents.chain(MANY), "1.0", [np.float32([-1, 0, 1, 2])])
    assert result.tolist() == [0, 0, 1, 2]


def test_one_operation_with_many_inputs():
    operands = [operand("TENSOR_FLOAT16", [1], "SUBGRAPH_INPUT")] * MANY
    operands.append(operand("INT32", [], "CONSTANT_COPY", location={"length": 4}))
    operands.append(operand("TENSOR_FLOAT16", [MANY], "SUBGRAPH_OUTPUT"))
    operation = ("CONCATENATION", range(MANY + 1), [MANY + 1])
    source = documents.document("1.3", operands, [operation], operandValues=b64(bytes(4)))
    assert exercise(source, "1.0", [np.float32([1])] * MANY).sum() == MANY


def test_deeply_nested_subgraphs():
    source = documents.nested_ifs(10_000)
    assert exercise(source, "1.3", [np.array([True]), np.float32([2])]).tolist() == [-2]
    assert nntypes.compatibility(load(source)).lowered_version == "1.3"


@pytest.mark.parametrize("fault", [{"scale": 1}, {"sacle": 1}])
def test_a_report_of_many_faults_stays_readable(fault, tmp_path, capsys):
    source = documents.chain(MANY - 1)
    for each in source["operands"]:
        each.update(fault)
    (tmp_path / "m.json").write_text(json.dumps(source))
    assert main(["check", str(tmp_path / "m.json")]) > 0
    report = "".join(capsys.readouterr())
    assert "In all: 100,000 " in report
    assert len(report.splitlines()) < 100
