import json

import pytest

import nntypes
from nntypes.hal import rows, structs
from tests.support.documents import VERSIONS, edited, load, tiny
from tests.support.shared import ROOT


@pytest.mark.parametrize("version", VERSIONS)
def test_a_batch_gives_what_the_class_does(version):
    document = json.loads((ROOT / f"tests/frozen/0.2.0/{version}.model.json").read_text())
    classes, graph = structs(nntypes.HalVersion(version)), document.get("main", document)
    for key, row_class in ("operands", classes.Operand), ("operations", classes.Operation):
        written = graph[key] * rows.BATCH
        rows.read_in_place(row_class, read := written.copy())
        for row, struct in zip(graph[key], read, strict=False):
            expected = row_class.model_validate(row)
            assert repr(struct) == repr(expected)
            assert struct.model_dump(exclude_unset=True) == expected.model_dump(exclude_unset=True)


@pytest.mark.parametrize(
    "changes",
    [
        {"operands.1.dimensions": [2.0], "operands.1.type": "tensor_float32"},
        {"operands.1.name": "weights", "operations.0.type": 0},
        *({"operands.1.zeroPoint": value} for value in (True, "1", 2**31, None)),
        *({"operands.1.dimensions": value} for value in ([-1], [1] * 65, "", {}, [True])),
        *({"operands.1.location": value} for value in (None, [], {"pool_index": 0}, {"offset": "0"})),
        *({"operands.1": value} for value in (5, [], {})),
        {"operands.1.zero_point": 0},
        {"operands.1.scale": 1e39},
        {"operands.1.extraParams": {}},
        {"operations.0.inputs": [0.5]},
    ],
)  # fmt: skip
def test_a_document_reads_the_same_in_batches(monkeypatch, changes):
    def outcome():
        try:
            return nntypes.dumps(load(edited(tiny("1.2"), changes)), readable=True)
        except nntypes.FormatError as error:
            return str(error)

    expected = outcome()
    monkeypatch.setattr(rows, "FEWEST", 1)
    assert outcome() == expected
