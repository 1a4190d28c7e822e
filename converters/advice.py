"""What a model's owner can change in an export, for the common reasons that it needs a version."""

# By a part of a need's cause. The first that matches is given.
_ADVICE = {
    "TENSOR_QUANT8_ASYMM_SIGNED": "quantize to uint8 instead of int8",
    "PER_CHANNEL": "quantize the weights per tensor instead of per channel",
    "FLOAT16": "export with float32 activations",
    "HARD_SWISH": "use ReLU6, or spell hard-swish out as x * relu6(x + 3) / 6",
    "ELU operation": "use a ReLU activation",
    "BATCH_MATMUL": "use a dense layer where one side is constant",
    "GROUPED_CONV_2D": "use plain or depthwise convolutions",
    "TRANSPOSE_CONV_2D": "upsample with a bilinear resize and a convolution",
    "MIRROR_PAD": "pad with zeros",
    "RESIZE_NEAREST_NEIGHBOR": "resize bilinearly",
    "the QUANTIZE operation": "give the model inputs that are already quantized, in its own type",
    "align_corners": "resize without align_corners or half_pixel_centers",
    "half_pixel_centers": "resize without align_corners or half_pixel_centers",
    "nchw": "export in channels-last layout, without a dilation",
    "axis argument": "keep the axis last",
    "unknown rank": "export with fixed shapes",
    "unknown size": "export the loop with fixed shapes",
    "IF operation": "export only the branch that is used",
    "WHILE operation": "unroll the loop",
    "SUBGRAPH": "export without control flow",
    "subgraphs": "export without control flow",
    "differing scales": "give the inputs and the output one scale and zero point",
    "zero point other than 0": "pad inside the convolution that follows, with SAME padding",
    " of TENSOR_INT32": "compute this in float32, or outside the model",
    " of TENSOR_QUANT8": "leave this operator in float when quantizing",
    " of rank ": "reshape its input to rank 4",
    "hardware buffer": "keep the constants in an ashmem pool",
}


def advice_for(cause: str) -> str:
    """How to avoid a need, as a clause."""
    found = (advice for key, advice in _ADVICE.items() if key in cause)
    return next(found, "replace it with what the older version has, or move it out of the model")
