"""Appending nodes to a TFLite subgraph: their operators, tensors and boundary conversions."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from nntypes._plumbing.bulk import digest_of, held_if_small, joined, whole
from nntypes.formats.tflite.exporter.builder import TfliteCall, dims, integers
from nntypes.formats.tflite.exporter.target import TENSOR_TYPES, tflite_calls
from nntypes.formats.tflite.format.records import (
    UNQUANTIZED,
    Contents,
    Operator,
    Quantization,
    Tensor,
    options_of,
)
from nntypes.formats.tflite.operators import least_version
from nntypes.ir.core import Node, Value

# These give the same elements for an operand of rank 0 as for one of the shape [1].
_BROADCASTING = {
    *("ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "POW", "LOGICAL_AND", "LOGICAL_OR"),
    *("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"),
}


def tensor_of(value: Value, name: str) -> Tensor:
    """The record of a value. A dynamic size is 1 in its shape, and -1 in its shape signature."""
    quantization = UNQUANTIZED
    if channels := value.channel_quant:
        scales = tuple(channels.scales)
        quantization = Quantization(scales, (0,) * len(scales), channels.channel_dim)
    elif value.scale:
        quantization = Quantization((value.scale,), (value.zero_point,))
    shape = value.shape or ()
    stored = tuple([size or 1 for size in shape])
    signature = tuple([size or -1 for size in shape]) if None in shape else ()
    type, has_rank = TENSOR_TYPES[value.type], value.shape is not None
    data = value._contents and held_if_small(value._contents)
    if type == "bool" and data is not None:
        # NNAPI takes any byte but 0 for true, and C++ only 1.
        data = (np.frombuffer(whole(data), np.uint8) != 0).tobytes()
    return Tensor(name, type, stored, data, quantization, signature, has_rank)


class Appender:
    """Turns nodes into operators, and appends the tensors that they need to `tensors`.

    `bound` says which values are tensors that exist already. Such a tensor may differ from its
    value in type, as int64 or float16 do, or in shape, as one of rank 0 or of a rank above 4 does.
    Operators that convert it are then added where it is read or written. A constant always gets
    a tensor of its own, which shares the buffer of any that has the same bytes.
    """

    def __init__(
        self,
        tensors: list[Tensor],
        bound: Mapping[Value, int] | None = None,
        contents: "SharedContents | None" = None,
    ) -> None:
        self.tensors = tensors
        self._bound = {v: index for v, index in (bound or {}).items() if v._contents is None}
        self.contents = contents or SharedContents(tensors)
        self._stems = {tensor.name: tensor.name for tensor in tensors}
        """For each name, the one that it was made of, so that names don't grow along a chain."""
        self._exact: dict[Value, int] = {}
        """For each value so far, a tensor that is described just as it is."""
        self._small_constants: dict[Tensor, int] = {}
        self._operators: list[Operator] = []

    def bind(self, value: Value, index: int) -> None:
        """Say that a value, which no appended node has mentioned yet, is an existing tensor.

        A constant is bound only to a tensor that the file computes, as from float16 weights.
        """
        if value._contents is None or self.tensors[index].data is None:
            self._bound[value] = index

    def append(self, nodes: Iterable[Node]) -> list[Operator]:
        """The operators that compute some nodes, in order. `Unsupported` precedes any change."""
        return self.append_calls([call for node in nodes for call in tflite_calls(node)])

    def append_calls(self, calls: Iterable[TfliteCall]) -> list[Operator]:
        """As `append`, for operators that are already emitted."""
        self._operators = []
        for call in calls:
            if not self._append_on_scalars(call):
                self._append(call)
        return self._operators

    def new_tensor(self, tensor: Tensor) -> int:
        """Append a tensor, with a name that no other has, and return its index."""
        index, name = len(self.tensors), self._stems.get(tensor.name, tensor.name)
        stem = name
        while not name or name in self._stems:
            name = f"{name or 'tensor'}_{index}"
        self._stems[name] = stem
        self.tensors.append(tensor._replace(name=name))
        return index

    def _append(self, call: TfliteCall) -> None:
        if call.name == "RESHAPE" and (bound := self._reshaped_tensors(call)):
            self._reshape(*bound)
            return
        inputs = list(map(self._read, call.inputs))
        outputs = [self._exact_tensor(value) for value in call.outputs]
        self._add(call.name, inputs, outputs, call.options)
        for value, index in zip(call.outputs, outputs, strict=True):
            if self._bound.get(value, index) != index:
                self._convert(index, self._bound[value])

    def _reshaped_tensors(self, call: TfliteCall) -> tuple[int, int] | None:
        """The tensors that a RESHAPE reads and writes, if one is the file's own in another shape.

        Using that tensor directly spares a second RESHAPE. None if neither is such a tensor.
        """
        source, result = call.inputs[0], call.outputs[0]
        bound = [
            None if self._is_exact(v) else self._bound_in_any_shape(v) for v in (source, result)
        ]
        if bound == [None, None] or None in dims(result):
            return None
        return (
            self._read(source) if bound[0] is None else bound[0],
            self._exact_tensor(result) if bound[1] is None else bound[1],
        )

    def _append_on_scalars(self, call: TfliteCall) -> bool:
        """Add an element-wise operator that can use a file's tensors of rank 0 as they are."""
        if call.name not in _BROADCASTING:
            return False
        scalars = [self._bound_scalar(value) for value in call.inputs]
        result = self._bound_scalar(call.outputs[0])
        others = [v for v, index in zip(call.inputs, scalars, strict=True) if index is None]
        if result is None:
            is_plain = len(others) == 1 and self._is_exact(call.outputs[0])
        else:
            is_plain = all(value._contents is not None for value in others)
        if not is_plain:
            return False
        inputs = []
        for value, index in zip(call.inputs, scalars, strict=True):
            if index is None and result is not None:
                index = self._constant(tensor_of(value, value.name or "")._replace(shape=()))
            inputs.append(self._read(value) if index is None else index)
        output = self._exact_tensor(call.outputs[0]) if result is None else result
        self._add(call.name, inputs, [output], call.options)
        return True

    def _bound_scalar(self, value: Value) -> int | None:
        index = self._bound_in_any_shape(value)
        return None if index is None or self.tensors[index].shape or value.shape != (1,) else index

    def _bound_in_any_shape(self, value: Value) -> int | None:
        """The tensor that a value is bound to, if its elements mean what the value's do."""
        if (index := self._bound.get(value)) is None:
            return None
        have, want = self.tensors[index], tensor_of(value, "")
        return index if _same_elements(have, want) else None

    def _is_exact(self, value: Value) -> bool:
        """Whether a value is bound to no tensor, or to one that is described just as it is."""
        if value not in self._bound:
            return True
        index = self._bound_in_any_shape(value)
        return index is not None and _same_shape(self.tensors[index], tensor_of(value, ""))

    def _read(self, value: Value) -> int:
        if value in self._exact:
            return self._exact[value]
        index = self._exact_tensor(value)
        if value._contents is None and self._bound[value] != index:
            self._convert(self._bound[value], index)
        return index

    def _exact_tensor(self, value: Value) -> int:
        if value not in self._exact:
            if value in self._bound and self._is_exact(value):
                index = self._bound[value]
            elif value._contents is None:
                index = self.new_tensor(tensor_of(value, value.name or ""))
            else:
                index = self._constant(tensor_of(value, value.name or ""))
            self._exact[value] = index
        return self._exact[value]

    def _constant(self, tensor: Tensor) -> int:
        assert tensor.data is not None
        shared = tensor._replace(data=self.contents.shared(tensor.data))
        if tensor.name or len(tensor.data) > 32:
            return self.new_tensor(shared)
        key = tensor._replace(data=joined(tensor.data))
        if key not in self._small_constants:
            self._small_constants[key] = self.new_tensor(shared)
        return self._small_constants[key]

    def _convert(self, source: int, result: int) -> None:
        """Copy a tensor's numbers into one of another type or shape."""
        have, want = self.tensors[source], self.tensors[result]
        if have.type == want.type:
            self._reshape(source, result)
            return
        retyped = result
        if not _same_shape(have, want) and want.type in ("int64", "float16"):
            # NNAPI can reshape only what has a type of its own.
            between = have._replace(shape=want.shape, shape_signature=want.shape_signature)
            self._reshape(source, source := self.new_tensor(between._replace(data=None)))
        elif not _same_shape(have, want):
            between = want._replace(shape=have.shape, shape_signature=have.shape_signature)
            retyped = self.new_tensor(between)
        changes_sign = {have.type, want.type} == {"int8", "uint8"}
        self._add("QUANTIZE" if changes_sign else "CAST", [source], [retyped], {})
        if retyped != result:
            self._reshape(retyped, result)

    def _reshape(self, source: int, result: int) -> None:
        want = self.tensors[result]
        # A RESHAPE can work out one dynamic size. With more, use the sizes that the file stores.
        shape = want.partial_shape if want.partial_shape.count(None) == 1 else want.fixed_shape
        if shape:
            self._add("RESHAPE", [source, self._read(integers([s or -1 for s in shape]))], [result])
        else:
            # An empty constant has no buffer, so it would make the result dynamic.
            self._add("RESHAPE", [source], [result], {"new_shape": ()})

    def _add(
        self,
        name: str,
        inputs: Sequence[int],
        outputs: Sequence[int],
        options: Mapping[str, object] | None = None,
    ) -> None:
        if name == "CAST":
            types = self.tensors[inputs[0]].type, self.tensors[outputs[0]].type
            options = dict(zip(("in_data_type", "out_data_type"), types, strict=True))
        operator = Operator(name, tuple(inputs), tuple(outputs), options_of(name, **options or {}))
        self._operators.append(operator._replace(version=least_version(operator, self.tensors)))


def _same_elements(a: Tensor, b: Tensor) -> bool:
    if a.type != b.type:
        return False
    x, y = a.quantization, b.quantization
    is_plain = a.type not in ("int8", "uint8", "int16")
    return is_plain or (x.scales, x.channel_zero_points) == (y.scales, y.channel_zero_points)


def _same_shape(a: Tensor, b: Tensor) -> bool:
    """Whether two records of the same elements need no RESHAPE between them.

    LiteRT works out the shapes of results itself, so a file may store stale sizes, or none.
    """
    if len(a.shape) == len(b.shape):
        return True
    shorter, longer = sorted((a, b), key=lambda tensor: len(tensor.shape))
    return not shorter.shape and longer.partial_shape != (1,)


class SharedContents:
    """Finds one object for equal contents, which the writer then stores once."""

    def __init__(self, tensors: Iterable[Tensor] = ()) -> None:
        self._unread: dict[int, list[Contents]] = {}
        self._by_digest: dict[bytes, Contents] = {}
        # By identity. Each object is held, so that no other can take its id.
        self._answers: dict[int, tuple[Contents, Contents]] = {}
        for tensor in tensors:
            if tensor.data is not None:
                self.shared(tensor.data, compare=False)

    def shared(self, data: Contents, compare: bool = True) -> Contents:
        """Contents that came before and equal `data`, or else `data` itself."""
        if id(data) not in self._answers:
            answer = data
            if compare and len(data) in self._unread:
                answer = self._earlier(data)
            else:
                self._unread.setdefault(len(data), []).append(data)
            self._answers[id(data)] = data, answer
        return self._answers[id(data)][1]

    def _earlier(self, data: Contents) -> Contents:
        # Weights are read only once others of their length turn up.
        unread = self._unread[len(data)]
        for earlier in unread:
            self._by_digest.setdefault(digest_of(earlier), earlier)
        unread.clear()
        return self._by_digest.setdefault(digest_of(data), data)
