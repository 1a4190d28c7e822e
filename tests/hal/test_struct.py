import copy
import gc
import pickle

import pydantic
import pytest

from nntypes import HalVersion
from nntypes._plumbing.collector import collector_paused
from nntypes.hal import canonical, structs, v1_0, v1_2
from tests.support.documents import VERSIONS, load, tiny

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


def test_the_collector_is_left_as_it_was_found():
    with pytest.raises(KeyError), collector_paused():
        with collector_paused():
            pass
        assert not gc.isenabled()
        raise KeyError
    assert gc.isenabled()
