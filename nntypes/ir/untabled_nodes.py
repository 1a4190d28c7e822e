"""Making the nodes that have no signature in the tables: IF, WHILE and extensions' operations."""

from collections.abc import Mapping, Sequence

from nntypes._plumbing.arguments import expect
from nntypes.errors import BuildError
from nntypes.hal.catalog import code_name, is_extension
from nntypes.hal.enums import OperationType
from nntypes.ir.checks import control_flow_faults, known_code
from nntypes.ir.core import Node, Value
from nntypes.ir.node_arguments import no_such_argument
from nntypes.ir.tape import Argument
from nntypes.validation.control_flow import LEADING_INPUTS
from nntypes.validation.signatures import SIGNATURES


def untabled_code(operation: OperationType | int | str) -> int | None:
    """An operation's code, if it is IF, WHILE or an extension's; None for any other."""
    if isinstance(operation, int) and is_extension(operation):
        return operation
    code = known_code(OperationType, operation)
    return None if code in SIGNATURES else code


def untabled_node(
    code: int, args: Sequence[Argument], named: Mapping[str, Argument], like: Sequence[Value]
) -> Node:
    """A checked node, with new outputs that are described as the values in `like` are.

    Its arguments are named as in `Node.arguments`. Nothing says what types they have, so each must
    be a `Value` already.
    """
    operation, names = code_name(code), [*LEADING_INPUTS.get(code, ()), "inputs"]
    for name in named:
        if name not in names:
            raise no_such_argument(operation, name, names)
    if args and named:
        raise BuildError(f"give {operation}'s arguments all by position or all by name")
    if missing := [name for name in names[:-1] if named and name not in named]:
        raise BuildError(f"{operation} needs its {missing[0]}")
    inputs = [
        expect(member, Value, f"a value for each of {operation}'s inputs", BuildError)
        for item in args or [named[name] for name in names if name in named]
        for member in (item if isinstance(item, list | tuple) else [item])
    ]
    outputs = [value.like(value.shape) for value in like]
    for output, value in zip(outputs, like, strict=True):
        output.extension_data = value.extension_data
    node = Node(code, inputs, outputs)
    if faults := control_flow_faults(node):
        raise BuildError("; ".join(faults))
    return node
