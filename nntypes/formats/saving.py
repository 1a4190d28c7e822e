"""Writing a model to a file in any format."""

from pathlib import Path

from nntypes._plumbing.bulk import Bulk
from nntypes._plumbing.files import Drafts, FilePath, OutputFormat
from nntypes.formats.ndk.options import COptions
from nntypes.hal.base import ModelBase
from nntypes.hal.constants import CONSTANT_LIFETIMES
from nntypes.hal.json.writing import streamed_json

LARGE_WEIGHTS = 1 << 20
"""Above this many bytes, constants make C source slow to compile."""


def default_weights_file(model: ModelBase, source_file: FilePath) -> Path | None:
    """Where a model's weights go beside its C source, or None if they are small enough to embed."""
    operands = [operand for _, graph in model.subgraphs() for operand in graph.operands]
    size = sum(o.location.length for o in operands if o.lifetime in CONSTANT_LIFETIMES)
    return Path(source_file).with_suffix(".weights") if size > LARGE_WEIGHTS else None


def encoded(
    model: ModelBase,
    format: OutputFormat,
    path: FilePath | None,
    c: COptions,
    drafts: Drafts,
    *,
    readable: bool = False,
    lossy: bool = False,
) -> Bulk:
    """The bytes of a model's file, which is for `path` or, if that is None, for a stream.

    Files that go beside it, such as pools or weights, are added to `drafts`. `readable` is as for
    `dumps`, and `lossy` as for `to_tflite`.
    """
    if format is OutputFormat.JSON:
        return streamed_json(model, path, drafts, readable=readable)
    if format is OutputFormat.TFLITE:
        from nntypes.formats.tflite.exporter.whole_model import to_records
        from nntypes.formats.tflite.format.writer import streamed_file

        return streamed_file(to_records(model, lossy=lossy))
    from nntypes.formats.ndk.translation_unit import drafted_source

    return drafted_source(model, c, drafts).encode()
