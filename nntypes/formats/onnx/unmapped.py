"""Why the other operators have no mapping, and what to do about each."""

from nntypes._plumbing.wording import quote
from nntypes.errors import Diagnostic
from nntypes.formats.refusal import MOVE_OUT
from nntypes.rules import IMPORT_LIMIT, UNSUPPORTED_OPERATOR

_REASONS = {
    "If Loop Scan SequenceMap": IMPORT_LIMIT.because(
        "nntypes maps no loop, and no branch on a computed condition",
        advice="Unroll it, or export with fixed sizes if its condition comes from a shape.",
    ),
    "NonMaxSuppression": UNSUPPORTED_OPERATOR.because(
        "NNAPI's suppression operations return boxes per class, not these indices",
        advice="Export without the post-processing, and suppress boxes in the app.",
    ),
    "Compress Unique": UNSUPPORTED_OPERATOR.because(
        "NNAPI has no such operation whose result's size depends on the data",
        advice="Use a mask with Where, or TopK, which give a fixed size.",
    ),
    "ConcatFromSequence Optional OptionalGetElement OptionalHasElement SequenceAt "
    "SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength "
    "SplitToSequence": UNSUPPORTED_OPERATOR.because(
        "NNAPI has no sequences and no optional tensors", advice="Use Split and Concat."
    ),
    "RegexFullMatch StringConcat StringNormalizer StringSplit "
    "TfIdfVectorizer ImageDecoder": UNSUPPORTED_OPERATOR.because(
        "NNAPI has no strings and decodes no files",
        advice="Do this in the app, and pass numbers in.",
    ),
    "Bernoulli Multinomial RandomNormal RandomNormalLike "
    "RandomUniform RandomUniformLike": UNSUPPORTED_OPERATOR.because(
        "NNAPI can't reproduce ONNX Runtime's random numbers",
        advice="Draw the numbers in the app, and pass them in.",
    ),
    "BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor": UNSUPPORTED_OPERATOR.because(
        "NNAPI has no operations on bits", advice=MOVE_OUT
    ),
    "DFT STFT MelWeightMatrix": UNSUPPORTED_OPERATOR.because(
        "NNAPI has no Fourier transform",
        advice="Compute the spectrum in the app, or as a product with a constant matrix.",
    ),
    "DeformConv GridSample": UNSUPPORTED_OPERATOR.because(
        "NNAPI can't sample an image at computed places",
        advice="Use a plain convolution or Resize, or leave it to run on the CPU.",
    ),
    "MaxRoiPool RoiAlign": IMPORT_LIMIT.because(
        "nntypes maps no pooling of regions",
        advice="Export the backbone alone, and pool the regions in a second model.",
    ),
}
UNMAPPED = {name: note for names, note in _REASONS.items() for name in names.split()}
"""The refusals that have more to say than that NNAPI lacks the operator."""


def unmapped(name: str, *, is_defined: bool = True) -> Diagnostic:
    """The refusal for an operator that has no mapper. ONNX may not even define it."""
    if is_defined:
        return UNMAPPED.get(name) or UNSUPPORTED_OPERATOR.because(
            f"NNAPI has no {name}", advice=MOVE_OUT
        )
    advice = MOVE_OUT
    if name.startswith("com.microsoft"):
        advice = "Use the model as it was exported, before ONNX Runtime's optimizer fused it."
    return UNSUPPORTED_OPERATOR.because(
        f"NNAPI has no custom operator {quote(name)}", advice=advice
    )
