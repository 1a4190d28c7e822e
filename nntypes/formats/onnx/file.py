"""An ONNX file's graphs, functions and declared types, with their structure checked.

The format is specified in https://github.com/onnx/onnx/blob/main/docs/IR.md.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TypeProto, defs

from nntypes._plumbing.bulk import Piece, note_passed
from nntypes._plumbing.limits import MAX_RANK
from nntypes._plumbing.wording import quote
from nntypes.errors import FormatError
from nntypes.formats.onnx.open_sizes import Extent, Extents, Open
from nntypes.formats.onnx.stored import DType, damaged, element_type


class Declared(NamedTuple):
    """What a file says of a tensor. None stands for what it leaves unsaid."""

    dtype: DType | None = None
    shape: Extents | None = None
    kind: str = "tensor"
    """Or "sequence", "map", "optional" and so on."""


class OnnxOperator(NamedTuple):
    """One node of a graph or of a function's body."""

    name: str
    """Its type, after its domain unless that is ONNX's own: "com.microsoft.QGemm"."""
    proto: NodeProto
    inputs: Sequence[str]
    """An omitted one is ""."""
    outputs: Sequence[str]
    reads: Sequence[str]
    """Its inputs, and what its subgraphs read from the graphs around them."""
    position: int
    """Its place in the file's list."""

    @property
    def domain(self) -> str:
        """Its domain, which is "" for ONNX's own."""
        return _domain(self.proto.domain)

    @property
    def callee(self) -> tuple[str, str, str]:
        """What names the function that it calls, if it is a call."""
        return self.proto.domain, self.proto.op_type, self.proto.overload

    @property
    def title(self) -> str:
        """Its name as a message gives it."""
        return quote(self.name).strip('"')

    def without(self, omitted: Container[str]) -> "OnnxOperator":
        """The operator in a function's body whose caller omits some inputs."""
        inputs = ["" if name in omitted else name for name in self.inputs]
        return self._replace(inputs=inputs, reads=[n for n in self.reads if n not in omitted])


def parse(data: Piece) -> ModelProto:
    """A file's model. Raises `FormatError` unless it has a graph and opsets that can be read."""
    model = ModelProto()
    try:
        model.ParseFromString(data)
    except DecodeError:
        raise damaged("it is cut short, or some of its bytes are wrong") from None
    note_passed(data, len(data))
    if not model.HasField("graph") or not model.opset_import:
        raise damaged("it has no graph, or names no opset; it may be cut short")
    if (opset := opsets_of(model).get("", 1)) > defs.onnx_opset_version():
        raise FormatError(
            f"this ONNX file is of opset {opset}, and onnx {onnx.__version__} knows up to "
            f"{defs.onnx_opset_version()}; run `pip install --upgrade onnx`"
        )
    return model


def text(field: str | bytes) -> str:
    """A text field, which protobuf gives as bytes where it is no UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="backslashreplace")


def functions_of(model: ModelProto) -> dict[tuple[str, str, str], onnx.FunctionProto]:
    """A model's own functions, by what `Operator.callee` gives."""
    return {(each.domain, each.name, each.overload): each for each in model.functions}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else text(name)


def opsets_of(owner: ModelProto | onnx.FunctionProto) -> dict[str, int]:
    """The version of each domain that a model or a function uses."""
    return {_domain(opset.domain): opset.version for opset in owner.opset_import}


@lru_cache(maxsize=1024)
def schema_of(name: str, opset: int) -> defs.OpSchema | None:
    """The definition of one of ONNX's own operators in an opset, if it has one."""
    try:
        return defs.get_schema(name, opset) if opset > 0 else None
    except defs.SchemaError:
        return None


def declared(proto: TypeProto) -> Declared:
    """A type as the importer holds it. Sizes of one name are the same unknown."""
    kind = proto.WhichOneof("value")
    if kind != "tensor_type":
        return Declared(kind=kind.removesuffix("_type")) if kind else Declared()
    tensor = proto.tensor_type
    is_ranked = tensor.HasField("shape") and len(tensor.shape.dim) <= MAX_RANK
    shape = tuple(map(_extent, tensor.shape.dim)) if is_ranked else None
    return Declared(element_type(tensor.elem_type), shape)


def _extent(size: onnx.TensorShapeProto.Dimension) -> Extent:
    if size.HasField("dim_value") and size.dim_value >= 0:
        return int(size.dim_value)
    # Paddle names every open size "?", though they differ.
    name = text(size.dim_param)
    return Open((name,)) if name.isidentifier() and name != "None" else Open.new()


def operators_of(nodes: Sequence[NodeProto], given: Container[str]) -> list[OnnxOperator]:
    """Nodes in an order in which they can run, which in a sound file is their own.

    `given` holds the names that they may read without writing them. Raises `FormatError`.
    """
    operators = list(map(_operator, nodes, range(len(nodes))))
    writers: dict[str, int] = {}
    for step, operator in enumerate(operators):
        for name in filter(None, operator.outputs):
            if name in writers or name in given:
                raise damaged(f"the tensor {quote(name)} is written twice")
            writers[name] = step
    is_sorted = True
    for step, operator in enumerate(operators):
        for name in operator.reads:
            if name in writers:
                is_sorted &= writers[name] < step
            elif name not in given:
                raise damaged(f"operator {step} reads {quote(name)}, which nothing writes")
    return operators if is_sorted else _sorted(operators, writers)


def _operator(node: NodeProto, position: int = 0) -> OnnxOperator:
    name, domain = text(node.op_type), _domain(node.domain)
    inputs, outputs = list(map(text, node.input)), list(map(text, node.output))
    reads = list(dict.fromkeys(filter(None, [*inputs, *_captured(node)])))
    return OnnxOperator(
        f"{domain}.{name}" if domain else name, node, inputs, outputs, reads, position
    )


def _captured(node: NodeProto) -> Iterator[str]:
    for attribute in node.attribute:
        if attribute.type == AttributeProto.GRAPH:
            graph = attribute.g
            inner = list(map(_operator, graph.node))
            own = given_names(graph).union(name for each in inner for name in each.outputs)
            read = [name for each in inner for name in each.reads]
            read += [text(output.name) for output in graph.output]
            yield from (name for name in read if name not in own)


def given_names(graph: GraphProto) -> set[str]:
    """The names of a graph's inputs and stored tensors."""
    sparse = [tensor.values for tensor in graph.sparse_initializer]
    return {text(item.name) for item in (*graph.input, *graph.initializer, *sparse)}


def _sorted(operators: Sequence[OnnxOperator], writers: Mapping[str, int]) -> list[OnnxOperator]:
    sources = {
        step: [writers[name] for name in operator.reads if name in writers]
        for step, operator in enumerate(operators)
    }
    try:
        return [operators[step] for step in TopologicalSorter(sources).static_order()]
    except CycleError:
        raise damaged("its operators form a cycle") from None


def needed_names(operators: Sequence[OnnxOperator], results: Sequence[str]) -> set[str]:
    """The tensors that some results depend on, themselves included."""
    needed = set(results)
    for operator in reversed(operators):
        if not needed.isdisjoint(operator.outputs):
            needed.update(operator.reads)
    return needed
