"""The KL divergence between two Gaussians, one of which has a covariance of I plus low rank."""

from typing import Any

import torch
from torch import Tensor


def divergence(mean: Tensor, covariance: Tensor, vectors: Tensor) -> Tensor:
    """(n, draws): KL(N(mean, I + covariance) ‖ N(the vectors' mean, I + their covariance)).

    The targets are (n, p) and (n, p, p), and get no gradient. `vectors` is (n, draws, q, p).
    """
    return cross_term(mean, covariance, vectors) - _half_log_determinant(_cholesky(covariance.detach()))[:, None]


def cross_term(mean: Tensor, covariance: Tensor, vectors: Tensor) -> Tensor:
    """`divergence` without the target's log-determinant: the same gradient, and no p × p factorisation."""
    return _CrossTerm.apply(mean.detach(), covariance.detach(), vectors)


def _cholesky(matrices: Tensor) -> Tensor:
    """The factors of I + matrices."""
    identity = torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)
    return torch.linalg.cholesky_ex(matrices + identity).L


def _half_log_determinant(factors: Tensor) -> Tensor:
    # Exact pivots are at least 1. Rounding breaks that only when the trace term dwarfs this one.
    return factors.diagonal(dim1=-2, dim2=-1).nan_to_num(1).clamp(min=1).log().sum(-1)


class _CrossTerm(torch.autograd.Function):
    """With G the centred vectors over √(q - 1), Σg = I + GᵀG, and by Woodbury Σg⁻¹ = I - GᵀM⁻¹G for M = I + GGᵀ.

    With A = Σt + δδᵀ and K = GAGᵀ, the term is ½ [ln det M + tr A - p - tr M⁻¹K]. Its gradient is taken in the
    forward pass, so that autograd keeps no covariance.
    """

    @staticmethod
    def forward(ctx: Any, mean: Tensor, covariance: Tensor, vectors: Tensor) -> Tensor:
        nodes, draws, count, width = vectors.shape
        scale, centre = (count - 1) ** -0.5, vectors.mean(2, keepdim=True)
        factor, shift = (vectors - centre).mul_(scale).flatten(0, 1), (centre - mean[:, None, None]).flatten(0, 1)
        gram, along = factor @ factor.mT, shift @ factor.mT
        # G (A - I), the only product with the target's covariance.
        excess = (factor.reshape(nodes, -1, width) @ covariance).view(factor.shape).addcmul_(along.mT, shift)
        projected = torch.baddbmm(gram, excess, factor.mT)

        lower = _cholesky(gram)
        identity = torch.eye(count, dtype=lower.dtype, device=lower.device)
        root = torch.linalg.solve_triangular(lower, identity, upper=False)
        inverse = root.mT @ root
        traces = shift.square().sum((1, 2)) - (inverse * projected).sum((1, 2))
        value = (_half_log_determinant(lower) + traces / 2).view(nodes, draws)

        if ctx.needs_input_grad[2]:
            to_shift = torch.baddbmm(shift, along @ inverse, factor, alpha=-1)
            gradient = torch.baddbmm(to_shift / count, inverse @ projected @ inverse, factor, alpha=scale)
            ctx.save_for_backward(gradient.baddbmm_(inverse, excess, alpha=-scale).view(vectors.shape))
        return value + covariance.diagonal(dim1=1, dim2=2).sum(1, keepdim=True) / 2

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        return None, None, ctx.saved_tensors[0] * gradient[:, :, None, None]
