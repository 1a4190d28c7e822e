import numpy as np
import pytest

import nntypes
from nntypes import BuildError, Lifetime, Memory, ModelBuilder
from tests.support import documents

F32 = "TENSOR_FLOAT32"


def started(size=2):
    """relu(x + w), with its operations out of order: x=0, w=1, activation=2, sum=3, result=4."""
    builder = ModelBuilder()
    for kind, dimensions in (
        (F32, [size]),
        (F32, [size]),
        ("INT32", []),
        (F32, [size]),
        (F32, [size]),
    ):
        builder.add_operand(kind, dimensions)
    builder.set_operand_value(1, np.arange(size, dtype=np.float32))
    builder.set_operand_value(2, 0)
    builder.add_operation("RELU", [3], [4])
    builder.add_operation(nntypes.OperationType.ADD, [0, 1, 2], [3])
    builder.identify_inputs_and_outputs([0], [4])
    return builder


def test_finish_sorts_validates_and_returns_a_canonical_model():
    builder = started()
    builder.relax_computation_float32_to_float16()
    model = builder.finish()
    assert [operation.type.name for operation in model.main.operations] == ["ADD", "RELU"]
    assert (model.hal_version, model.relax_computation_float32_to_float16) == ("canonical", True)
    assert nntypes.loads(nntypes.dumps(model)) == model
    assert nntypes.run(model, [np.float32([-1, 2])])[0].tolist() == [0, 3]


@pytest.mark.parametrize(
    ("size", "lifetime", "pools"),
    [(32, Lifetime.CONSTANT_COPY, 0), (33, Lifetime.CONSTANT_REFERENCE, 1)],
)
def test_values_above_128_bytes_go_into_a_pool(size, lifetime, pools):
    model = started(size).finish()
    assert (model.main.operands[1].lifetime, len(model.pools)) == (lifetime, pools)


def test_large_values_share_one_aligned_pool_and_are_copied_at_once():
    builder, weights = ModelBuilder(), np.ones(33, np.float32)
    first, second = builder.constant(weights), builder.constant(weights * 2)
    weights[:] = 0
    builder.output(builder.op("ADD", first, second))
    model = builder.finish()
    assert [operand.location.offset for operand in model.main.operands[:2]] == [0, 192]
    assert (len(model.pools), set(nntypes.run(model, [])[0])) == (1, {3})


def test_a_value_from_a_region_of_a_file(tmp_path):
    (tmp_path / "weights.bin").write_bytes(np.float32([9, 9, 5, 6]).tobytes())
    builder = started()
    builder.set_operand_value_from_memory(1, Memory.from_file(tmp_path / "weights.bin"), 8, 8)
    nntypes.dump(builder.finish(), tmp_path / "model.json")
    model = nntypes.load(tmp_path / "model.json")
    assert (model.pools[0].path, model.operand_values) == ("weights.bin", bytes(4))
    assert nntypes.run(model, [np.float32([0, 1])])[0].tolist() == [5, 7]


def test_a_value_from_another_model():
    builder = ModelBuilder()
    flag, x = builder.add_operand("TENSOR_BOOL8", [1]), builder.add_operand(F32, [2])
    result, *branches = builder.add_operand(F32, [2]), *map(builder.add_operand, ["SUBGRAPH"] * 2)
    with pytest.raises(BuildError, match="no model yet"):
        builder.add_operation("IF", [flag, *branches, x], [result])
    builder.set_operand_value_from_model(branches[0], started().finish())
    builder.set_operand_value_from_model(branches[1], documents.load(documents.tiny("1.0")))
    with pytest.raises(BuildError, match="takes 1 input, but is passed 2"):
        builder.add_operation("IF", [flag, *branches, x, x], [result])
    builder.add_operation("IF", [flag, *branches, x], [result])
    builder.identify_inputs_and_outputs([flag, x], [result])
    prepared = nntypes.prepare(builder.finish())
    results = [prepared.run([np.array([f]), np.float32([1, 1])])[0].tolist() for f in (True, False)]
    assert results == [[1, 2], [2, 0]]


def test_extensions_get_prefixes_which_a_subgraph_is_renumbered_to():
    inner = ModelBuilder()
    tensor = inner.add_operand(inner.extension_type("org.inner", 7), [2])
    inner.set_operand_extension_data(tensor, b"ab")
    inner.set_operand_value(tensor, b"opaque")
    result = inner.add_operand(F32, [1])
    inner.add_operation(inner.extension_type("org.inner", 1), [tensor], [result])
    inner.identify_inputs_and_outputs([], [result])

    outer = ModelBuilder()
    assert outer.extension_type("org.unused", 5) == 0x10005
    branch, flag = outer.add_operand("SUBGRAPH"), outer.input([1], "TENSOR_BOOL8")
    outer.set_operand_value_from_model(branch, inner.finish())
    outer.add_operation("IF", [flag, branch, branch], [result := outer.add_operand(F32, [1])])
    outer.output(result)
    model = outer.finish()
    assert [(e.name, e.prefix) for e in model.extension_name_to_prefix] == [("org.inner", 2)]
    (graph,) = model.referenced
    assert (graph.operations[0].type, graph.operands[0].type) == (0x20001, 0x20007)
    assert graph.operands[0].extra_params.extension == b"ab"


def test_per_channel_params_and_omitted_values():
    builder = ModelBuilder()
    weights = builder.add_operand("TENSOR_QUANT8_SYMM_PER_CHANNEL", [2, 1])
    with pytest.raises(BuildError, match="has 1 scale; dimension 0 needs 2"):
        builder.set_operand_symm_per_channel_quant_params(weights, [0.5])
    builder.set_operand_symm_per_channel_quant_params(weights, [0.5, 2], 0)
    builder.set_operand_value(weights, [[4], [-4]])
    order = builder.add_operand("TENSOR_INT32", [0])
    builder.set_operand_value(order, None)
    builder.output(builder.op("TRANSPOSE", builder.op("DEQUANTIZE", weights), order))
    assert nntypes.run(builder.finish(), [])[0].tolist() == [[2, -8]]


POOL = Memory.from_bytes(bytes(8))
MISUSES = [
    ("add_operand", ("TENSOR_FLAOT32",), 'did you mean "TENSOR_FLOAT32"'),
    ("add_operand", (0x10001,), "extension_type"),
    ("add_operand", ("INT32", [1]), "is a scalar"),
    ("add_operand", (F32, [-1]), "sizes of 0 or more"),
    ("add_operand", (F32, [1.5]), "expected a size"),
    ("add_operand", (F32, 3), "expected a list"),
    ("add_operand", (F32, [2**30]), "4 GiB"),
    ("add_operand", ("TENSOR_QUANT8_ASYMM", [1]), "must be above 0"),
    ("add_operand", ("TENSOR_QUANT8_ASYMM", [1], float("inf")), "finite"),
    ("add_operand", ("TENSOR_QUANT8_ASYMM", [1], 1, 256), "from 0 to 255"),
    ("set_operand_value", (1, bytes(7)), "takes 8 bytes; the value has 7"),
    ("set_operand_value", (1, np.zeros((2, 1))), r"the value is \[2, 1\]"),
    ("set_operand_value", (1, "text"), "expected a number"),
    ("set_operand_value", (2, 0.5), "can't hold"),
    ("set_operand_value", (2, 2**31), "can't hold"),
    ("set_operand_value", (5, 0), "no operand 5"),
    ("set_operand_value", (-1, 0), "no operand -1"),
    ("set_operand_value", (0, bytes(8)), "is an input"),
    ("set_operand_value", (3, bytes(8)), "written by an operation"),
    ("set_operand_value_from_memory", (1, POOL, 4, 8), "don't lie within"),
    ("set_operand_value_from_memory", (1, POOL, 0, 4), "takes 8 bytes"),
    ("set_operand_value_from_model", (1, None), "SUBGRAPH"),
    ("set_operand_symm_per_channel_quant_params", (1, [1, 1]), "takes none"),
    ("set_operand_extension_data", (1, b""), "not of an extension"),
    ("extension_type", ("Example", 1), "must have a dot"),
    ("extension_type", ("a.b", 65536), "0 to 65535"),
    ("add_operation", ("RELU", [9], [4]), "no operand 9"),
    ("add_operation", ("ADD", [0, 1], [4]), "it takes 3"),
    ("add_operation", ("RELU", [2], [4]), "is INT32"),
    ("add_operation", ("RELU", [0], [4]), "written by another"),
    ("add_operation", ("RELU", [0], [1]), "a constant"),
    ("add_operation", (106, [0], [4]), "not a known"),
    ("identify_inputs_and_outputs", ([0, 1], [4]), "as it is a constant"),
    ("identify_inputs_and_outputs", ([0], [0]), "as it is an input"),
    ("identify_inputs_and_outputs", ([0, 3], [4]), "written by an operation"),
    ("output", (3, 4), "as it is an output"),
    ("op", ("ADD", np.ones(3), np.ones(2)), "does not broadcast"),
]


@pytest.mark.parametrize(("method", "arguments", "words"), MISUSES)
def test_a_misuse_raises_at_its_call_and_changes_nothing(method, arguments, words):
    builder = started()
    with pytest.raises(BuildError, match=words):
        getattr(builder, method)(*arguments)
    assert builder.add_operand(F32) == 5
    builder.set_operand_value(5, None)
    assert builder.finish() == started().finish()
    with pytest.raises(BuildError, match="finished"):
        getattr(builder, method)(*arguments)


def test_a_failed_finish_can_be_mended():
    builder = started()
    forgotten = builder.add_operand("INT32")
    with pytest.raises(BuildError, match="never-written"):
        builder.finish()
    builder.set_operand_value(forgotten, 1)
    assert builder.finish() == started().finish()


def test_a_cycle_is_named():
    builder = ModelBuilder()
    a, b = builder.add_operand(F32, [1]), builder.add_operand(F32, [1])
    builder.add_operation("RELU", [a], [b])
    builder.add_operation("TANH", [b], [a])
    with pytest.raises(BuildError, match=r"cycle.*operation 0, RELU"):
        builder.finish()


def test_a_model_that_is_given_twice_is_held_once():
    inner = ModelBuilder()
    inner.input([1], "TENSOR_BOOL8")
    inner.output(inner.op("NEG", np.float32([1])))
    model = inner.finish()
    for _ in range(12):
        builder = ModelBuilder()
        flag, branches = (
            builder.input([1], "TENSOR_BOOL8"),
            [builder.add_operand("SUBGRAPH") for _ in "ab"],
        )
        for branch in branches:
            builder.set_operand_value_from_model(branch, model)
        builder.add_operation(
            "IF", [flag, *branches, flag], [result := builder.add_operand(F32, [1])]
        )
        builder.output(result)
        model = builder.finish()
    assert len(model.referenced) == 12
