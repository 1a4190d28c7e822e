"""Storing equal constants once."""

import hashlib
from collections.abc import Iterable

from nntypes._plumbing.bulk import pieces_of
from nntypes.formats.tflite.format.records import Contents, Tensor


class SharedContents:
    """Finds one object for equal contents, which the writer then stores once."""

    def __init__(self, tensors: Iterable[Tensor] = ()) -> None:
        self._unread: dict[int, list[Contents]] = {}
        self._by_digest: dict[bytes, Contents] = {}
        # By identity. Each object is held, so that no other can take its id.
        self._answers: dict[int, tuple[Contents, Contents]] = {}
        for tensor in tensors:
            if tensor.data is not None:
                self.shared(tensor.data, compare=False)

    def shared(self, data: Contents, compare: bool = True) -> Contents:
        """Contents that came before and equal `data`, or else `data` itself."""
        if id(data) not in self._answers:
            answer = data
            if compare and len(data) in self._unread:
                answer = self._earlier(data)
            else:
                self._unread.setdefault(len(data), []).append(data)
            self._answers[id(data)] = data, answer
        return self._answers[id(data)][1]

    def _earlier(self, data: Contents) -> Contents:
        # Weights are read only once others of their length turn up.
        unread = self._unread[len(data)]
        for earlier in unread:
            self._by_digest.setdefault(_digest(earlier), earlier)
        unread.clear()
        return self._by_digest.setdefault(_digest(data), data)


def _digest(data: Contents) -> bytes:
    digest = hashlib.sha256()
    for piece in pieces_of(data):
        digest.update(piece)
    return digest.digest()
