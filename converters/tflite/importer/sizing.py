"""The sizes that the import can't infer for itself: those of inputs and of refused operators."""

from collections.abc import Mapping

from nntypes.converters.tflite.format.records import Subgraph, TfliteFile
from nntypes.converters.tflite.importer.numbering import NumberedTensor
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

    def result_shape(self, step: int, number: int) -> Shape:
        """The shape of a result of the refused operator at `step`."""
        tensor = self._tensors[number]
        return tensor.signature if tensor.has_rank else None
