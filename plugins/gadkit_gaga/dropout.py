"""Dropout that is cheap on the CPU, where torch's own takes as long as the rest of a small Transformer."""

import numpy as np
import torch
from torch import Tensor

_LEVELS = 2**16


def dropout(h: Tensor, probability: float) -> Tensor:
    """Each element takes 16 bits from a fast generator that torch seeds, so `probability` is rounded down to 2^-16."""
    if not probability or not h.is_cpu:
        return torch.nn.functional.dropout(h, probability)
    dropped = int(probability * _LEVELS)
    words = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw((h.numel() + 3) // 4)
    kept = words.view(np.uint16)[: h.numel()] >= dropped
    return h * torch.from_numpy(kept.view(np.uint8)).view(h.shape).to(h.dtype).mul_(_LEVELS / (_LEVELS - dropped))
