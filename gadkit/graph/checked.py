"""Tensors in a store's files, whose blocks are compared with their checksums when they are first read."""

import mmap
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from gadkit.errors import InputError

_HASHED_AT_ONCE = 16 << 20
# Calls that read no value, and calls that give a view or else a plain copy.
_DESCRIBING = {"__get__", "__len__", "size", "dim", "numel", "stride", "element_size", "is_contiguous", "new_empty"}
_VIEWING = {"__getitem__", "view", "reshape", "flatten", "detach", "contiguous", "to", "cpu", "float"}


@dataclass(frozen=True)
class Checksums:
    """Of one file. Without `crc32`, which has one number per block, the whole file is a single block."""

    path: Path
    sha256: str
    block_bytes: int = 0
    crc32: tuple[int, ...] = ()

    def damage(self) -> InputError:
        return InputError(f"{self.path} is damaged. Copy or prepare the store again.")


class Blocks:
    """Knows which blocks of a mapped file have yet to be checked."""

    def __init__(self, mapping: mmap.mmap, checksums: Checksums) -> None:
        self.mapping, self.checksums, self.size = mapping, checksums, checksums.block_bytes or len(mapping)
        self.address = np.frombuffer(mapping, np.uint8).ctypes.data
        self.pending = np.ones(-(-len(mapping) // self.size), bool)
        if checksums.block_bytes and len(checksums.crc32) != len(self.pending):
            raise checksums.damage()

    def check(self, array: Tensor, rows: Tensor | None = None) -> None:
        """The blocks that hold a view of the file, or only those that hold some of its rows."""
        if not array.numel() or not self.pending.any():
            return
        reach = [(size - 1) * step * array.itemsize for size, step in zip(array.shape, array.stride(), strict=True)]
        starts = np.array([array.data_ptr() - self.address])
        if rows is not None:
            starts, reach = starts + rows.numpy().astype(np.int64) * array.stride(0) * array.itemsize, reach[1:]
        firsts, lasts = (np.clip((starts + extra) // self.size, 0, len(self.pending)) for extra in (0, sum(reach)))
        bins = len(self.pending) + 2
        covered = (np.bincount(firsts, minlength=bins) - np.bincount(lasts + 1, minlength=bins)).cumsum()[:-2] > 0
        for block in np.flatnonzero(covered & self.pending).tolist():
            if not self._is_sound(block):
                raise self.checksums.damage()
            self.pending[block] = False

    def _is_sound(self, block: int) -> bool:
        if self.checksums.block_bytes:
            return zlib.crc32(self._read(block * self.size, self.size)) == self.checksums.crc32[block]
        digest = sha256()
        for first in range(0, self.size, _HASHED_AT_ONCE):
            digest.update(self._read(first, _HASHED_AT_ONCE))
        return digest.hexdigest() == self.checksums.sha256

    def _read(self, first: int, length: int) -> bytes:
        content = self.mapping[first : first + length]
        self.mapping.madvise(mmap.MADV_DONTNEED)
        return content


class Checked(Tensor):
    """Any call that reads its values first checks the blocks under it, so that no reader can forget to.

    A view of it is `Checked` again, and every other result is a plain tensor.
    """

    blocks: Blocks

    @classmethod
    def of(cls, array: Tensor, blocks: Blocks) -> "Checked":
        checked = array.as_subclass(cls)
        checked.blocks = blocks
        return checked

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Iterable[type], args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), _verified(kwargs or {})
        if not (args and isinstance(args[0], cls) and (name in _DESCRIBING or name in _VIEWING)):
            return func(*_verified(args), **kwargs)
        array, blocks = unchecked(args[0]), args[0].blocks
        result = func(array, *_verified(args[1:]), **kwargs)
        if result is array:
            return args[0]
        if isinstance(result, Tensor) and result.is_cpu and result.untyped_storage() is array.untyped_storage():
            return cls.of(result, blocks)
        if name in _VIEWING:
            blocks.check(array)
        return result


def unchecked(array: Tensor) -> Tensor:
    """For a caller that reads no value, or checks the rows that it reads."""
    return array.as_subclass(Tensor) if isinstance(array, Checked) else array


def _verified(value: Any) -> Any:
    if isinstance(value, Checked):
        value.blocks.check(array := unchecked(value))
        return array
    if type(value) is dict:
        return {key: _verified(each) for key, each in value.items()}
    return type(value)(map(_verified, value)) if type(value) in (list, tuple) else value
