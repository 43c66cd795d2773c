"""Torch's fused Adam without `torch.optim.Optimizer`, whose first use imports the compiler for over a second."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam

from gadkit.errors import InputError

_USUAL = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False, "fused": True}


class Adam:
    def __init__(self, parameters: Iterable[Tensor], learning_rate: float, weight_decay: float) -> None:
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        # Each parameter with its two moments and its number of steps.
        self.states = [
            (parameter, torch.zeros_like(parameter), torch.zeros_like(parameter), parameter.new_zeros(()).float())
            for parameter in parameters
            if parameter.requires_grad
        ]
        if not self.states:
            raise InputError("The recipe has no parameters to train.")

    @property
    def moments(self) -> list[Tensor]:
        return [tensor for state in self.states for tensor in state[1:]]

    @torch.no_grad()
    def step(self) -> None:
        """Applies the gradients, and clears them."""
        reached = [(*state, state[0].grad) for state in self.states if state[0].grad is not None]
        parameters, means, squares, steps, gradients = map(list, zip(*reached, strict=True))
        rates = {"lr": self.learning_rate, "weight_decay": self.weight_decay}
        adam(parameters, gradients, means, squares, [], steps, **rates, **_USUAL)  # type: ignore[arg-type]
        for parameter in parameters:
            parameter.grad = None
