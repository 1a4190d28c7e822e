"""Legalizing an imported graph's inputs and outputs for NNAPI.

Where that needs a copy or a refusal that belongs to no operator of the file, synthetic operators
named INPUT and OUTPUT are appended to the file's own.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

from nntypes.errors import BuildError, Diagnostic
from nntypes.formats.refusal import Refusal, TensorInfo, explain
from nntypes.ir.budget import Budget
from nntypes.ir.core import Block, Value
from nntypes.ir.patterns.movement import copy, reshape
from nntypes.ir.patterns.tape import PatternTape
from nntypes.ir.source import FileOperator, FileTensor
from nntypes.rules import UNSUPPORTED_OPERATOR


def refuse_inputs(operators: list[FileOperator], refused: Mapping[int, Diagnostic]) -> None:
    """Add a refused INPUT for each input that NNAPI can't take, unless its reader is refused."""
    blamed = {tensor for operator in operators if operator.refusal for tensor in operator.inputs}
    for index, reason in refused.items():
        if index not in blamed:
            operators.append(FileOperator(len(operators), "INPUT", [index], [], refusal=reason))


def connect_outputs(
    operators: list[FileOperator],
    tensors: dict[int, FileTensor],
    wanted: Iterable[int],
    read: Callable[[int], Value],
    budget: Budget,
    *,
    is_main: bool = True,
) -> list[int]:
    """The tensors that stand for a graph's outputs, each written by an operation and listed once.

    An output that is an input, a constant, a repeat, or held at a lower rank than the file's is
    copied by an OUTPUT operator into a tensor that is added to `tensors`. `read` gives the value of
    such an output, or raises `Refusal`.
    """
    refused = {index for operator in operators if operator.refusal for index in operator.outputs}
    unlisted = {value for op in operators for node in op.nodes for value in node.outputs}
    outputs, added = [], max(tensors, default=-1)
    for index in wanted:
        tensor = tensors[index]
        if index in refused:
            refused.remove(index)
        elif tensor.value is not None and tensor.value in unlisted and not tensor.shape:
            unlisted.remove(tensor.value)
        else:
            added += 1
            operator = FileOperator(len(operators), "OUTPUT", [index], [added])
            operators.append(operator)
            tape = PatternTape(budget, (operator.index,) if is_main else ())
            tensors[added] = _copied(operator, tape, tensor, read)
            index = added
        outputs.append(index)
    if not any(operator.nodes or operator.refusal for operator in operators):
        reason = UNSUPPORTED_OPERATOR.because(
            "an NNAPI graph must compute something",
            "this one has no output",
            "Export the model with its outputs.",
        )
        operators.append(FileOperator(len(operators), "OUTPUT", [], [], refusal=reason))
    return outputs


def _copied(
    operator: FileOperator, tape: PatternTape, tensor: FileTensor, read: Callable[[int], Value]
) -> FileTensor:
    (index,) = operator.inputs
    try:
        source = read(index)
        if source.is_constant:
            operator.inputs = []
        if tensor.shape:
            value = reshape(tape, source, tensor.shape, source.like())
        else:
            value = copy(tape, source)
    except Refusal as refusal:
        operator.refusal = refusal.diagnostic
    except BuildError as error:
        operator.refusal = explain(
            error, "OUTPUT", [TensorInfo(f"tensor {index}", "")], []
        ).diagnostic
    else:
        value.name, operator.nodes = tensor.name, tape.nodes
        return tensor._replace(value=value, shape=None if tensor.shape else tensor.shape)
    return FileTensor(tensor.name, None)


def block_of(
    operators: Sequence[FileOperator],
    tensors: Mapping[int, FileTensor],
    inputs: Sequence[int],
    outputs: Sequence[int],
) -> Block:
    """A block of all the operators' nodes. Inputs and outputs that have no value are left out."""
    taken, given = ([v for i in side if (v := tensors[i].value)] for side in (inputs, outputs))
    return Block(taken, [node for operator in operators for node in operator.nodes], given)
