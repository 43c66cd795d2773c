"""Parts that act on all nodes at once."""

import torch
from torch import Tensor, nn

from gadkit.hooks import Encoder, Probability, Share, State
from gadkit_gccad.context import CONTEXT

PLANTED = "planted"


class NodeUpdate(Encoder):
    """dropout(BatchNorm(ReLU(Lin(h)))), to the width of the context. Scoring uses the statistics of training."""

    reads = ("h", CONTEXT)
    needs_all_nodes = True

    def __init__(self, dropout: Probability = 0.5) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)

    def build(self, state: State) -> None:
        width = len(state[CONTEXT])
        self.linear, self.normalise = nn.Linear(state["h"][0].numel(), width), nn.BatchNorm1d(width)

    def forward(self, h: Tensor) -> Tensor:
        return self.dropout(self.normalise(self.linear(h.flatten(1)).relu()))


class Transplant(Encoder):
    """Corrupts the graph anew in each training step: a `share` of the nodes take the values of random others.

    Each then sits among neighbours that are not its own, and is marked 1 in `planted`. Scoring corrupts nothing.
    """

    writes = ("h", PLANTED)
    needs_all_nodes = True

    def __init__(self, share: Share = 0.1) -> None:
        super().__init__()
        self.share = share

    def run(self, state: State) -> None:
        h, state[PLANTED] = state["h"], state.targets.new_zeros(state.num_nodes)
        if self.training:
            # Each takes the place of the next, so none keeps its own.
            places = torch.randperm(len(h), device=h.device)[: max(2, round(self.share * len(h)))]
            state["h"] = h.index_copy(0, places, h.index_select(0, places.roll(1)))
            state[PLANTED].index_fill_(0, places, 1)
