"""Ops that take no relation."""

import torch
from torch import Tensor


def sequence_attention(queries: Tensor, keys: Tensor, values: Tensor, heads: int, factors: Tensor | None) -> Tensor:
    q, k, v = (tokens.unflatten(2, (heads, -1)) for tokens in (queries, keys, values))
    shares = (torch.einsum("inhd,jnhd->nhij", q, k) * q.shape[3] ** -0.5).softmax(3)
    weights = shares if factors is None else shares * factors.permute(3, 0, 1, 2).to(shares)
    return torch.einsum("nhij,jnhd->inhd", weights, v).flatten(2)
