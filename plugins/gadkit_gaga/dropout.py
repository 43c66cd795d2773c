"""Dropout that is cheap on the CPU, where torch's own takes as long as the rest of a small Transformer."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

_LEVELS = 2**16


def dropout(h: Tensor, probability: float) -> Tensor:
    factors = dropout_factors(h.shape, probability, h)
    return h if factors is None else h * factors


def dropout_factors(shape: Sequence[int], probability: float, like: Tensor) -> Tensor | None:
    """On a CPU each takes 16 bits from a fast generator that torch seeds, so `probability` is rounded down to 2^-16."""
    if not probability:
        return None
    if not like.is_cpu:
        return torch.nn.functional.dropout(like.new_ones(shape), probability)
    dropped, count = int(probability * _LEVELS), math.prod(shape)
    words = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw((count + 3) // 4)
    kept = words.view(np.uint16)[:count].reshape(shape) >= dropped
    return torch.from_numpy(np.multiply(kept, _LEVELS / (_LEVELS - dropped), dtype=np.float32)).to(like.dtype)
