import json

import jsonschema
import pytest

import nntypes
from tests.support import documents
from tests.support.documents import DELETE, VERSIONS, edited, tiny
from tests.support.shared import EXAMPLE_FILES, assert_none, cases


def checker(version, kind="model"):
    return jsonschema.Draft202012Validator(nntypes.json_schema(version, kind))


@pytest.mark.parametrize("version", VERSIONS)
def test_schemas_are_sound_described_and_accept_our_documents(version):
    samples = {"model": tiny(version), "request": documents.tiny_request(version)}
    if version not in documents.FLAT:
        samples["memory-desc"] = documents.tiny_memory_desc(version)
    for kind, sample in samples.items():
        schema = json.loads(json.dumps(nntypes.json_schema(version, kind)))
        jsonschema.Draft202012Validator.check_schema(schema)
        checker(version, kind).validate({**sample, "$schema": "schema.json"})
        for struct in (schema, *schema["$defs"].values()):
            assert all(field["description"] for field in struct["properties"].values())
    checker(version).validate(json.loads(nntypes.dumps(documents.load(tiny(version)))))


@pytest.mark.parametrize(
    "changes",
    [
        {"halVersion": DELETE},
        {"halVersion": "1.1"},
        {"referenced": []},
        {"operands.0.type": "TENSOR_FLAOT32"},
        {"operands.0.lifetime": "SUBGRAPH_INPUT"},
        {"operands.0.dimensions": [-1]},
        {"operandValues": "***"},
    ],
)
def test_schemas_refuse_faults_of_form(changes):
    assert not checker("1.0").is_valid(edited(tiny("1.0"), changes))


SCALES = {"scales": [1], "channelDim": 0}


@pytest.mark.parametrize("version", ["1.3", "aidl-1", "canonical"])
@pytest.mark.parametrize(
    ("path", "loads", "fails"),
    [
        (
            "main.operands.0.extraParams",
            [None, {"extension": ""}, {"channelQuant": SCALES}, {"channelQuant": SCALES, "extension": None}],
            [{}, {"extension": None}, {"channelQuant": SCALES, "extension": ""}, {"extension": "A"}],
        ),
        ("pools.0.path", [None], ["weights.bin"]),
        ("pools.0.data", [None], ["A"]),
        ("operandValues", ["", "AA==", "AAA=", "AAAA+/9z"], ["A", "AA", "AA=", "A===", "=", "AA==AAAA", "AAAA\n", "-_AA"]),
        ("main.operands.0.scale", [3.4028235e38, -3.4028235e38], [3.4028236e38, -1e39, "1"]),
        ("main.operands.0.zeroPoint", [2.0, 2**31 - 1], [2.5, 2**31, True, "2"]),
    ],
)  # fmt: skip
def test_the_schema_and_the_loader_agree(version, path, loads, fails):
    schema = checker(version)
    for value in loads:
        schema.validate(document := edited(tiny(version), {path: value}))
        documents.load(document)
    for value in fails:
        document = edited(tiny(version), {path: value})
        assert not schema.is_valid(document), value
        with pytest.raises(nntypes.FormatError):
            documents.load(document)


@pytest.mark.parametrize(
    "name", ["verdicts/operations", "verdicts/models", *(f"examples/{n}" for n in EXAMPLE_FILES)]
)
def test_every_valid_conformance_model_passes_its_schema(name):
    checkers = {version: checker(version) for version in VERSIONS}
    assert_none(
        [
            case["id"]
            for case in cases(name)
            if case["expect"]["valid"]
            and not checkers[case["model"]["halVersion"]].is_valid(case["model"])
        ]
    )


def test_the_schema_of_any_version_holds_a_document_to_its_claim():
    schema = nntypes.json_schema()
    jsonschema.Draft202012Validator.check_schema(schema)
    is_valid = jsonschema.Draft202012Validator(schema).is_valid
    builder = nntypes.ModelBuilder()
    builder.output(builder.op("SOFTMAX", builder.input([1, 2]), 1.0))
    model = builder.finish()
    for version in nntypes.HalVersion:
        document = json.loads(nntypes.dumps(nntypes.convert(model, version), readable=True))
        assert is_valid(document)
        assert not is_valid(document | {"halVersion": "1.3" if version < "1.3" else "1.2"})
        assert not is_valid(document | {"halVersion": "1.4"})
        document.get("main", document)["operands"][0]["shape"] = [1]
        assert not is_valid(document)
    assert nntypes.json_schema(kind="memory-desc")["properties"]["halVersion"]["enum"][0] == "1.3"
