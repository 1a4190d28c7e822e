"""What the failure types and the errors of TFLite's NNAPI delegate mean to a model's owner."""

from nntypes.rules import ErrorKind, FailureType

FAILURE_TYPES: dict[FailureType, str] = {
    FailureType.OPERATOR: (
        "The delegate has no NNAPI form for this operator on any Android. Export the model with "
        "other operators in its place, or move it to the start or the end of the graph."
    ),
    FailureType.ANDROID_VERSION: (
        "The operator, or this use of it, needs a newer Android than the phone has. Replace it "
        "with operators that the older release has."
    ),
    FailureType.OPERATOR_VERSION: (
        "The file gives the operator a version that the delegate does not take. That version is "
        "TFLite's and not Android's: the converter raises it when an operator uses a newer type or "
        "option, such as 16-bit activations or dynamic-range weights. Export without that feature."
    ),
    FailureType.INPUT_TYPE: (
        "An input has a type that the delegate does not pass to this operator on this Android, "
        "such as int64 or int16. Export it as float32, or fully quantized to 8 bits."
    ),
    FailureType.RESTRICTED_SCALE: (
        "Before Android 10, a quantized product or convolution needs an output scale above its two "
        "inputs' scales multiplied. Quantize again with a wider range for the output."
    ),
    FailureType.OUTPUT_TYPE: (
        "The output has a type that NNAPI can't give here, such as int64, or it is a scalar. Ask "
        "for int32 indexes, and keep the dimensions of a reduction."
    ),
    FailureType.OPERAND_SIZE: (
        "A quantized average pool has so large a window that its sum could overflow in Android's "
        "own code. Pool in two smaller steps."
    ),
    FailureType.OPERAND_VALUE: (
        "An option or a constant has a value that NNAPI lacks on this Android, such as a dilation, "
        "a crop or half-pixel centres. Export the layer without it."
    ),
    FailureType.HYBRID_OPERATOR: (
        "The operator has float inputs and 8-bit weights, as dynamic-range quantization makes "
        "them. Export the model in float32, or fully quantized with a representative data set."
    ),
    FailureType.QUANTIZATION_TYPE: (
        "The weights have a scale for each channel, which NNAPI takes from Android 10. For older "
        "phones, quantize with one scale for each tensor."
    ),
    FailureType.MISSING_OPERAND: (
        "The operator leaves out an input that NNAPI requires, such as a convolution's bias. Give "
        "it a bias of zeros."
    ),
    FailureType.OPERAND_RANK: (
        "A tensor has a rank that NNAPI does not take here: most often above 4, or 0. Reshape it "
        "to at most four dimensions, and give a scalar the shape [1]."
    ),
    FailureType.CONSTANT_SHAPE: (
        "A shape, a size or a weight is computed as the model runs, where the delegate needs a "
        "constant. Export with fixed input sizes, the batch included, so that it is folded."
    ),
    FailureType.OPERATOR_VARIANT: (
        "The operator has a number of inputs that NNAPI's counterpart does not, such as a PAD with "
        "a value before Android 10. Export its plain form."
    ),
    FailureType.ACTIVATION: (
        "The operator has a fused activation, and NNAPI's counterpart takes none. Make the "
        "activation an operator of its own."
    ),
    FailureType.QUANTIZATION_PARAMETERS: (
        "A scale or a zero point is not what NNAPI requires here: a scale of 0, say, or an LSTM's "
        "state outside its fixed range. Quantize the model again, with a range for every tensor."
    ),
}

ERROR_KINDS: dict[ErrorKind, str] = {
    ErrorKind.DYNAMIC_TENSORS: (
        "Some tensor's shape is known only while the model runs, and one is enough, even at an "
        "operator that would stay on the CPU. TFLite logs that the delegate only supports "
        "static-sized tensors. Export with fixed input sizes, and keep operators whose output size "
        "depends on values out of the model."
    ),
    ErrorKind.PARTITION_WITHOUT_IO: (
        "A run of operators that goes to NNAPI reads only constants, or nothing uses its results, "
        "and NNAPI takes no model without an input and an output. Fold those constants, or remove "
        "the unused operators."
    ),
    ErrorKind.BUILD: (
        "The delegate accepts an operator, and then can't describe one of its tensors to NNAPI, "
        "for its type or its quantization. Export that tensor as float32, int32 or 8-bit."
    ),
    ErrorKind.PREPARE: (
        "The model has float16 weights and more partitions than the delegate keeps. An operator "
        "that is sent back to the CPU still has its float16 weights, which its kernel refuses. "
        "Export float32 weights, or raise the delegate's limit on partitions."
    ),
}
