"""Dense layers."""

from typing import Literal

from torch import Tensor, nn

from gadkit.hooks import Count, Encoder, Probability, State
from gadkit.parts.dense import Dense, Initialisation

ActivationName = Literal["relu", "leaky-relu", "none"]

_SLOPES = {"relu": 0.0, "leaky-relu": 0.01, "none": 1.0}


class MLP(Encoder):
    """Linear layers, each followed by the activation and dropout: (N, ...) becomes (N, width).

    With `per_relation`, the same layers serve each relation: (N, relations, ...) becomes (N, relations, width).
    """

    def __init__(
        self,
        width: Count = 64,
        layers: Count = 1,
        activation: ActivationName = "relu",
        dropout: Probability = 0.0,
        bias: bool = True,
        initialisation: Initialisation = "torch",
        per_relation: bool = False,
    ) -> None:
        super().__init__()
        self.width, self.layers, self.activation, self.dropout = width, layers, activation, dropout
        self.bias, self.initialisation, self.first_dimension = bias, initialisation, 2 if per_relation else 1

    def build(self, state: State) -> None:
        self.stack = nn.Sequential()
        for inputs in [state["h"].flatten(self.first_dimension).shape[-1]] + [self.width] * (self.layers - 1):
            self.stack.append(Dense(inputs, self.width, self.bias, self.initialisation, _SLOPES[self.activation]))
            self.stack.append(nn.Dropout(self.dropout))

    def forward(self, h: Tensor) -> Tensor:
        rows = h.flatten(self.first_dimension)
        return self.stack(rows.flatten(0, -2)).unflatten(0, rows.shape[:-1])


class Classifier(Encoder):
    """One linear layer to the two `logits`, normal and anomalous."""

    writes = ("logits",)

    def __init__(self, bias: bool = True, initialisation: Initialisation = "torch") -> None:
        super().__init__()
        self.bias, self.initialisation = bias, initialisation

    def build(self, state: State) -> None:
        self.layer = Dense(state["h"][0].numel(), 2, self.bias, self.initialisation)

    def forward(self, h: Tensor) -> Tensor:
        return self.layer(h.flatten(1))


class Activation(Encoder):
    """An activation and dropout on their own."""

    def __init__(self, activation: ActivationName = "relu", dropout: Probability = 0.0) -> None:
        super().__init__()
        self.stack = nn.Sequential(nn.LeakyReLU(_SLOPES[activation]), nn.Dropout(dropout))

    def forward(self, h: Tensor) -> Tensor:
        return self.stack(h)


class RelationPool(Encoder):
    """Joins a filter's outputs for the relations, whatever their order: (N, relations, ...) becomes (N, ...)."""

    def __init__(self, reduction: Literal["max", "sum", "mean"] = "max") -> None:
        super().__init__()
        self.reduction = reduction

    def forward(self, h: Tensor) -> Tensor:
        return getattr(h, "amax" if self.reduction == "max" else self.reduction)(1)
