"""Writing a model as a .tflite file."""

import warnings

from nntypes.formats.model_argument import ModelOrFile
from nntypes.formats.model_file import model_file_of
from nntypes.formats.tflite.exporter import whole_model
from nntypes.hal.base import ModelBase


def to_tflite(model: ModelOrFile, *, lossy: bool = False) -> bytes:
    """A model of any version as the bytes of a .tflite file that computes the same in LiteRT.

    Inputs and outputs keep their order, names, types and shapes. Raises `ConversionError` for an
    invalid model, or with each operation that TFLite can't express and why. Unless `lossy`, it also
    refuses what would compute otherwise, such as a file that keeps state between runs.
    """
    content = model_file_of(model).content
    if not isinstance(content, ModelBase):
        source, content = content, content.as_model(lossy=True)
        if not lossy:
            source.require_exact(as_file=True)
        if source.other_signatures:
            warnings.warn(source.other_signatures.sentence, stacklevel=2)
    return whole_model.to_tflite(content, lossy=lossy)
