"""From structs to JSON, with one operand or operation a line so that diffs stay readable."""

import os
from collections.abc import Iterator
from pathlib import Path

from nntypes._plumbing.arguments import as_path, expect
from nntypes._plumbing.collector import collector_paused
from nntypes._plumbing.files import FilePath, replacing
from nntypes._plumbing.suffixes import OutputFormat, format_by_suffix
from nntypes._plumbing.wording import printable
from nntypes.errors import WriteError
from nntypes.hal.base import Document, SubgraphBase
from nntypes.hal.memory import Memory
from nntypes.hal.struct import Struct, hal_name

# The rest follow in their class's order, so a reader meets the graph before the bulky values.
_FIRST = ("hal_version", "main", "referenced", "operands", "operations", "inputs", "outputs")
_LAST = ("pools", "operand_values")


def dumps(document: Document) -> str:
    """A model, request or memory descriptor as JSON. Fields that have their default are left out.

    A pool's file is embedded, since text has no folder for its path to start from.
    """
    return _encode(document, None).decode()


def dump(document: Document, path: FilePath, *, any_suffix: bool = False) -> None:
    """Write a document to a file, whole or not at all. Raises `WriteError`.

    A pool keeps its `path` if that still leads to the same file, and is embedded otherwise. A path
    that ends in .tflite or .c is refused, unless `any_suffix` asks for JSON there too.
    """
    if not any_suffix and (promised := format_by_suffix(path)) is not OutputFormat.JSON:
        raise WriteError(
            f"dump writes JSON, but {printable(str(path))} names a .{promised} file; use "
            f"to_{promised} for that format, or pass any_suffix=True"
        )
    encoded = _encode(document, Path(os.path.realpath(as_path(path, WriteError))))
    with replacing(path) as stream:
        stream.write(encoded)


def _encode(document: Document, destination: Path | None) -> bytes:
    expect(document, Document, "a model, a request or a memory descriptor")
    if pools := getattr(document, "pools", ()):
        portable = tuple(_portable(pool, destination) for pool in pools)
        document = document._changed(pools=portable)
    with collector_paused():
        return b"".join([*_block(document, b"\n"), b"\n"])


def _portable(pool: Struct, destination: Path | None) -> Struct:
    if not isinstance(pool, Memory) or pool.path is None or pool._origin is None:
        return pool
    if destination is not None:
        there = Path(os.path.realpath(destination.parent / pool.path.replace("\0", "")))
        reachable = pool._origin.allow_outside_paths or there.is_relative_to(destination.parent)
        still_resolves = destination.parent == pool._origin.folder or (
            reachable and there == pool.file()
        )
        if still_resolves and there != destination:
            return pool
    return pool._changed(data=bytes(pool.contents()), path=None)


def _block(struct: Struct, newline: bytes) -> Iterator[bytes]:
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
        if isinstance(value, SubgraphBase):
            yield from _block(value, inner)
        elif isinstance(value, tuple) and value and isinstance(value[0], Struct):
            yield b"[" + inner + b"  "
            yield (b"," + inner + b"  ").join(_items(value, inner + b"  "))
            yield inner + b"]"
        else:
            member = struct.model_dump_json(include={name}).encode()
            yield member[member.index(b":") + 1 : -1]
    yield newline + b"}"


def _items(structs: tuple[Struct, ...], newline: bytes) -> list[bytes]:
    if isinstance(structs[0], SubgraphBase):
        return [b"".join(_block(subgraph, newline)) for subgraph in structs]
    return list(map(Struct._compact_json, structs))
