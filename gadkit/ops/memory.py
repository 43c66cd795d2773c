"""Memory for kernels' outputs. On a CPU, faulting in a large fresh tensor can cost as much as filling it."""

import math
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import torch
from torch import Tensor

from gadkit.cost import trim_heap
from gadkit.ops.extension import extension

_HUGE_PAGES_FROM = 4 << 20  # bytes
# The C library reuses smaller blocks itself.
REUSED_FROM = 32 << 20

# The blocks that were freed last.
_spare: deque[Tensor] = deque(maxlen=3)


def empty(like: Tensor, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
    size = math.prod(shape) * (dtype or like.dtype).itemsize
    if not like.is_cpu or size < _HUGE_PAGES_FROM:
        return like.new_empty(shape, dtype=dtype)
    if size < REUSED_FROM:
        return _in_huge_pages(like.new_empty(shape, dtype=dtype))
    return _lend(_block(size), shape, dtype or like.dtype)


def packed(tensor: Tensor) -> Tensor:
    """Contiguous and aligned for 16-byte loads. A gradient or a slice is often neither."""
    if tensor.is_contiguous() and tensor.data_ptr() % 16 == 0:
        return tensor
    return empty(tensor, *tensor.shape).copy_(tensor)


def release_spare_memory() -> None:
    """Give back the few large blocks that are kept for the next outputs, and what else so large a job has freed."""
    if _spare:
        _spare.clear()
        trim_heap()


def _block(size: int) -> Tensor:
    """Before a new block is made, as many spare bytes are given back, so keeping them does not raise the peak."""
    others = []
    with suppress(IndexError):
        while len(block := _spare.pop()) != size:
            others.append(block)
        _spare.extend(reversed(others))
        return block
    block, owed = torch.empty(0), size
    while others and owed > 0:
        owed -= len(others.pop())
    _spare.extend(reversed(others))
    return _in_huge_pages(torch.empty(size, dtype=torch.uint8))


def _lend(block: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    # The array dies with the last tensor that shares its memory.
    loan = block.numpy()
    weakref.finalize(loan, _spare.append, block)
    # Not the view itself, since autograd forbids changing a view that an op returned.
    view = torch.from_numpy(loan).view(dtype).view(shape)
    return view.new_empty(0).set_(view.untyped_storage(), 0, shape, view.stride())


def _in_huge_pages(tensor: Tensor) -> Tensor:
    extension.advise_huge_pages(tensor.data_ptr(), tensor.nbytes)
    return tensor
