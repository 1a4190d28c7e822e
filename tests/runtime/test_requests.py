import numpy as np
import pytest

import nntypes
from tests.support.documents import (
    DELETE,
    VERSIONS,
    b64,
    edited,
    load,
    load_request,
    operand,
    tiny,
    tiny_request,
)

OPEN = edited(tiny(), {"main.operands.4.dimensions": [0]})


def execute(changes, model=OPEN):
    return nntypes.prepare(load(model)).execute(load_request(edited(tiny_request(), changes)))


@pytest.mark.parametrize("version", VERSIONS)
def test_outputs_are_written_into_a_copy_of_their_pool(version):
    request = load_request(tiny_request(version))
    result = nntypes.prepare(load(tiny(version))).execute(request)
    assert (result.status.name, result.output_shapes) == ("NONE", [((2,), True)])
    assert np.frombuffer(result.pools[0].data, np.float32).tolist() == [3, 4, 4, 0]
    assert (result.outputs[0].tolist(), request) == ([4, 0], load_request(tiny_request(version)))


def test_a_buffer_that_is_too_small_is_reported_with_the_shape_needed():
    result = execute({"outputs.0.location.length": 4})
    assert (result.status.name, result.outputs) == ("OUTPUT_INSUFFICIENT_SIZE", [None])
    assert result.output_shapes == [((2,), False)]


def test_omitted_outputs_pointers_and_empty_output_pools():
    assert execute({"outputs.0": {"lifetime": "NO_VALUE"}}).outputs == [None]
    pointer = {"length": 8, "pointer": b64(np.float32([1, 11]).tobytes())}
    result = execute(
        {"inputs.0": {"lifetime": "POINTER", "location": pointer}, "pools.0.data": DELETE}
    )
    assert np.frombuffer(result.pools[0].data, np.float32).tolist() == [0, 0, 2, 1]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"inputs": []}, "request-count"),
        ({"pools.0.data": DELETE}, r"inputs\[0\]: the pool has no contents"),
        ({"pools.0.data": "AAAA"}, r"inputs\[0\]: it ends past"),
        ({"pools.1": {"token": 1}, "outputs.0.location": {"poolIndex": 1}}, "only a driver"),
        ({"outputs.0.dimensions": [1], "outputs.0.location.length": 4}, r"comes out as \[2\]"),
        ({"pools.0.size": 2**40}, "memory limit"),
    ],
)
def test_requests_that_cannot_run(changes, words):
    with pytest.raises(nntypes.ExecutionError, match=words):
        execute(changes)


def test_a_scalars_dimensions_in_a_request_are_ignored_as_on_android():
    model = edited(
        tiny(),
        {"main.operands.2": operand("INT32", [], "SUBGRAPH_INPUT"), "main.inputIndexes": [0, 2]},
    )
    argument = {"location": {"offset": 12, "length": 4}, "dimensions": [2]}
    assert execute({"inputs.1": argument}, model).outputs[0].tolist() == [4, 0]
