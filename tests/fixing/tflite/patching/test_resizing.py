"""After an app resizes an input, a fixed file gives the original's result, or it fails."""

import base64
import random
from collections import Counter

import numpy as np
import pytest
from onnx import TensorProto, helper

import nntypes
from nntypes.fixing.tflite.patching.guards import guards
from nntypes.formats.tflite.exporter.appending import Appender
from nntypes.formats.tflite.format.records import TfliteFile
from nntypes.formats.tflite.format.writer import write_file
from tests.fixing.samples import FLOAT, INT8, floats, ints, single
from tests.support.delegate_cases import sample
from tests.support.resizing import KERNELS, outcomes
from tests.support.shared import shared_path
from tests.support.tflite_graphs import GraphSketch
from tests.support.tflite_writer import run_litert


def run(data, *arrays, kernels="AUTO"):
    """The first output, or None if LiteRT fails."""
    try:
        return run_litert(data, arrays, kernels=kernels)[0]
    except RuntimeError:
        return None


def names(fixed):
    return [rewrite.name for rewrite in fixed.rewrites]


def assert_close(actual, expected):
    assert actual is not None and actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


def recorded(name, target):
    path = shared_path(f"faults_0_2_0/{name}.tflite")
    arrays = np.load(path.with_suffix(".npz"))
    return path.read_bytes(), nntypes.fix(path, target), arrays["in0"], arrays["out0"]


@pytest.mark.parametrize("name", ["open_length_sum_becomes_mean", "open_length_max_fails"])
def test_a_dynamic_length_behind_a_long_stride_stays_dynamic(name):
    _, fixed, given, expected = recorded(name, "android-9")
    assert_close(run(fixed.data, given), expected)


def test_a_dilated_convolution_keeps_its_batch_free():
    _, fixed, given, expected = recorded("closed_batch_dilated_conv", "android-9")
    assert fixed.after.whole
    assert_close(run(fixed.data, given), expected)
    assert run(fixed.data, floats(1, 4, 16, 2)) is None


def test_a_mirrored_padding_fails_at_another_size_and_not_at_another_batch():
    data, fixed, given, _ = recorded("closed_size_mirror_pad", "android-10")
    assert fixed.after.whole and run(fixed.data, given) is None
    assert_close(run(fixed.data, batch := floats(3, 4, 4, 2)), run(data, batch))


def test_a_guard_does_not_make_the_delegate_of_an_older_release_fail():
    data, fixed, _, _ = recorded("closed_size_mirror_pad", "android-10")
    assert "guard-sizes" in names(fixed)
    assert nntypes.delegation(data, "android-9").error is None
    assert nntypes.delegation(fixed.data, "android-9").error is None


def test_a_published_model_keeps_its_batch_free():
    data = shared_path("models/published/deeplabv3_float.tflite").read_bytes()
    fixed = nntypes.fix(data, "android-9")
    assert fixed.after.whole and run(fixed.data, floats(1, 321, 321, 3)) is None
    assert_close(run(fixed.data, batch := floats(2, 257, 257, 3)), run(data, batch))


def test_a_rewrite_that_needs_no_size_gets_no_guard():
    fixed = nntypes.fix(single("SQUARE", [(FLOAT, (1, 4))], (FLOAT, (1, 4))), "android-9")
    assert list(fixed.after.operator_names) == ["MUL"]
    assert_close(run(fixed.data, x := floats(3, 7)), x * x)


def test_only_the_input_that_a_rewrite_relies_on_is_guarded():
    s = GraphSketch()
    summed, other = s.input(shape=(1, 5)), s.input(shape=(1, 3))
    total = s.op("SUM", summed, s.constant([1], "int32"), to=s.tensor(shape=(1, 1)), keep_dims=True)
    fixed = nntypes.fix(write_file(s.file(s.op("ADD", other, total))), "android-9")
    a, b = floats(4, 5), floats(4, 9)
    assert fixed.after.whole and run(fixed.data, floats(1, 6), floats(1, 3)) is None
    assert_close(run(fixed.data, a, b), b + a.sum(1, keepdims=True))


def test_a_shape_that_is_given_is_guarded_too():
    data = single("SUM", [(FLOAT, (None, None)), ints([1])], (FLOAT, (None,)))
    fixed = nntypes.fix(data, "android-9", input_shapes={0: [2, 6]})
    assert fixed.after.whole and run(fixed.data, floats(3, 4)) is None
    assert_close(run(fixed.data, x := floats(5, 6)), x.sum(1))


def test_a_shape_that_is_given_for_another_format_is_guarded():
    node = helper.make_node("ReduceSum", ["x", "axes"], ["y"], keepdims=0)
    ports = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name, shape in [("x", ["batch", "length"]), ("y", ["batch"])]
    ]
    axes = helper.make_tensor("axes", TensorProto.INT64, [1], [1])
    graph = helper.make_graph([node], "sum", *ports, [axes])
    data = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]).SerializeToString()
    for target in "android-9", "android-11":
        fixed = nntypes.fix(data, target, input_shapes={"x": [2, 6]})
        assert fixed.after.whole and run(fixed.data, floats(3, 4)) is None
        assert_close(run(fixed.data, x := floats(2, 6)), x.sum(1))


def test_a_slice_whose_shape_is_now_stored_never_keeps_it_in_silence():
    s = GraphSketch()
    x, result = s.input(shape=(1, 4)), s.tensor(shape=(1, 2))
    for index in x, result:
        tensor = s.tensors[index]
        s.tensors[index] = tensor._replace(shape_signature=(-1, tensor.shape[1]))
    s.op("SLICE", x, s.constant([0, 0], "int32"), s.constant([-1, 2], "int32"), to=result)
    fixed = nntypes.fix(write_file(s.file(result)), "android-10", input_shapes={0: [2, 4]})
    assert fixed.after.whole
    assert all(run(fixed.data, floats(3, 4), kernels=kernels) is None for kernels in KERNELS)


def test_an_inlined_subgraph_keeps_its_guard():
    main, body = GraphSketch(), GraphSketch()
    along, total = body.constant([1], "int32"), body.tensor(shape=(2,))
    body.op("SUM", body.input(shape=(2, 5)), along, to=total)
    call = {"decomposition_subgraph_index": 1}
    y = main.op("STABLEHLO_COMPOSITE", main.input(shape=(2, 5)), to=main.tensor(shape=(2,)), **call)
    main.operators[0].options["name"] = "sum"
    fixed = nntypes.fix(write_file(TfliteFile([main.graph(y), body.graph(total)])), "android-9")
    assert fixed.after.whole and "inline-composite" in names(fixed)
    assert run(fixed.data, floats(2, 6)) is None
    assert_close(run(fixed.data, x := floats(3, 5)), x.sum(1))


@pytest.mark.parametrize("kind", [FLOAT, INT8])
@pytest.mark.parametrize("later", ["android-8.1", "android-9", "android-10"])
def test_a_second_fix_keeps_the_guard_of_the_first(kind, later):
    paddings = ints([[0, 0], [1, 1], [1, 1], [0, 0]])
    data = single("MIRROR_PAD", [(kind, (1, 4, 4, 2)), paddings], (kind, (1, 6, 6, 2)))
    twice = nntypes.fix(nntypes.fix(data, "android-11").data, later)
    assert twice.rewrites or kind is INT8 or later == "android-10"
    assert run(twice.data, np.zeros((1, 4, 4, 2), kind[0])) is not None
    for shape in (1, 5, 4, 2), (1, 2, 8, 2), (1, 8, 4, 1):
        assert run(twice.data, np.zeros(shape, kind[0])) is None


def test_an_index_beyond_a_resized_axis_gives_no_empty_result():
    bounds = [ints([0, 2]), ints([1, 3]), ints([1, 1])]
    data = single("STRIDED_SLICE", [(FLOAT, (2, 4, 3)), *bounds], (FLOAT, (3,)), shrink_axis_mask=3)
    fixed = nntypes.fix(data, "android-9")
    assert fixed.after.whole and fixed.rewrites and run(fixed.data, floats(2, 2, 3)) is None


def test_a_stale_signature_is_believed_neither_by_fix_nor_by_the_importer():
    s = GraphSketch()
    x = s.input(shape=(1, 4, 2))
    y = s.op("TANH", x)
    for index, signature in (x, (-1, -1, 2)), (y, (-1, 4, 2)):
        s.tensors[index] = s.tensors[index]._replace(shape_signature=signature)
    data = write_file(s.file(s.op("SUM", y, s.constant([1], "int32"), to=s.tensor(shape=(1, 2)))))
    given = floats(3, 9, 2)
    assert_close(run(nntypes.fix(data, "android-9").data, given), np.tanh(given).sum(1))
    assert_close(nntypes.run(nntypes.loads(data), [given])[0], np.tanh(given).sum(1))


@pytest.mark.parametrize("type", ["float32", "uint8", "int8", "int32", "int64", "bool", "float16"])
@pytest.mark.parametrize("shape", [(3,), (1, 1), (2, 3, 1, 4), (2, 1, 3, 2, 2)])
def test_each_form_of_guard_fails_on_just_its_axes(type, shape):
    tried = 0
    for axes in filter(None, [range(len(shape)), range(1, len(shape))]):
        s = GraphSketch()
        x = s.input(type, shape, 0.5 if type.endswith("8") else None)
        y = s.op("RESHAPE", x, s.constant([-1], "int32"))
        for guard in guards(Appender(s.tensors), x, axes):
            graph = s.graph(y)._replace(operators=[*s.operators, *guard])
            data, tried = write_file(TfliteFile([graph])), tried + 1
            others = [
                (*shape[:axis], size, *shape[axis + 1 :])
                for axis, own in enumerate(shape)
                for size in {1, own - 1, own + 1, own * 2} - {0}
            ]
            for other in *others, shape[::-1]:
                fits = all(other[axis] == shape[axis] for axis in axes)
                for kernels in KERNELS:
                    assert (run(data, np.zeros(other, type), kernels=kernels) is not None) == fits
    assert tried


@pytest.mark.parametrize("api", [27, 28, 29, 30])
def test_no_resize_gives_a_wrong_answer(api):
    counts = Counter()
    for seed, case in enumerate(random.Random(api).sample(sample(), 20)):
        data = base64.b64decode(case["tflite"])
        if (fixed := nntypes.fix(data, f"api-{api}")).rewrites:
            found = outcomes(data, fixed, seed, case.get("feeds"))
            assert {outcome for _, outcome in found} <= {"same", "fail"}, case["id"]
            counts += found
    assert counts["batch", "same"] and counts["axis", "same"]
