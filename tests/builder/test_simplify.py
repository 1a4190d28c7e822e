import numpy as np
import pytest

import nntypes
from tests.support import documents
from tests.support.documents import VERSIONS, b64, edited, load, operand, tiny
from tests.support.shared import EXAMPLE_FILES, assert_none, cases


def convolution(nchw, *dilations):
    def scalar(kind, offset, length):
        return operand(kind, [], "CONSTANT_COPY", location={"offset": offset, "length": length})

    image = operand("TENSOR_FLOAT32", [1, 1, 1, 1], "SUBGRAPH_INPUT")
    operands = [image, operand("TENSOR_FLOAT32", [1], "SUBGRAPH_INPUT"), scalar("BOOL", 12, 1)]
    operands += [scalar("INT32", 4 * i, 4) for i in range(3)]
    operands.append({**image, "lifetime": "SUBGRAPH_OUTPUT"})
    values = b64(np.int32([1, *dilations]).tobytes() + bytes([nchw]))
    operation = ("CONV_2D", [0, 0, 1, 3, 3, 3, 3, 2, 4, 5], [6])
    return load(documents.document("1.2", operands, [operation], operandValues=values))


@pytest.mark.parametrize(
    ("arguments", "inputs", "operands", "level"),
    [((0, 1, 1), 7, 4, 1), ((1, 1, 1), 8, 5, 3), ((0, 2, 1), 10, 7, 3), ((0, 1, 2), 10, 7, 3)],
)
def test_trailing_defaults_go_in_whole_groups(arguments, inputs, operands, level):
    model = nntypes.simplify(convolution(*arguments))
    assert (len(model.operations[0].inputs), len(model.operands)) == (inputs, operands)
    assert (model.hal_version, nntypes.validate(model).feature_level) == ("1.2", level)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_simple_model_stays_as_it_is(version):
    assert nntypes.simplify(load(tiny(version))) == load(tiny(version))


def test_dead_operands_take_along_what_only_they_named():
    source = tiny()
    dead = operand("TENSOR_FLOAT16", [1], "CONSTANT_REFERENCE", location={"length": 2})
    changes = {
        "main.operands.1.location.poolIndex": 1,
        "main.operands.2.location.offset": 4,
        "main.operands.5": dead,
        "main.operands.6": documents.reference(0),
        "referenced": [documents.chain(1, "canonical")["main"]],
        "operandValues": b64(b"dead" + bytes(4)),
        "pools": [{"name": "hardware_buffer_blob", "size": 2}, *source["pools"]],
        "extensionNameToPrefix": [{"name": "a.b", "prefix": 1}],
    }
    assert nntypes.simplify(load(edited(source, changes))) == load(source)


def test_subgraphs_are_renumbered():
    source = documents.nested_ifs(2)
    spare = source["referenced"][1]
    changes = {"main.operands.3.location.offset": 1, "referenced.0.operands.3.location.offset": 2}
    padded = edited(source, changes)
    padded["referenced"].insert(0, spare)
    assert nntypes.simplify(load(padded)) == load(source)


def test_an_invalid_model_is_refused():
    with pytest.raises(nntypes.ConversionError, match="index-out-of-range"):
        nntypes.simplify(load(edited(tiny(), {"main.inputIndexes": [7]})))


@pytest.mark.parametrize("name", EXAMPLE_FILES)
def test_androids_simplified_levels(name):
    failures = []
    for case in cases(f"examples/{name}"):
        if case["expect"]["valid"] and "simplifiedLevel" in case["expect"]:
            level = nntypes.validate(nntypes.simplify(load(case["model"]))).feature_level
            if level != case["expect"]["simplifiedLevel"]:
                failures.append((case["id"], level, case["expect"]))
    assert_none(failures)


def test_overlapping_values_do_not_grow():
    place = {"offset": 0, "length": 8}
    changes = {"main.operands.1": operand("TENSOR_FLOAT32", [2], "CONSTANT_COPY", location=place)}
    model = load(edited(tiny(), {**changes, "operandValues": b64(bytes(8)), "pools": []}))
    assert nntypes.simplify(model) == model
