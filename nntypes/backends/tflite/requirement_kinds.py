"""The terms in which the delegate's demands on an operator are written."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from nntypes._plumbing.wording import series
from nntypes.backends.tflite.version_features import advice_on_version
from nntypes.backends.tflite.views import SeenOperator, SeenTensor
from nntypes.errors import Cause, Diagnostic
from nntypes.hal.versions import HalVersion
from nntypes.rules import LEFT_ON_CPU, FailureType

Offence = SeenTensor | bool | None
"""What a test finds: the tensor to blame, or True if it is an option; False or None if nothing."""

_TYPE_ADVICE = {
    "int64": "Use int32 in its place.",
    "int16": "Quantize to 8 bits, not to 16.",
    "int4": "Quantize to 8 bits, not to 4.",
    "float16": "Export in float32, weights included.",
    "bool": "Work on float32, and compare afterwards.",
}


def advice_on_type(type: str) -> str:
    """What to export in place of a tensor type that stands in the way."""
    return _TYPE_ADVICE.get(type, "Keep this operator in float32.")


def android(release: HalVersion) -> str:
    """A release as a sentence names it."""
    return f"Android {release.android}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Requirement:
    """One demand of the delegate on an operator. It applies from `since`, and before `until`."""

    failure: FailureType | None
    since: HalVersion = HalVersion.V1_0
    until: HalVersion | None = None

    def check(self, op: SeenOperator) -> Diagnostic | None:
        """How an operator falls short on the release `since`, if it does."""
        raise NotImplementedError

    def describe(self) -> str:
        """What is refused, for the reference."""
        raise NotImplementedError

    def _refuse(
        self,
        op: SeenOperator,
        what: str,
        advice: str,
        tensor: SeenTensor | None = None,
        lifted_in: HalVersion | None = None,
    ) -> Diagnostic:
        subject, lifted_in = f"{op.name} {what}".rstrip(), lifted_in or self.until
        if lifted_in:
            summary = f"the delegate takes {subject} only from {android(lifted_in)}"
        else:
            summary = f"the delegate refuses {subject}"
        return LEFT_ON_CPU.caused_by(
            Cause(self.failure or "sparse-weights", summary, advice),
            op.spot(tensor),
            needs=lifted_in,
        )


@dataclass(frozen=True, eq=False)
class Refuses(Requirement):
    """An operator is refused if `test` finds something. `what` follows its name in a sentence."""

    what: str
    test: Callable[[SeenOperator], Offence]
    advice: str

    def check(self, op: SeenOperator) -> Diagnostic | None:
        if not (found := self.test(op)):
            return None
        return self._refuse(op, self.what, self.advice, None if found is True else found)

    def describe(self) -> str:
        return f"the operator {self.what or 'in any form'}"


@dataclass(frozen=True, eq=False)
class NewestVersion(Requirement):
    """Refuses an operator whose version is above `newest`.

    `later` gives, for some higher versions, the first release that takes them.
    """

    newest: int
    later: Mapping[int, HalVersion] = field(default_factory=dict)
    failure: FailureType = field(default=FailureType.OPERATOR_VERSION, kw_only=True)

    def check(self, op: SeenOperator) -> Diagnostic | None:
        if op.version <= self.newest:
            return None
        feature, advice = advice_on_version(op.name, op.version)
        what = f"of version {op.version}" + f", which stands for {feature}," * bool(feature)
        lifted_in = self.later.get(op.version) or self.until
        return self._refuse(op, what if lifted_in else what.rstrip(","), advice, None, lifted_in)

    def describe(self) -> str:
        dated = [f" ({version} is taken from {android(at)})" for version, at in self.later.items()]
        return f"a version above {self.newest}{''.join(dated)}"


@dataclass(frozen=True, eq=False)
class TakesTypes(Requirement):
    """One tensor has a type in `types`, which gives the first release that takes each."""

    types: Mapping[str, HalVersion]
    position: int = 0
    role: str = "input"
    """What a sentence calls the tensor. "output" also makes `position` count outputs."""
    failure: FailureType = field(default=FailureType.INPUT_TYPE, kw_only=True)

    def check(self, op: SeenOperator) -> Diagnostic | None:
        tensor = (op.output if self.role == "output" else op.input)(self.position)
        first = self.types.get(tensor.type)
        if first and first <= self.since:
            return None
        what = f"of {tensor.type}" if self.role == "input" else f"with {tensor.type} {self.role}"
        advice, unsigned = advice_on_type(tensor.type), self.types.get("uint8")
        if tensor.type == "int8" and unsigned and (first is None or unsigned < first):
            advice = "Keep it in float32, or use uint8, which TensorFlow 2 writes only at the ends."
        return self._refuse(op, what, advice, tensor, first)

    def describe(self) -> str:
        dated = [
            name if first <= self.since else f"{name} (from {android(first)})"
            for name, first in self.types.items()
        ]
        return f"{self.role} other than {series(dated)}"
