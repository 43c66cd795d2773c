"""The edge update of one training step."""

from typing import Any

import torch
from torch import Tensor


class SampledGates(torch.autograd.Function):
    """b (β before + (1 - β) p), with p = sigmoid(logits) and a straight-through mask b.

    b is the relaxed Bernoulli draw r = sigmoid((logits + logistic noise) / temperature), rounded, with the gradient of
    r. Written out to work in place: autograd would fill three times as many tensors with one value per edge.
    """

    @staticmethod
    def forward(ctx: Any, logits: Tensor, before: Tensor, beta: Tensor, temperature: float) -> Tensor:
        p, relaxed = logits.sigmoid(), torch.rand_like(logits).logit_().add_(logits).div_(temperature).sigmoid_()
        ctx.save_for_backward(p, relaxed, before, beta)
        ctx.temperature = temperature
        return p.lerp(before, beta).mul_(relaxed.round())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        p, relaxed, before, beta = ctx.saved_tensors
        to_mixture, spare = relaxed.round().mul_(gradient), before - p
        to_beta = to_mixture @ spare
        to_logits = torch.addcmul(relaxed, relaxed, relaxed, value=-1).mul_(gradient).div_(ctx.temperature)
        to_logits.mul_(torch.lerp(p, before, beta, out=spare))
        to_logits.addcmul_(to_mixture, torch.addcmul(p, p, p, value=-1, out=spare).mul_(1 - beta))
        return to_logits, to_mixture.mul_(beta) if ctx.needs_input_grad[1] else None, to_beta, None
