import json

import pytest

import nntypes
from nntypes import FormatError, OperandType
from nntypes._plumbing import limits
from nntypes.hal.json import reading
from tests.support.documents import DELETE, edited, load, load_memory_desc, tiny, tiny_request


@pytest.mark.parametrize(
    ("version", "changes", "path", "words"),
    [
        ("1.0", {"operands.0.scale": "1"}, "operands[0].scale", 'expected a number, found "1"'),
        ("1.0", {"operands.0.scale": 1e39}, "operands[0].scale", "float32"),
        ("1.0", {"operands.0.scale": 10**400}, "operands[0].scale", "a huge integer"),
        ("1.0", {"operands.0.zeroPoint": True}, "operands[0].zeroPoint", "expected an integer"),
        ("1.0", {"operands.0.zeroPoint": 2**31}, "operands[0].zeroPoint", "too wide for this int32"),
        ("1.0", {"operands.0.zeroPoint": -(2**31) - 1}, "operands[0].zeroPoint", "this int32"),
        ("1.0", {"inputIndexes.0": 2**32}, "inputIndexes[0]", "too wide for this uint32"),
        ("1.0", {"operands.0.dimensions": [-1]}, "operands[0].dimensions[0]", "unsigned"),
        ("1.0", {"operands.0.dimensions": "2"}, "operands[0].dimensions", "expected a list"),
        ("1.0", {"operands.0.dimensions": {}}, "operands[0].dimensions", "expected a list"),
        ("1.0", {"operands.0.dimensions": [1] * 65}, "operands[0].dimensions", "limit of 64"),
        ("1.0", {"operands.0": 5}, "operands[0]", "expected an object"),
        ("1.0", {"operands.0.type": "TENSOR_FLAOT32"}, "operands[0].type", '"TENSOR_FLOAT32"?'),
        ("1.0", {"operands.0.type": 2**31}, "operands[0].type", "int32 code"),
        ("1.0", {"operands.0.type": 3.5}, "operands[0].type", "int32 code"),
        ("1.0", {"operands.0.zeroPoint": 2.5}, "operands[0].zeroPoint", "expected an integer"),
        ("1.0", {"operands.0.zeroPoint": "2"}, "operands[0].zeroPoint", "expected an integer"),
        ("1.0", {"operands.0.zeroPoint": 3e9}, "operands[0].zeroPoint", "too wide for this int32"),
        ("1.0", {"pools.0.size": 2.0**53}, "pools[0].size", "expected an integer"),
        ("1.0", {"operands.0.$schema": "x"}, "operands[0].$schema", "unknown field"),
        ("1.0", {"operations.0.type": ["ADD"]}, "operations[0].type", "found a list"),
        ("1.0", {"operands.0.lifetime": DELETE}, "operands[0].lifetime", "is missing"),
        ("1.0", {"operands.0.lifetime": "SUBGRAPH_INPUT"}, "operands[0].lifetime", '"MODEL_INPUT"'),
        ("1.0", {"operands.0.zeropoint": 0}, "operands[0].zeropoint", 'did you mean "zeroPoint"'),
        ("1.0", {"operands.0.zero_point": 0}, "operands[0].zero_point", 'mean "zeroPoint"'),
        ("1.0", {"operands.0.colour": 0}, "operands[0].colour", "expected type, dimensions"),
        ("1.0", {"operands.0.extraParams": None}, "operands[0].extraParams", "1.2 and later"),
        ("1.0", {"relaxComputationFloat32toFloat16": True}, "relaxComputationFloat32toFloat16", "1.1 and"),
        ("1.2", {"referenced": []}, "referenced", "belongs to 1.3 and later"),
        ("1.3", {"main.operands.1.location.padding": 0}, "main.operands[1].location.padding", "aidl-1"),
        ("aidl-1", {"main.operands.0.numberOfConsumers": 1}, "main.operands[0].numberOfConsumers", "1.3"),
        ("aidl-1", {"main.operands.1.location.poolIndex": 2**31}, "main.operands[1].location.poolIndex", "int32"),
        ("1.2", {"operands.0.extraParams": {}}, "operands[0].extraParams", "exactly one"),
        ("1.0", {"operandValues": "AAA"}, "operandValues", "expected base64"),
        ("1.0", {"operandValues": "AA*A"}, "operandValues", "expected base64"),
        ("1.0", {"operandValues": "é"}, "operandValues", "expected base64"),
        ("1.0", {"operands.0.shape": [1]}, "operands[0].shape", 'did you mean "dimensions"'),
        ("1.0", {"operations.0.type": "GELU"}, "operations[0].type", 'found "GELU"'),
        ("1.0", {"pools.0.name": "ashmen"}, "pools[0].name", 'did you mean "ashmem"'),
        ("1.0", {"pools.0.path": "x"}, "pools[0]", "not both"),
        ("1.0", {"halVersion": "1.7"}, "halVersion", 'aidl-4, canonical, found "1.7"'),
        ("1.0", {"halVersion": True}, "halVersion", "found true"),
        ("1.0", {"halVersion": DELETE}, "halVersion", 'line 1 has no "halVersion"'),
    ],
)  # fmt: skip
def test_a_fault_of_form_names_its_path_and_what_was_expected(version, changes, path, words):
    with pytest.raises(FormatError) as raised:
        load(edited(tiny(version), changes))
    (diagnostic,) = raised.value.diagnostics
    assert raised.value.path == path
    assert words in diagnostic.message
    assert path in str(raised.value)


def test_every_fault_of_form_is_listed_but_not_what_follows_from_one():
    changes = {"operations.0.inputs": DELETE, "operations.0.imputs": [], "operands.1.scale": None}
    with pytest.raises(FormatError) as raised:
        load(edited(tiny("1.0"), changes))
    assert [d.path for d in raised.value.diagnostics] == [
        "operands[1].scale",
        "operations[0].imputs",
    ]


def test_newer_names_and_unknown_codes_load():
    changes = {"operands.0.type": "BOOL", "operands.1.lifetime": "POINTER", "operations.0.type": -7}
    model = load(edited(tiny("1.0"), changes))
    assert model.operands[0].type is OperandType.BOOL
    assert (model.operands[1].lifetime, model.operations[0].type) == (7, -7)
    assert nntypes.loads(nntypes.dumps(model)) == model


@pytest.mark.parametrize(
    "changes",
    [
        {"$schema": "https://example.org/schema.json"},
        {"halVersion": 1.0},
        {"halVersion": 1},
        {"operands.0.dimensions": [2.0], "operands.0.type": 3.0, "pools.0.name": "ASHMEM"},
        {"operations.0.type": "add", "operands.0.lifetime": "model_input"},
        {"operations.0.type": "ANEURALNETWORKS_ADD", "operands.0.type": "aneuralnetworks_tensor_float32"},
        {"operations.0.type": 0, "operands.0.type": 3, "operands.0.lifetime": 1},
        {"operands.0.numberOfConsumers": 1, "operands.0.scale": 0},
    ],
)  # fmt: skip
def test_other_spellings_give_the_same_model(changes):
    model = load(edited(tiny("1.0"), changes))
    assert nntypes.dumps(model) == nntypes.dumps(load(tiny("1.0")))


@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]
)
@pytest.mark.parametrize("start", ["", "\r\n"])
def test_files_as_editors_save_them(encoding, start):
    text = start + json.dumps(tiny(), indent=2).replace("\n", "\r\n")
    assert nntypes.loads(text.encode(encoding)) == nntypes.loads("\ufeff" + text) == load(tiny())


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ('{\n  // why\n  "a": 1}', 2, "no comments"),
        ('/* why */ {"a": 1}', 1, "no comments"),
        ('{"é": 1,\n "é": "é" # why\n}', 2, "no comments"),
        ('{"a": [1,\n2,\n]}', 2, "trailing comma"),
        ('{"a": 1,\n}', 1, "trailing comma"),
        ('{"halVersion": "1.0",\n"halVersion": "1.1"}', 2, 'duplicate key "halVersion"'),
        ('{"operands": [{"location":\n{"a": 1, "\\u0061": 2}}]}', 2, 'duplicate key "a"'),
        ("{'a': 1}", 1, "double quotes"),
        ('{\n"a": NaN}', 2, "no NaN"),
        ('{"a":\n[1', 2, "cut off"),
        ("{}\n{}", 2, "one document"),
        ("```json\n{}\n```", 1, "code fence"),
        ("  ", 1, "empty"),
        ("[1]", 1, "expected a JSON object"),
        (b'{\n"a": "\xe9"}', 2, "not UTF-8"),
        ('{"a":' + "[" * 202 + "]" * 202 + "}", 1, "nested deeper"),
        ("[" * 1_000_000, 1, "nested deeper"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_fault_of_syntax_names_its_cause_and_line(text, line, cause):
    with pytest.raises(FormatError, match=cause) as raised:
        nntypes.loads(text)
    assert raised.value.line == line


@pytest.mark.parametrize("place", [0, 1, 99])
@pytest.mark.parametrize("url", ["https://example.org/a.json", "C:\\é\\a.json"])
def test_a_schema_key_may_stand_anywhere(place, url):
    expected, members = load(tiny()), list(tiny().items())
    members.insert(place, ("$schema", url))
    assert load(dict(members)) == expected


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ('"$schema": "a", "$schema": "a"', "duplicate key"),
        ('"$schema": "\\u003a", "pools": []', "duplicate key"),
        ('"$schema": "a", "halVersion": "canonical"', "duplicate key"),
        ('"$schema": "\\q"', "invalid escape"),
    ],
)
def test_a_schema_key_hides_no_fault(members, cause):
    with pytest.raises(FormatError, match=cause):
        nntypes.loads("{" + members + "," + json.dumps(tiny())[1:])


def test_a_colon_in_a_string_is_no_duplicate():
    changes = {"extensionNameToPrefix": [{"name": 'a:"b":', "prefix": 1}]}
    assert load(edited(tiny(), changes)).extension_name_to_prefix[0].name == 'a:"b":'


def test_a_document_of_another_kind_is_called_that():
    with pytest.raises(FormatError, match="expected a model, but this document is a request"):
        load(tiny_request())
    with pytest.raises(FormatError, match=r"came with HAL 1\.3"):
        load_memory_desc({"halVersion": "1.2"})


def test_a_driver_profile_is_no_document_of_the_hals():
    profile = {"name": "an NPU", "halVersion": "1.2", "operations": {"ADD": {}}}
    assert reading.kind_of(json.dumps(profile)) is None
    with pytest.raises(FormatError, match="is a driver profile, which is passed as a target"):
        load(profile)


def test_text_from_a_file_is_escaped_in_messages():
    with pytest.raises(FormatError) as raised:
        load(edited(tiny(), {"\x1b[2J\n": 1}))
    assert "\x1b" not in str(raised.value)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    path = tmp_path / "huge.json"
    with path.open("wb") as stream:
        stream.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(FormatError, match="the limit is 1 GiB"):
        nntypes.load(path)


@pytest.mark.parametrize("name", ["absent.json", "", "a\0b"])
def test_an_unreadable_file(tmp_path, name):
    with pytest.raises(FormatError, match=r"can't (read|be a path)"):
        nntypes.load(f"{tmp_path}/{name}")
