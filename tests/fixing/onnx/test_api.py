"""What `fix(format="onnx")` promises of the file as a whole."""

import tempfile

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import nntypes
from nntypes.fixing.catalog import REWRITES
from nntypes.fixing.onnx import comparing, running, storage
from nntypes.fixing.onnx.rewrites import elementwise
from tests.fixing.onnx.test_rewrites import quantized, uint8_input
from tests.support.onnx_fix_judge import complaints
from tests.support.onnx_graphs import OnnxBuilder, floats, runtime_outputs
from tests.support.shared import ROOT, shared_path

SHAPE = (1, 4, 6, 6)


def network(shape=SHAPE, opset=14):
    g = OnnxBuilder(opset)
    x = g("Conv", g.input(floats(*SHAPE), shape), floats(80, 4, 1, 1), floats(80))
    g("Conv", g("HardSigmoid", x), floats(4, 80, 1, 1))
    for index, node in enumerate(g.nodes):
        node.name = f"node{index}"
    return onnx.shape_inference.infer_shapes(g.model()), g.feeds


def fix(model, target="android-10", **options):
    given = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return nntypes.fix(given, target, format="onnx", **options)


def assert_same(model, fixed, feeds):
    new = runtime_outputs(onnx.load_from_string(fixed.data), feeds)
    for expected, actual in zip(runtime_outputs(model, feeds), new, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_all_but_the_refused_node_stays():
    model, _ = network()
    model.doc_string, model.producer_name, model.model_version = "A model", "someone", 7
    model.graph.doc_string, model.graph.node[0].doc_string = "Its graph", "The stem"
    helper.set_model_props(model, {"labels": "cat,dog"})
    model.graph.initializer.append(numpy_helper.from_array(floats(2), "unused"))
    model.graph.node.append(helper.make_node("Tanh", ["in0"], ["unread"]))
    fixed = fix(model)
    new = onnx.load_from_string(fixed.data)
    assert not complaints(model.SerializeToString(), fixed, "android-10")
    kept = [node for node in model.graph.node if node in new.graph.node]
    assert [node.op_type for node in kept] == ["Conv", "Conv", "Tanh"]
    assert all(each in new.graph.initializer for each in model.graph.initializer)
    assert [(each.name, list(each.operations)) for each in fixed.rewrites] == [
        ("hard-sigmoid-to-clip", [1])
    ]
    assert fixed.origins == [0, 1, 1, 1, 1, 2, 3]
    assert (fixed.checked_with, fixed.verification.ok) == ("ONNX Runtime", True)
    assert fixed.size.after == len(fixed.data)
    assert fixed.cpu_time.runs == fixed.verification.runs


def test_a_whole_file_comes_back_as_it_is():
    data = fix(network()[0]).data
    assert fix(data).data == data


def test_new_names_avoid_the_file_s_own():
    model, feeds = network()
    taken = onnx.load_from_string(fix(model).data).graph.node[1].output[0]
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = taken
    fixed = fix(model)
    assert fixed.whole
    assert_same(model, fixed, feeds)


def reshaped_in_opset_8():
    g = OnnxBuilder(8)
    g("Conv", g.input(floats(1, 4, 6)), floats(2, 4, 3))
    return onnx.shape_inference.infer_shapes(g.model())


def requantized():
    g = OnnxBuilder(13)
    return onnx.shape_inference.infer_shapes(g.model(uint8_input(g, g.input(floats(*SHAPE)))))


@pytest.mark.parametrize("model", [network(opset=8)[0], reshaped_in_opset_8(), requantized()])
def test_ir_version_3_gets_no_new_inputs(model):
    model.ir_version = 3
    model.graph.input.extend(
        helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in model.graph.initializer
    )
    fixed = fix(model)
    assert fixed.whole
    assert not complaints(model.SerializeToString(), fixed, "android-10")
    onnx.checker.check_model(fixed.data, full_check=True)


def test_an_initializer_that_an_app_may_replace_stays_an_input():
    g = OnnxBuilder()
    g("MatMul", g.input(floats(3, 8)), floats(8, 5))
    model = g.model()
    model.graph.input.append(helper.make_tensor_value_info("c0", TensorProto.FLOAT, [8, 5]))
    fixed = fix(model)
    assert fixed.whole
    assert_same(model, fixed, g.feeds | {"c0": floats(8, 5, seed=1)})


def test_a_tensor_that_a_branch_reads_stays():
    g = OnnxBuilder()
    inner = g("Reshape", g("HardSwish", g.input(floats(*SHAPE))), [1, 2, 2, 6, 6])
    y = g("Conv", g("Reshape", g("Sigmoid", inner), SHAPE), floats(4, 4, 1, 1))
    result = [onnx.ValueInfoProto(name="picked")]
    branch = helper.make_graph([helper.make_node("Neg", [inner], ["picked"])], "b", [], result)
    model = g.model(y, g("If", g.input(np.array(True)), then_branch=branch, else_branch=branch))
    fixed = fix(model)
    assert fixed.rewrites
    assert_same(model, fixed, g.feeds)


def test_an_unknown_operator_leaves_the_check_of_each_node():
    model, _ = network()
    model.opset_import.append(helper.make_opsetid("own", 1))
    model.graph.node.insert(0, helper.make_node("Decode", ["in0"], ["decoded"], domain="own"))
    model.graph.node[1].input[0] = "decoded"
    model.graph.value_info.append(
        helper.make_tensor_value_info("decoded", TensorProto.FLOAT, SHAPE)
    )
    fixed = fix(model)
    assert (len(fixed.before.partitions), len(fixed.after.partitions)) == (2, 1)
    assert (fixed.checked_with, fixed.verification) == ("ONNX Runtime", None)


def test_a_wrong_rewrite_is_dropped(monkeypatch):
    monkeypatch.setitem(
        vars(elementwise.HARD_SIGMOID_TO_CLIP), "apply", lambda b: b.op("Sigmoid", b.x)
    )
    fixed = fix(network()[0])
    assert not fixed.rewrites
    assert "differs" in {each.cause.id for each in fixed.diagnostics}


def test_a_file_that_differs_only_once_it_is_optimized_is_not_written(monkeypatch):
    def run_model(path, *arguments, level, **options):
        runs = running.run_model(path, *arguments, level=level, **options)
        if level == "ENABLE_ALL" and b"HardSigmoid" not in path.read_bytes():
            runs[-1][0] += 1
        return runs

    monkeypatch.setattr(comparing, "run_model", run_model)
    assert not fix(network()[0]).rewrites


@pytest.mark.parametrize(
    ("levels", "steps", "is_fixed"),
    [
        (["ENABLE_ALL"], 4, True),
        (["ENABLE_ALL"], 40, False),
        (["ENABLE_ALL", "ENABLE_BASIC"], 4, False),
    ],
)
def test_only_the_cpu_s_integer_kernels_may_round_otherwise(monkeypatch, levels, steps, is_fixed):
    def run_model(path, *arguments, level, **options):
        runs = running.run_model(path, *arguments, level=level, **options)
        if level in levels and b"HardSigmoid" not in path.read_bytes():
            runs[-1][0] += steps * 0.05
        return runs

    monkeypatch.setattr(comparing, "run_model", run_model)
    g = OnnxBuilder()
    quantized(g, g("Tanh", g("HardSigmoid", g.input(floats(*SHAPE)))))
    assert bool(fix(g.model()).rewrites) == is_fixed


def test_dynamic_shapes_stay_unless_they_are_given():
    model, _ = network(["batch", 4, "height", 6])
    dynamic = fix(model)
    assert (dynamic.data, dynamic.has_open_sizes) == (model.SerializeToString(), True)
    static = fix(model, input_shapes={"in0": [2, 4, 3, 6]})
    assert nntypes.delegation(static.data, "android-10").whole
    graph = onnx.load_from_string(static.data).graph
    for each in (*graph.input, *graph.output):
        assert [dim.dim_value for dim in each.type.tensor_type.shape.dim] == [2, 4, 3, 6]
    assert_same(model, static, {"in0": floats(2, 4, 3, 6)})


def test_a_static_input_can_be_given_another_size():
    fixed = fix(network()[0], input_shapes={0: [3, 4, 2, 2]})
    onnx.checker.check_model(fixed.data, full_check=True)
    assert_same(network(["n", 4, "h", "w"])[0], fixed, {"in0": floats(3, 4, 2, 2)})


@pytest.mark.parametrize("stated", [SHAPE, ["n", 4, "h", "w"]])
@pytest.mark.parametrize("last", ["Relu", "HardSwish"])
def test_sizes_that_the_model_can_t_run_on_are_refused(stated, last):
    g = OnnxBuilder()
    g(last, g("Conv", g.input(floats(*SHAPE), stated), floats(2, 4, 3, 3)))
    with pytest.raises(nntypes.FormatError, match=r'run the model on "in0" \[1, 5, 6, 6\]'):
        fix(g.model(), input_shapes={0: [1, 5, 6, 6]})


def test_a_stale_size_in_the_file_is_not_built_in():
    g = OnnxBuilder()
    x = g("Tanh", g.input(floats(1, 8), ["batch", 8]))
    model = g.model(g("Tanh", g("ReduceSum", x, [0])))
    model.graph.value_info.append(helper.make_tensor_value_info(x, TensorProto.FLOAT, [1, 8]))
    assert_same(model, fix(model), {"in0": floats(5, 8)})


def test_data_holds_the_external_weights(tmp_path, monkeypatch):
    model, feeds = network()
    expected = runtime_outputs(model, feeds)
    onnx.save(
        model, tmp_path / "m.onnx", save_as_external_data=True, location="w", size_threshold=0
    )
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    fixed = fix(tmp_path / "m.onnx")
    np.testing.assert_allclose(
        onnxruntime.InferenceSession(fixed.data).run(None, feeds), expected, atol=1e-4
    )
    assert not list(scratch.iterdir())
    with pytest.raises(nntypes.FormatError, match="has no folder"):
        fix((tmp_path / "m.onnx").read_bytes())
    monkeypatch.setattr(storage, "_MOST_BYTES", 2500)
    with pytest.raises(nntypes.LimitError, match="writes external weights to a file of their own"):
        fix(tmp_path / "m.onnx")


def test_many_partitions_are_worth_joining():
    g = OnnxBuilder()
    x = g.input(floats(1, 4, 8, 8))
    for _ in range(90):
        x = g("Erf", g("Conv", x, floats(4, 4, 1, 1) / 4))
    fixed = fix(g.model(g("Cast", x, to=TensorProto.DOUBLE)))
    assert fixed.work.ratio > 2
    assert (len(fixed.before.partitions), len(fixed.after.partitions)) == (90, 1)


def test_the_caller_s_inputs_are_checked_and_used():
    model, feeds = network()
    verification = fix(model, inputs=[[feeds["in0"]]]).verification
    assert (verification.runs, verification.seeded) == (1, False)
    with pytest.raises(nntypes.InputError, match=r"takes float32 \[1, 4, 6, 6\]"):
        fix(model, inputs=[[floats(2)]])


def test_a_square_that_float16_cannot_hold_is_reported_or_avoided():
    g = OnnxBuilder()
    g("LayerNormalization", g.input(floats(2, 8)), floats(8))
    assert [each.spot.operator for each in fix(g.model()).needs_float32] == [0]
    assert not fix(g.model(), allow_fp16=True).rewrites


def test_an_endless_loop_meets_the_time_limit():
    model, _ = network()
    infos = [
        helper.make_tensor_value_info(n, t, [])
        for n, t in (("i", 7), ("go", 9), ("on", 9), ("a", 1), ("b", 1))
    ]
    nodes = [helper.make_node("Identity", ["go"], ["on"]), helper.make_node("Neg", ["a"], ["b"])]
    body = helper.make_graph(nodes, "body", [*infos[:2], infos[3]], [infos[2], infos[4]])
    model.graph.initializer.append(numpy_helper.from_array(np.array(True), "always"))
    model.graph.input.append(helper.make_tensor_value_info("start", 1, []))
    model.graph.node.append(helper.make_node("Loop", ["", "always", "start"], ["end"], body=body))
    model.graph.output.add(name="end")
    with pytest.raises(nntypes.LimitError, match=r"time limit of 0\.5 s"):
        fix(model, time_limit=0.5)


def test_memory_has_limits(monkeypatch):
    with pytest.raises(nntypes.LimitError, match="GiB of activations"):
        fix(network([1, 4, 4000, 4000])[0])
    monkeypatch.setattr("nntypes.fixing.runs._MOST_OUTPUT_BYTES", 100)
    with pytest.raises(nntypes.LimitError, match="limit"):
        fix(network()[0])


def test_only_an_onnx_model_becomes_an_onnx_file():
    with pytest.raises(nntypes.FormatError, match="only an ONNX model"):
        fix(ROOT / "examples/segmenter.tflite")
    with pytest.raises(nntypes.FormatError, match='expected "tflite" or "onnx"'):
        nntypes.fix(b"", "android-10", format="ort")
    assert nntypes.fix(network()[0].SerializeToString(), "android-10").data[4:8] == b"TFL3"


def test_rewrites_have_names_of_their_own():
    assert len({rule.name for rule in REWRITES}) == len(REWRITES)


@pytest.mark.parametrize(
    "name",
    [
        *(f"onnx/{n}" for n in ("mobilenet_v3", "vit", "audio_conv1d", "shufflenet", "unet")),
        *("onnx/yolo_anchors", "onnx/mobilenet_v2_qdq_int8", "published/fastestdet"),
    ],
)
def test_a_real_model_becomes_whole(name):
    data = shared_path(f"models/{name}.onnx").read_bytes()
    fixed = fix(data)
    assert (fixed.before.whole, fixed.whole) == (False, True)
    assert not complaints(data, fixed, "android-10", twice=False)
    if "int8" in name:
        assert "qdq-group-in-floats" not in {
            each.name
            for each in fixed.rewrites
            if "Conv" in {fixed.before.operator_names[i] for i in each.operations}
        }
