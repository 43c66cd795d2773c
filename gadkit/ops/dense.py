"""A linear layer with its activation, arranged for very many narrow rows."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gadkit.graph import SparseRows
from gadkit.ops.backend import launch, runs_cpu_kernels
from gadkit.ops.memory import empty, packed

# Multiplications from which the kernel repays its call, and the largest weight that a core's caches hold beside rows.
KERNEL_FROM, _MOST_WEIGHTS = 1 << 20, 1 << 16
# Fewer would leave its vectors mostly empty.
_LEAST_OUTPUTS = 5
_ROWS_PER_SHARE, _MOST_SHARES = 768, 32


class _After(NamedTuple):
    """What follows the product."""

    slope: float = 1.0
    dropout: float = 0.0
    seed: int = 0


def dense(h: Tensor, weight: Tensor, bias: Tensor | None = None, slope: float = 1.0, dropout: float = 0.0) -> Tensor:
    """dropout(max(z, slope z)) with z = h weightᵀ + bias: a slope of 0 is ReLU, and 1 is no activation.

    Large float32 matrices on a CPU take a kernel of gadkit's, and everything else takes torch's.
    """
    plain = not (torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu") or isinstance(h, SparseRows))
    if plain and h.dim() == weight.dim() == 2 and _suits_kernel(h, weight) and h.shape[1] == weight.shape[1]:  # noqa: SIM102
        if 0 <= dropout < 1 and (
            bias is None or (bias.shape, bias.dtype, bias.device) == (weight.shape[:1], h.dtype, h.device)
        ):
            seed = int(torch.randint(2**32, ())) if dropout else 0
            return _Dense.apply(h, weight, bias, _After(slope, dropout, seed))
    z = functional.linear(h, weight, bias)
    z = z if slope == 1 else z.relu_() if slope == 0 else functional.leaky_relu_(z, slope)
    return functional.dropout(z, dropout) if dropout else z


def product_into(out: Tensor, h: Tensor, weight: Tensor) -> None:
    """out = h weightᵀ"""
    if _suits_kernel(h, weight):
        _forward(out, h, weight, None, _After())
    else:
        torch.mm(h, weight.T, out=out)


def product_gradient(gradient: Tensor, h: Tensor, weight: Tensor, to_h: Tensor | None) -> Tensor:
    """The weight's gradient in `product_into`. That of h goes to `to_h`, which may be h itself."""
    if _suits_kernel(h, weight):
        return _backward(gradient, h, weight, None, _After(), to_h)[0]
    to_weight = gradient.T @ h
    if to_h is not None:
        torch.mm(gradient, weight, out=to_h)
    return to_weight


def _suits_kernel(h: Tensor, weight: Tensor) -> bool:
    size = weight.numel()
    if weight.shape[0] < _LEAST_OUTPUTS or size > _MOST_WEIGHTS or h.shape[0] * size < KERNEL_FROM:
        return False
    return h.dtype == weight.dtype == torch.float32 and weight.is_cpu and runs_cpu_kernels(h)


def _forward(out: Tensor, h: Tensor, weight: Tensor, bias: Tensor | None, after: _After) -> None:
    layer = {"weight": packed(weight.T), "bias": None if bias is None else packed(bias), "outputs": weight.shape[0]}
    launch("dense", h.device, h=h, out=out, **layer, **after._asdict())


def _backward(
    gradient: Tensor, h: Tensor, weight: Tensor, out: Tensor | None, after: _After, to_h: Tensor | None
) -> tuple[Tensor, Tensor]:
    (outputs, inputs), shares = weight.shape, min(_MOST_SHARES, 2 + h.shape[0] // _ROWS_PER_SHARE // 2 * 2)
    sums, layer = h.new_zeros(shares, inputs + 1, outputs), {"weight": packed(weight), "inputs": inputs}
    rows = {"gradient": gradient, "h": h, "out": out, "to_h": to_h}
    launch("dense_gradient", h.device, sums=sums, **rows, **layer, **after._asdict())
    total = sums.sum(0)
    return total[:-1].T, total[-1]


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, h: Tensor, weight: Tensor, bias: Tensor | None, after: _After) -> Tensor:
        out = empty(h, h.shape[0], weight.shape[0])
        _forward(out, packed(h), weight, bias, after)
        ctx.save_for_backward(h, weight, None if after.slope == 1 and not after.dropout else out)
        ctx.after = after
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (h, weight, out), (slope, dropout, _) = ctx.saved_tensors, ctx.after
        if torch.is_grad_enabled():
            # A second derivative is to follow.
            to_z = gradient if out is None else gradient.where(out > 0, gradient * slope)
            to_z = to_z * (out != 0) / (1 - dropout) if dropout else to_z
            to_h, to_weight, to_bias = to_z @ weight, to_z.T @ h, to_z.sum(0)
        else:
            to_h = empty(h, *h.shape) if ctx.needs_input_grad[0] else None
            to_weight, to_bias = _backward(
                packed(gradient), packed(h), weight, None if slope == 1 else out, ctx.after, to_h
            )
        return to_h, to_weight, to_bias if ctx.needs_input_grad[2] else None, None
