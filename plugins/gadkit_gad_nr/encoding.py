"""The parts before the decoders."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from gadkit import Relation, ops
from gadkit.graph import on_host
from gadkit.hooks import Count, Encoder, Filter, Sampler, State


class Subset(Sampler):
    """One step per epoch, on at most `size` training nodes that are drawn afresh."""

    def __init__(self, size: Count | None = 4096) -> None:
        super().__init__()
        self.size = size

    def batches(self, state: State) -> Iterable[Tensor]:
        nodes = state.train_nodes
        whole = len(nodes) <= (self.size or len(nodes))
        yield nodes if whole else on_host(nodes)[torch.randperm(len(nodes))[: self.size].sort().values]


class Projection(Encoder):
    """A linear layer, trained or left random. Its output is both `h` and `projected`, which the decoders rebuild."""

    writes = ("h", "projected")

    def __init__(self, width: Count = 64, frozen: bool = False) -> None:
        super().__init__()
        self.width, self.frozen = width, frozen

    @property
    def fixed(self) -> bool:
        return self.frozen

    def build(self, state: State) -> None:
        self.layer = nn.Linear(state["h"][0].numel(), self.width).requires_grad_(not self.frozen)

    def run(self, state: State) -> None:
        state["h"] = state["projected"] = self.layer(state["h"].flatten(1))


class SelfAndMean(Filter):
    """Each node's values beside its neighbourhood's mean, as in GraphSAGE: (N, F) to (N, 2, F)."""

    rowwise = True

    def __init__(self, self_loops: bool = True) -> None:
        super().__init__()
        self.self_loops = self_loops

    def forward(self, relation: Relation, h: Tensor) -> Tensor:
        return torch.stack([h, ops.neighbour_mean(relation, h, self.self_loops)], 1)
