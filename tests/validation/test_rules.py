"""Each rule, with a document that breaks it once and so gets exactly one diagnostic."""

import pytest

import nntypes
from nntypes import rules
from nntypes.reports.reference import RULES
from nntypes.validation import control_flow
from tests.support import documents
from tests.support.documents import DELETE, b64, edited, found, load, one_operation, operand, tiny

F32, Q8, INT = "TENSOR_FLOAT32", "TENSOR_QUANT8_ASYMM", operand("INT32")
CHANNELS = "TENSOR_QUANT8_SYMM_PER_CHANNEL"
LOOP, IFS = documents.counting_loop(), documents.nested_ifs(2)
FLAT = tiny("1.2")


def spare(version="1.2", **fields):
    """`tiny` with one more operand, which nothing reads."""
    where = "operands.5" if version in documents.FLAT else "main.operands.5"
    return edited(tiny(version), {where: {"lifetime": "NO_VALUE", "dimensions": [2], **fields}})


def channels(scales, axis=0):
    return {"channelQuant": {"scales": scales, "channelDim": axis}}


def quantized(dimensions, scale, zero_point=0):
    return operand(Q8, dimensions, scale=scale, zeroPoint=zero_point)


def conv(version, filter_scale, output_scale):
    inputs = [quantized([1, 1, 1, 1], 0.5), quantized([1, 1, 1, 1], filter_scale)]
    inputs += [operand("TENSOR_INT32", [1], scale=filter_scale / 2), *[INT] * 4]
    return one_operation(version, "CONV_2D", inputs, [quantized([1, 1, 1, 1], output_scale)])


def unary(version, kind, tensor, *more):
    return one_operation(version, kind, [tensor, *more], [tensor])


def floats(*dimensions):
    return operand(F32, dimensions)


MODELS = [
    ("unknown-operand-type", "operands[3].type", edited(FLAT, {"operands.3.type": 16})),
    ("operand-dimensions", "operands[2].dimensions", edited(FLAT, {"operands.2.dimensions": [1]})),
    ("operand-dimensions", "operands[1].dimensions", edited(FLAT, {"operands.1.dimensions": [0]})),
    ("operand-dimensions", "operands[1].dimensions", edited(FLAT, {"operands.1.dimensions": [2**31] * 3})),
    ("operand-scale", "operands[0].scale", edited(FLAT, {"operands.0.scale": 0.5})),
    ("operand-scale", "operands[5].scale", spare(type=Q8)),
    ("operand-scale", "operands[5].scale", spare(type="TENSOR_INT32", scale=-1)),
    ("operand-zero-point", "operands[5].zeroPoint", spare(type=Q8, scale=1, zeroPoint=256)),
    ("operand-extra-params", "operands[5].extraParams", spare(type=CHANNELS)),
    ("operand-extra-params", "operands[5].extraParams", spare(type=F32, extraParams={"extension": ""})),
    ("operand-extra-params", "operands[5].extraParams.channelQuant.scales", spare(type=CHANNELS, extraParams=channels([1]))),
    ("operand-extra-params", "operands[5].extraParams.channelQuant.scales[1]", spare(type=CHANNELS, extraParams=channels([1, 0]))),
    ("operand-extra-params", "operands[5].extraParams.channelQuant.channelDim", spare(type=CHANNELS, extraParams=channels([1, 1], 1))),
    ("operand-lifetime", "operands[0].lifetime", edited(FLAT, {"operands.0.lifetime": 9})),
    ("operand-lifetime", "operands[1].lifetime", edited(FLAT, {"operands.1.lifetime": "POINTER"})),
    ("operand-lifetime", "main.operands[0].lifetime", edited(LOOP, {"main.operands.0.lifetime": "NO_VALUE"})),
    ("operand-location", "operands[0].location.offset", edited(FLAT, {"operands.0.location.offset": 4})),
    ("operand-location", "operands[1].location", edited(FLAT, {"operands.1.location.offset": 1})),
    ("operand-location", "operands[2].location", edited(FLAT, {"operandValues": ""})),
    ("operand-location", "operands[1].location", edited(FLAT, {"pools.0.name": "hardware_buffer"})),
    ("operand-location", "operands[1].location.poolIndex", edited(FLAT, {"pools": []})),
    ("operand-location", "main.operands[1].location.padding", edited(tiny(), {"main.operands.1.location.padding": 1})),
    ("operand-location", "main.operands[1].location", edited(tiny(), {"main.operands.1.lifetime": "POINTER"})),
    ("operand-location", "main.operands[0].location.offset", edited(LOOP, {"main.operands.0.location.offset": 2})),
    ("constant-length", "operands[1].location.length", edited(FLAT, {"operands.1.location.length": 12})),
    ("pointer-contents", "main.operands[1].location.pointer", edited(tiny(), {"main.operands.1.location.pointer": "AA=="})),
    ("invalid-pool", "pools[0].size", edited(FLAT, {"pools.0.size": 0})),
    ("pool-contents", "pools[0].data", edited(FLAT, {"pools.0.data": b64(bytes(4))})),
    ("unknown-operation", "operations[1].type", edited(FLAT, {"operations.1.type": 106})),
    ("index-out-of-range", "operations[1].inputs[0]", edited(FLAT, {"operations.1.inputs.0": 5, "operands.3.numberOfConsumers": 1})),
    ("index-out-of-range", "operations[0].outputs[0]", edited(FLAT, {"operations.0.outputs.0": 9})),
    ("index-out-of-range", "main.operations[1].inputs[0]", edited(tiny("aidl-1"), {"main.operations.1.inputs.0": -2})),
    ("index-out-of-range", "outputIndexes[0]", edited(FLAT, {"outputIndexes.0": 5})),
    ("argument-count", "operations[0].inputs", edited(FLAT, {"operations.0.inputs.2": DELETE, "operands.2.numberOfConsumers": 1})),
    ("argument-count", "operations[1].outputs", edited(FLAT, {"operations.1.outputs": []})),
    ("argument-count", "main.operations[0].inputs", edited(LOOP, {"main.operations.0.inputs": [0, 1]})),
    ("argument-type", "operations[0].inputs[0]", edited(FLAT, {"operands.0.type": "TENSOR_FLOAT16"})),
    ("argument-type", "operations[0].inputs[0]", unary("1.2", "RELU", operand("TENSOR_BOOL8", [1]))),
    ("argument-type", "main.operations[0].inputs[0]", edited(LOOP, {"main.operations.0.inputs.0": 2})),
    ("argument-rank", "operations[0].inputs[0]", unary("1.2", "RELU", floats(1, 1, 1, 1, 1))),
    ("argument-sizes", "operations[0].outputs[0]", one_operation("1.2", "CAST", [floats(2)], [floats(3)])),
    ("argument-sizes", "operations[0].inputs[2]", one_operation("1.0", "FULLY_CONNECTED", [floats(1, 2), floats(3, 2), floats(2), INT], [floats(1, 3)])),
    ("argument-quantization", "operations[0].outputs[0]", unary("1.0", "MUL", quantized([1], 2), quantized([1], 2), INT)),
    ("hal-prose", "operations[0].outputs[0]", conv("1.0", 0.5, 0.125)),
    ("hal-prose", "operations[0].inputs[0]", one_operation("1.2", "ADD", [floats(1, 1, 1, 1, 1), floats(), INT], [floats()])),
    ("hal-prose", "operations[0].outputs", one_operation("1.2", "SPLIT", [floats(2), INT, INT], [])),
    ("needs-newer-version", "operations[0].inputs[1]", conv("1.1", 1, 4)),
    ("needs-newer-version", "operations[1].type", edited(FLAT, {"operations.1.type": "HARD_SWISH"})),
    ("needs-newer-version", "operations[0].inputs[0]", unary("1.1", "TANH", quantized([1], 1 / 128, 128))),
    ("needs-newer-version", "operations[0].inputs[2]", unary("1.1", "SPACE_TO_DEPTH", floats(1, 1, 1, 1), INT, operand("BOOL"))),
    ("needs-newer-version", "operations[0].outputs[0]", edited(tiny("1.1"), {"operands.3.dimensions": []})),
    ("needs-newer-version", "operands[5]", spare("1.0", type="TENSOR_FLOAT16")),
    ("needs-newer-version", "pools[0].name", edited(tiny("1.1"), {"pools.0.name": "hardware_buffer_blob"})),
    ("empty-graph", "operations", edited(FLAT, {"operations": []})),
    ("inputs-and-outputs", "operands[0].lifetime", edited(FLAT, {"inputIndexes": []})),
    ("inputs-and-outputs", "inputIndexes[1]", edited(FLAT, {"inputIndexes": [0, 0]})),
    ("inputs-and-outputs", "inputIndexes[0]", edited(FLAT, {"operands.0.lifetime": "TEMPORARY_VARIABLE"})),
    ("inputs-and-outputs", "outputIndexes[0]", edited(FLAT, {"operands.4.lifetime": "MODEL_INPUT"})),
    ("single-write", "operations[1].outputs[0]", edited(FLAT, {"operations.1.outputs.0": 3})),
    ("single-write", "operations[1].outputs[0]", edited(FLAT, {"operations.1.outputs.0": 0})),
    ("never-written", "operands[3]", edited(FLAT, {"operations.0": DELETE})),
    ("execution-order", "operations[0].inputs[0]", edited(FLAT, {"operations": FLAT["operations"][::-1]})),
    ("execution-order", "operations[1].inputs[0]", edited(FLAT, {"operations.1.inputs.0": 4})),
    ("consumer-count", "operands[0].numberOfConsumers", edited(FLAT, {"operands.0.numberOfConsumers": 2})),
    ("condition", "main.operations[0].inputs[0]", edited(IFS, {"main.operands.0.dimensions": [0]})),
    ("condition", "main.operations[0].inputs[0]", edited(LOOP, {"referenced.0.operands.2.dimensions": [2]})),
    ("subgraph-interface", "main.operations[0].inputs[4]", edited(IFS, {"main.operands.1.dimensions": [2]})),
    ("subgraph-interface", "main.operations[0].inputs", edited(LOOP, {"main.operations.0.inputs.3": DELETE})),
    ("subgraph-interface", "main.operations[0].outputs[0]", edited(LOOP, {"referenced.1.operands.3.dimensions": [2]})),
    ("subgraph-cycle", "referenced[0].operands[3].location.offset", edited(IFS, {"referenced.0.operands.3.location.offset": 0})),
    ("extension-table", "extensionNameToPrefix[0].name", edited(FLAT, {"extensionNameToPrefix": [{"name": "nodot", "prefix": 1}]})),
    ("extension-table", "extensionNameToPrefix[1].prefix", edited(FLAT, {"extensionNameToPrefix": [{"name": n, "prefix": 1} for n in ("a.b", "a.c")]})),
    ("unnamed-extension", "operations[1].type", edited(FLAT, {"operations.1.type": 0x10001})),
    ("not-in-aidl", "main.operations[1].type", edited(tiny("aidl-4"), {"main.operations.1.type": "OEM_OPERATION"})),
    ("not-in-aidl", "main.operands[1].location.offset", edited(tiny("aidl-4"), {"main.operands.1.location.offset": -4})),
    ("not-in-aidl", "main.operands[5].dimensions[0]", spare("aidl-4", type=F32, dimensions=[-1])),
]  # fmt: skip

REQUEST = documents.tiny_request()
OPEN = edited(tiny(), {"main.operands.0.dimensions": [0], "main.operands.4.dimensions": [0]})
REQUESTS = [
    ("invalid-model", "", edited(tiny(), {"main.inputIndexes": [9]}), REQUEST),
    ("invalid-pool", "pools[1].token", tiny(), edited(REQUEST, {"pools.1": {"token": 0}})),
    ("request-count", "outputs", tiny(), edited(REQUEST, {"outputs": []})),
    ("request-location", "outputs[0].location", tiny(), edited(REQUEST, {"outputs.0.location.padding": 1})),
    ("request-location", "inputs[0].location.poolIndex", tiny(), edited(REQUEST, {"inputs.0.location.poolIndex": 1})),
    ("request-location", "inputs[0].location", tiny(), edited(REQUEST, {"inputs.0.lifetime": "NO_VALUE"})),
    ("request-location", "inputs[0].location", tiny(), edited(REQUEST, {"inputs.0.lifetime": "POINTER"})),
    ("request-dimensions", "inputs[0].dimensions", tiny(), edited(REQUEST, {"inputs.0.dimensions": [3]})),
    ("request-dimensions", "outputs[0].dimensions", tiny(), edited(REQUEST, {"outputs.0.dimensions": [0]})),
    ("request-dimensions", "inputs[0].dimensions", OPEN, REQUEST),
    ("request-length", "inputs[0].location.length", tiny(), edited(REQUEST, {"inputs.0.location.length": 4})),
    ("needs-newer-version", "outputs[0].dimensions", edited(tiny("1.1"), {"operands.4.dimensions": [0]}), documents.tiny_request("1.1")),
]  # fmt: skip

DESC = documents.tiny_memory_desc()
DESCS = [
    ("memory-role", "inputRoles", edited(DESC, {"inputRoles": []})),
    ("memory-role", "inputRoles[0].probability", edited(DESC, {"inputRoles.0.probability": 0})),
    ("memory-role", "inputRoles[0].modelIndex", edited(DESC, {"inputRoles.0.modelIndex": 1})),
    ("memory-role", "inputRoles[0].ioIndex", edited(DESC, {"inputRoles.0.ioIndex": 1})),
    ("memory-role", "inputRoles[1]", edited(DESC, {"inputRoles.1": DESC["inputRoles"][0]})),
    ("memory-operands", "inputRoles[0]", edited(DESC, {"dimensions": [3]})),
]


@pytest.mark.parametrize(("rule", "path", "source"), MODELS)
def test_models(rule, path, source):
    report = nntypes.validate(load(source))
    assert found(report) == [(rule, path)]
    assert (
        report.ok
        == (RULES[rule].consequence.severity == "warning")
        == (report.feature_level is not None)
    )


@pytest.mark.parametrize(("rule", "path", "model", "source"), REQUESTS)
def test_requests(rule, path, model, source):
    report = nntypes.validate_request(documents.load_request(source), load(model))
    assert found(report) == [(rule, path)]


@pytest.mark.parametrize(("rule", "path", "source"), DESCS)
def test_memory_descriptors(rule, path, source):
    report = nntypes.validate_memory_desc(documents.load_memory_desc(source), [load(tiny())])
    assert (found(report), report.dimensions, report.operand) == ([(rule, path)], None, None)


def test_a_valid_memory_descriptor_combines_dimensions():
    desc = documents.load_memory_desc(edited(DESC, {"dimensions": [7]}))
    report = nntypes.validate_memory_desc(desc, [load(OPEN)])
    assert (report.ok, report.dimensions, report.operand.dimensions) == (True, [7], (7,))


def test_an_output_may_stay_open_unless_the_caller_forbids_it():
    request = documents.load_request(edited(REQUEST, {"inputs.0.dimensions": [2]}))
    assert nntypes.validate_request(request, load(OPEN)).feature_level == 3
    assert not nntypes.validate_request(request, load(OPEN), allow_unspecified_output=False)


def test_subgraph_depth(monkeypatch):
    monkeypatch.setattr(control_flow, "MAX_SUBGRAPH_DEPTH", 3)
    assert nntypes.validate(load(documents.nested_ifs(3))).ok
    report = nntypes.validate(load(documents.nested_ifs(4)))
    assert found(report) == [("subgraph-depth", "referenced")]


def test_fails_to_run_is_found_only_with_shapes():
    model = load(edited(FLAT, {"operands.0.dimensions": [3]}))
    report = nntypes.validate(model, shapes=True)
    assert nntypes.validate(model).ok
    assert found(report) == [("fails-to-run", "operations[0].inputs[1]")]
    assert "Android would accept the model and then fail to run it" in str(report)


@pytest.mark.parametrize(
    "changes",
    [
        {"outputIndexes": [4, 0]},
        {"outputIndexes": [4, 1]},
        {"outputIndexes": [4, 4]},
        {"inputIndexes": [0, 4]},
    ],
)
def test_an_output_that_no_operation_writes_is_told_to_add_a_copy(changes):
    (fault,) = nntypes.validate(load(edited(FLAT, changes))).errors
    assert (fault.rule, "add a copy" in fault.message) == ("inputs-and-outputs", True)


def test_every_rule_has_a_case():
    here = {case[0] for case in MODELS + REQUESTS + DESCS} | {"subgraph-depth", "fails-to-run"}
    # Those of loading, of the converters and of the gate are tested beside them.
    beside = list(vars(rules).values())
    elsewhere = {name for name, rule in RULES.items() if rule in beside}
    elsewhere |= {"capabilities-cost", "capabilities-table", "driver-report"}
    assert here | elsewhere | {"malformed", "android-cpu-fault"} == set(RULES)
