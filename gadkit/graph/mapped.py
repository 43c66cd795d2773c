"""Arrays that lie in files. They are read a bounded part at a time, so the resident memory stays far below their size.

Everything here takes arrays in memory too.
"""

import hashlib
import math
import mmap
import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

# About this much of a file is resident at a time.
WINDOW_BYTES = 16 << 20
# Touching one byte can make the kernel map this many.
_LARGEST_PAGE = 2 << 20
_SEGMENT_BYTES = 256 << 20

# Each mapping's address and, if it is known, the digest of its array.
_mappings: WeakKeyDictionary[mmap.mmap, tuple[int, str | None]] = WeakKeyDictionary()


def map_array(path: Path, dtype: np.dtype, shape: tuple[int, ...], digest: str | None = None) -> Tensor:
    """A file of bare values. One that is larger than a window is mapped read-only, and a smaller one is read."""
    if math.prod(shape) * dtype.itemsize <= WINDOW_BYTES:
        return torch.from_numpy(np.fromfile(path, dtype).reshape(shape))
    with path.open("rb") as file:
        memory = _registered(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), digest)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(memory.view(dtype).reshape(shape))


def is_mapped(array: Tensor) -> bool:
    return _mapping_of(array) is not None


def release() -> None:
    """Drops every mapped page from this process. The system keeps them cached while it has room."""
    for mapping in list(_mappings):
        mapping.madvise(mmap.MADV_DONTNEED)


def spans(count: int, row_bytes: int, least: int = 1) -> Iterator[slice]:
    """Consecutive windows of `count` rows, each of at least `least` rows. What one touched is released after it."""
    step = max(least, WINDOW_BYTES // max(row_bytes, 1))
    for first in range(0, count, step):
        yield slice(first, min(first + step, count))
        release()


def blocks(array: Tensor) -> Iterator[Tensor]:
    for span in spans(len(array), math.prod(array.shape[1:]) * array.element_size()):
        yield array[span]


def take(array: Tensor, rows: Tensor) -> Tensor:
    """`array[rows]`"""
    mapping = _mapping_of(array)
    if mapping is None:
        return array.index_select(0, rows)
    rows, order = (rows.long(), None) if bool((rows[1:] >= rows[:-1]).all()) else rows.long().sort()
    pages = rows * (array.stride(0) * array.element_size()) // _LARGEST_PAGE
    starts = pages.unique_consecutive(return_counts=True)[1].cumsum(0)
    cuts = starts[:-1][(step := max(1, WINDOW_BYTES // _LARGEST_PAGE)) - 1 :: step]
    out = array.new_empty(len(rows), *array.shape[1:])
    for some, into in zip(rows.tensor_split(cuts), out.tensor_split(cuts), strict=True):
        torch.index_select(array, 0, some, out=into)
        mapping.madvise(mmap.MADV_DONTNEED)
    return out if order is None else torch.empty_like(out).index_copy_(0, order, out)


def columns_of(array: Tensor, columns: Tensor | list[int]) -> Tensor:
    """`array[:, columns]`"""
    out = array.new_empty(len(array), len(columns))
    for span in spans(len(array), array.shape[1] * array.element_size()):
        out[span] = array[span, columns]
    return out


def digest_of(array: Tensor) -> str:
    """Of the values' bytes."""
    mapping = _mapping_of(array)
    if mapping is not None and len(mapping) == array.nbytes and (known := _mappings[mapping][1]):
        return known
    digest = hashlib.sha256()
    for block in blocks(array):
        digest.update(block.cpu().contiguous().numpy().data)
    return digest.hexdigest()


def spilled(parts: Iterable[Tensor], dtype: torch.dtype) -> Tensor:
    """The parts one after another, in a temporary file."""
    with tempfile.TemporaryFile() as file:
        for part in parts:
            file.write(part.to(dtype).contiguous().numpy().data)
        file.flush()
        if not file.tell():
            return torch.empty(0, dtype=dtype)
        return torch.from_numpy(_registered(mmap.mmap(file.fileno(), 0))).view(dtype)


def temporary(*shape: int) -> Tensor:
    """A float32 array to fill, in a temporary file. What was touched stays resident until `release`."""
    size = 4 * math.prod(shape)
    return torch.from_numpy(_nameless(size)).view(torch.float32).view(shape) if size else torch.empty(shape)


class Scratch:
    """Makes arrays to fill: in nameless files of a folder or, without one, in memory."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder, self._free = folder, np.empty(0, np.uint8)

    def empty(self, dtype: type | np.dtype, *shape: int) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if self.folder is None or not size:
            return np.empty(shape, dtype)
        # Arrays share files, since a mapping holds one of the process's few descriptors.
        if size > len(self._free):
            self._free = _nameless(max(size, _SEGMENT_BYTES), self.folder)
        array, self._free = self._free[:size], self._free[size + -size % 64 :]
        return array.view(dtype).reshape(shape)


def _nameless(length: int, folder: Path | None = None) -> np.ndarray:
    with tempfile.TemporaryFile(dir=folder) as file:
        file.truncate(length)
        if hasattr(os, "posix_fallocate"):
            # A full disk is then an error here, and not a crash later.
            os.posix_fallocate(file.fileno(), 0, length)
        return _registered(mmap.mmap(file.fileno(), 0))


def _registered(mapping: mmap.mmap, digest: str | None = None) -> np.ndarray:
    memory = np.frombuffer(mapping, np.uint8)
    _mappings[mapping] = memory.ctypes.data, digest
    return memory


def _mapping_of(array: Tensor) -> mmap.mmap | None:
    if not _mappings or not array.is_cpu:
        return None
    address = array.data_ptr()
    return next((each for each, (start, _) in list(_mappings.items()) if 0 <= address - start < len(each)), None)
