"""The tensors that a file stores, within itself or as external data, as read-only arrays."""

import math
import mmap
import os
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from nntypes._plumbing.files import raise_if_out_of_memory
from nntypes._plumbing.limits import MAX_FILE_BYTES, MAX_RANK
from nntypes._plumbing.wording import quote, sizes
from nntypes.errors import FormatError
from nntypes.hal.json.reading import Folder
from nntypes.ir.arrays import Array

DType = np.dtype[np.generic]


def damaged(detail: str) -> FormatError:
    """The error for a file that is no sound ONNX model."""
    return FormatError(f"this ONNX file is damaged: {detail}")


def element_type(code: int) -> DType | None:
    """The dtype that a code of `TensorProto.DataType` stands for, if any."""
    try:
        return helper.tensor_dtype_to_np_dtype(code)
    except KeyError:
        return None


class Store:
    """Reads a model's tensors. External data comes only from the model's own folder.

    If the store `borrows` that data it maps it, and its arrays change with the files.
    """

    def __init__(self, folder: Folder, borrows: bool) -> None:
        self._folder, self._borrows = folder, borrows
        self._files: dict[Path, Array] = {}
        self._by_location: dict[str, Array] = {}

    @property
    def external_bytes(self) -> int:
        """The size of the data files that were opened so far."""
        return sum(file.size for file in self._files.values())

    def array(self, tensor: TensorProto) -> Array:
        """A tensor's elements. Raises `FormatError` if they are not all there."""
        title, shape = f"the tensor {quote(tensor.name)}", tuple(tensor.dims)
        dtype = element_type(tensor.data_type)
        if dtype is None:
            raise damaged(f"{title} has the unknown type {tensor.data_type}")
        if len(shape) > MAX_RANK or min(shape, default=0) < 0:
            raise damaged(f"{title} has the shape {sizes(shape)}")
        try:
            if tensor.data_location != TensorProto.EXTERNAL:
                return numpy_helper.to_array(tensor)
            if dtype.isbuiltin == 1:
                data = self._external(tensor, math.prod(shape) * dtype.itemsize)
                return data.view(dtype.newbyteorder("<")).reshape(shape)
            # Only the onnx package knows how its own types, such as int4, are packed.
            raw = self._external(tensor, None).tobytes()
            return numpy_helper.to_array(
                TensorProto(dims=shape, data_type=tensor.data_type, raw_data=raw)
            )
        except FormatError:
            raise
        except (ValueError, TypeError, OverflowError):
            raise damaged(f"the data of {title} is not that of {dtype} {sizes(shape)}") from None

    def dense(self, sparse: SparseTensorProto) -> Array:
        """A sparse tensor's elements, with its zeros."""
        values, indices = self.array(sparse.values), self.array(sparse.indices)
        shape, title = tuple(sparse.dims), f"the sparse tensor {quote(sparse.values.name)}"
        if math.prod(shape) * values.itemsize > MAX_FILE_BYTES:
            raise FormatError(
                f"{title} is {sizes(shape)}, which is too large for nntypes to unpack"
            )
        try:
            array = np.zeros(shape, values.dtype)
            array.put(
                np.ravel_multi_index(indices.T, shape) if indices.ndim > 1 else indices, values
            )
        except (ValueError, TypeError, IndexError):
            raise damaged(f"the indices of {title} do not fit its shape") from None
        return array

    def _external(self, tensor: TensorProto, needed: int | None) -> Array:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        if location not in self._by_location:
            self._by_location[location] = self._open(location)
        contents = self._by_location[location]
        offset = int(entries.get("offset", 0))
        rest = max(contents.size - offset, 0)
        length = int(entries.get("length", 0)) or (rest if needed is None else needed)
        if min(offset, length) < 0 or offset + length > contents.size:
            raise FormatError(
                f"the external data file {quote(location)} has {contents.size:,} bytes, but the "
                f"tensor {quote(tensor.name)} takes {length:,} from byte {offset:,}; it is cut "
                "short, or belongs to another model"
            )
        return contents[offset : offset + length]

    def _open(self, location: str) -> Array:
        title = f"the external data file {quote(location)}"
        if self._folder is None:
            raise FormatError(
                f"{title} has no folder to start from; load the model from its file, or pass "
                "folder= to loads"
            )
        try:
            folder = Path(self._folder).resolve()
            path = (folder / location).resolve()
            if not path.is_relative_to(folder):
                raise FormatError(f"{title} lies outside the model's folder; copy it in there")
            if path not in self._files:
                self._files[path] = _contents(path, title, self._borrows)
        except FormatError:
            raise
        except OSError as error:
            raise_if_out_of_memory(error)
            raise FormatError(
                f"can't read {title}, which must lie beside the model: {error.strerror}"
            ) from None
        except (ValueError, TypeError, RuntimeError):
            raise damaged(f"{title} has a name that no file can have") from None
        return self._files[path]


def _contents(path: Path, title: str, is_mapped: bool) -> Array:
    # Opening a pipe would wait for a writer.
    if path.exists() and not path.is_file():
        raise FormatError(f"{title} is not a regular file")
    with path.open("rb") as stream:
        size = os.fstat(stream.fileno()).st_size
        data = (
            mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
            if size and is_mapped
            else stream.read()
        )
    if data[:23] == b"version https://git-lfs":
        raise FormatError(f"{title} is a Git LFS pointer and not the data; run `git lfs pull`")
    return np.frombuffer(data, np.uint8)
