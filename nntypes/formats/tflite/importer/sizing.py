"""The sizes that the import can't infer for itself: those of inputs and of refused operators."""

from collections.abc import Mapping
from functools import cached_property

from nntypes._plumbing.wording import printable
from nntypes.errors import ConversionError
from nntypes.formats.tflite.format.records import Subgraph, TfliteFile
from nntypes.formats.tflite.importer.numbering import NumberedTensor
from nntypes.formats.tflite.importer.state import GraphImport, Held
from nntypes.formats.tflite.preparation.graphs import prepare_graph
from nntypes.formats.tflite.preparation.prepared import PreparedGraph
from nntypes.formats.tflite.preparation.result_shapes import shape_rule
from nntypes.formats.tflite.preparation.work import multiply_adds
from nntypes.validation.shapes.call import Shape
from nntypes.validation.shapes.sizes import agree


class Sizing:
    """Gives a graph's inputs the shapes that a caller asks for, in `tensors`."""

    def __init__(
        self,
        file: TfliteFile,
        index: int,
        graph: Subgraph,
        input_shapes: Mapping[int, tuple[int, ...]],
        tensors: list[NumberedTensor],
    ) -> None:
        self._file, self._index, self._graph = file, index, graph
        self._input_shapes, self._tensors = input_shapes, tensors
        given = {graph.inputs[position]: shape for position, shape in input_shapes.items()}
        if not all(agree(tensors[number].signature, shape) for number, shape in given.items()):
            # A size that the file took for fixed has changed, so no stored result can be believed.
            for number in (number for op in graph.operators for number in op.outputs):
                tensor = tensors[number]
                tensors[number] = tensor._replace(signature=(None,) * len(tensor.shape))
        for number, shape in given.items():
            tensors[number] = tensors[number].with_shape(shape)

    @cached_property
    def _prepared(self) -> PreparedGraph:
        graphs = [*self._file.subgraphs]
        graphs[self._index] = self._graph
        return prepare_graph(self._file._replace(subgraphs=graphs), self._index, self._input_shapes)

    def multiply_adds(self, step: int) -> int:
        """The work of the operator at `step`, where an open size counts as the stored one."""
        return multiply_adds(self._graph.operators[step], self._prepared)

    def check_given_shapes(self, step: int) -> None:
        """Raise `ConversionError` if the operator at `step` is refused for the caller's shapes."""
        misfit = self._prepared.misfit if self._input_shapes else None
        if misfit and misfit.operator == step:
            name = printable(self._graph.operators[step].label)
            raise ConversionError(
                f"the model can't take these input shapes: at operator {step} ({name}), "
                f"{misfit.reason}"
            )

    def result_shapes(self, step: int, scope: GraphImport) -> list[Shape]:
        """The shapes of a refused operator's results: LiteRT's if they are sure, or the file's."""
        operator = self._graph.operators[step]
        results = [self._tensors[number] for number in operator.outputs]
        shapes: list[Shape] = [found.signature if found.has_rank else None for found in results]
        # Only the main graph's shapes are not a caller's to choose.
        if not scope.is_main or not shape_rule(operator):
            return shapes
        prepared = self._prepared
        for number in scope.varying.intersection(operator.inputs):
            held = scope.held[number]
            if not isinstance(held, Held):
                return shapes
            shape = held.value.shape if held.own_shape is None else held.own_shape
            if shape != prepared.shapes[number]:
                return shapes
        return [
            stated if tensor.number in prepared.unsized else prepared.shapes[tensor.number]
            for tensor, stated in zip(results, shapes, strict=True)
        ]
