"""A target that takes only some of what another takes, as a driver does of its version."""

from collections.abc import Callable, Collection, Container, Iterator, Sequence

from nntypes.errors import Diagnostic
from nntypes.hal.catalog import code_name
from nntypes.hal.enums import OperandType, OperationType
from nntypes.ir.core import Node, Value
from nntypes.lowering.targets.profile import DriverProfile, OperationSupport
from nntypes.lowering.targets.target import Target
from nntypes.lowering.targets.version import target_of
from nntypes.rules import DRIVER_REFUSES
from nntypes.validation.control_flow import LEADING_INPUTS
from nntypes.validation.queries import computes_on
from nntypes.validation.releases import ReleaseFault
from nntypes.validation.signatures import SIGNATURES
from nntypes.validation.signatures.shorthand import F16, F32, Q8, Q8_SIGNED

_WITHIN_PROFILE = "Use the operations and types that the profile lists."

# Each type that lowering can replace throughout a model, with the pair that decides whether to.
_REPLACEABLE: dict[int, tuple[OperandType, OperandType]] = {
    Q8_SIGNED: (Q8_SIGNED, Q8),
    F16: (F16, F32),
    OperandType.FLOAT16: (F16, F32),
}


class NarrowedTarget:
    """A target that refuses some of what its `base` takes.

    `support_of` gives the limits on an operation, or None if the operation is refused outright.
    """

    def __init__(
        self, base: Target, name: str, support_of: Callable[[int], OperationSupport | None]
    ) -> None:
        self.version = base.version
        self.label = name
        self._base = base
        self._support_of = support_of

    def fits(self, node: Node) -> bool:
        """Whether the base takes a node, and it is within its operation's limits."""
        return self._base.fits(node) and next(self._breaches(node), None) is None

    def needs(self, node: Node) -> list[Diagnostic]:
        """What the base lacks, or else each limit that a node is beyond."""
        return self._base.needs(node) or [
            DRIVER_REFUSES.because(limit, advice=_WITHIN_PROFILE) for limit in self._breaches(node)
        ]

    def value_needs(self, value: Value) -> Iterator[str]:
        """What the base lacks in a value."""
        return self._base.value_needs(value)

    def hazards(self, node: Node, graph_outputs: Container[Value]) -> Sequence[ReleaseFault]:
        """The base's known faults, since Android's CPU code runs whatever a driver fails to."""
        return self._base.hazards(node, graph_outputs)

    def has(self, operation: OperationType, type: int | None = None) -> bool:
        """Whether an operation is listed: for tensors of one type, or else for any."""
        support = self._support_of(operation)
        if support is None or not self._base.has(operation, type):
            return False
        return type is None or support.types is None or type in support.types

    def has_argument(self, operation: int, name: str) -> bool:
        """Whether the base has an argument."""
        return self._base.has_argument(operation, name)

    def has_type(self, type: int) -> bool:
        """Whether a model may keep an operand type, or lowering should replace it throughout.

        It is replaced if the driver has strictly more operations for its substitute, as a uint8 NPU
        has for uint8 than for int8.
        """
        if type not in _REPLACEABLE or not self._base.has_type(type):
            return self._base.has_type(type)
        own, other = _REPLACEABLE[type]
        both = [op for op in OperationType if self._base.has(op, own) and self._base.has(op, other)]
        with_own, with_other = ({op for op in both if self.has(op, t)} for t in (own, other))
        return not with_own < with_other

    def _breaches(self, node: Node) -> Iterator[str]:
        name, support = code_name(node.type), self._support_of(node.type)
        if support is None:
            yield f"{self.label} has no {name}"
            return
        if support.types is not None:
            computed = _named(node, computes_on(OperationType(node.type)))
            for type in dict.fromkeys(v.type for v in computed if v.type not in support.types):
                yield f"{self.label} has no {name} of {code_name(type)}"
        for argument in support.constant:
            if not all(v.is_constant or v.present is False for v in _named(node, argument)):
                yield f"{self.label} wants a constant for {name}'s {argument}"


def driver_target(profile: DriverProfile) -> Target:
    """The target that a profile describes."""
    supports = dict[int, OperationSupport](profile.operations.items())
    return NarrowedTarget(target_of(profile.hal_version), profile.label, supports.get)


def without(target: Target, operations: Collection[int]) -> Target:
    """A target that refuses some operations as well."""
    unlimited = OperationSupport()
    name = f"{target.label}, less what was excluded,"
    return NarrowedTarget(target, name, lambda code: None if code in operations else unlimited)


def _named(node: Node, name: str) -> Sequence[Value]:
    """The inputs, or else the outputs, that a node has under an argument's name."""
    if node.type not in SIGNATURES:
        leading = LEADING_INPUTS.get(node.type, ())
        if name not in leading:
            return node.inputs[len(leading) :]
        return [value for value in [node.inputs[leading.index(name)]] if not value.subgraph]
    if name in node:
        return node.many(name)
    positions = node.fit.outputs.positions(name, len(node.outputs)) if node.fit.outputs else ()
    return [node.outputs[position] for position in positions]
