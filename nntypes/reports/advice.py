"""What a model's owner can change in an export, for the common reasons that it needs a version."""

# By a part of a need's cause. The first that matches is given.
_ADVICE = {
    "TENSOR_QUANT8_ASYMM_SIGNED": "Quantize to uint8 instead of int8.",
    "PER_CHANNEL": "Quantize the weights per tensor instead of per channel.",
    "FLOAT16": "Export with float32 activations.",
    "HARD_SWISH": "Use ReLU6, or spell hard-swish out as x * relu6(x + 3) / 6.",
    "ELU operation": "Use a ReLU activation.",
    "BATCH_MATMUL": "Use a dense layer where one side is constant.",
    "GROUPED_CONV_2D": "Use plain or depthwise convolutions.",
    "TRANSPOSE_CONV_2D": "Upsample with a bilinear resize and a convolution.",
    "MIRROR_PAD": "Pad with zeros.",
    "RESIZE_NEAREST_NEIGHBOR": "Resize bilinearly.",
    "the QUANTIZE operation": "Give the model inputs that are already quantized, in its own type.",
    "align_corners": "Resize without align_corners or half_pixel_centers.",
    "half_pixel_centers": "Resize without align_corners or half_pixel_centers.",
    "nchw": "Export in channels-last layout.",
    "dilation": "Export without dilated convolutions.",
    "scale argument": "Resize to a size and not by a factor.",
    "restate a default": "Leave them off, as `nntypes convert --simplify` does.",
    "axis argument": "Keep the axis last.",
    "unknown rank": "Export with fixed shapes.",
    "unknown size": "Export the loop with fixed shapes.",
    "IF operation": "Export only the branch that is used.",
    "WHILE operation": "Unroll the loop.",
    "SUBGRAPH": "Export without control flow.",
    "subgraphs": "Export without control flow.",
    "differing scales": "Give the inputs and the output one scale and zero point.",
    "zero point other than 0": "Pad inside the convolution that follows, with SAME padding.",
    " of TENSOR_INT32": "Compute this in float32, or outside the model.",
    " of TENSOR_QUANT8": "Leave this operator in float when quantizing.",
    " of rank ": "Reshape its input to rank 4.",
    "hardware buffer": "Keep the constants in an ashmem pool.",
}


def advice_for(cause: str) -> str:
    """How to avoid a need, in a sentence."""
    found = (advice for key, advice in _ADVICE.items() if key in cause)
    return next(found, "Replace it with what the older version has, or move it out of the model.")
