"""From structs to JSON, with one operand or operation a line so that diffs stay readable."""

import binascii
from collections.abc import Iterable, Iterator, Mapping

from nntypes._plumbing.arguments import expect
from nntypes._plumbing.bulk import Bulk, Streamed, chained, joined, pieces_of
from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.files import Drafts, FilePath, OutputFormat, format_by_suffix
from nntypes._plumbing.limits import MAX_FILE_BYTES
from nntypes._plumbing.wording import printable
from nntypes.errors import WriteError
from nntypes.hal.base import ModelBase, SubgraphBase
from nntypes.hal.document import Document
from nntypes.hal.json.pool_files import PortablePool, portable_pools
from nntypes.hal.json.readable import ReadableOperands
from nntypes.hal.struct import Struct, hal_name

# The rest follow in their class's order, so a reader meets the graph before the bulky values.
_FIRST = ("hal_version", "main", "referenced", "operands", "operations", "inputs", "outputs")
_LAST = ("pools", "operand_values")


def dumps(document: Document, *, readable: bool = False) -> str:
    """A model, request or memory descriptor as JSON. Fields that have their default are left out.

    `readable` writes each operand's `name`, and a small constant of `operandValues` as its `value`.
    A pool's file is embedded, since text has no folder for its path to start from. Raises
    `WriteError` if the text would be too large to read back.
    """
    return joined(streamed_json(document, readable=readable)).decode()


def dump(
    document: Document, path: FilePath, *, readable: bool = False, any_suffix: bool = False
) -> None:
    """Write a document to a file, whole or not at all. Raises `WriteError`.

    A pool keeps its `path` if that still leads to the same file, and is embedded otherwise. Past
    64 MiB, pools go into files beside the document. A path that ends in .tflite or .c is refused,
    unless `any_suffix` asks for JSON there too. `readable` is as for `dumps`.
    """
    if not any_suffix and (promised := format_by_suffix(path)) is not OutputFormat.JSON:
        raise WriteError(
            f"dump writes JSON, but {printable(str(path))} names a .{promised} file; use "
            f"to_{promised} for that format, or pass any_suffix=True"
        )
    with Drafts() as drafts:
        drafts.add(path, streamed_json(document, path, drafts, readable=readable))


def streamed_json(
    document: Document,
    path: FilePath | None = None,
    drafts: Drafts | None = None,
    *,
    readable: bool = False,
) -> Streamed:
    """A document's text, for the file at `path` or for a stream. Pool files join `drafts`."""
    expect(document, Document, "a model, a request or a memory descriptor")
    with collector_paused():
        pools = portable_pools(getattr(document, "pools", ()), path, drafts)
        bulky: dict[str, Iterable[Bulk]] = {}
        if pools:
            bulky["pools"] = _list(map(_pool, pools), b"\n  ")
        operands = None
        if isinstance(document, ModelBase):
            if readable:
                operands = ReadableOperands(document)
                document = document._changed(operand_values=operands.operand_values)
            bulky["operand_values"] = _base64(document.operand_values)
        text = chained([*_block(document, b"\n", bulky, operands), b"\n"])
    if len(text) > MAX_FILE_BYTES:
        advice = "write it to a file, which gets its pools in files beside it"
        raise WriteError(
            f"the JSON would take {len(text):,} bytes, and nntypes reads no more than "
            f"{MAX_FILE_BYTES:,}" + f"; {advice}" * any(pool.embedded for pool in pools)
        )
    return text


def _pool(pool: PortablePool) -> list[Bulk]:
    text = pool.struct._compact_json()
    if pool.embedded is None:
        return [text]
    return [text[:-1], b',"data":', *_base64(pool.embedded), b"}"]


def _base64(data: Bulk) -> list[Bulk]:
    def pieces() -> Iterator[bytes]:
        rest = b""
        for piece in pieces_of(data):
            piece = rest + piece
            end = len(piece) - len(piece) % 3
            yield binascii.b2a_base64(piece[:end], newline=False)
            rest = piece[end:]
        yield binascii.b2a_base64(rest, newline=False)

    return [b'"', Streamed(-(-len(data) // 3) * 4, pieces), b'"']


def _list(items: Iterable[Iterable[Bulk]], newline: bytes) -> Iterator[Bulk]:
    for number, item in enumerate(items):
        yield (b"," if number else b"[") + newline + b"  "
        yield from item
    yield newline + b"]"


def _block(
    struct: Struct,
    newline: bytes,
    bulky: Mapping[str, Iterable[Bulk]],
    readable: ReadableOperands | None,
) -> Iterator[Bulk]:
    """A struct's text. `bulky` has that of the fields which are too large to give to Pydantic."""
    fields = struct._built().model_fields
    order = [name for name in _FIRST if name in fields]
    order += [name for name in fields if name not in _FIRST + _LAST]
    order += [name for name in _LAST if name in fields]
    inner = newline + b"  "
    opening = b"{"
    for name in order:
        value = getattr(struct, name)
        if name != "hal_version" and value == fields[name].default:
            continue
        yield b'%s%s"%s": ' % (opening, inner, hal_name(name).encode())
        opening = b","
        if name in bulky:
            yield from bulky[name]
        elif isinstance(value, SubgraphBase):
            yield from _block(value, inner, {}, readable)
        elif isinstance(value, tuple) and value and isinstance(value[0], SubgraphBase):
            graphs = (_block(graph, inner + b"  ", {}, readable) for graph in value)
            yield from _list(graphs, inner)
        elif isinstance(value, tuple) and value and isinstance(value[0], Struct):
            lines: Iterator[bytes] = map(Struct._compact_json, value)
            if readable and name == "operands" and isinstance(struct, SubgraphBase):
                lines = readable.lines(struct)
            yield from _list([[(b"," + inner + b"  ").join(lines)]], inner)
        else:
            member = struct.model_dump_json(include={name}).encode()
            yield member[member.index(b":") + 1 : -1]
    yield newline + b"}"
