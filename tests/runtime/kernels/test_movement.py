import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nntypes
from tests.runtime.kernels.images import run_as_nchw
from tests.support.one_operation import counting, f32, floats, u8, u8_output
from tests.support.operations import operation_model, quantized, run_operation

GRID = [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize("kind", ["float32", "float16", "uint8", "int8"])
@pytest.mark.parametrize(
    ("name", "args", "expected"),
    [
        ("RESHAPE", [[-1, 2]], [[0, 1], [2, 3], [4, 5]]),
        ("EXPAND_DIMS", [-2], [[[0, 1, 2]], [[3, 4, 5]]]),
        ("SQUEEZE", [], GRID),
        ("TRANSPOSE", [], [[0, 3], [1, 4], [2, 5]]),
        ("TRANSPOSE", [[0, 1]], GRID),
        ("REVERSE", [[1]], [[2, 1, 0], [5, 4, 3]]),
        ("TILE", [[2, 2]], [[0, 1, 2, 0, 1, 2], [3, 4, 5, 3, 4, 5]] * 2),
        ("SLICE", [[1, 1], [1, -1]], [[4, 5]]),
        ("STRIDED_SLICE", [[0, -1], [9, -9], [1, -2]], [[2, 0], [5, 3]]),
        ("STRIDED_SLICE", [[1, 1], [1, 1], [-1, 1], 2, 1], [[3], [0]]),
        ("STRIDED_SLICE", [[1, 0], [2, 3], [1, 2], 0, 0, 1], [3, 5]),
        ("STRIDED_SLICE", [[1, 1], [2, 2], [1, 1], 0, 0, 3], [4]),
        ("PAD", [[[1, 0], [0, 1]]], [[0, 0, 0, 0], [0, 1, 2, 0], [3, 4, 5, 0]]),
        ("PAD_V2", [[[0, 0], [1, 0]], 9], [[9, 0, 1, 2], [9, 3, 4, 5]]),
        ("MIRROR_PAD", [[[0, 0], [2, 1]], "reflect"], [[2, 1, 0, 1, 2, 1], [5, 4, 3, 4, 5, 4]]),
        ("MIRROR_PAD", [[[2, 1], [0, 0]], "symmetric"], [GRID[i] for i in (1, 0, 0, 1, 1)]),
    ],
)
def test_moves(name, args, expected, kind):
    data = np.array(GRID, kind)
    result = run_operation(name, data if "float" in kind else quantized(data, 0.5), *args)
    assert (result.tolist(), result.dtype) == (expected, kind)


def test_channel_shuffle_deals_from_each_group_in_turn():
    assert run_operation("CHANNEL_SHUFFLE", counting(6), 2, -1).tolist() == [0, 3, 1, 4, 2, 5]


def test_split_pack_and_concatenation():
    columns = run_operation("SPLIT", f32(GRID), -1, 3)
    assert [column.tolist() for column in columns] == [[[0], [3]], [[1], [4]], [[2], [5]]]
    assert run_operation("CONCATENATION", columns, 1).tolist() == GRID
    assert run_operation("PACK", 1, [column[:, 0] for column in columns]).tolist() == GRID


def test_concatenation_restates_each_part_in_the_outputs_steps():
    parts = [u8([0, 9, 13], 0.5, 10), u8([7], 1.0, 20), u8([200], 2.0)]
    result = run_operation("CONCATENATION", parts, 0, out=u8_output(1.0, 20))
    assert result.tolist() == [15, 19, 22, 7, 255]


def test_an_empty_part_adds_nothing():
    result = run_operation(
        "CONCATENATION", [floats(None, 3), f32(GRID)], 0, inputs=[counting(0, 3)]
    )
    assert result.tolist() == GRID


def test_quantized_padding_is_the_zero_point():
    assert run_operation("PAD", quantized(np.int8([1]), 0.5, -7), [[1, 1]]).tolist() == [-7, 1, -7]


def test_fill_and_rank():
    assert run_operation("FILL", [1, 2], 2.5).tolist() == [[2.5, 2.5]]
    assert run_operation("RANK", floats(), inputs=[counting(2, 0, 3)]).tolist() == 3


@pytest.mark.parametrize(
    "call",
    [
        ("RESHAPE", [-1]),
        ("TRANSPOSE",),
        ("REVERSE", [0]),
        ("SLICE", [0, 1], [2, 2]),
        ("SPLIT", 0, 2),
    ],
)
def test_a_pure_move_copies_nothing(call):
    data = f32(GRID)
    prepared = nntypes.prepare(operation_model(call[0], floats(2, 3), *call[1:]))
    written = []
    prepared.run([data], observer=lambda trace: written.extend(trace.outputs.values()))
    assert {np.shares_memory(array, data) for array in written} == {True}


IMAGE = np.arange(2 * 4 * 6 * 3, dtype=np.float32).reshape(2, 4, 6, 3)


@pytest.mark.parametrize("run", [run_operation, run_as_nchw])
def test_space_to_depth_and_back(run):
    deep = np.concatenate([IMAGE[:, y::2, x::2] for y, x in np.ndindex(2, 2)], axis=3)
    assert_array_equal(run("SPACE_TO_DEPTH", IMAGE, 2), deep)
    assert_array_equal(run("DEPTH_TO_SPACE", deep, 2), IMAGE)


@pytest.mark.parametrize("run", [run_operation, run_as_nchw])
def test_space_to_batch_and_back(run):
    padded = np.pad(IMAGE, [(0, 0), (2, 0), (1, 2), (0, 0)])
    batches = np.concatenate([padded[:, y::2, x::3] for y, x in np.ndindex(2, 3)])
    assert_array_equal(run("SPACE_TO_BATCH_ND", IMAGE, [2, 3], [[2, 0], [1, 2]]), batches)
    assert_array_equal(run("BATCH_TO_SPACE_ND", batches, [2, 3]), padded)


@pytest.mark.parametrize(("dtype", "zero_point"), [(np.uint8, 200), (np.int8, -9)])
def test_quantized_space_to_batch_padding_is_the_zero_point(dtype, zero_point):
    pixel = quantized(np.full((1, 1, 1, 1), 7, dtype), 0.5, zero_point)
    result = run_operation("SPACE_TO_BATCH_ND", pixel, [1, 2], [[0, 0], [1, 0]])
    assert result.ravel().tolist() == [zero_point, 7]
