"""`diff`, and the words in which it lists each difference."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal, NamedTuple

from nntypes._plumbing.arguments import InputShapes
from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.results import as_data
from nntypes._plumbing.wording import count, printable, quote, sizes
from nntypes.errors import Location, Spot
from nntypes.formats.model_file import ModelFile, Subject, model_file_of
from nntypes.hal.catalog import code_name
from nntypes.ir.arrays import Array, is_opaque
from nntypes.ir.core import Block, Value, has_static_shape
from nntypes.ir.deferred import byte_count
from nntypes.reports.diff.matching import Matching, aligned
from nntypes.reports.diff.normal_form import (
    UNREAD,
    NormalGraph,
    NormalModel,
    Operation,
    Scalar,
    argument_names,
)
from nntypes.validation.shapes.sizes import agree
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.terms import Arg

_MOST_ELEMENTS, _MOST_BYTES = 8, 32


@as_data()
@dataclass(frozen=True)
class GraphDifference:
    """One way in which the second model differs from the first."""

    kind: Literal["added", "removed", "changed"]
    subject: str
    """An operation's name, such as "CONV_2D", or "input 0", "output 0" or "the model"."""
    old_location: Location | None = None
    """Where the operation stands in the first model: `("main", "operations", 3)`."""
    new_location: Location | None = None
    argument: str = ""
    """What changed in it: an argument's name, "result", "type" or "source"."""
    old: str = ""
    """What that was, as text."""
    new: str = ""

    def __str__(self) -> str:
        places = [Spot(field=each).path for each in (self.old_location, self.new_location) if each]
        place = f" ({', now '.join(dict.fromkeys(places))})" if places else ""
        change = f": {self.argument}" if self.argument else ""
        change += f" was {self.old}, is {self.new}" if self.old != self.new else ""
        return printable(f"{self.kind} {self.subject}{place}{change}")


def diff(
    a: Subject,
    b: Subject,
    *,
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
) -> list[GraphDifference]:
    """How two models or files differ. The list is empty if they compute the same graph.

    It sees through the numbering of operands, the order of independent operations, names, where
    constants are stored, the version, and arguments that only restate a default. `input_shapes` and
    `signature` are as for `load`, but without a `signature` every one is compared. A model may be
    invalid, but one whose edges can't be followed raises `ConversionError`.
    """
    olds, news = (_by_signature(model_file_of(each, input_shapes, signature)) for each in (a, b))
    found: list[GraphDifference] = []
    labels: dict[Hashable, int] = {}
    with collector_paused():
        for key in olds | news:
            if key in olds and key in news:
                found += _of_models(
                    NormalModel(olds[key], labels), NormalModel(news[key], labels), key
                )
            else:
                kind: Literal["added", "removed"] = "added" if key in news else "removed"
                found.append(GraphDifference(kind, f"signature {quote(key)}"))
    return found


def _by_signature(file: ModelFile) -> dict[str | None, ModelFile]:
    return {None: file, **{other.signature: other for other in file.other_signatures()}}


class _Side(NamedTuple):
    """One of two graphs that are compared."""

    model: NormalModel
    graph: NormalGraph
    steps: Location
    """The way to its operations: from its caller's, or else from the top of the model."""
    caller: "_Side | None" = None

    def location(self, operation: Operation) -> Location:
        """Where an operation stands. It is made only for a difference, as calls can nest deeply."""
        sides = [self]
        while sides[-1].caller:
            sides.append(sides[-1].caller)
        return (*(step for side in reversed(sides) for step in side.steps), operation.index)

    def callee(self, call: Operation, argument: str) -> "_Side":
        """The subgraph that an argument names."""
        graph = self.model.graph(call.subgraphs[argument])
        return _Side(self.model, graph, (call.index, argument, "operations"), self)

    def describe(self, value: Value) -> str:
        """A value's type, shape and quantization."""
        words = self.model.type_name(value.type)
        words += f" {sizes(value.shape)}" if value.shape else ""
        if scales := value.channel_quant:
            words += f" with scales {_first(scales.scales)} along axis {scales.channel_dim}"
        if value.scale or value.zero_point:
            words += f" with scale {value.scale:.9g} and zero point {value.zero_point}"
        return words + (
            f" with the data {value.extension_data.hex()}" if value.extension_data else ""
        )

    def source(self, value: Value) -> str:
        """Where a computed value comes from."""
        if writer := self.graph.writers.get(value):
            position = writer.node.outputs.index(value)
            result = f"result {position}" if position else "the result"
            return f"{result} of {writer.name} ({Spot(field=self.location(writer)).path})"
        inputs = self.graph.inputs
        return f"input {inputs.index(value)}" if value in inputs else "a tensor of another type"

    def argument(self, operation: Operation, name: str | None) -> str:
        """An argument's value."""
        if name in operation.edges:
            return self.source(operation.edges[name])
        if name in operation.subgraphs:
            return "a subgraph"
        if name == UNREAD:
            return ""
        signature = SIGNATURES.get(operation.node.type)
        arg = signature.args.get(name) if signature and name else None
        if name not in operation.constants:
            return "absent" if arg is None or arg.default is None else _number(arg, arg.default)
        if isinstance(key := operation.constants[name], Scalar):
            return _number(arg, float(key.number))
        value = _input_named(operation, name)
        if (array := _array(value)) is not None:
            return f"{self.describe(value)} {_first(array.ravel()[:9].tolist())}"
        if value.data is None:
            offset = value.region.offset if value.region else 0
            return f"{self.describe(value)} with no contents, at offset {offset:,}"
        more = "..." * (len(value.data) > _MOST_BYTES)
        return f"{self.describe(value)} with the bytes {value.data[:_MOST_BYTES].hex()}{more}"


def _of_models(a: NormalModel, b: NormalModel, signature: str | None) -> list[GraphDifference]:
    found, reshaped = [], list[GraphDifference]()
    if a.program.relaxed != b.program.relaxed:
        old, new = (str(each.program.relaxed) for each in (a, b))
        found.append(GraphDifference("changed", "the model", None, None, "relaxed", old, new))
    start = () if signature is None else ("signatures", signature)
    pairs = [(_Side(a, a.main, start + a.location), _Side(b, b.main, start + b.location))]
    seen: set[tuple[Block, Block]] = set()
    for old_side, new_side in pairs:
        comparison = _Comparison(old_side, new_side)
        found += comparison.differences()
        reshaped += comparison.reshaped() if not found else ()
        for old_call, new_call in comparison.pairs():
            for name, callee in old_call.subgraphs.items():
                if (other := new_call.subgraphs.get(name)) and (callee, other) not in seen:
                    seen.add((callee, other))
                    pairs.append((old_side.callee(old_call, name), new_side.callee(new_call, name)))
    # A result's shape follows from what comes before, so it counts only if all else is equal.
    return found or reshaped


class _Comparison:
    """The differences between two graphs, leaving aside the subgraphs that they run."""

    def __init__(self, a: _Side, b: _Side) -> None:
        self._a, self._b, self._matching = a, b, Matching(a.graph, b.graph)

    def pairs(self) -> Iterator[tuple[Operation, Operation]]:
        partner = self._matching.partner
        return ((old, partner[old]) for old in self._a.graph.operations if old in partner)

    def differences(self) -> Iterator[GraphDifference]:
        a, b, matching = self._a, self._b, self._matching
        yield from self._of_ports("input", a.graph.inputs, b.graph.inputs)
        for old in a.graph.operations:
            new = matching.partner.get(old)
            if new is None:
                yield GraphDifference("removed", old.name, a.location(old))
            elif old.label != new.label or any(
                map(self._matching.is_moved, old.edges.values(), new.edges.values())
            ):
                yield from self._of_operations(old, new)
        for new in matching.unpaired(b.graph):
            yield GraphDifference("added", new.name, None, b.location(new))
        yield from self._of_ports("output", a.graph.outputs, b.graph.outputs)

    def reshaped(self) -> Iterator[GraphDifference]:
        for old, new in self.pairs():
            for x, y in zip(old.node.outputs, new.node.outputs, strict=False):
                if x.shape != y.shape and not agree(x.shape, y.shape):
                    yield self._changed(
                        old, new, "result", self._a.describe(x), self._b.describe(y)
                    )

    def _of_ports(
        self, side: str, olds: Sequence[Value], news: Sequence[Value]
    ) -> Iterator[GraphDifference]:
        a, b = self._a, self._b
        for position, (x, y) in enumerate(zip_longest(olds, news)):
            subject = f"{side} {position}"
            if x is None or y is None:
                yield GraphDifference("added" if x is None else "removed", subject)
            elif side == "output":
                if self._matching.is_moved(x, y):
                    old, new = a.source(x), b.source(y)
                    yield GraphDifference("changed", subject, None, None, "source", old, new)
            elif (a.model.description(x), x.shape) != (b.model.description(y), y.shape):
                old, new = a.describe(x), b.describe(y)
                yield GraphDifference("changed", subject, None, None, "type", old, new)

    def _of_operations(self, old: Operation, new: Operation) -> Iterator[GraphDifference]:
        a, b = self._a, self._b
        if old.name != new.name:
            yield self._changed(old, new, "type", old.name, new.name)
            return
        results = [list(map(s.model.description, o.node.outputs)) for s, o in ((a, old), (b, new))]
        if results[0] != results[1]:
            was, now = (", ".join(map(s.describe, o.node.outputs)) for s, o in ((a, old), (b, new)))
            yield self._changed(old, new, "result", was, now)
        for x, y in aligned(old, new, self._matching.origin):
            if x and y and self._is_same_argument(old, x, new, y):
                continue
            was, now = a.argument(old, x), b.argument(new, y)
            if was == now and x in old.constants and y in new.constants and x != UNREAD:
                was, now = _first_unequal(_input_named(old, x), _input_named(new, y))
            yield self._changed(old, new, y or x or "", was, now)

    def _is_same_argument(self, old: Operation, x: str, new: Operation, y: str) -> bool:
        if x in old.edges and y in new.edges:
            return not self._matching.is_moved(old.edges[x], new.edges[y])
        if x in old.constants:
            return old.constants[x] == new.constants.get(y)
        return x in old.subgraphs and y in new.subgraphs

    def _changed(
        self, old: Operation, new: Operation, argument: str, was: str, now: str
    ) -> GraphDifference:
        places = self._a.location(old), self._b.location(new)
        return GraphDifference("changed", old.name, *places, argument, was, now)


def _input_named(operation: Operation, name: str) -> Value:
    return operation.node.inputs[[each for each, _ in argument_names(operation.node)].index(name)]


def _number(arg: Arg | None, number: float) -> str:
    if arg and arg.enum and number in list(arg.enum):
        return arg.enum(int(number)).name
    return (
        str(int(number)) if 0 < abs(number) < 2**32 and number == int(number) else f"{number:.9g}"
    )


def _array(value: Value) -> Array | None:
    """A constant's elements, if its bytes are at hand and are as many as its type says."""
    if is_opaque(value.type) or not has_static_shape(value):
        return None
    return value.array() if len(value.data or b"") == byte_count(value) else None


def _first(numbers: Sequence[float]) -> str:
    shown = [f"{number:.9g}" for number in numbers[:_MOST_ELEMENTS]]
    return f"[{', '.join(shown + ['...'] * (len(numbers) > _MOST_ELEMENTS))}]"


def _first_unequal(x: Value, y: Value) -> tuple[str, str]:
    """Where two constants that read alike differ: in their type, a later scale or element."""
    if x.type != y.type:
        return code_name(x.type), code_name(y.type)
    if x.channel_quant and y.channel_quant:
        for at, (a, b) in enumerate(
            zip(x.channel_quant.scales, y.channel_quant.scales, strict=False)
        ):
            if a != b:
                return f"scaled by {a:.9g} in channel {at}", f"scaled by {b:.9g}"
    old, new = _array(x), _array(y)
    if old is None or new is None or old.size != new.size:
        return "", ""
    bits = f"u{old.itemsize}"
    (unequal,) = (old.ravel().view(bits) != new.ravel().view(bits)).nonzero()
    if not unequal.size:
        return "", ""
    at = int(unequal[0])
    others = f" ({count(unequal.size, 'element')} in all)" * (unequal.size > 1)
    return f"{old.flat[at]:.9g} at element {at}", f"{new.flat[at]:.9g}{others}"
