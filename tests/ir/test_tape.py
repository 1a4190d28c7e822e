"""What a tape remembers of earlier calls never changes a later one's result."""

import numpy as np
import pytest

from nntypes.errors import BuildError
from nntypes.ir.core import Value
from nntypes.ir.tape import OutputSpec, Tape, make_node
from nntypes.validation.signatures.shorthand import B8, F32, Q8


def test_constants_and_options_tell_calls_apart():
    tape, x = Tape(), Value(F32, (2, 6))
    for shape in ((3, 4), (4, 3), (3, 4)):
        assert tape.op("RESHAPE", x, np.array(shape)).shape == shape
    for axis, inputs in ((-1, 2), (0, 3), (-1, 2)):
        tape.op("SOFTMAX", x, 1.0, axis)
        assert len(tape.nodes[-1].inputs) == inputs
    assert tape.nodes[-1].inputs[1] is not tape.nodes[-3].inputs[1]


def test_a_node_that_passed_does_not_excuse_a_faulty_one():
    x = Value(Q8, (2,), 0.5)
    make_node("MUL", [x, x], {}, [Value(Q8, None, 1.0)])
    with pytest.raises(BuildError, match="scale"):
        make_node("MUL", [x, x], {}, [Value(Q8, None, 0.125)])
    make_node("QUANTIZE", [Value(F32, (2,))], {}, [Value(Q8, None, 1.0, 300)])
    with pytest.raises(BuildError, match="zero point"):
        make_node("QUANTIZE", [Value(F32, (2,))], {}, OutputSpec(Q8, 1.0, 300))


def test_an_output_type_that_no_input_has_is_a_build_error():
    with pytest.raises(BuildError):
        Tape().multi("SPLIT", Value(B8, (3,)), 0, 3, out=[Value(Q8, None, 1.0)] * 2 + [None])
