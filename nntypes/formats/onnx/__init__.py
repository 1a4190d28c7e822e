"""The ONNX importer. Every module but this one needs the optional `onnx` package.

Start at `graph_importer`: it reads the file (`reader`), imports each node (`node_importer`), and
runs `fusion` and `qdq_fusion`. To add an operator, write a mapper in `operators/`, with the API in
`context`. Mappers work on `tensors`, which have `symbolic_shapes` and a lazy `layout`.
"""

from typing import TYPE_CHECKING

from nntypes._plumbing.arguments import InputShapes
from nntypes._plumbing.bulk import Piece
from nntypes.errors import FormatError
from nntypes.hal.json.reading import Folder

if TYPE_CHECKING:
    from nntypes.ir.source import Source

INSTALL_COMMAND = 'pip install "nntypes[onnx]"'


class MissingExtra(FormatError):
    """An ONNX file can't be read, because the `onnx` package is not installed."""


def require_extra() -> None:
    """Raise `MissingExtra` unless ONNX files can be read."""
    try:
        import onnx  # noqa: F401
    except ImportError:
        raise MissingExtra(
            f"this is an ONNX model, and reading one takes an extra: run `{INSTALL_COMMAND}`"
        ) from None


def read_onnx(
    data: Piece,
    *,
    folder: Folder = None,
    allow_outside_paths: bool = False,
    input_shapes: InputShapes | None = None,
    borrowing: bool = True,
) -> "Source":
    """Import an ONNX file, whose external data, if it has any, lies in `folder`.

    With `allow_outside_paths`, the data's path or a link may lead out of that folder.

    Raises `FormatError` only if the file is damaged or can't be read. An operator that NNAPI can't
    express gets a refusal, and the rest are still imported. With `borrowing`, external data is
    mapped and not read, so the source must not outlive those files.
    """
    require_extra()
    from nntypes.formats.onnx.graph_importer import import_model
    from nntypes.formats.onnx.reader import TensorReader

    return import_model(data, TensorReader(folder, borrowing, allow_outside_paths), input_shapes)
