"""The forms in which a caller may give the model that a report is about."""

import os
from typing import TypeAlias

from nntypes._plumbing.bulk import joined
from nntypes._plumbing.files import FilePath
from nntypes._plumbing.input_shapes import InputShapes
from nntypes.errors import FormatError
from nntypes.formats.loading import view_model_file
from nntypes.formats.model_file import ModelFile
from nntypes.hal.base import ModelBase
from nntypes.ir.source import Source

Subject: TypeAlias = ModelBase | FilePath | bytes | bytearray | memoryview | Source | ModelFile
"""A model, or a file in any format: its path or its bytes."""


def model_file_of(
    subject: Subject, input_shapes: InputShapes | None = None, signature: str | None = None
) -> ModelFile:
    """A subject, ready to be read. A `ModelFile` has its options already. Raises `FormatError`."""
    if isinstance(subject, ModelFile):
        return subject
    folder = None
    if isinstance(subject, str | os.PathLike):
        folder = os.path.dirname(subject) or "."  # noqa: PTH120 (Path refuses a null byte first)
        # Parts are lowered when they are asked for, so a result can't rest on a mapped file.
        subject = joined(view_model_file(subject))
    elif isinstance(subject, bytearray | memoryview):
        subject = bytes(subject)
    if not isinstance(subject, bytes | ModelBase | Source):
        kind = type(subject).__name__
        raise FormatError(f"expected a model or a path, or a file's bytes, found {kind}")
    return ModelFile(subject, folder, input_shapes=input_shapes, signature=signature, borrows=False)
