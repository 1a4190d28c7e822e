"""Storing equal constants once."""

import zlib
from collections.abc import Iterable

import numpy as np

from nntypes.converters.tflite.format.records import Contents, Tensor


class SharedContents:
    """Finds one object for equal contents, which the writer then stores once."""

    def __init__(self, tensors: Iterable[Tensor] = ()) -> None:
        self._unread: dict[int, list[Contents]] = {}
        self._by_checksum: dict[tuple[int, int], Contents] = {}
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
            self._by_checksum.setdefault((len(earlier), zlib.crc32(earlier)), earlier)
        unread.clear()
        match = self._by_checksum.setdefault((len(data), zlib.crc32(data)), data)
        old, new = np.frombuffer(match, np.uint8), np.frombuffer(data, np.uint8)
        return match if match is data or np.array_equal(old, new) else data
