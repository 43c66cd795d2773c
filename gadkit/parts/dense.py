"""A linear layer with its activation."""

from typing import Literal

from torch import Tensor, nn

from gadkit.ops.dense import dense

Initialisation = Literal["torch", "xavier"]


class Dense(nn.Linear):
    """max(z, slope z) with z = h Wᵀ + b: a slope of 0 is ReLU, and 1 is no activation."""

    def __init__(
        self, inputs: int, outputs: int, bias: bool = True, initialisation: Initialisation = "torch", slope: float = 1.0
    ) -> None:
        super().__init__(inputs, outputs, bias)
        self.slope = slope
        if initialisation == "xavier":
            nn.init.xavier_uniform_(self.weight)

    def forward(self, h: Tensor, dropout: float = 0.0) -> Tensor:
        return dense(h, self.weight, self.bias, self.slope, dropout)
