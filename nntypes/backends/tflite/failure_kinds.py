"""The kinds of refusal, error and fault. They import no numpy, for `explain`."""

from enum import StrEnum

from nntypes.validation.report import Rule


class FailureType(StrEnum):
    """The delegate's own name for a reason to refuse an operator, in the order of its codes.

    Its source spells each with a leading "k": `kUnsupportedOperator`.
    """

    OPERATOR = "UnsupportedOperator"
    ANDROID_VERSION = "UnsupportedAndroidVersion"
    OPERATOR_VERSION = "UnsupportedOperatorVersion"
    INPUT_TYPE = "UnsupportedInputType"
    RESTRICTED_SCALE = "NotRestrictedScaleCompliant"
    OUTPUT_TYPE = "UnsupportedOutputType"
    OPERAND_SIZE = "UnsupportedOperandSize"
    OPERAND_VALUE = "UnsupportedOperandValue"
    HYBRID_OPERATOR = "UnsupportedHybridOperator"
    QUANTIZATION_TYPE = "UnsupportedQuantizationType"
    MISSING_OPERAND = "MissingRequiredOperand"
    OPERAND_RANK = "UnsupportedOperandRank"
    CONSTANT_SHAPE = "InputTensorShouldHaveConstantShape"
    OPERATOR_VARIANT = "UnsupportedOperatorVariant"
    ACTIVATION = "NoActivationExpected"
    QUANTIZATION_PARAMETERS = "UnsupportedQuantizationParameters"


class ErrorKind(StrEnum):
    """A way in which applying the delegate fails, so that the app gets no interpreter."""

    DYNAMIC_TENSORS = "dynamic-tensors"
    """Some tensor's shape is known only while the model runs."""
    PARTITION_WITHOUT_IO = "partition-without-io"
    """A partition reads only constants, or nothing uses its results."""
    BUILD = "build"
    """The delegate accepts an operator, and then can't describe one of its tensors to NNAPI."""
    PREPARE = "prepare"
    """A CPU kernel refuses its inputs: as a rule, float16 weights that the delegate left it."""


ANDROID_REJECTS = Rule(
    "android-rejects",
    "TFLite's delegate accepts an operator, and Android's validator refuses the operation that it "
    "becomes. The app sees ANEURALNETWORKS_BAD_DATA when it applies the delegate.",
)
ANDROID_FAILS = Rule(
    "android-fails",
    "TFLite's delegate accepts an operator and so does Android's validator, but Android's own "
    "code can't run the operation that it becomes. The app sees ANEURALNETWORKS_OP_FAILED, or "
    "crashes, unless a vendor's driver runs it.",
)
WRONG_RESULT = Rule(
    "delegated-wrongly",
    "A model runs once TFLite's delegate is applied, but an operator may give other results than "
    "on TFLite's CPU: the delegate describes it wrongly, or the release's code miscomputes it.",
    "warning",
)
