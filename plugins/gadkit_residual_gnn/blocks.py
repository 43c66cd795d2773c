"""The network's one kind of layer."""

import torch
from torch import nn

from gadkit import ops
from gadkit.hooks import Filter, Probability, State
from gadkit.parts import Dense


class ResidualBlock(Filter):
    """h + MLP([z, D⁻¹A z and L z for each relation]) with z = LayerNorm(h): (N, F) to (N, F).

    The mean says what the neighbours are like. The Laplacian L = I - D^-1/2 A D^-1/2 says how the node differs from
    them, and also carries their degrees.
    """

    def __init__(self, dropout: Probability = 0.15) -> None:
        super().__init__()
        self.dropout = dropout

    def build(self, state: State) -> None:
        width = state["h"][0].numel()
        self.norm = nn.LayerNorm(width)
        self.mix, self.out = Dense(width * (1 + 2 * len(state.relations)), width, slope=0.0), Dense(width, width)

    def run(self, state: State) -> None:
        h, dropout = state["h"].flatten(1), self.dropout if self.training else 0.0
        gathered = [z := self.norm(h)]
        for relation in state.relations.values():
            gathered += ops.neighbour_mean(relation, z), ops.laplacian_polynomial(relation, z, [[0.0, 1.0]])[:, 0]
        state["h"] = h + self.out(self.mix(torch.cat(gathered, 1), dropout), dropout)
