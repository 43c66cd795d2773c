"""Ops that take no relation."""

import torch
from torch import Tensor


def small_matmul(left: Tensor, right: Tensor) -> Tensor:
    return torch.einsum("gikb,gkjb->gijb", left, right)
