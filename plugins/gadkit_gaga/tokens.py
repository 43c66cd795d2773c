"""Turns a neighbourhood into a short sequence of tokens, grouped by label."""

import torch
from torch import Tensor, nn

from gadkit import InputError, ops
from gadkit.graph import on_both
from gadkit.hooks import Count, Encoder, Filter, Probability, State
from gadkit.parts import Dense
from gadkit_gaga.dropout import dropout

# Normal nodes are group 0 and anomalies group 1, as their labels are.
UNKNOWN, GROUPS = 2, 3


class GroupTokens(Filter):
    """Per relation, the node and then, for each distance, the means of the normal, anomalous and unknown nodes within
    it: (N, F) to (N, relations, 1 + 3 hops, F). A node is always unknown to itself."""

    reads = ("h", "labels")
    reads_degrees = False

    def __init__(self, hops: Count = 2) -> None:
        super().__init__()
        self.hops = hops

    def run(self, state: State) -> None:
        h, hops = state["h"].flatten(1), int(self.hops)
        groups = on_both(lambda labels: labels.masked_fill(labels < 0, UNKNOWN), state.labels)
        tokens = h.new_empty(len(h), len(state.relations), 1 + GROUPS * hops, h.shape[1])
        tokens[:, :, 0] = h[:, None]
        for number, relation in enumerate(state.relations.values()):
            tokens[:, number, 1:] = ops.grouped_mean(relation, h, groups, GROUPS, hops, UNKNOWN).flatten(1, 2)
        state["h"] = tokens


class TokenEncodings(Encoder):
    """ReLU(Lin(token)) + E_hop + E_relation + E_group: (N, relations, tokens, F) to (N, relations, tokens, width)."""

    def __init__(self, width: Count = 32, dropout: Probability = 0.0) -> None:
        super().__init__()
        self.width, self.dropout = width, dropout

    def build(self, state: State) -> None:
        shape = state["h"].shape
        if len(shape) != 4 or shape[2] % GROUPS != 1:
            raise InputError(f"token-encodings needs the tokens of group-tokens, got {tuple(shape[1:])} per node.")
        self.project = Dense(shape[3], self.width, slope=0)
        self.hop = nn.Parameter(torch.empty(1 + shape[2] // GROUPS, self.width))
        self.relation = nn.Parameter(torch.empty(shape[1], self.width))
        self.group = nn.Parameter(torch.empty(GROUPS, self.width))
        for matrix in (self.project.weight, self.hop, self.relation, self.group):
            nn.init.xavier_uniform_(matrix)

    def forward(self, h: Tensor) -> Tensor:
        centre, around = self.hop[:1] + self.group[UNKNOWN], self.hop[1:, None] + self.group
        encodings = self.relation[:, None] + torch.cat([centre, around.flatten(0, 1)])
        return dropout(
            self.project(h.flatten(0, 2)).unflatten(0, h.shape[:3]) + encodings, self.dropout * self.training
        )
