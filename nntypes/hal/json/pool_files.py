"""How a document's pools are written: as a path to their file, embedded, or in a new file."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nntypes._plumbing.arguments import as_path
from nntypes._plumbing.bulk import Bulk, joined
from nntypes._plumbing.files import Drafts, FilePath, is_stream
from nntypes.errors import FormatError, WriteError
from nntypes.hal.base import ModelBase
from nntypes.hal.memory import Memory, Origin
from nntypes.hal.struct import Struct

MOST_EMBEDDED = 64 << 20
POOL_SUFFIX = ".pool"
_OWN_NAME = re.compile(rf".+\.[0-9a-f]+{re.escape(POOL_SUFFIX)}")
_LONGEST_STEM = 50


class PortablePool(NamedTuple):
    """A pool as it is written. `embedded` is its `data`, which the struct then lacks."""

    struct: Struct
    embedded: Bulk | None = None


def portable_pools(
    pools: Sequence[Struct], path: FilePath | None, drafts: Drafts | None
) -> list[PortablePool]:
    """Pools for a document at `path`, or in a stream. The largest may become files in `drafts`."""
    named = None if path is None else as_path(path, WriteError)
    destination = named and Path(os.path.realpath(named))
    portable = [_portable(pool, destination) for pool in pools]
    sizes = [len(pool.embedded or b"") for pool in portable]
    excess = sum(sizes) - MOST_EMBEDDED
    if excess > 0 and drafts and named and destination and _has_one_folder(named, destination):
        # The name is part of the document, and so must be valid Unicode.
        stem = destination.stem[:_LONGEST_STEM].encode(errors="ignore").decode() or "model"
        for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
            struct, contents = portable[index]
            if excess > 0 and contents:
                file = drafts.add_by_contents(named.with_name(stem), POOL_SUFFIX, contents, named)
                portable[index] = PortablePool(struct.model_copy(update={"path": file.name}))
                excess -= sizes[index]
    return portable


def holding_own_pools(model: ModelBase) -> ModelBase:
    """Read the pool files that `dump` wrote beside a document into its newly loaded model.

    They are a part of the document. A file that the author named stays a reference.
    """
    for pool in model.pools:
        if isinstance(origin := pool._origin, Origin) and _OWN_NAME.fullmatch(pool.path or ""):
            # A file that can't be read is reported if its contents are needed.
            with suppress(FormatError):
                pool._set_private(_origin=origin._replace(held=joined(pool.contents())))
    return model


def _has_one_folder(named: Path, destination: Path) -> bool:
    """Whether a file beside the document would be found, which a link to it elsewhere can spoil."""
    with suppress(OSError):
        return not is_stream(named) and named.parent.samefile(destination.parent)
    # Writing will say what is wrong with the folder.
    return True


def _portable(pool: Struct, destination: Path | None) -> PortablePool:
    if not isinstance(pool, Memory):
        return PortablePool(pool)
    if pool._borrowed is not None:
        return PortablePool(pool, pool._borrowed.streamed())
    if pool.data is None and _keeps_its_path(pool, destination):
        return PortablePool(pool)
    return PortablePool(pool.model_copy(update={"data": None, "path": None}), pool.contents())


def _keeps_its_path(pool: Memory, destination: Path | None) -> bool:
    if pool.path is None or not isinstance(pool._origin, Origin):
        return True
    if destination is None or pool._origin.held is not None:
        return False
    there = Path(os.path.realpath(destination.parent / pool.path.replace("\0", "")))
    reachable = pool._origin.allow_outside_paths or there.is_relative_to(destination.parent)
    still_resolves = destination.parent == pool._origin.folder or (
        reachable and there == pool.file()
    )
    return still_resolves and there != destination
