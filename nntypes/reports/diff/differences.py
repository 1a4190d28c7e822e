"""`diff`, and the words in which it lists each difference."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal, NamedTuple

from nntypes._plumbing.arguments import InputShapes
from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.results import as_data
from nntypes._plumbing.wording import count, printable, quote, sizes
from nntypes.errors import Location, Spot
from nntypes.formats.model_file import ModelFile, Subject, model_file_of
from nntypes.ir.core import Block, Value
from nntypes.reports.diff.matching import Matching
from nntypes.reports.diff.normal_form import (
    UNREAD,
    NormalGraph,
    NormalModel,
    Operation,
    argument_names,
)
from nntypes.validation.shapes.sizes import agree
from nntypes.validation.signatures import SIGNATURES

_MOST_ELEMENTS = 8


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
    /,
    *,
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
) -> list[GraphDifference]:
    """How two models or files differ. The list is empty if they compute the same graph.

    It sees through the numbering of operands, the order of independent operations, names, where
    constants are stored, the version, and arguments that only restate a default. `input_shapes` and
    `signature` are as for `load`, but without a `signature` every one is compared. Raises
    `ConversionError` for a model whose graph is not well formed.
    """
    olds, news = (_by_signature(model_file_of(each, input_shapes, signature)) for each in (a, b))
    found = []
    with collector_paused():
        for key in olds | news:
            if key in olds and key in news:
                found += _of_models(NormalModel(olds[key]), NormalModel(news[key]), key)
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

    def argument(self, operation: Operation, name: str) -> str:
        """An argument's value."""
        node = operation.node
        if name in operation.edges:
            return self.source(operation.edges[name])
        if name in operation.subgraphs:
            return "a subgraph"
        if node.type in SIGNATURES and isinstance(number := node.arguments.get(name), int | float):
            return getattr(number, "name", None) or f"{number:.9g}"
        if name == UNREAD or name not in operation.constants:
            return "" if name == UNREAD else "absent"
        value = _input_named(operation, name)
        array = value.array()
        elements = "with no contents" if array is None else _first(array.ravel()[:9].tolist())
        return f"{self.describe(value)} {elements}"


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
            if new := matching.partner.get(old):
                yield from self._of_operations(old, new)
            else:
                yield GraphDifference("removed", old.name, a.location(old))
        for new in matching.unpaired(b.graph):
            yield GraphDifference("added", new.name, None, b.location(new))
        yield from self._of_ports("output", a.graph.outputs, b.graph.outputs)

    def reshaped(self) -> Iterator[GraphDifference]:
        for old, new in self.pairs():
            for x, y in zip(old.node.outputs, new.node.outputs, strict=False):
                if not agree(x.shape, y.shape):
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
                if self._is_rewired(x, y):
                    old, new = a.source(x), b.source(y)
                    yield GraphDifference("changed", subject, None, None, "source", old, new)
            elif (a.model.description(x), x.shape) != (b.model.description(y), y.shape):
                old, new = a.describe(x), b.describe(y)
                yield GraphDifference("changed", subject, None, None, "type", old, new)

    def _is_rewired(self, x: Value, y: Value) -> bool:
        """Whether an edge leads elsewhere, other than to an operation that is added or removed."""
        matching = self._matching
        return matching.origin(x) != matching.origin(y) and not (
            matching.is_from_unpaired(x) or matching.is_from_unpaired(y)
        )

    def _of_operations(self, old: Operation, new: Operation) -> Iterator[GraphDifference]:
        a, b = self._a, self._b
        if old.name != new.name:
            yield self._changed(old, new, "type", old.name, new.name)
            return
        names = [
            n for n, x in old.edges.items() if n in new.edges and self._is_rewired(x, new.edges[n])
        ]
        if old.label != new.label or old.subgraphs.keys() != new.subgraphs.keys():
            names += (
                old.edges.keys() ^ new.edges.keys() | old.subgraphs.keys() ^ new.subgraphs.keys()
            )
            names += [name for name, _ in old.constants.items() ^ new.constants.items()]
            results = [
                list(map(s.model.description, o.node.outputs)) for s, o in ((a, old), (b, new))
            ]
            if results[0] != results[1]:
                was, now = (
                    ", ".join(map(s.describe, o.node.outputs)) for s, o in ((a, old), (b, new))
                )
                yield self._changed(old, new, "result", was, now)
        for name in sorted(set(names)):
            was, now = a.argument(old, name), b.argument(new, name)
            if was == now and name in old.constants and name != UNREAD:
                was, now = _first_unequal(_input_named(old, name), _input_named(new, name))
            yield self._changed(old, new, name, was, now)

    def _changed(
        self, old: Operation, new: Operation, argument: str, was: str, now: str
    ) -> GraphDifference:
        places = self._a.location(old), self._b.location(new)
        return GraphDifference("changed", old.name, *places, argument, was, now)


def _input_named(operation: Operation, name: str) -> Value:
    return operation.node.inputs[[each for each, _ in argument_names(operation.node)].index(name)]


def _first(numbers: Sequence[float]) -> str:
    shown = [f"{number:.9g}" for number in numbers[:_MOST_ELEMENTS]]
    return f"[{', '.join(shown + ['...'] * (len(numbers) > _MOST_ELEMENTS))}]"


def _first_unequal(x: Value, y: Value) -> tuple[str, str]:
    """The first elements in which two constants that start alike differ, if any do."""
    old, new = x.array(), y.array()
    if old is None or new is None or old.size != new.size:
        return "", ""
    bits = f"u{old.itemsize}"
    (unequal,) = (old.ravel().view(bits) != new.ravel().view(bits)).nonzero()
    if not unequal.size:
        return "", ""
    at = unequal[0]
    others = f" ({count(unequal.size, 'element')} in all)" * (unequal.size > 1)
    return f"{old.flat[at]:.9g} at element {at}", f"{new.flat[at]:.9g}{others}"
