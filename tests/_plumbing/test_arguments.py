import numpy as np
import pytest

import nntypes
from tests.support.documents import (
    load,
    load_memory_desc,
    load_request,
    tiny,
    tiny_memory_desc,
    tiny_request,
)

MODEL, REQUEST, DESC = (
    load(tiny()),
    load_request(tiny_request()),
    load_memory_desc(tiny_memory_desc()),
)
X = [np.zeros(2, np.float32)]
CALLS = {
    "load": nntypes.load,
    "loads": nntypes.loads,
    "folder": lambda wrong: nntypes.loads(nntypes.dumps(MODEL), folder=wrong or 0),
    "loads_request": nntypes.loads_request,
    "dumps": nntypes.dumps,
    "dump": lambda wrong: nntypes.dump(MODEL, wrong),
    "from_file": nntypes.Memory.from_file,
    "validate_request": lambda wrong: nntypes.validate_request(wrong, MODEL),
    # None is no wrong argument for these two, as it checks the document alone.
    "its model": lambda wrong: nntypes.validate_request(REQUEST, 0 if wrong is None else wrong),
    "validate_memory_desc": lambda wrong: nntypes.validate_memory_desc(wrong, [MODEL]),
    "its models": lambda wrong: nntypes.validate_memory_desc(DESC, 0 if wrong is None else wrong),
    "byte_size": nntypes.byte_size,
    "introduced_in": nntypes.introduced_in,
    "json_schema": lambda wrong: nntypes.json_schema("1.0", wrong),
    "version": lambda wrong: nntypes.convert(MODEL, wrong),
    "required_version": nntypes.required_version,
    "simplify": nntypes.simplify,
    "lower": lambda wrong: nntypes.lower(wrong, "1.0"),
    "compatibility": nntypes.compatibility,
    "random_inputs": nntypes.random_inputs,
    "seed": lambda wrong: nntypes.random_inputs(MODEL, wrong),
    "inputs": lambda wrong: nntypes.run(MODEL, wrong),
    "kernels": lambda wrong: nntypes.run(MODEL, X, kernels=wrong or 0),
    "memory_limit": lambda wrong: nntypes.run(MODEL, X, memory_limit=wrong),
    "loop_timeout": lambda wrong: nntypes.run(MODEL, X, loop_timeout=wrong),
    "observer": lambda wrong: nntypes.prepare(MODEL).run(X, observer=wrong or 0),
    "execute": lambda wrong: nntypes.prepare(MODEL).execute(wrong),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize(
    "wrong",
    [None, -0.5, "a\0b", b"\0", [len], object()],
    ids=lambda wrong: type(wrong).__name__,
)
def test_a_wrong_argument_raises_one_of_our_errors(call, wrong):
    with pytest.raises(nntypes.Error):
        call(wrong)


def test_numpys_integers_and_buffers_are_taken():
    assert nntypes.byte_size("tensor_float32", np.array([2, 3])) == 24
    assert np.array_equal(*(nntypes.random_inputs(MODEL, seed) for seed in (3, np.int64(3))))
    assert nntypes.Memory.from_bytes(memoryview(np.zeros(4, np.float32))).size == 16
