"""A few of a graph's operators, or one of a file's graphs, on their own."""

from collections.abc import Hashable, Sequence

from nntypes._plumbing.bulk import joined
from nntypes.formats.tflite.format.records import OMITTED, Operator, Subgraph, Tensor, TfliteFile

LARGEST_ARGUMENT = 256
"""No constant of more bytes is an argument whose elements the delegate looks at."""


def excerpt(operators: Sequence[Operator], tensors: Sequence[Tensor]) -> Subgraph:
    """Some operators alone. The cost does not depend on the number of other tensors.

    Its outputs are the results that none of the operators reads.
    """
    read = dict.fromkeys(i for op in operators for i in op.inputs if i != OMITTED)
    written = dict.fromkeys(i for op in operators for i in op.outputs)
    inputs = [i for i in read if i not in written and not _holds_itself(tensors[i])]
    outputs = [i for i in written if i not in read]
    return excerpt_between(operators, tensors, inputs, outputs)


def excerpt_between(
    operators: Sequence[Operator],
    tensors: Sequence[Tensor],
    inputs: Sequence[int],
    outputs: Sequence[int],
) -> Subgraph:
    """As `excerpt`, with the inputs and outputs given."""
    used = [i for op in operators for i in (*op.inputs, *op.outputs, *op.intermediates)]
    sources = [i for i in dict.fromkeys([*inputs, *outputs, *used]) if i != OMITTED]
    numbers = {old: new for new, old in enumerate(sources)} | {OMITTED: OMITTED}

    def new(indexes: Sequence[int]) -> tuple[int, ...]:
        return tuple([numbers[index] for index in indexes])

    renumbered = [
        op._replace(
            inputs=new(op.inputs), outputs=new(op.outputs), intermediates=new(op.intermediates)
        )
        for op in operators
    ]
    return Subgraph([tensors[i] for i in sources], new(inputs), new(outputs), renumbered)


def form_of(operators: Sequence[Operator], tensors: Sequence[Tensor]) -> Hashable:
    """What is equal for operators that differ only in names, in numbering and in their weights."""
    part = excerpt(operators, tensors)

    def described(tensor: Tensor) -> Hashable:
        data = tensor.data
        contents = data and (joined(data) if len(data) <= LARGEST_ARGUMENT else len(data))
        has_extras = bool(tensor.sparsity or tensor.quantization.details)
        storage = contents, tensor.is_variable, has_extras and id(tensor)
        return tensor.type, tensor.shape, tensor.open_shape, tensor.quantization[:3], storage

    def settings(operator: Operator) -> Hashable:
        options = type(operator.options), repr(operator.options), bytes(operator.custom_options)
        return operator.label, operator.version, operator.inputs, operator.outputs, options

    return *map(settings, part.operators), *map(described, part.tensors)


def as_main(graph: Subgraph, file: TfliteFile) -> TfliteFile:
    """A file whose main graph is `graph`, with the subgraphs of `file` if it runs any."""
    runs_others = any(operator.subgraphs for operator in graph.operators)
    return TfliteFile([graph, *(file.subgraphs[1:] if runs_others else ())])


def _holds_itself(tensor: Tensor) -> bool:
    return tensor.data is not None or tensor.is_variable
