import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nntypes
from nntypes import ExecutionError, InputError, ModelBuilder
from tests.support import documents
from tests.support.documents import DELETE, VERSIONS, edited, load, tiny
from tests.support.operations import operation_model, tensor

X = np.float32([3, 4])


@pytest.mark.parametrize("version", VERSIONS)
def test_any_version_runs_unconverted(version):
    assert nntypes.run(load(tiny(version)), [X])[0].tolist() == [4, 0]


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ([], "takes 1 input, not 0"),
        (X, "expected a list of inputs"),
        ([[3.0, 4.0]], "input 0 is a list"),
        ([X.astype(np.float64)], "input 0 has the dtype float64.*never cast"),
        ([X.astype(">f8")], "input 0 has the dtype float64"),
        ([X[:1]], r"input 0 has the shape \[1\]; the model takes \[2\]"),
        ([X[None]], r"input 0 has the shape \[1, 2\]"),
    ],
)
def test_wrong_inputs(inputs, words):
    with pytest.raises(InputError, match=words):
        nntypes.run(load(tiny()), inputs)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"pools.0.data": DELETE}, r"\(ADD\) can't read operand 1: pools\[0\].*no contents"),
        ({"pools.0.data": "AAAA"}, r"pools\[0\] holds 3 bytes"),
        ({"main.inputIndexes": []}, "invalid model"),
        ({"main.operations.1.type": "OEM_OPERATION"}, r"operations\[1\].*has no kernel"),
        ({"main.operands.4.dimensions": [3]}, r"\(RELU\): its output is declared as \[3\]"),
    ],
)
def test_models_that_cannot_run(changes, words):
    with pytest.raises(ExecutionError, match=words):
        nntypes.run(load(edited(tiny(), changes)), [X])


def test_an_input_that_is_not_optional_cannot_be_omitted():
    with pytest.raises(ExecutionError, match=r"\(ADD\): its a has no value"):
        nntypes.run(load(tiny()), [None])


def test_scalars_take_python_numbers_and_one_element_tensors_take_0d_arrays():
    model = operation_model("ELU", tensor("TENSOR_FLOAT32", (1,)), tensor("FLOAT32", ()))
    assert nntypes.run(model, [np.float32(-np.inf), 2])[0].tolist() == [-2]
    with pytest.raises(InputError, match="too large"):
        nntypes.run(model, [np.float32(1), 1e99])


def test_outputs_are_the_callers_own_and_inputs_are_untouched():
    builder = ModelBuilder()
    x = builder.input([2])
    builder.output(
        builder.op("RESHAPE", x, [2]), builder.op("RESHAPE", X, [2]), builder.op("CAST", x)
    )
    prepared, given = nntypes.prepare(builder.finish()), X.copy()
    for output in prepared.run([given]):
        output[:] = 0
    assert [output.tolist() for output in prepared.run([given])] == [[3, 4]] * 3


def test_constants_are_views():
    builder, seen = ModelBuilder(), []
    result = builder.add_operand("TENSOR_FLOAT32", [1])
    constants = [builder.constant(np.ones(size, np.float32)) for size in (2, 200)]
    builder.add_operation("OEM_OPERATION", constants, [result])
    builder.output(result)
    model = builder.finish()

    def keep(call):
        seen.extend(each.array for each in call.inputs)
        return np.zeros(1)

    nntypes.run(model, [], kernels={nntypes.OperationType.OEM_OPERATION: keep})
    for array, store in zip(seen, (model.operand_values, model.pools[0].data), strict=True):
        assert np.shares_memory(array, np.frombuffer(store, np.uint8))


def extension_model():
    table = [{"name": "org.example", "prefix": 3}]
    return load(edited(tiny(), {"main.operations.1.type": 0x30007, "extensionNameToPrefix": table}))


def doubled(call):
    return call.inputs[0].array * 2


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_prepared_model_is_copied_with_its_options(twin_of):
    options = {"kernels": {("org.example", 7): doubled}, "memory_limit": 999, "loop_timeout": 3}
    prepared = nntypes.prepare(extension_model(), **options)
    prepared.run([X])
    twin = twin_of(prepared)
    assert (twin.model, twin.memory_limit, twin.loop_timeout) == (prepared.model, 999, 3)
    assert twin.run([X])[0].tolist() == [8, -12]


def test_an_extension_runs_with_the_callers_kernel():
    kernels = {("org.example", 7): lambda call: call.inputs[0].array * 2}
    assert nntypes.run(extension_model(), [X], kernels=kernels)[0].tolist() == [8, -12]
    with pytest.raises(ExecutionError, match=r'kernels=\{\("org.example", 7\)'):
        nntypes.run(extension_model(), [X])


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (lambda call: 1 / 0, "ZeroDivisionError"),
        (lambda call: call.inputs[0].array.fill(0), "read-only"),
        (lambda call: [X, X], "2 arrays for 1 output"),
        (lambda call: X[:1], r"declared as \[2\], but gets \[1\]"),
    ],
)
def test_a_faulty_kernel_is_named(kernel, words):
    with pytest.raises(ExecutionError, match=rf"operations\[1\].*{words}"):
        nntypes.run(extension_model(), [X], kernels={0x30007: kernel})


def test_a_value_of_an_extensions_type_is_not_cast():
    changes = {"main.operations.1.type": 0x30007, "main.operands.4.type": 0x30001}
    kernels = {0x30007: lambda call: np.array([1.5, 300, -3])}
    assert nntypes.run(load(edited(tiny(), changes)), [X], kernels=kernels)[0].tolist() == [
        1.5,
        300,
        -3,
    ]


def test_every_intermediate_tensor_can_be_seen():
    tensors = nntypes.prepare(load(tiny())).tensors([X])
    assert {index: array.tolist() for index, array in tensors.items()} == {3: [4, -6], 4: [4, 0]}
    traces = []
    loop = nntypes.prepare(load(documents.counting_loop()))
    assert loop.run([X[:1], np.float32([10])], observer=traces.append)[0].tolist() == [12]
    assert [trace.subgraph for trace in traces] == [0, 1, 0, 1, 0, None]


def test_an_endless_loop_times_out():
    model = load(documents.counting_loop())
    with pytest.raises(ExecutionError, match=r"operations\[0\] \(WHILE\).*timeout of 0.05 s"):
        nntypes.run(model, [np.float32([0]), np.float32([1])], loop_timeout=0.05)
    assert nntypes.prepare(model).loop_timeout == 2
    with pytest.raises(ExecutionError, match="at most 15 s"):
        nntypes.prepare(model, loop_timeout=16)


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_long_chain_peaks_near_two_tensors():
    x = np.ones(1_000_000, np.float32)
    prepared = nntypes.prepare(load(documents.chain(200, size=x.size)), memory_limit=2 * x.nbytes)
    assert peak_bytes(lambda: prepared.run([x])) < 2.1 * x.nbytes


def test_too_large_a_result_is_refused_before_it_is_made():
    model = operation_model("FILL", tensor("TENSOR_INT32", (2,)), 1.0)

    def attempt():
        with pytest.raises(ExecutionError, match=r"\(FILL\): it needs 40,000,000,000 bytes"):
            nntypes.run(model, [np.int32([100_000, 100_000])])

    assert peak_bytes(attempt) < 2**20
    with pytest.raises(ExecutionError, match="the limit is 15"):
        nntypes.run(model, [np.int32([2, 2])], memory_limit=15)


def test_threads_share_a_prepared_model_whose_shapes_vary():
    builder = ModelBuilder()
    x = builder.input([1, None, None, 1])
    builder.output(builder.op("CONV_2D", x, np.ones((1, 2, 2, 1)), [0]))
    prepared = nntypes.prepare(pickle.loads(pickle.dumps(builder.finish())))

    def total(size):
        return prepared.run([np.ones((1, size, size, 1), np.float32)])[0].sum()

    sizes = [2 + step % 7 for step in range(300)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(total, sizes)) == [4 * (size - 1) ** 2 for size in sizes]
