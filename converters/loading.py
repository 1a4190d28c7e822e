"""Reading a model from a file of any format."""

from pathlib import Path
from typing import TYPE_CHECKING

from nntypes._plumbing.files import FilePath, read_file
from nntypes.converters.formats import Format, identify
from nntypes.hal.base import ModelBase
from nntypes.hal.json.reading import Folder, as_text_or_bytes, loads_model

if TYPE_CHECKING:
    from nntypes.converters.source import Source


def load(path: FilePath, *, allow_outside_paths: bool = False) -> ModelBase:
    """Read a JSON, .tflite, .ptl or .pt file, told apart by content. This does not validate it.

    Raises `FormatError` if the file is unreadable or malformed, and `ConversionError` if it has an
    operator that NNAPI can't express. A pool's `path` may lead out of the document's folder only
    with `allow_outside_paths`.
    """
    data = read_file(path)
    return loads(data, folder=Path(path).parent, allow_outside_paths=allow_outside_paths)


def loads(
    data: str | bytes, *, folder: Folder = None, allow_outside_paths: bool = False
) -> ModelBase:
    """As `load`, from a file's text or bytes. Pools' paths can be read only given a `folder`."""
    opened = open_data(data, folder=folder, allow_outside_paths=allow_outside_paths)
    return opened if isinstance(opened, ModelBase) else opened.as_model()


def open_data(
    data: str | bytes, *, folder: Folder = None, allow_outside_paths: bool = False
) -> "ModelBase | Source":
    """A file's model; or for a TFLite file its source, which may have refused operators."""
    data = as_text_or_bytes(data)
    found = Format.JSON if isinstance(data, str) else identify(data)
    if found is Format.JSON or isinstance(data, str):
        return loads_model(data, folder=folder, allow_outside_paths=allow_outside_paths)
    if found is Format.TFLITE:
        from nntypes.converters.tflite.importer import read_tflite

        return read_tflite(data)
    from nntypes.converters.pytorch import read_pytorch

    return read_pytorch(data)
