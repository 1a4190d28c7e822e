import itertools

import numpy as np
import pytest

import nntypes
from nntypes import ConversionError, HalVersion
from nntypes.hal import aidl, canonical, structs, v1_0, v1_1, v1_2, v1_3
from tests.support import documents
from tests.support.documents import FLAT, VERSIONS, b64, edited, found, load, operand, tiny
from tests.support.shared import EXAMPLE_FILES, assert_none, cases

EDGES = list(itertools.product(VERSIONS, repeat=2))


@pytest.mark.parametrize(("start", "end"), EDGES)
def test_every_edge_gives_the_document_written_for_that_version(start, end):
    for make, read in ((tiny, load), (documents.tiny_request, documents.load_request)):
        for convert in (nntypes.convert, nntypes.unchecked_convert):
            converted = convert(read(make(start)), end)
            assert converted == read(make(end))
            assert nntypes.dumps(converted) == nntypes.dumps(read(make(end)))
    source, target = load(tiny(start)).main, load(tiny(end)).main
    assert nntypes.convert(source.operations, end) == list(target.operations)
    operands = nntypes.convert(source.operands, end)
    assert [(type(o), o.location, str(o.lifetime)) for o in operands] == [
        (type(o), o.location, str(o.lifetime)) for o in target.operands
    ]


@pytest.mark.parametrize(("start", "end"), [edge for edge in EDGES if edge[0] not in FLAT])
def test_every_edge_for_what_came_with_1_3(start, end):
    for make, read in (
        (documents.counting_loop, load),
        (documents.tiny_memory_desc, documents.load_memory_desc),
    ):
        assert nntypes.compliant_with(read(make(start)), end) == (end not in FLAT)
        for convert in (nntypes.convert, nntypes.unchecked_convert):
            if end in FLAT:
                with pytest.raises(ConversionError, match=r"1\.3|no memory descriptors"):
                    convert(read(make(start)), end)
            else:
                assert convert(read(make(start)), end) == read(make(end))


def conversion_failure(model, level, runtime_only):
    """How a canonical model strays from converting to just the versions of its level, and back."""
    fitting = [
        version
        for version in HalVersion
        if version is HalVersion.CANONICAL or (version.feature_level >= level and not runtime_only)
    ]
    if nntypes.required_version(model) is not fitting[0]:
        return "the required version"
    for version in HalVersion:
        try:
            converted = nntypes.convert(model, version)
        except ConversionError:
            if version in fitting or nntypes.compliant_with(model, version):
                return f"{version} was refused"
            continue
        relax = model.relax_computation_float32_to_float16 and version is not HalVersion.V1_0
        expected = model.model_copy(update={"relax_computation_float32_to_float16": relax})
        if version not in fitting or not nntypes.validate(converted).ok:
            return f"{version} was reached"
        if nntypes.unchecked_convert(converted, "canonical") != expected:
            return f"the way back from {version}"
    return None


@pytest.mark.parametrize("seed", range(60))
def test_random_models_convert_to_exactly_their_versions_and_back(seed):
    drawn = nntypes.random_model(["1.0", "1.1", "1.2", "1.3", "canonical"][seed % 5], seed=seed)
    model = nntypes.convert(drawn, "canonical")
    report = nntypes.validate(model)
    assert conversion_failure(model, report.feature_level, report.runtime_only) is None


@pytest.mark.parametrize("name", EXAMPLE_FILES)
def test_androids_examples_convert_to_exactly_their_versions_and_back(name):
    failures = []
    for case in cases(f"examples/{name}"):
        expect = case["expect"]
        if expect["valid"] and (
            failure := conversion_failure(
                load(case["model"]), expect["level"], expect.get("runtimeOnly")
            )
        ):
            failures.append(f"{case['id']}: {failure}")
    assert_none(failures)


def test_a_refused_downgrade_lists_everything_that_blocks_it():
    changes = {"main.operations.1.type": "HARD_SWISH", "main.operands.3.dimensions": []}
    model = load(edited(tiny(), {**changes, "pools.0.name": "hardware_buffer_blob"}))
    with pytest.raises(ConversionError, match=r"the target is 1\.1") as raised:
        nntypes.convert_to_v1_1(model)
    paths = ["pools[0].name", "main.operations[0].outputs[0]", "main.operations[1].type"]
    assert found(raised.value) == [("needs-newer-version", path) for path in paths]


def test_contents_are_judged_and_not_the_claim():
    model = load(edited(tiny("1.0"), {"operations.1.type": "HARD_SWISH"}))
    assert nntypes.required_version(model) is HalVersion.V1_3
    assert not nntypes.compliant_with(model, "1.0")
    assert nntypes.validate(nntypes.convert_to_v1_3(model)).ok
    runtime_only = load(documents.counting_loop("1.3", [0]))
    assert nntypes.required_version(runtime_only) is HalVersion.CANONICAL
    assert [v for v in VERSIONS if nntypes.compliant_with(runtime_only, v)] == ["canonical"]


def test_any_other_fault_blocks_every_version_but_not_an_unchecked_conversion():
    model = load(edited(tiny("1.0"), {"operands.0.numberOfConsumers": 7}))
    assert not any(nntypes.compliant_with(model, version) for version in VERSIONS)
    with pytest.raises(ConversionError, match="consumer-count"):
        nntypes.required_version(model)
    assert nntypes.unchecked_convert(model, "1.3").main.operands[0].number_of_consumers == 7


@pytest.mark.parametrize(
    ("changes", "has_field"),
    [
        ({"main.operations.1.type": "OEM_OPERATION"}, True),
        ({"main.operations.1.type": -1}, True),
        ({"main.operands.5": operand("OEM", [], "NO_VALUE")}, True),
        ({"main.operands.0.dimensions": [2**31]}, False),
        ({"pools.0": {"name": "ashmem", "size": 2**63}}, False),
    ],
)
def test_what_only_aidl_refuses(changes, has_field):
    model = load(edited(tiny(), changes))
    assert [nntypes.compliant_with(model, v) for v in ("1.3", "aidl-1")] == [True, False]
    if has_field:
        report = nntypes.validate(nntypes.unchecked_convert(model, "aidl-1"))
        assert [error.rule for error in report.errors] == ["not-in-aidl"]
    else:
        with pytest.raises(ConversionError, match=r"too wide.*no-field"):
            nntypes.unchecked_convert(model, "aidl-1")


def test_a_negative_aidl_value_has_no_unsigned_field():
    model = load(edited(tiny("aidl-1"), {"main.operations.0.inputs.0": -1}))
    with pytest.raises(ConversionError, match="unsigned"):
        nntypes.unchecked_convert(model, "1.3")


def test_only_what_counts_toward_no_level_is_lost():
    oem = operand("OEM", [], "NO_VALUE", extraParams={"extension": "AA=="})
    model = load(edited(tiny(), {"main.operands.5": oem, "relaxComputationFloat32toFloat16": True}))
    backs = [nntypes.convert(nntypes.convert(model, version), "canonical") for version in FLAT]
    assert [back.relax_computation_float32_to_float16 for back in backs] == [False, True, True]
    assert [bool(back.main.operands[5].extra_params) for back in backs] == [False, False, True]
    request = documents.tiny_request()
    padded = documents.load_request(edited(request, {"inputs.0.location.padding": 8}))
    assert nntypes.convert(padded, "aidl-1").inputs[0].location.padding == 8
    assert nntypes.convert(padded, "1.3") == documents.load_request(documents.tiny_request("1.3"))


def test_unchecked_conversions_refuse_to_lose_anything_else():
    table = {"extensionNameToPrefix": [{"name": "a.b", "prefix": 1}]}
    model = load(edited(tiny(), {"main.operands.0.extraParams": {"extension": ""}, **table}))
    with pytest.raises(ConversionError) as raised:
        nntypes.unchecked_convert(model, "1.1")
    paths = ["extensionNameToPrefix", "main.operands[0].extraParams"]
    assert found(raised.value) == [("no-field", path) for path in paths]


@pytest.mark.parametrize("version", VERSIONS[:-1])
def test_pointer_values_move_into_one_new_pool(version):
    def pointer(index, data):
        place = {"pointer": b64(data), "length": len(data)}
        return {
            f"main.operands.{index}.lifetime": "POINTER",
            f"main.operands.{index}.location": place,
        }

    changes = {**pointer(1, np.float32([5, 6]).tobytes()), **pointer(2, np.int32(3).tobytes())}
    model = load(edited(tiny(), changes))
    converted = nntypes.convert(model, version)
    assert [pool.name for pool in converted.pools] == ["ashmem", "ashmem"]
    assert nntypes.loads(nntypes.dumps(converted)) == converted
    assert nntypes.run(converted, [np.float32([-1, 2])])[0].tolist() == [4, 6]
    assert nntypes.convert(model, "canonical") == model
    for refused in (model, model.main.operands[1]):
        with pytest.raises(ConversionError, match="POINTER"):
            nntypes.unchecked_convert(refused, version)


def test_a_requests_pointers_move_into_a_pool_and_its_tokens_need_1_3():
    argument = {"lifetime": "POINTER", "location": {"pointer": b64(b"12345678"), "length": 8}}
    changes = {"inputs.0": argument, "pools.1": {"token": 4}}
    request = documents.load_request(edited(documents.tiny_request(), changes))
    converted = nntypes.convert_to_v1_3(request)
    assert (converted.inputs[0].location.pool_index, converted.pools[2].data) == (2, b"12345678")
    assert nntypes.required_version(request) is HalVersion.V1_3


def test_operands_and_operations_are_judged_alone():
    signed = v1_3.Operand(type="TENSOR_QUANT8_ASYMM_SIGNED", dimensions=[1], scale=1, lifetime=0)
    elu = v1_3.Operation(type="ELU", inputs=[], outputs=[])
    assert [nntypes.required_version(part) for part in (signed, elu, [])] == ["1.3", "1.3", "1.0"]
    with pytest.raises(ConversionError) as raised:
        nntypes.convert_to_v1_2([load(tiny()).main.operands[0], signed])
    assert found(raised.value) == [("needs-newer-version", "[1].type")]
    assert type(nntypes.unchecked_convert(elu, "1.0")) is v1_0.Operation
    with pytest.raises(ConversionError, match="can't convert a float"):
        nntypes.convert(1.5, "1.0")


def test_newer_statuses_become_general_failures():
    missed = v1_3.ErrorStatus.MISSED_DEADLINE_TRANSIENT
    assert nntypes.convert_to_v1_0(missed) is v1_0.ErrorStatus.GENERAL_FAILURE
    assert nntypes.convert(missed, "canonical") is canonical.ErrorStatus.MISSED_DEADLINE_TRANSIENT
    dead = canonical.ErrorStatus.DEAD_OBJECT
    assert nntypes.convert(dead, "aidl-1") is aidl.ErrorStatus.GENERAL_FAILURE
    assert nntypes.convert_to_v1_3(v1_0.ErrorStatus.NONE) is v1_3.ErrorStatus.NONE


FAST, SLOW, HALF = (v1_0.PerformanceInfo(exec_time=t, power_usage=1) for t in (0.25, 2, 1))


@pytest.mark.parametrize("version", VERSIONS)
def test_capabilities_go_up_and_come_back(version):
    first = v1_0.Capabilities(float32_performance=SLOW, quantized8_performance=FAST)
    converted = nntypes.convert(first, version)
    assert type(converted) is structs(HalVersion(version)).Capabilities
    assert nntypes.convert_to_v1_0(converted) == first


def test_capabilities_that_tell_more_apart_than_a_version_can():
    relaxed = v1_1.Capabilities(
        float32_performance=SLOW,
        quantized8_performance=FAST,
        relaxed_float32_to_float16_performance=HALF,
    )
    newer = nntypes.convert_to_v1_2(relaxed)
    assert isinstance(newer, v1_2.Capabilities)
    assert [newer.performance(code) for code in (3, 5, 1)] == [SLOW, FAST, FAST]
    assert nntypes.required_version(newer) is HalVersion.V1_1
    with pytest.raises(ConversionError, match="costs-differ"):
        nntypes.convert_to_v1_0(newer)
    assert nntypes.unchecked_convert(newer, "1.0").float32_performance == SLOW


def test_a_pointer_with_too_few_bytes_gets_its_room_but_no_made_up_contents():
    place = {"pointer": "AA==", "length": 2**32 - 1}
    short = operand("OEM", [], "POINTER", location=place)
    whole = {"pointer": b64(bytes(4)), "length": 4}
    changes = {
        "main.operands.5": short,
        "main.operands.2": operand("INT32", [], "POINTER", location=whole),
    }
    converted = nntypes.convert(load(edited(tiny(), changes)), "1.0")
    assert (converted.pools[1].size, converted.pools[1].data) == (64 + 2**32 - 1, bytes(4))
    assert nntypes.validate(converted).ok
