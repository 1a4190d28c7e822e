import itertools
import random

import numpy as np
import pytest

import nntypes
from nntypes import ConversionError, ModelBuilder
from tests.support import model_files
from tests.support.documents import document, edited, load, operand, tiny


def run_parts(parts, known, elsewhere):
    """Run parts in order on tensors by index, taking from `elsewhere` what NNAPI doesn't compute."""
    known = dict(known)
    for part in parts:
        inputs = [known[index] for index in part.inputs]
        if part.model is None:
            outputs = [elsewhere[index] for index in part.outputs]
        else:
            assert nntypes.validate(part.model, shapes=True).ok
            outputs = part.convert_outputs(nntypes.run(part.model, part.convert_inputs(inputs)))
        known.update(zip(part.outputs, outputs, strict=True))
    return known


@pytest.mark.parametrize("seed", range(80))
def test_the_parts_of_a_random_model_run_in_order_equal_the_whole(seed):
    draw, model = random.Random(seed), nntypes.random_model(seed=seed)
    version, steps = draw.choice(["1.0", "1.1", "1.2", "1.3"]), range(len(model.main.operations))
    excluded = draw.sample(steps, draw.randint(0, 2))
    parts = nntypes.partition(model, version, exclude=excluded)
    assert sorted(index for part in parts for index in part.operations) == list(steps)
    assert all(part.model is None or part.model.hal_version == version for part in parts)
    assert set(excluded) <= {i for part in parts if part.model is None for i in part.reasons}

    inputs = nntypes.random_inputs(model, seed)
    whole = nntypes.prepare(model).tensors(inputs)
    results = run_parts(parts, zip(model.main.input_indexes, inputs, strict=True), whole)
    for index in model.main.output_indexes:
        actual, expected = results[index], whole[index]
        size = max(1, np.abs(expected.astype(float)).max(initial=0))
        bound = {"float32": 1e-4 * size, "float16": 1e-2 * size}.get(expected.dtype.name, 2)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert np.abs(actual.astype(float) - expected).max(initial=0) <= bound


@pytest.mark.parametrize("seed", range(25))
def test_no_split_has_fewer_parts(seed):
    draw, builder = random.Random(seed), ModelBuilder()
    tensors, reads = [builder.input([1])], []
    for _ in range(6):
        reads.append([draw.randrange(len(tensors)) for _ in range(2)])
        tensors.append(builder.op("ADD", *(tensors[i] for i in reads[-1])))
    builder.output(*tensors[1:])
    outside = [step for step in range(6) if draw.random() < 0.5]
    found = len(nntypes.partition(builder.finish(), "1.0", exclude=outside))

    def is_legal(stages):
        one_side = len({(stage, i in outside) for i, stage in enumerate(stages)}) == len(
            set(stages)
        )
        return one_side and all(stages[r - 1] <= stages[i] for i in range(6) for r in reads[i] if r)

    assert not any(map(is_legal, itertools.product(range(found - 1), repeat=6)))


def test_a_model_that_fits_is_one_part_with_its_own_ends():
    (part,) = nntypes.partition(load(tiny()), "1.0")
    assert (part.operations, part.inputs, part.outputs, part.rewrites) == ([0, 1], [0], [4], [])


def test_a_boundary_gets_the_shape_that_was_inferred():
    changes = {"main.operands.3.dimensions": [], "main.operands.4.dimensions": []}
    _, second = nntypes.partition(load(edited(tiny(), changes)), "1.0", exclude=[0])
    assert second.model.operands[second.model.input_indexes[0]].dimensions == (2,)


def test_an_operation_that_is_invalid_runs_elsewhere_but_an_invalid_graph_is_refused():
    parts = nntypes.partition(load(edited(tiny(), {"main.operations.1.type": 106})), "1.0")
    assert [part.model is None for part in parts] == [False, True]
    with pytest.raises(ConversionError, match="inputs-and-outputs"):
        nntypes.partition(load(edited(tiny(), {"main.inputIndexes": []})), "1.0")


@pytest.mark.parametrize("index", [2, -1, "0"])
def test_only_existing_operators_can_be_excluded(index):
    with pytest.raises(ConversionError, match="the model has 2 operators"):
        nntypes.partition(load(tiny()), "1.0", exclude=[index])


def test_multiply_adds():
    builder = ModelBuilder()
    x = builder.op("CONV_2D", builder.input([1, 5, 5, 2]), np.ones((4, 3, 3, 2)), np.ones(4))
    x = builder.op("DEPTHWISE_CONV_2D", x, np.ones((1, 2, 2, 4)), np.ones(4))
    x = builder.op("FULLY_CONNECTED", x, np.ones((3, 16)), np.ones(3))
    x = builder.op("BATCH_MATMUL", x, np.ones((1, 7)), adjoint_a=True)
    state = np.ones((3, 2))
    builder.output(
        *builder.multi_op("RNN", x, np.ones((2, 7)), np.ones((2, 2)), [0, 0], state, "tanh")
    )
    parts = nntypes.partition(builder.finish(), "aidl-4", exclude=[1, 3])
    assert [part.multiply_adds for part in parts] == [36 * 18, 16 * 4, 3 * 16, 21, 3 * (14 + 4)]


def test_ssd_keeps_all_but_its_post_processing():
    name = "ssd_mobilenet_v1_uint8"
    inside, outside = nntypes.partition(model_files.model_path(name), "1.2")
    stored = model_files.stored_run(name)
    assert (outside.operations, outside.model, inside.outputs) == ([63], None, [165, 174])
    results = run_parts([inside], zip(inside.inputs, stored.inputs, strict=True), {})
    model_files.assert_matches(
        name, [results[165], results[174]], [stored.tensors[165], stored.tensors[174]]
    )


@pytest.mark.parametrize("name", ["movenet_lightning_int8", "selfie_segmentation_fp16"])
def test_nothing_that_nnapi_can_express_is_left_outside(name):
    (part,) = nntypes.partition(model_files.model_path(name), "aidl-4")
    inputs = part.convert_inputs(model_files.stored_run(name).inputs)
    model_files.assert_matches(name, part.convert_outputs(nntypes.run(part.model, inputs)))


@pytest.mark.parametrize("name", ["movenet_lightning_int8", "blazeface_fp16", "mnist_lstm_int8"])
@pytest.mark.parametrize("version", ["1.0", "1.2"])
def test_a_real_files_parts_only_read_what_came_before(name, version):
    parts = nntypes.partition(model_files.model_path(name), version)
    known = set(parts[0].inputs)
    for part in parts:
        assert known >= set(part.inputs)
        assert part.model is None or nntypes.validate(part.model, shapes=True).ok
        known |= set(part.outputs)


def test_a_size_that_aidl_cannot_hold_sends_only_its_operations_elsewhere():
    builder = ModelBuilder()
    builder.output(builder.op("RELU", builder.input([2**31], "TENSOR_QUANT8_ASYMM", scale=1.0)))
    builder.output(builder.op("RELU", builder.input([2])))
    model = builder.finish()
    parts = nntypes.compatibility(model, "aidl-1").parts
    (outside,) = [part for part in parts if part.model is None]
    assert (len(parts), outside.operations) == (2, [0])
    assert "AIDL's signed integers" in outside.reasons[0]
    with pytest.raises(ConversionError, match="AIDL's signed integers"):
        nntypes.lower(model, "aidl-1")
    assert [part.operations for part in nntypes.partition(model, "1.3")] == [[0, 1]]


@pytest.mark.parametrize("version", ["1.2", "aidl-1"])
def test_a_partly_inferred_shape_does_not_make_a_cast_invalid(version):
    shapes = {"SUBGRAPH_INPUT": [2, 0], "TEMPORARY_VARIABLE": [], "SUBGRAPH_OUTPUT": [2, 3]}
    operands = [operand("TENSOR_FLOAT32", shape, life) for life, shape in shapes.items()]
    model = load(document("canonical", operands, [("HARD_SWISH", [0], [1]), ("CAST", [1], [2])]))
    data = np.float32([[-4, 0, 3], [4, 5, 6]])
    (part,) = nntypes.partition(model, version)
    for result in (part.model, nntypes.lower(model, version).model):
        np.testing.assert_allclose(nntypes.run(result, [data])[0], data.clip(0), atol=1e-5)
