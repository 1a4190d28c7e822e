"""Why the other operators have no mapping, and what to do about each."""

from nntypes._plumbing.wording import quote
from nntypes.errors import Diagnostic
from nntypes.formats.refusal import MOVE_OUT
from nntypes.rules import UNSUPPORTED_OPERATOR

_REASONS = {
    "SKIP_GRAM HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE": (
        "NNAPI has no strings and no tables that last between runs",
        "Do the look-up in the app, and pass int32 indexes in.",
    ),
    "VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE CALL_ONCE": (
        "NNAPI keeps no variables between runs",
        "Freeze the variables, or pass the state as inputs and outputs.",
    ),
    "RFFT2D IMAG REAL COMPLEX_ABS": (
        "NNAPI has no complex numbers",
        "Compute the spectrum in the app, or as a product with a constant matrix.",
    ),
    "CONV_3D CONV_3D_TRANSPOSE": (
        "NNAPI convolves in two dimensions only",
        "Build the layer from 2-D convolutions.",
    ),
    "WHERE UNIQUE": (
        "NNAPI has no such operation whose result's size depends on the data",
        "Use a mask with SELECT, or TOPK_V2, which give a fixed size.",
    ),
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5": (
        "NNAPI's suppression operations return boxes per class, not these padded indexes",
        "Export without the post-processing, and suppress boxes in the app.",
    ),
    "SPARSE_TO_DENSE SCATTER_ND DYNAMIC_UPDATE_SLICE MATRIX_SET_DIAG SEGMENT_SUM "
    "UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_MIN "
    "EMBEDDING_LOOKUP_SPARSE": (
        "NNAPI has no operation that writes to chosen positions",
        "Use a mask with SELECT or a product with a one-hot matrix.",
    ),
    "RANDOM_STANDARD_NORMAL RANDOM_UNIFORM MULTINOMIAL": (
        "NNAPI can't reproduce TFLite's random numbers",
        "Draw the numbers in the app, and pass them in.",
    ),
    "BITCAST BITWISE_XOR RIGHT_SHIFT": ("NNAPI has no operations on bits", MOVE_OUT),
    "FAKE_QUANT": (
        "FAKE_QUANT belongs to training, and NNAPI has nothing like it",
        "Finish the quantization when you export, which removes it.",
    ),
    "CONCAT_EMBEDDINGS CALL DELEGATE PLACEHOLDER_FOR_GREATER_OP_CODES": (
        "this code is reserved, and TFLite itself has no kernel for it",
        "Export the model again with a current converter.",
    ),
    "CUSTOM": ("NNAPI has no custom operators", MOVE_OUT),
}
_REASON_OF = {name: reason for names, reason in _REASONS.items() for name in names.split()}


def unmapped(name: str, is_custom: bool = False) -> Diagnostic:
    """The refusal for an operator that has no mapper."""
    if is_custom:
        advice = MOVE_OUT
        if name == "TFLite_Detection_PostProcess":
            advice = "Export without the post-processing, and decode the boxes in the app."
        elif name.startswith("Flex"):
            advice = "Export without SELECT_TF_OPS, after replacing this TensorFlow operator."
        elif name == "edgetpu-custom-op":
            advice = "Use the model as it was before it was compiled for the Edge TPU."
        return UNSUPPORTED_OPERATOR.because(
            f"NNAPI has no custom operator {quote(name)}", advice=advice
        )
    if name.startswith("STABLEHLO_"):
        return UNSUPPORTED_OPERATOR.because(
            "StableHLO operators are not mapped to NNAPI",
            advice="Export with TFLite's builtin operators only.",
        )
    cause, advice = _REASON_OF.get(name, (f"NNAPI has no {name}", MOVE_OUT))
    return UNSUPPORTED_OPERATOR.because(cause, advice=advice)
