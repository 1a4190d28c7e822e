import copy
import json
import math
import pickle
import random
import struct

import jsonschema
import pydantic
import pytest

import nntypes
from nntypes import FormatError, OperandType
from nntypes.hal.catalog import TYPE_FACTS
from nntypes.hal.constants import CONSTANT_LIFETIMES, Constants
from nntypes.hal.json.positions import find_positions
from tests.support.documents import FLAT, VERSIONS, b64, edited, load, tiny
from tests.support.shared import ROOT

F32, F16, U8 = "TENSOR_FLOAT32", "TENSOR_FLOAT16", "TENSOR_QUANT8_ASYMM"
FROZEN = sorted((ROOT / "tests/frozen").glob("*/*.model.json"))
ANY_MODEL = pydantic.TypeAdapter(nntypes.AnyModel)


def holding(*operands, version="1.2", **more):
    graph = {"operands": list(operands), "operations": [], "inputIndexes": [], "outputIndexes": []}
    return {"halVersion": version, **(graph if version in FLAT else {"main": graph}), **more}


def copied(type, dimensions, offset, length):
    place = {"offset": offset, "length": length}
    return {"type": type, "dimensions": dimensions, "lifetime": "CONSTANT_COPY", "location": place}


def constants(model):
    operands = [operand for _, graph in model.subgraphs() for operand in graph.operands]
    found = map(Constants(model).peek, (o for o in operands if o.lifetime in CONSTANT_LIFETIMES))
    return [data and bytes(data) for data in found]


def written(model):
    return json.loads(nntypes.dumps(model, readable=True))


@pytest.mark.parametrize(
    ("type", "dimensions", "value", "data"),
    [
        (F32, [2], [1, -5], "0000803f 0000a0c0"),
        (F32, [2], [-0.0, 0.1], "00000080 cdcccc3d"),
        (F32, [4], ["NaN", "-NaN", "Infinity", "-Infinity"], "0000c07f 0000c0ff 0000807f 000080ff"),
        (F16, [4], [0.1, 65504, -0.0, "NaN"], "662e ff7b 0080 007e"),
        ("FLOAT16", [], 1.5, "003e"),
        ("INT32", [], -2, "feffffff"),
        ("INT32", [], 0, "00000000"),
        ("UINT32", [], 2**32 - 1, "ffffffff"),
        ("BOOL", [], False, "00"),
        ("TENSOR_BOOL8", [1, 2], [True, False], "0100"),
        (U8, [2], [0, 255], "00ff"),
        ("TENSOR_QUANT8_ASYMM_SIGNED", [2], [-128, 127], "807f"),
        ("TENSOR_QUANT16_ASYMM", [1], [65535], "ffff"),
    ],
)
def test_a_value_is_these_bytes(type, dimensions, value, data):
    document = holding({"type": type, "dimensions": dimensions, "value": value})
    assert constants(model := load(document)) == [bytes.fromhex(data)]
    assert written(model)["operands"][0]["value"] == value
    jsonschema.validate(document, nntypes.json_schema("1.2"))


def test_a_value_may_be_nested():
    model = load(holding({"type": U8, "dimensions": [2, 1, 2], "value": [[[1, 2]], [[3, 4.0]]]}))
    assert constants(model) == [b"\1\2\3\4"]


@pytest.mark.parametrize("type", [code for code in OperandType if TYPE_FACTS[code].element_size])
def test_any_bytes_come_back(type):
    facts, rng = TYPE_FACTS[type], random.Random(int(type))
    size = facts.element_size
    operands = [copied(type.name, [1] * facts.is_tensor, i * size, size) for i in range(300)]
    data = b"\xff" * size + rng.randbytes(299 * size)
    model = load(holding(*operands, operandValues=b64(data)))
    assert constants(load(written(model))) == constants(model)


def test_every_float16_but_a_nan_is_a_value():
    numbers = [struct.unpack("<e", struct.pack("<H", bits))[0] for bits in range(0, 2**16, 7)]
    operands = [{"type": "FLOAT16", "value": each} for each in numbers if math.isfinite(each)]
    document = written(model := load(holding(*operands)))
    assert "operandValues" not in document and load(document) == model


@pytest.mark.parametrize(
    ("operand", "path", "words"),
    [
        ({"type": F32, "dimensions": [3], "value": [1, 2]}, "value", "expected 3 elements for the dimensions [3], found 2"),
        ({"type": F32, "dimensions": [2, 2], "value": [[1, 2], [3]]}, "value[1]", "expected 2 elements"),
        ({"type": F32, "dimensions": [2, 2], "value": [[1, 2], [3, None]]}, "value[1][1]", "expected a number"),
        ({"type": F32, "dimensions": [2**32 - 1] * 64, "value": [1]}, "value", "found 1"),
        ({"type": F32, "dimensions": [0], "value": []}, "value", "needs every size"),
        ({"type": F32, "dimensions": [10**4000], "value": [1]}, "dimensions[0]", "too wide"),
        ({"type": F32, "value": [1]}, "value", "needs every size"),
        ({"type": F32, "dimensions": [1], "value": 1}, "value", "expected a list"),
        ({"type": F32, "dimensions": [1], "value": [True]}, "value[0]", "found true"),
        ({"type": F32, "dimensions": [1], "value": [10**400]}, "value[0]", "float32 can hold"),
        ({"type": F32, "dimensions": "1", "value": [1]}, "dimensions", "expected a list"),
        ({"type": "FLOAT16", "value": 65520}, "value", "float16 can hold"),
        ({"type": U8, "dimensions": [2], "value": [0, 256]}, "value[1]", "holds 0 to 255, found 256"),
        ({"type": U8, "dimensions": [1], "value": [0.5]}, "value[0]", "as it is stored"),
        ({"type": "INT32", "value": [1]}, "value", "expected an integer"),
        ({"type": "INT32", "value": True}, "value", "expected an integer"),
        ({"type": "INT32", "value": None}, "value", "found null"),
        ({"type": "BOOL", "value": 1}, "value", "true or false"),
        ({"type": 0x10000, "value": 1}, "value", "no elements"),
        ({"type": "INT23", "value": 1}, "type", "expected an operand type"),
        ({"type": "INT32", "value": 1, "lifetime": "MODEL_INPUT"}, "lifetime", "keep only one"),
        ({"type": "INT32", "value": 1, "location": {}}, "location", "keep only one"),
        ({"type": "INT32", "value": 1, "name": 5}, "name", "expected a string"),
        ({"type": "INT32", "values": 1}, "values", 'did you mean "value"'),
    ],
)  # fmt: skip
def test_a_bad_value_is_one_error_at_its_place(operand, path, words):
    with pytest.raises(FormatError) as raised:
        load(holding(operand))
    (found,) = raised.value.diagnostics
    assert (found.path, words in found.message) == (f"operands[0].{path}", True)
    with pytest.raises(pydantic.ValidationError):
        ANY_MODEL.validate_python(holding(operand))


@pytest.mark.parametrize(
    "operand",
    [
        {"type": "INT32"},
        {"type": "INT32", "value": 0.5},
        {"type": "INT32", "value": 1, "lifetime": "CONSTANT_COPY"},
        {"type": U8, "dimensions": [1], "value": [256]},
    ],
)
def test_the_schema_refuses_a_bad_value(operand):
    assert not jsonschema.Draft202012Validator(nntypes.json_schema("1.2")).is_valid(
        holding(operand)
    )


def test_faults_in_values_are_listed_with_the_others():
    with pytest.raises(FormatError) as raised:
        load(holding({"type": "BOOL", "value": 1, "scale": "1"}, 7))
    paths = {found.path for found in raised.value.diagnostics}
    assert paths == {"operands[0].value", "operands[0].scale", "operands[1]"}


@pytest.mark.parametrize("version", VERSIONS)
def test_values_mix_with_locations_in_every_graph(version):
    operands = [{"type": "INT32", "value": 7, "name": "seven"}, copied("BOOL", [], 0, 1)]
    document = holding(*operands, version=version, operandValues=b64(b"\1"))
    if version not in FLAT:
        document["referenced"] = [document["main"]]
    before, model = copy.deepcopy(document), load(document)
    assert constants(model) == [b"\7\0\0\0", b"\1"] * (1 + len(model.referenced))
    assert model.main.operands[0].location.offset == 4
    assert ANY_MODEL.validate_python(document) == model and document == before
    for each in model, ANY_MODEL.validate_json(json.dumps(document)), load(written(model)):
        assert {graph.operand_names for _, graph in each.subgraphs()} == {("seven", None)}
    jsonschema.validate(document, ANY_MODEL.json_schema())


def test_a_value_does_not_hide_a_location_past_the_end():
    model = load(holding(copied("INT32", [], 0, 4), {"type": "INT32", "value": 7}))
    for each in model, load(written(model)):
        assert constants(each) == [None, b"\7\0\0\0"]
        assert "operandValues has 0 bytes" in str(nntypes.validate(each).errors[0])


@pytest.mark.parametrize("path", FROZEN, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_readable_document_is_the_same_model(path):
    model = nntypes.loads(path.read_text())
    document = written(model)
    assert load(document) == model
    jsonschema.validate(document, nntypes.json_schema(model.hal_version))


def test_a_large_constant_keeps_a_location_and_a_wrong_count_is_kept():
    operands = [copied("INT32", [], 0, 4), {**copied(U8, [300], 4, 300), "numberOfConsumers": 2}]
    model = load(holding(*operands, operandValues=b64(b"\1\0\0\0" + b"\2" * 300)))
    document = written(model)
    assert document["operandValues"] == b64(b"\2" * 300)
    assert [each.get("numberOfConsumers") for each in document["operands"]] == [None, 2]
    assert constants(load(document)) == constants(model)


def test_a_changed_stride_is_one_changed_line():
    text = (ROOT / "examples/edges.json").read_text()
    assert nntypes.dumps(nntypes.loads(text), readable=True) == text
    model = load(edited(json.loads(text), {"operands.4.value": 2}))
    changed = set(nntypes.dumps(model, readable=True).splitlines()) - set(text.splitlines())
    assert changed == {'    {"type":"INT32","value":2,"name":"stride_width"},'}


def test_a_field_that_a_value_stands_for_is_found_at_the_value():
    text = '{"operands": [{"type": "INT32",\n"value": 1}]}'
    wanted = [("operands", 0, "lifetime"), ("operands", 0, "location", "length")]
    assert {place[:2] for place in find_positions(text, wanted).values()} == {(2, 10)}


def test_a_name_follows_its_operand():
    names = {f"operands.{index}.name": name for index, name in enumerate(['a "é"\n', "b"])}
    model = load(edited(tiny("1.2"), names))
    assert model == load(tiny("1.2")) and '"b"' not in nntypes.dumps(model)
    first, second, *rest = model.operands
    moved = [second.model_copy(update={"numberOfConsumers": None}), first.named("c"), first]
    swapped = model.model_copy(update={"operands": moved})
    twins = [copy.deepcopy(swapped), pickle.loads(pickle.dumps(swapped)), load(written(swapped))]
    for twin in swapped, *twins, *(nntypes.unchecked_convert(swapped, v) for v in VERSIONS):
        assert twin.main.operand_names == ("b", "c", 'a "é"\n')
    assert model.model_copy(update={"operands": rest}).operand_names == ()
    assert nntypes.convert(first, "aidl-1").name == first.name


def test_an_old_pickles_names_move_to_its_operands():
    model = pickle.loads((ROOT / "tests/frozen/0.1.0/imported.pickle").read_bytes())
    graph = model.main.model_copy(update={"operands": model.main.operands[::-1]})
    assert graph.operand_names == model.main.operand_names[::-1]
    assert "image" in pickle.loads(pickle.dumps(graph)).operand_names
