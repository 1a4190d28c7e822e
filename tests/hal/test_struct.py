import copy
import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pydantic
import pytest

import nntypes
from nntypes import HalVersion
from nntypes.hal import canonical, structs, v1_0, v1_2
from tests.support.documents import VERSIONS, load, tiny
from tests.support.shared import ROOT

OPERAND = {"type", "dimensions", "scale", "zero_point", "lifetime", "location"}
MODEL = {"hal_version", "operand_values", "pools"}
GRAPH = {"operands", "operations", "input_indexes", "output_indexes"}
RELAX, EXTENSIONS = "relax_computation_float32_to_float16", "extension_name_to_prefix"


@pytest.mark.parametrize(
    ("version", "model", "operand"),
    [
        ("1.0", GRAPH, {"number_of_consumers"}),
        ("1.1", {*GRAPH, RELAX}, {"number_of_consumers"}),
        ("1.2", {*GRAPH, RELAX, EXTENSIONS}, {"number_of_consumers", "extra_params"}),
        ("1.3", {"main", "referenced", RELAX, EXTENSIONS}, {"number_of_consumers", "extra_params"}),
        ("aidl-1", {"main", "referenced", RELAX, EXTENSIONS}, {"extra_params"}),
        ("canonical", {"main", "referenced", RELAX, EXTENSIONS}, {"extra_params"}),
    ],
)
def test_each_version_has_just_its_fields(version, model, operand):
    classes = structs(HalVersion(version))
    assert set(classes.Model.model_fields) == MODEL | model
    assert set(classes.Operand.model_fields) == OPERAND | operand


@pytest.mark.parametrize("version", VERSIONS)
def test_models_are_frozen_values(version):
    model = load(tiny(version))
    with pytest.raises(pydantic.ValidationError, match="frozen"):
        model.main.operands[0].scale = 1.0
    for twin in (load(tiny(version)), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin == model
        assert hash(twin) == hash(model)
    assert model != model.model_copy(update={"operand_values": b"other"})


def test_python_constructors_take_snake_case_and_count_consumers():
    ends = [
        v1_0.Operand(type="TENSOR_FLOAT32", dimensions=[1], lifetime=lifetime)
        for lifetime in (v1_0.OperandLifeTime.MODEL_INPUT, "MODEL_OUTPUT")
    ]
    relu = v1_0.Operation(type="RELU", inputs=[0], outputs=[1])
    model = v1_0.Model(operands=ends, operations=[relu], input_indexes=[0], output_indexes=[1])
    assert [operand.number_of_consumers for operand in model.operands] == [1, 0]
    assert model.main is model
    with pytest.raises(pydantic.ValidationError):
        v1_2.Model(operands=ends, operations=[], input_indexes=[], output_indexes=[])


def test_pydantics_own_methods_work():
    operand = canonical.Operand(type="INT32", lifetime="NO_VALUE", zero_point=3)
    assert operand.model_fields_set == {"type", "lifetime", "zero_point"}
    assert operand.model_dump(mode="json", exclude_unset=True) == {
        "type": "INT32",
        "zeroPoint": 3,
        "lifetime": "NO_VALUE",
    }
    assert canonical.Operand.model_validate_json(operand.model_dump_json()) == operand


def test_the_given_fields_are_those_given_whatever_their_values():
    operand = v1_2.Operand(type="INT32", lifetime="NO_VALUE", zero_point=0)
    given = {"type", "lifetime", "zero_point"}
    model = v1_2.Model(operands=[operand], operations=[], input_indexes=[], output_indexes=[])
    twins = [operand.model_copy(), copy.deepcopy(operand), pickle.loads(pickle.dumps(operand))]
    for twin in (operand, model.operands[0], *twins):
        assert twin.model_fields_set == given
    assert operand.model_copy(update={"scale": 0}).model_fields_set == {*given, "scale"}
    assert v1_2.Operand.model_construct({"type"}, **dict(operand)).model_fields_set == {"type"}
    operand.model_fields_set.clear()
    assert twins[0].model_fields_set == given


@pytest.mark.parametrize("version", VERSIONS)
def test_exclude_unset_gives_back_the_document(version):
    assert load(tiny(version)).model_dump(mode="json", exclude_unset=True) == tiny(version)
    converted = nntypes.convert(load(tiny()), version)
    assert nntypes.loads(converted.model_dump_json(exclude_unset=True)) == converted


@pytest.mark.parametrize("version", ["1.2", "aidl-1", "canonical"])
def test_serialize_as_any(version):
    # In a process of its own, no class has been built by an earlier test.
    script = (
        "import sys, nntypes; model = nntypes.load(sys.argv[1]);"
        "assert model.model_dump(serialize_as_any=True) == model.model_dump();"
        "print(model.model_dump_json(serialize_as_any=True))"
    )
    path = ROOT / f"tests/frozen/0.1.0/{version}.model.json"
    text = subprocess.check_output([sys.executable, "-c", script, path], cwd=ROOT)
    assert nntypes.loads(text) == nntypes.load(path)
    assert json.loads(text)["operandValues"] == json.loads(path.read_text())["operandValues"]


def test_model_copy_converts_what_it_is_given():
    model = load(tiny("1.2"))
    multiply = model.operations[0].model_copy(update={"type": "MUL", "inputs": [0, 0, 2]})
    assert (multiply.type, multiply.inputs) == (nntypes.OperationType.MUL, (0, 0, 2))
    operands = [each.model_copy(update={"numberOfConsumers": None}) for each in model.operands]
    operations = [multiply, *model.operations[1:]]
    changed = model.model_copy(update={"operations": operations, "operands": operands}, deep=True)
    assert nntypes.validate(changed).ok
    assert changed in {nntypes.loads(nntypes.dumps(changed))}


@pytest.mark.parametrize("update", [{"type": "MULL"}, {"inputs": [-1]}, {"imputs": []}])
def test_model_copy_refuses_what_the_constructor_does(update):
    with pytest.raises(pydantic.ValidationError):
        load(tiny("1.2")).operations[0].model_copy(update=update)


def test_model_copy_keeps_where_a_struct_came_from(tmp_path):
    (tmp_path / "weights").write_bytes(b"four")
    pool = nntypes.Memory.from_file(tmp_path / "weights")
    assert pool.model_copy(update={"size": 2}).contents() == b"four"
    graph = nntypes.load(ROOT / "examples/classifier.tflite").main
    assert graph.model_copy(update={"input_indexes": []}).operand_names == graph.operand_names != ()


def test_numpys_numbers_become_pythons():
    operand = v1_2.Operand(
        type=np.int32(5),
        dimensions=np.array([2, 3], np.uint8),
        scale=np.float32(0.5),
        zero_point=np.int64(7),
        lifetime=np.uint8(1),
    )
    assert operand.type is nntypes.OperandType.TENSOR_QUANT8_ASYMM
    assert repr((operand.dimensions, operand.scale, operand.zero_point)) == "((2, 3), 0.5, 7)"
    assert v1_2.RequestArgument(has_no_value=np.True_).has_no_value is True
    assert v1_2.DataLocation.model_validate_json('{"offset": 2.0}').offset == 2


@pytest.mark.parametrize("value", [np.True_, np.int64(-1), np.float64(2.5), np.array([1, 2]), "1"])
def test_what_is_no_integer_of_the_width_is_still_refused(value):
    with pytest.raises(pydantic.ValidationError):
        v1_2.DataLocation(offset=value)


def test_only_one_module_touches_pydantics_internals():
    sources = [
        path
        for top in ("nntypes", "converters", "validation")
        for path in (ROOT / top).rglob("*.py")
    ]
    touched = {path: set(re.findall(rb"__pydantic_\w*", path.read_bytes())) for path in sources}
    # Results offer this attribute to Pydantic, and read nothing of it.
    touched[ROOT / "nntypes/_plumbing/results.py"].remove(b"__pydantic_serializer__")
    assert [path for path in sources if touched[path]] == [ROOT / "nntypes/hal/struct.py"]
