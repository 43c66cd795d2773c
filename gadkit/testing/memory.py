"""Measures memory by what is allocated, which unlike resident size is the same in every run."""

import tracemalloc
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class _LargestTensor(TorchFunctionMode):
    size = 0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result.layout == torch.strided:
            self.size = max(self.size, result.untyped_storage().nbytes())
        return result


def largest_allocation(work: Callable[[], object]) -> int:
    """In bytes: the largest tensor that `work` makes, or its peak in NumPy and Python if that is more."""
    tracemalloc.start()
    try:
        with _LargestTensor() as largest:
            work()
        return max(largest.size, tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()
