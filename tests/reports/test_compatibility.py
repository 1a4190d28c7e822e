import json

import numpy as np
import pytest

import nntypes
from nntypes import ModelBuilder
from tests.support import documents, model_files, samples
from tests.support.documents import counting_loop, edited, found, load, operand, tiny


def summary(result):
    return [(op.name, op.version, op.lowered_version) for op in result.operations]


def test_each_operation_has_its_version_its_lowered_version_and_a_reason():
    builder = ModelBuilder()
    builder.output(
        builder.op("SIN", builder.op("HARD_SWISH", builder.op("RELU", builder.input([2]))))
    )
    result = nntypes.compatibility(builder.finish(), "android-9")
    assert summary(result) == [
        ("RELU", "1.0", "1.0"),
        ("HARD_SWISH", "1.3", "1.0"),
        ("SIN", "1.2", "1.2"),
    ]
    assert (result.required_version, result.lowered_version, result.fits) == ("1.3", "1.2", False)
    assert [(cause.version, cause.operations) for cause in result.causes] == [
        ("1.3", [1]),
        ("1.2", [2]),
    ]
    assert (result.operation_share, len(result.parts)) == (2 / 3, 2)


def test_a_type_holds_back_every_operation_that_touches_it():
    source = documents.chain(3, "canonical")
    for each in source["main"]["operands"]:
        each["type"] = "TENSOR_FLOAT16"
    (cause,) = nntypes.compatibility(load(source)).causes
    assert (cause.summary, cause.operations) == ("TENSOR_FLOAT16 operands", [0, 1, 2])
    assert "float32" in cause.advice


def test_only_arguments_that_do_something_are_blamed():
    builder = ModelBuilder()
    builder.output(
        builder.op("RESIZE_BILINEAR", builder.input([1, 2, 2, 1]), 4, 4, half_pixel_centers=True)
    )
    causes = nntypes.compatibility(builder.finish()).causes
    assert [cause.summary for cause in causes] == ["the half_pixel_centers argument"]


def test_a_loop_is_blamed_once_and_not_again_for_its_subgraph_operands():
    causes = nntypes.compatibility(load(documents.counting_loop())).causes
    assert [cause.summary for cause in causes if cause.version == "1.3"] == ["the WHILE operation"]


def test_what_a_subgraph_or_a_pool_needs_is_found():
    source = edited(
        documents.nested_ifs(3, "canonical"),
        {"referenced.2.operands.3": operand("INT32", [], "NO_VALUE")},
    )
    source = edited(
        source, {"referenced.2.operations.0": {"type": "PACK", "inputs": [3, 1], "outputs": [2]}}
    )
    source = edited(
        source,
        {
            "referenced.2.operands.2.dimensions": [],
            "referenced.2.operands.3.lifetime": "CONSTANT_COPY",
        },
    )
    source = edited(
        source, {"referenced.2.operands.3.location.length": 4, "operandValues": "AAAAAA=="}
    )
    result = nntypes.compatibility(load(source))
    assert (result.required_version, result.operations[0].reason) == (
        "aidl-2",
        "the operation is PACK",
    )
    result = nntypes.compatibility(load(edited(tiny(), {"pools.0.name": "hardware_buffer_blob"})))
    assert (result.required_version, result.lowered_version) == ("1.2", "1.0")
    assert [cause.summary for cause in result.causes] == ["hardware buffer pools"]


def test_oem_fits_no_aidl_target():
    model = load(edited(tiny(), {"main.operations.1.type": "OEM_OPERATION"}))
    assert [nntypes.compatibility(model, v).fits for v in ("1.3", "aidl-1")] == [True, False]


@pytest.mark.parametrize("seed", range(30))
def test_it_agrees_with_required_version_and_lower(seed):
    model = nntypes.random_model(seed=seed)
    result = nntypes.compatibility(model)
    assert result.required_version is nntypes.required_version(model)
    assert [op.version.feature_level for op in result.operations] == nntypes.validate(
        model
    ).operation_levels
    assert nntypes.validate(nntypes.lower(model, result.lowered_version).model).ok
    for older in [v for v in nntypes.HalVersion if v < result.lowered_version]:
        with pytest.raises(nntypes.ConversionError, match="cannot-lower"):
            nntypes.lower(model, older)


def test_an_operator_that_nnapi_lacks_is_a_finding(tmp_path):
    from tests.support.tflite_writer import Net

    net = Net()
    x = net.op("TANH", [net.input([2])], net.tensor([2]))
    x = net.op("Mystery\x1b", [x], net.tensor([2], "complex64"), custom=b"")
    x = net.op("Mystery\x1b", [x], net.tensor([2]), custom=b"")
    path = tmp_path / "m.tflite"
    path.write_bytes(net.output(net.op("HARD_SWISH", [x], net.tensor([2]))).tobytes())
    result = nntypes.compatibility(path, "1.1")
    assert [op.version for op in result.operations] == ["1.0", None, None, "1.3"]
    assert (result.required_version, result.causes[0].operations) == (None, [1, 2])
    assert [part.operations for part in result.parts] == [[0], [1, 2], [3]]
    assert nntypes.run(result.parts[2].model, [np.float32([-3, 3])])[0] == pytest.approx([0, 3])
    with pytest.raises(nntypes.ConversionError, match="Mystery") as raised:
        nntypes.load(path)
    assert found(raised.value) == [("unsupported-operator", f"operators[{i}]") for i in (1, 2)]
    assert "\x1b" not in str(raised.value) + nntypes.to_dot(path)


REFUSED = {
    "ssd_mobilenet_v1_uint8": "TFLite_Detection_PostProcess",
    "mnist_lstm_int8": "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "rank5_sigmoid": "LOGISTIC",
    "cat_negative_axis": "CONCATENATION",
}


@pytest.mark.parametrize("name", model_files.TFLITE_MODELS + model_files.TORCH_MODELS)
def test_every_real_file_gets_a_report(name):
    path = model_files.model_path(name)
    result = nntypes.compatibility(path)
    refused = [op.name for op in result.operations if op.version is None]
    assert refused == ([REFUSED[name]] if name in REFUSED else [])
    assert result.required_version is (
        None if refused else nntypes.required_version(nntypes.load(path))
    )


def test_faults_of_old_releases_are_warnings_on_the_releases_that_they_touch():
    model = samples.padded_at_rank_3()
    for target in (None, "android-8.1", "android-9"):
        (warning,) = nntypes.compatibility(model, target).warnings
        assert ("in Android 9 fails" in warning.summary, warning.operations) == (True, [0])
    assert nntypes.compatibility(nntypes.convert(model, "1.1"), "android-10").warnings == []


def test_shares_count_the_work_of_what_nnapi_lacks():
    result = nntypes.compatibility(model_files.model_path("mnist_lstm_int8"), "1.3")
    assert 0 < result.multiply_add_share < 0.1


@pytest.mark.parametrize("path", [samples.RESCALING_RELU, samples.OPEN_BATCH], ids=["relu", "pack"])
def test_it_blames_no_operation_that_the_file_lacks(path):
    result = nntypes.compatibility(path)
    assert result.causes
    assert "MUL" not in f"{result.causes} {result.operations}"


def test_repeated_operators_each_keep_their_answer():
    from tests.support.tflite_writer import Net

    net = Net()
    x = net.input([2])
    for name in ["RELU", "SIN", "RELU", "TANH"] * 5:
        x = net.op(name, [x], net.tensor([2]))
    result = nntypes.compatibility(net.output(x).tobytes())
    assert [op.version for op in result.operations] == ["1.0", "1.2", "1.0", "1.0"] * 5
    assert (result.required_version, result.causes[0].operations) == ("1.2", [1, 5, 9, 13, 17])


def test_a_need_inside_a_files_loop_keeps_its_own_operations_name():
    document = json.dumps(counting_loop()).replace("TENSOR_FLOAT32", "TENSOR_INT32")
    data = nntypes.to_tflite(nntypes.loads(document))
    assert "ADD of TENSOR_INT32" in [cause.summary for cause in nntypes.compatibility(data).causes]
