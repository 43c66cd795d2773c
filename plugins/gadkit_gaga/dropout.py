"""Dropout that is cheap on the CPU, where torch's own takes as long as the rest of a small Transformer."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

_LEVELS = 2**16


def dropout(h: Tensor, probability: float) -> Tensor:
    """Each element takes 16 bits from a fast generator that torch seeds, so `probability` is rounded down to 2^-16."""
    if not probability or not h.is_cpu:
        return torch.nn.functional.dropout(h, probability)
    kept, scale = _draw(h, probability)
    return h * torch.from_numpy(np.multiply(kept, scale, dtype=np.float32)).to(h.dtype)


def relu_dropout_(h: Tensor, probability: float) -> tuple[Tensor, float]:
    """dropout(ReLU(h)) in place, as values and a factor that the next layer's weights can take up."""
    if not probability or not h.is_cpu or h.dtype != torch.float32:
        return dropout(h.relu_(), probability), 1.0
    kept, scale = _draw(h, probability)
    return _ReluWhereKept.apply(h, kept), scale


def _draw(h: Tensor, probability: float) -> tuple[np.ndarray, float]:
    dropped = int(probability * _LEVELS)
    words = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw((h.numel() + 3) // 4)
    return words.view(np.uint16)[: h.numel()].reshape(h.shape) >= dropped, _LEVELS / (_LEVELS - dropped)


class _ReluWhereKept(torch.autograd.Function):
    """The output is zero just where no gradient passes, so the mask need not be kept."""

    @staticmethod
    def forward(ctx: Any, h: Tensor, kept: np.ndarray) -> Tensor:
        values = h.relu_().detach().numpy()
        values *= kept
        ctx.mark_dirty(h)
        ctx.save_for_backward(h)
        return h

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return torch.ops.aten.threshold_backward(gradient, *ctx.saved_tensors, 0), None
