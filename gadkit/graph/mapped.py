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
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from gadkit.graph.checked import Blocks, Checked, Checksums, unchecked

# About this much of a file is resident at a time.
WINDOW_BYTES = 16 << 20
# About what one row of a table takes while a run of them is worked on.
ROW_BYTES = 16
# Touching one byte can make the kernel map this many.
_LARGEST_PAGE = 2 << 20
_SEGMENT_BYTES = 256 << 20

# Each mapping's address.
_mappings: WeakKeyDictionary[mmap.mmap, int] = WeakKeyDictionary()


def map_array(checksums: Checksums, dtype: np.dtype, shape: tuple[int, ...]) -> Tensor:
    """A file of bare values. One up to a window's size is read and checked; a larger one is mapped read-only."""
    if math.prod(shape) * dtype.itemsize <= WINDOW_BYTES:
        array = torch.from_numpy(np.fromfile(checksums.path, dtype).reshape(shape))
        if digest_of(array) != checksums.sha256:
            raise checksums.damage()
        return array
    with checksums.path.open("rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        array = torch.from_numpy(_registered(mapping).view(dtype).reshape(shape))
    return Checked.of(array, Blocks(mapping, checksums))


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


def runs(*arrays: Any, least: int = 1) -> Iterator[tuple[Any, ...]]:
    """Consecutive parts of arrays or tensors with a value per row of a table, along their last axis."""
    for run in spans(arrays[0].shape[-1], ROW_BYTES, least):
        yield tuple(array[..., run] for array in arrays)


def blocks(array: Tensor) -> Iterator[Tensor]:
    for span in spans(len(array), math.prod(array.shape[1:]) * array.element_size()):
        yield array[span]


def take(array: Tensor, rows: Tensor) -> Tensor:
    """`array[rows]`, on the array's device wherever the rows are."""
    mapping, rows = _mapping_of(array), rows.to(array.device)
    if mapping is None:
        return array.index_select(0, rows)
    if isinstance(array, Checked):
        array.blocks.check(unchecked(array), rows)
        array = unchecked(array)
    rows, order = (rows.long(), None) if bool((rows[1:] >= rows[:-1]).all()) else rows.long().sort()
    pages = rows * (array.stride(0) * array.element_size()) // _LARGEST_PAGE
    starts = pages.unique_consecutive(return_counts=True)[1].cumsum(0)
    cuts = starts[:-1][(step := max(1, WINDOW_BYTES // _LARGEST_PAGE)) - 1 :: step]
    out = array.new_empty(len(rows), *array.shape[1:])
    for some, into in zip(rows.tensor_split(cuts), out.tensor_split(cuts), strict=True):
        torch.index_select(array, 0, some, out=into)
        mapping.madvise(mmap.MADV_DONTNEED)
    return out if order is None else torch.empty_like(out).index_copy_(0, order, out)


def digest_of(array: Tensor) -> str:
    """Of the values' bytes."""
    if isinstance(array, Checked) and len(array.blocks.mapping) == array.nbytes:
        return array.blocks.checksums.sha256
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
            return torch.empty(0, dtype=dtype, device="cpu")
        return torch.from_numpy(_registered(mmap.mmap(file.fileno(), 0))).view(dtype)


def temporary(*shape: int) -> Tensor:
    """A float32 array to fill, in a temporary file. What was touched stays resident until `release`."""
    size = 4 * math.prod(shape)
    return torch.from_numpy((_nameless(size) if size else np.empty(0, np.uint8)).view(np.float32).reshape(shape))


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


def _registered(mapping: mmap.mmap) -> np.ndarray:
    memory = np.frombuffer(mapping, np.uint8)
    _mappings[mapping] = memory.ctypes.data
    return memory


def _mapping_of(array: Tensor) -> mmap.mmap | None:
    if not _mappings or type(array) not in (Tensor, Checked) or not array.is_cpu:
        return None
    address = unchecked(array).data_ptr()
    return next((each for each, start in list(_mappings.items()) if 0 <= address - start < len(each)), None)
