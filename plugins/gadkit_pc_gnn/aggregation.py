"""Joins a node's own values with its neighbours' means."""

import torch
from torch import nn

from gadkit.hooks import Count, Encoder, State


class RelationConcat(Encoder):
    """The centre beside ReLU([centre, h_r] W_r) for each relation: (N, relations, F) to (N, F + relations · width)."""

    reads = ("h", "centre")

    def __init__(self, width: Count = 64) -> None:
        super().__init__()
        self.width = width

    def build(self, state: State) -> None:
        inputs = state["centre"].shape[1] + state["h"][0, 0].numel()
        self.weights = nn.Parameter(torch.empty(state["h"].shape[1], inputs, self.width))
        for weight in self.weights:
            nn.init.xavier_uniform_(weight)

    def run(self, state: State) -> None:
        centre, means = state["centre"], state["h"].flatten(2).unbind(1)
        mixed = [torch.cat([centre, mean], 1) @ weight for mean, weight in zip(means, self.weights, strict=True)]
        state["h"] = torch.cat([centre, *map(torch.relu, mixed)], 1)
