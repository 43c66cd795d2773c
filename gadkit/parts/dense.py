"""A linear layer with its activation, arranged for very many rows."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from gadkit.ops.backend import empty

Initialisation = Literal["torch", "xavier"]

# A block of rows this large stays in cache between the product and the activation.
_BLOCK_BYTES = 1 << 20
_BLOCKS_FROM = 4


class Dense(nn.Linear):
    """max(z, slope z) with z = h Wᵀ + b: a slope of 0 is ReLU, and 1 is no activation."""

    def __init__(
        self, inputs: int, outputs: int, bias: bool = True, initialisation: Initialisation = "torch", slope: float = 1.0
    ) -> None:
        super().__init__(inputs, outputs, bias)
        self.slope = slope
        if initialisation == "xavier":
            nn.init.xavier_uniform_(self.weight)

    def forward(self, h: Tensor) -> Tensor:
        rows = max(256, _BLOCK_BYTES // (h.element_size() * max(self.in_features, self.out_features)))
        if h.is_cpu and h.dim() == 2 and len(h) >= _BLOCKS_FROM * rows and not torch.is_autocast_enabled("cpu"):
            return _InBlocks.apply(h, self.weight, self.bias, self.slope, rows)
        return _activate_(super().forward(h), self.slope)


def _activate_(z: Tensor, slope: float) -> Tensor:
    return z if slope == 1 else z.relu_() if slope == 0 else nn.functional.leaky_relu_(z, slope)


class _InBlocks(torch.autograd.Function):
    """On a CPU, faulting in a large fresh tensor costs as much as the product that fills it.

    So the results go to huge pages, and the activation's gradient is never whole.
    """

    @staticmethod
    def forward(ctx: Any, h: Tensor, weight: Tensor, bias: Tensor | None, slope: float, rows: int) -> Tensor:
        out = empty(h, len(h), len(weight))
        for given, result in zip(h.split(rows), out.split(rows), strict=True):
            torch.mm(given, weight.T, out=result)
            _activate_(result if bias is None else result.add_(bias), slope)
        ctx.save_for_backward(h, weight, None if slope == 1 else out)
        ctx.slope, ctx.rows = slope, rows
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        h, weight, out = ctx.saved_tensors
        to_h = empty(h, *h.shape) if ctx.needs_input_grad[0] else None
        to_weight, to_bias = torch.zeros_like(weight), weight.new_zeros(len(weight))
        for first in range(0, len(h), ctx.rows):
            block = slice(first, first + ctx.rows)
            to_z = gradient[block]
            if out is not None:
                to_z = torch.ops.aten.leaky_relu_backward(to_z, out[block], ctx.slope, True)
            to_weight.addmm_(to_z.T, h[block])
            to_bias += to_z.sum(0)
            if to_h is not None:
                torch.mm(to_z, weight, out=to_h[block])
        return to_h, to_weight, to_bias if ctx.needs_input_grad[2] else None, None, None
