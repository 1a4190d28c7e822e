"""What a model's owner can change in an export, for the common reasons that it needs a version."""

from nntypes.hal.enums import OperandType, OperationType
from nntypes.validation.features import Feature, FeatureKind

_FLOAT32 = "Export with float32 activations."
_NO_CONTROL_FLOW = "Export without control flow."
_PLAIN_RESIZE = "Resize without align_corners or half_pixel_centers."

BY_OPERATION: dict[int | None, str] = {
    OperationType.BATCH_MATMUL: "Use a dense layer where one side is constant.",
    OperationType.ELU: "Use a ReLU activation.",
    OperationType.GROUPED_CONV_2D: "Use plain or depthwise convolutions.",
    OperationType.HARD_SWISH: "Use ReLU6, or spell hard-swish out as x * relu6(x + 3) / 6.",
    OperationType.IF: "Export only the branch that is used.",
    OperationType.MIRROR_PAD: "Pad with zeros.",
    OperationType.PRELU: "Use a ReLU, or spell PReLU out as relu(x) - alpha * relu(-x).",
    OperationType.QUANTIZE: "Give the model inputs that are already quantized, in its own type.",
    OperationType.RESIZE_NEAREST_NEIGHBOR: "Resize bilinearly.",
    OperationType.TRANSPOSE_CONV_2D: "Upsample with a bilinear resize and a convolution.",
    OperationType.WHILE: "Unroll the loop.",
}
BY_TYPE: dict[int | None, str] = {
    OperandType.FLOAT16: _FLOAT32,
    OperandType.SUBGRAPH: _NO_CONTROL_FLOW,
    OperandType.TENSOR_FLOAT16: _FLOAT32,
    OperandType.TENSOR_INT32: "Compute this in float32, or outside the model.",
    OperandType.TENSOR_QUANT8_ASYMM: "Leave this operator in float when quantizing.",
    OperandType.TENSOR_QUANT8_ASYMM_SIGNED: "Make it uint8, which holds the same real values.",
    OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL: (
        "Quantize the weights per tensor instead of per channel."
    ),
}
BY_ARGUMENT = {
    "align_corners": _PLAIN_RESIZE,
    "axis": "Keep the axis last.",
    "dilation": "Export without dilated convolutions.",
    "half_pixel_centers": _PLAIN_RESIZE,
    "nchw": "Export in channels-last layout.",
    "scale": "Resize to a size and not by a factor.",
}
BY_KIND = {
    FeatureKind.DEFAULT_ARGUMENTS: "Leave those arguments off.",
    FeatureKind.DIFFERING_SCALES: "Give the inputs and the output one scale and zero point.",
    FeatureKind.HARDWARE_BUFFER: "Keep the constants in an ashmem pool.",
    FeatureKind.INPUT_RANK: "Reshape its input to rank 4.",
    FeatureKind.SUBGRAPHS: _NO_CONTROL_FLOW,
    FeatureKind.UNKNOWN_RANK: "Export with fixed shapes.",
    FeatureKind.UNSIZED_LOOP: "Export the loop with fixed shapes.",
    FeatureKind.ZERO_POINT: "Pad inside the convolution that follows, with SAME padding.",
}
IN_GENERAL = "Replace it with what the older version has, or move it out of the model."


def advice_for(feature: Feature) -> str:
    """How to do without a feature, in a sentence."""
    if feature.kind is FeatureKind.OPERATION:
        return BY_OPERATION.get(feature.operation, IN_GENERAL)
    specific = BY_TYPE.get(feature.type) or BY_ARGUMENT.get(feature.argument)
    return specific or BY_KIND.get(feature.kind, IN_GENERAL)
