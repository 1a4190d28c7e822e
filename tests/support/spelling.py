"""Running one idiom on one array."""

import nntypes
from nntypes.ir.assembly import assemble
from nntypes.ir.budget import Budget
from nntypes.ir.constants import natural_type
from nntypes.ir.core import Block, Program, Value
from nntypes.ir.patterns.tape import PatternTape


def spell(idiom, array, shape=None):
    """The result of `idiom(tape, value)` for an array, and the nodes that compute it."""
    tape, x = (
        PatternTape(Budget.for_file(0)),
        Value(natural_type(array.dtype), shape or array.shape),
    )
    result = idiom(tape, x)
    (output,) = nntypes.run(assemble(Program(Block([x], tape.nodes, [result]))), [array])
    return output, tape.nodes
