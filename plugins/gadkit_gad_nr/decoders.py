"""The decoders of a node's own features and of its degree. Each writes one error per target."""

from typing import Literal, cast

import torch
from torch import Tensor, nn

from gadkit.hooks import Encoder, Filter, State

DegreeScale = Literal["log", "raw"]


class NormalisedMLP(nn.Sequential):
    """Linear layers separated by batch normalisation and ReLU, then ReLU and a linear layer to `outputs`."""

    def __init__(self, width: int, layers: int, outputs: int) -> None:
        super().__init__()
        for _ in range(layers - 1):
            # With a momentum of 1, the stored statistics are those of the latest batch.
            self.extend([nn.Linear(width, width), nn.BatchNorm1d(width, momentum=1), nn.ReLU(inplace=True)])
        self.extend([nn.Linear(width, width), nn.ReLU(inplace=True), nn.Linear(width, outputs)])

    def forward(self, h: Tensor) -> Tensor:
        # One row has no batch statistics.
        if self.training and len(h) == 1:
            self.eval()
        return super().forward(h)

    def settle(self, h: Tensor) -> None:
        """Store the statistics of these rows under the final weights; those from training are a step behind."""
        self.train()(h)
        self.eval()


class FeatureDecoder(Encoder):
    """`feature_error`: the mean squared difference between ψx(h) and the node's projected features."""

    reads = ("h", "projected")
    writes = ("feature_error",)

    def build(self, state: State) -> None:
        self.network = NormalisedMLP(state["h"].shape[1], 3, state["projected"].shape[1])

    def finish(self, state: State) -> None:
        self.network.settle(state["h"])

    def run(self, state: State) -> None:
        state.write_at_targets(
            "feature_error", (self.network(state.at_targets("h")) - state.at_targets("projected")).square().mean(1)
        )


class DegreeDecoder(Filter):
    """`degree_error`: the squared difference between ReLU(ψd(h)) and the neighbourhood's size, or its logarithm."""

    writes = ("degree_error",)
    needs_all_nodes = False
    hops = 0

    def __init__(self, scale: DegreeScale = "raw") -> None:
        super().__init__()
        self.scale = scale

    def build(self, state: State) -> None:
        self.network = NormalisedMLP(state["h"].shape[1], 4, 1)
        # The last ReLU would never learn if it started below zero.
        nn.init.ones_(cast(nn.Linear, self.network[-1]).bias)

    def finish(self, state: State) -> None:
        self.network.settle(state["h"])

    def run(self, state: State) -> None:
        size = 1 + torch.stack([relation.degree[state.targets] for relation in state.relations.values()]).sum(0)
        decoded = self.network(state.at_targets("h"))[:, 0].relu()
        state.write_at_targets("degree_error", (decoded - (size.log() if self.scale == "log" else size)).square())
