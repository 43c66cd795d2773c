"""Classification losses on the two logits. Their score is the log-odds of an anomaly."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from gadkit.hooks import Loss, NonNegative, State


class CrossEntropy(Loss):
    """The mean cross-entropy over the targets. With `probability="sigmoid"` the score is the anomaly's logit alone."""

    def __init__(self, probability: Literal["softmax", "sigmoid"] = "softmax") -> None:
        super().__init__()
        self.probability = probability

    def forward(self, state: State) -> Tensor:
        return self.per_target(state).mean()

    def per_target(self, state: State) -> Tensor:
        return cross_entropy(state.at_targets(self.reads[0]), state.target_labels, reduction="none")

    def score(self, state: State) -> Tensor:
        logits = state.at_targets(self.reads[0])
        return logits[:, 1] if self.probability == "sigmoid" else logits[:, 1] - logits[:, 0]


class WeightedCrossEntropy(CrossEntropy):
    """Cross-entropy in which the anomalies among the targets weigh as much as the normal nodes.

    On all training nodes that is a weight of #normal / #anomalous; after a balancing sampler it changes nothing.
    """

    def forward(self, state: State) -> Tensor:
        anomalous = state.target_labels == 1
        weights = 1 / torch.where(anomalous, anomalous.sum(), (~anomalous).sum())
        return (weights * self.per_target(state)).sum() / weights.sum()


class Focal(WeightedCrossEntropy):
    """Weighted cross-entropy times (1 - p)^gamma, which plays down easy nodes (Lin et al., 2017)."""

    def __init__(self, gamma: NonNegative = 2.0) -> None:
        super().__init__()
        self.gamma = gamma

    def per_target(self, state: State) -> Tensor:
        losses = super().per_target(state)
        # Below gamma = 1 the power's slope is infinite at zero.
        return (-torch.expm1(-losses)).clamp(min=1e-12) ** self.gamma * losses
