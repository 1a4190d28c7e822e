import dataclasses
import json
import pickle
from functools import cache

import jsonschema
import pydantic
import pytest

import nntypes
from nntypes.cli import main
from nntypes.errors import Rule
from tests.support.samples import CLASSIFIER, FIVE_PARTITIONS, NPU, SEGMENTER, TWO_SIGNATURES
from tests.support.shared import ROOT

EDGES, TOO_NEW = ROOT / "examples/edges.json", ROOT / "examples/too_new.json"


def dumped(result):
    return json.loads(pydantic.TypeAdapter(type(result)).dump_json(result))


@cache
def results():
    """A result of each kind that a function returns, and all that those hold."""
    lowered, traces = nntypes.lower(CLASSIFIER, "1.2"), []
    nntypes.prepare(EDGES).run(nntypes.random_inputs(EDGES), observer=traces.append)
    request = nntypes.loads_request((ROOT / "examples/edges.request.json").read_text())
    role = {"modelIndex": 0, "ioIndex": 0, "frequency": 1}
    desc = nntypes.loads_memory_desc(json.dumps({"halVersion": "1.3", "inputRoles": [role]}))
    pending = [
        nntypes.validate(TOO_NEW),
        nntypes.validate_memory_desc(desc, [EDGES]),
        nntypes.check_target(SEGMENTER, "android-10"),
        nntypes.compatibility(CLASSIFIER, NPU),
        nntypes.compatibility(TWO_SIGNATURES),
        nntypes.delegation(FIVE_PARTITIONS, "android-11"),
        nntypes.fix(SEGMENTER, "android-10"),
        lowered,
        nntypes.verify(CLASSIFIER, lowered),
        nntypes.prepare(EDGES).execute(request),
        nntypes.signatures("CONV_2D"),
        nntypes.changes("1.2", "1.3"),
        traces,
    ]
    found = {}
    for value in pending:
        if hasattr(value, "_plan_of_dump"):
            found.setdefault(type(value), []).append(value)
        if dataclasses.is_dataclass(value):
            pending += [getattr(value, f.name) for f in dataclasses.fields(value) if f.repr]
        elif isinstance(value, list | tuple | dict):
            pending += value.values() if isinstance(value, dict) else value
    return found


def is_record(value):
    return isinstance(value, type) and (dataclasses.is_dataclass(value) or issubclass(value, tuple))


RECORDS = [each for name in nntypes.__all__ if is_record(each := getattr(nntypes, name))]


@pytest.mark.parametrize("cls", RECORDS, ids=lambda cls: cls.__name__)
def test_each_public_record_dumps_as_its_schema_says_and_has_a_short_repr(cls):
    assert "_plan_of_dump" in vars(cls), "decorate it with as_data"
    adapter = pydantic.TypeAdapter(cls)
    validator = jsonschema.Draft202012Validator(adapter.json_schema(mode="serialization"))
    assert adapter.json_schema()
    for result in results().get(cls, [])[:3]:
        record = json.loads(adapter.dump_json(result, warnings="error"))
        validator.validate(record)
        assert not [key for key in record if "_" in key]
        assert dumped([result]) == [record]
        assert len(repr(result)) <= 200
        assert repr(result).startswith(f"{cls.__name__}(")
        for verdict in {"ok", "fits", "whole"}.intersection(dir(result)):
            assert record[verdict] is getattr(result, verdict) is bool(result)


def test_the_samples_have_every_result_with_a_verdict():
    assert {c for c in RECORDS if {"ok", "fits", "whole"} & set(dir(c))} <= results().keys()


def test_a_result_that_fails_is_false():
    difference = nntypes.Difference(0, float("inf"), 1.0, in_steps=False)
    failing = [
        nntypes.compatibility(EDGES, "1.0"),
        nntypes.delegation(FIVE_PARTITIONS, "android-11"),
        nntypes.Verification([difference], runs=1),
        difference,
    ]
    assert not any(failing)
    assert dumped(difference)["largest"] is None
    assert nntypes.compatibility(EDGES, "1.2")
    assert nntypes.delegation(CLASSIFIER, "android-11")


def test_a_diagnostic_has_its_place_and_the_version_that_it_needs():
    found = nntypes.validate(TOO_NEW).diagnostics[0]
    assert (found.location, found.operation, found.needs) == (("operations", 1, "type"), 1, "1.2")
    record = dumped(pickle.loads(pickle.dumps(found)))
    assert [record[key] for key in ("location", "operation", "needs", "message")] == [
        *(["operations", 1, "type"], 1, "1.2", found.message)
    ]
    inner = Rule("rule", "").at(("referenced", 2, "operations", 5, "inputs", 0), "")
    assert (inner.operation, dumped(inner)["subgraph"]) == (5, 3)
    assert Rule("rule", "").at(("operands", 2), "").operation is None


def test_a_result_can_be_a_field():
    class Job(pydantic.BaseModel):
        outcome: nntypes.Report | nntypes.Compatibility
        extra: object

    result = nntypes.compatibility(EDGES)
    job = Job(outcome=result, extra=nntypes.operation_types("1.0")[:1])
    assert job.model_dump(mode="json") == {"outcome": dumped(result), "extra": ["ADD"]}
    with pytest.raises(pydantic.ValidationError, match="can't be read back"):
        Job(outcome=dumped(result), extra=None)


def test_the_commands_print_the_dump(capsys):
    def printed(*arguments):
        main([*map(str, arguments), "--format", "json"])
        return json.loads(capsys.readouterr().out)

    result = nntypes.compatibility(SEGMENTER, "android-10")
    assert printed("compat", SEGMENTER, "--target", "android-10") == dumped(result)
    (found,) = printed("check", TOO_NEW)[0]["diagnostics"]
    assert found.items() > dumped(nntypes.validate(TOO_NEW).diagnostics[0]).items()
    assert printed("explain", "1.2", "1.3").items() > dumped(nntypes.changes("1.2", "1.3")).items()
    assert printed("explain", "LSTM")["signatures"] == dumped(nntypes.signatures("LSTM"))
    assert printed("explain", "operations")["operations"]["ADD"]["TENSOR_FLOAT16"] == "1.2"


def test_a_dump_takes_pydantics_options():
    adapter, report = pydantic.TypeAdapter(nntypes.Report), nntypes.validate(TOO_NEW)
    chosen = {"ok": True, "diagnostics": {"__all__": {"needs"}}}
    assert (
        adapter.dump_json(report, include=chosen) == b'{"ok":false,"diagnostics":[{"needs":"1.2"}]}'
    )
    assert "featureLevel" not in adapter.dump_python(report, exclude_none=True)


def test_what_can_not_be_lowered_has_the_version_that_it_needs():
    with pytest.raises(nntypes.ConversionError) as caught:
        nntypes.lower(CLASSIFIER, "1.0")
    first = caught.value.diagnostics[0]
    assert (first.operation, first.needs) == (1, "1.2")
