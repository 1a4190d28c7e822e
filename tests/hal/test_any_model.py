import json

import jsonschema
import pydantic
import pytest

import nntypes
from nntypes import AnyModel, ModelBase
from nntypes.hal import v1_2
from tests.support.documents import DELETE, VERSIONS, edited, load, tiny
from tests.support.shared import ROOT

FROZEN = ROOT / "tests/frozen/0.1.0"


class Job(pydantic.BaseModel):
    model: AnyModel
    others: list[ModelBase] = []
    request: nntypes.RequestBase | None = None
    desc: nntypes.MemoryDescBase | None = None


@pytest.mark.parametrize("version", VERSIONS)
def test_documents_survive_a_round_trip(version):
    model = nntypes.load(FROZEN / f"{version}.model.json")
    request = nntypes.loads_request((FROZEN / f"{version}.request.json").read_text())
    desc = nntypes.loads_memory_desc((FROZEN / "aidl-2.memory-desc.json").read_text())
    job = Job(model=model, others=[model], request=request, desc=desc)
    assert job.model is model
    for options in ({}, {"exclude_unset": True}, {"serialize_as_any": True}):
        assert Job.model_validate_json(job.model_dump_json(**options)) == job
        assert Job.model_validate(job.model_dump(**options)) == job
    assert job.model_dump(include={"model": {"hal_version"}}) == {"model": {"halVersion": version}}
    assert Job.model_validate_json(job.model_dump_json(), strict=True).model == model
    assert nntypes.loads(json.dumps(job.model_dump(mode="json")["model"])) == model


def test_a_document_is_taken_as_people_save_it():
    document = {**tiny("1.2"), "halVersion": 1.2, "$schema": "a.json"}
    assert Job(model=document).model == ModelBase.model_validate(document) == load(tiny("1.2"))


@pytest.mark.parametrize(
    ("value", "place", "words"),
    [
        (5, (), "expected a model, found 5"),
        (edited(tiny(), {"halVersion": DELETE}), (), '"halVersion" is missing'),
        (edited(tiny(), {"halVersion": "1.7"}), (), "expected one of 1.0"),
        ({"hal_version": "1.2"}, (), 'missing, though it has "hal_version"'),
        (edited(tiny("1.2"), {"operands.0.zero_point": 0}), ("operands", 0, "zero_point"), "Extra"),
        (edited(tiny("1.3"), {"main": DELETE}), ("main",), "required"),
    ],
)
def test_a_fault_is_one_error_of_pydantics(value, place, words):
    with pytest.raises(pydantic.ValidationError, match=words) as raised:
        Job(model=value)
    assert [error["loc"] for error in raised.value.errors()] == [("model", *place)]


@pytest.mark.parametrize("mode", ["validation", "serialization"])
def test_the_json_schema_has_every_version(mode):
    schema = jsonschema.Draft202012Validator(Job.model_json_schema(mode=mode))
    for version in VERSIONS:
        schema.validate(Job(model=tiny(version)).model_dump(mode="json"))
    assert not schema.is_valid({"model": {"halVersion": "1.2"}})


class Parts(pydantic.BaseModel):
    operand: nntypes.OperandBase
    operation: nntypes.OperationBase
    graph: nntypes.SubgraphBase


@pytest.mark.parametrize("version", ["1.2", "1.3", "aidl-1", "canonical"])
def test_parts_are_dumped_whole(version):
    graph = nntypes.load(FROZEN / f"{version}.model.json").main
    parts = Parts(operand=graph.operands[-1], operation=graph.operations[0], graph=graph)
    assert parts.model_dump(mode="json") == {k: v.model_dump(mode="json") for k, v in parts}
    assert parts.model_dump(include={"operand": {"lifetime"}}) == {
        "operand": {"lifetime": parts.operand.lifetime}
    }
    assert "operand" in Parts.model_json_schema(mode="serialization")["properties"]


def test_a_part_is_not_read_back_with_fields_lost():
    operand = v1_2.Operand(type="INT32", lifetime="NO_VALUE", number_of_consumers=1)
    with pytest.raises(pydantic.ValidationError, match="numberOfConsumers"):
        nntypes.OperandBase.model_validate(operand.model_dump())
    assert nntypes.OperandBase(type="INT32", lifetime=5).model_dump()["lifetime"] == 5


def test_calling_a_base_makes_the_class_of_the_version_claimed():
    request = nntypes.RequestBase(hal_version="1.2", inputs=[], outputs=[])
    assert request == nntypes.hal.v1_2.Request(inputs=[], outputs=[])
    assert type(nntypes.MemoryDescBase(halVersion="1.3")) is nntypes.hal.v1_3.MemoryDesc


def test_an_adapter_is_built_at_once_as_fastapi_expects():
    # FastAPI silences a warning of Pydantic's only while it makes its adapters.
    adapter = pydantic.TypeAdapter(AnyModel)
    assert adapter.pydantic_complete
    assert adapter.validate_python(tiny()) == load(tiny())
