"""The terms in which the delegate's requirements on an operator are written.

An operator that fails a requirement falls back to the CPU.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from nntypes._plumbing.wording import series
from nntypes.errors import Cause, Diagnostic
from nntypes.formats.tflite.view import EIGHT_BITS, OperatorView, TensorView
from nntypes.hal.catalog import INT32_RANGE
from nntypes.hal.versions import HalVersion
from nntypes.rules import LEFT_ON_CPU, FailureType

Blamed = TensorView | bool | None
"""What a condition finds: the tensor at fault, or True for an option; False or None if nothing."""

Condition = Callable[[OperatorView], Blamed]

ANDROID_9, ANDROID_10, ANDROID_11 = HalVersion.V1_1, HalVersion.V1_2, HalVersion.V1_3
LEVEL_6, LEVEL_7 = HalVersion.AIDL_2, HalVersion.AIDL_3

FIXED_SIZES = "Export with a fixed size for every input, the batch included."
RANK_4 = "Keep its tensors at rank 4 or below."
IN_FLOAT = "Keep this operator in float32."
AVOID = "Write it with other operators, or leave it at an end of the model."
_OWN_ACTIVATION = "Make the activation an operator of its own."
ALL_OR_NOTHING = "Quantize the activations too, or nothing."
CONVERT_AGAIN = "Convert the model again with a current converter."

_TYPE_ADVICE = {
    "int64": "Use int32 in its place.",
    "int16": "Quantize to 8 bits, not to 16.",
    "int4": "Quantize to 8 bits, not to 4.",
    "float16": "Export in float32, weights included.",
    "bool": "Work on float32, and compare afterwards.",
}

# What an operator version can stand for, each with its workaround.
FOR_INT4 = "4-bit weights", "Quantize them to 8 bits."
FOR_HYBRID = "int8 weights with float activations", ALL_OR_NOTHING
FOR_ASYMMETRIC = "float inputs that are quantized asymmetrically as it runs", ALL_OR_NOTHING
FOR_INT8 = "int8", IN_FLOAT
FOR_INT64 = "int64", "Use int32 in its place."
FOR_BOOL = "bool", "Work on float32, and compare afterwards."
FOR_FLOAT16 = "float16", "Export with float32 activations."
FOR_HIGH_RANK = "a rank above 4", "Keep its tensors at rank 4."
FOR_RANK_3 = "a rank other than 4", "Write a 1-D convolution as a 2-D one."
_PLAINEST = "Keep this operator to float32 or 8 bits, rank 4 and its plainest options."


def advice_on_type(type: str) -> str:
    """What to export in place of a tensor type that stands in the way."""
    return _TYPE_ADVICE.get(type, IN_FLOAT)


def android(release: HalVersion) -> str:
    """A release as a sentence names it."""
    return f"Android {release.android}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Requirement:
    """One requirement of the delegate. It applies from `since`, and before `until`."""

    failure: FailureType | None
    since: HalVersion = HalVersion.V1_0
    until: HalVersion | None = None
    needs_accelerator: bool = False
    """Whether a later release lifts it only for an app that disallows NNAPI's CPU."""

    def check(self, op: OperatorView) -> Diagnostic | None:
        """Why the delegate refuses an operator on the release `since`, if it does."""
        raise NotImplementedError

    def describe(self) -> str:
        """What is refused, for the reference."""
        raise NotImplementedError

    def _refuse(
        self,
        op: OperatorView,
        what: str,
        advice: str,
        tensor: TensorView | None = None,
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

    failure: FailureType | None
    what: str
    test: Condition
    advice: str

    def check(self, op: OperatorView) -> Diagnostic | None:
        if not (found := self.test(op)):
            return None
        return self._refuse(op, self.what, self.advice, None if found is True else found)

    def describe(self) -> str:
        return f"the operator {self.what or 'in any form'}"


@dataclass(frozen=True, eq=False)
class NewestVersion(Requirement):
    """Refuses an operator whose version is above `newest`.

    `features` gives what some higher versions stand for, each with its workaround.
    `later` gives, for some higher versions, the first release that takes them.
    """

    newest: int
    features: Mapping[int, tuple[str, str]] = field(default_factory=dict)
    later: Mapping[int, HalVersion] = field(default_factory=dict)
    failure: FailureType = field(default=FailureType.OPERATOR_VERSION, kw_only=True)

    def check(self, op: OperatorView) -> Diagnostic | None:
        if (version := op.record.version) <= self.newest:
            return None
        feature, advice = self.features.get(version, ("", _PLAINEST))
        what = f"of version {version}" + f", which stands for {feature}," * bool(feature)
        lifted_in = self.later.get(version) or self.until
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

    def check(self, op: OperatorView) -> Diagnostic | None:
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


def where(test: Callable[[TensorView], object], *positions: int) -> Condition:
    """Finds the first of some inputs that passes a test. Without positions, tries input 0."""
    return lambda op: next(filter(test, map(op.input, positions or (0,))), None)


def where_output(test: Callable[[TensorView], object], position: int = 0) -> Condition:
    """Finds an output if it passes a test."""
    return lambda op: test(op.output(position)) is True and op.output(position)


def has_option(name: str) -> Condition:
    """Whether an option is switched on."""
    return lambda op: bool(op.options[name])


def is_computed(tensor: TensorView) -> bool:
    """Whether a tensor's value is not stored in the file."""
    return not tensor.is_constant


def is_no_int32_constant(tensor: TensorView) -> bool:
    """Whether a tensor is computed, or of another type than int32."""
    return tensor.type != "int32" or not tensor.is_constant


def exceeds_int32(tensor: TensorView) -> bool:
    """Whether a tensor is an int64 constant with a value that int32 can't hold."""
    is_wide = tensor.type == "int64" and tensor.is_constant
    return is_wide and not all(value in INT32_RANGE for value in tensor.integers())


def has_activation(op: OperatorView) -> bool:
    """Whether an activation is fused into the operator."""
    return op.activation != 0


def hybrid_weights(op: OperatorView, position: int) -> Blamed:
    """Finds 8-bit weights that meet a float32 input."""
    weights = op.input(position)
    return op.input(0).type == "float32" and weights.type in EIGHT_BITS and weights


def types(*names: str, **later: HalVersion) -> dict[str, HalVersion]:
    """The first release that takes each type: Android 8.1 for `names`, and as `later` says."""
    return dict.fromkeys(names, HalVersion.V1_0) | later


FLOAT = types("float32")
REAL = types("float32", *EIGHT_BITS)
NUMBER = REAL | types("int32")
HALF = types("float16")
INT32 = types("int32")


def only_from(
    release: HalVersion, failure: FailureType | None = FailureType.ANDROID_VERSION
) -> Refuses:
    """A refusal of the operator as a whole before some release."""
    return Refuses(failure, "", lambda op: True, AVOID, until=release)


def takes(*names: str, **later: HalVersion) -> TakesTypes:
    """A requirement on the type of the first input, with the arguments of `types`."""
    return TakesTypes(types(*names, **later))


def output_in(allowed: dict[str, HalVersion]) -> TakesTypes:
    """A requirement on the type of the first output."""
    return TakesTypes(allowed, role="output", failure=FailureType.OUTPUT_TYPE)


def up_to_rank_4(*positions: int, failure: FailureType = FailureType.OPERAND_RANK) -> Refuses:
    """A limit on the rank of some inputs, by default the first."""
    return Refuses(failure, "above rank 4", where(lambda t: len(t.shape) > 4, *positions), RANK_4)


def constant_input(role: str, *positions: int) -> Refuses:
    """A requirement that some inputs are constants."""
    test = where(is_computed, *positions)
    return Refuses(FailureType.CONSTANT_SHAPE, f"with computed {role}", test, FIXED_SIZES)


def constant_int32(role: str, position: int) -> Refuses:
    """A requirement that an input is an int32 constant."""
    what, test = f"whose {role} is no int32 constant", where(is_no_int32_constant, position)
    return Refuses(FailureType.INPUT_TYPE, what, test, f"Give the {role} as a plain number.")


def rank_in(ranks: Sequence[int], failure: FailureType, until: HalVersion | None = None) -> Refuses:
    """A requirement on the first input's rank."""
    what = f"of a rank other than {series(ranks)}"
    test = where(lambda t: len(t.shape) not in ranks)
    return Refuses(failure, what, test, "Reshape its input to rank 4.", until=until)


def not_hybrid(until: HalVersion | None, weights: int = 1) -> Refuses:
    """A refusal of 8-bit weights with a float32 input."""
    what = "with 8-bit weights and a float32 input"
    return Refuses(
        FailureType.HYBRID_OPERATOR,
        what,
        lambda op: hybrid_weights(op, weights),
        ALL_OR_NOTHING,
        until=until,
    )


def bad_value(what: str, test: Condition, advice: str, until: HalVersion | None = None) -> Refuses:
    """A refusal for an option's or an argument's value."""
    return Refuses(FailureType.OPERAND_VALUE, what, test, advice, until=until)


def bad_quantization(what: str, test: Condition) -> Refuses:
    """A refusal for a scale or a zero point."""
    return Refuses(FailureType.QUANTIZATION_PARAMETERS, what, test, CONVERT_AGAIN)


VERSION_1, VERSION_2, VERSION_3 = NewestVersion(1), NewestVersion(2), NewestVersion(3)
FROM_9, FROM_10, FROM_11 = only_from(ANDROID_9), only_from(ANDROID_10), only_from(ANDROID_11)
ON_FLOATS, ON_REALS, ON_NUMBERS = TakesTypes(FLOAT), TakesTypes(REAL), TakesTypes(NUMBER)
NO_ACTIVATION = Refuses(
    FailureType.ACTIVATION, "with an activation", has_activation, _OWN_ACTIVATION
)
