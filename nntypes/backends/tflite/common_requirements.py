"""The requirements that several operators share, and short ways to write the others."""

from collections.abc import Sequence
from dataclasses import replace

from nntypes._plumbing.wording import series
from nntypes.backends.tflite import offences as when
from nntypes.backends.tflite.offences import where, where_output
from nntypes.backends.tflite.requirement_kinds import NewestVersion, Refuses, TakesTypes
from nntypes.backends.tflite.views import EIGHT_BITS
from nntypes.hal.versions import HalVersion
from nntypes.rules import FailureType as F

ANDROID_9, ANDROID_10, ANDROID_11 = HalVersion.V1_1, HalVersion.V1_2, HalVersion.V1_3
LEVEL_6, LEVEL_7 = HalVersion.AIDL_2, HalVersion.AIDL_3

FIXED_SIZES = "Export with a fixed size for every input, the batch included."
RANK_4 = "Keep its tensors at rank 4 or below."
AVOID = "Write it with other operators, or leave it at an end of the model."
_OWN_ACTIVATION = "Make the activation an operator of its own."
ALL_OR_NOTHING = "Quantize the activations too, or nothing."
CONVERT_AGAIN = "Convert the model again with a current converter."


def types(*names: str, **later: HalVersion) -> dict[str, HalVersion]:
    """The first release that takes each type: Android 8.1 for `names`, and as `later` says."""
    return dict.fromkeys(names, HalVersion.V1_0) | later


FLOAT = types("float32")
REAL = types("float32", *EIGHT_BITS)
NUMBER = REAL | types("int32")
HALF = types("float16")
INT32 = types("int32")


def refuses(
    failure: F | None,
    what: str,
    test: when.Condition,
    advice: str,
    until: HalVersion | None = None,
    since: HalVersion = HalVersion.V1_0,
) -> Refuses:
    """A requirement that refuses an operator if `test` finds something in it."""
    return Refuses(what, test, advice, failure=failure, since=since, until=until)


def only_from(release: HalVersion, failure: F | None = F.ANDROID_VERSION) -> Refuses:
    """A refusal of the operator as a whole before some release."""
    return refuses(failure, "", lambda op: True, AVOID, release)


def output_in(allowed: dict[str, HalVersion]) -> TakesTypes:
    """A requirement on the type of the first output."""
    return TakesTypes(allowed, role="output", failure=F.OUTPUT_TYPE)


def up_to_rank_4(*positions: int, failure: F = F.OPERAND_RANK) -> Refuses:
    """A limit on the rank of some inputs, by default the first."""
    return refuses(failure, "above rank 4", where(lambda t: len(t.shape) > 4, *positions), RANK_4)


def stored(role: str, *positions: int) -> Refuses:
    """A requirement that some inputs are constants."""
    test = where(when.is_computed, *positions)
    return refuses(F.CONSTANT_SHAPE, f"with computed {role}", test, FIXED_SIZES)


def stored_int32(role: str, position: int) -> Refuses:
    """A requirement that an input is an int32 constant."""
    what, test = f"whose {role} is no int32 constant", where(when.is_no_int32_constant, position)
    return refuses(F.INPUT_TYPE, what, test, f"Give the {role} as a plain number.")


def rank_in(ranks: Sequence[int], failure: F, until: HalVersion | None = None) -> Refuses:
    """A requirement on the first input's rank."""
    what = f"of a rank other than {series(ranks)}"
    test = where(lambda t: len(t.shape) not in ranks)
    return refuses(failure, what, test, "Reshape its input to rank 4.", until)


def not_hybrid(until: HalVersion | None) -> Refuses:
    """A refusal of 8-bit weights with a float32 input."""
    what = "with 8-bit weights and a float32 input"
    return refuses(F.HYBRID_OPERATOR, what, when.hybrid_weights, ALL_OR_NOTHING, until)


def bad_value(what: str, test: when.Condition, advice: str, until: HalVersion | None) -> Refuses:
    """A refusal for an option's or an argument's value."""
    return refuses(F.OPERAND_VALUE, what, test, advice, until)


def bad_quantization(what: str, test: when.Condition) -> Refuses:
    """A refusal for a scale or a zero point."""
    return refuses(F.QUANTIZATION_PARAMETERS, what, test, CONVERT_AGAIN)


VERSION_1, VERSION_2, VERSION_3 = NewestVersion(1), NewestVersion(2), NewestVersion(3)
FROM_9, FROM_10, FROM_11 = only_from(ANDROID_9), only_from(ANDROID_10), only_from(ANDROID_11)
ON_FLOATS, ON_REALS, ON_NUMBERS = TakesTypes(FLOAT), TakesTypes(REAL), TakesTypes(NUMBER)
FLOAT_WEIGHTS = TakesTypes(FLOAT, 1, "weights")
EARLY_TYPES = TakesTypes(types("float32", "uint8"), until=ANDROID_10)
BOTH_UP_TO_RANK_4 = up_to_rank_4(0, 1)
NO_ACTIVATION = refuses(F.ACTIVATION, "with an activation", when.has_activation, _OWN_ACTIVATION)
PLAIN_INT32 = replace(
    NO_ACTIVATION, what="of int32 with an activation", test=when.has_integer_activation
)
ARITHMETIC = [
    TakesTypes(REAL | {"int32": ANDROID_11}),
    replace(PLAIN_INT32, since=ANDROID_11),
    BOTH_UP_TO_RANK_4,
]
EARLY_SCALES = refuses(
    F.RESTRICTED_SCALE,
    "whose output scale is at most its input's times its weights'",
    when.small_output_scale,
    "Quantize with a wider range for this layer's output.",
    ANDROID_10,
)
EARLY_DILATION = bad_value("with dilation", when.is_dilated, "Export without dilation.", ANDROID_10)
PLAIN_SAMPLING = [
    bad_value(f"with {name}", when.has_option(name), f"Resize without {name}.", ANDROID_11)
    for name in ("align_corners", "half_pixel_centers")
]
NOT_EMPTY = bad_value(
    "of an empty tensor", where(lambda t: 0 in t.shape), "Use a constant in its place.", None
)
NOT_TO_SCALAR = refuses(
    F.OUTPUT_TYPE, "to a scalar", where_output(lambda t: not t.shape), "Set keepdims."
)
NOT_LAST_AXIS = bad_value(
    "along the last axis", when.is_on_last_axis, "Use RESHAPE with CONCATENATION or SPLIT.", None
)
