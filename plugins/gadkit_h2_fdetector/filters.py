"""The edge classifier, and the attention that its signs steer."""

from typing import cast

import torch
from torch import Tensor, nn

from gadkit import Relation, ops
from gadkit.hooks import Count, Filter, Probability, State


def agreement(relation: Relation, sides: Tensor) -> Tensor:
    """(entries,) tanh(sides[u, 0] + sides[v, 1]) for u → v: above zero where both ends seem to be of one class."""
    as_source, as_target = sides.unbind(1)
    ones = torch.ones_like(as_source)
    # As a dot product, since the gradient of a gather would be summed in no fixed order on a GPU.
    return ops.edge_dot(relation, torch.stack([ones, as_target], 1), torch.stack([as_source, ones], 1)).tanh()


class EdgeClassifier(Filter):
    """m_uv = tanh(Lin([t_u ‖ t_v ‖ t_u - t_v])) with t = dropout(Lin(h)), for all relations.

    That is a sum of one number per end. Writes those as `sides` (N, 2), and sign(m) by relation as `edge.signs`.
    """

    writes = ("sides", "edge.signs")
    hops = 0

    def __init__(self, width: Count = 32, dropout: Probability = 0.1) -> None:
        super().__init__()
        self.width, self.dropout = width, nn.Dropout(dropout)

    def build(self, state: State) -> None:
        self.project = nn.Linear(state["h"][0].numel(), self.width)
        self.classify = nn.Linear(3 * self.width, 1)

    def run(self, state: State) -> None:
        t = self.dropout(self.project(state["h"].flatten(1)))
        source, target, difference = self.classify.weight.view(3, -1)
        sides = t @ torch.stack([source + difference, target - difference], 1) + self.classify.bias / 2
        state["sides"] = sides
        state["edge.signs"] = {name: agreement(edges, sides.detach()).sign() for name, edges in state.relations.items()}


class SignedAttention(Filter):
    """o_v = Σ_u α_uv c_uv z_u per relation and head, with z = Lin(h), the signs c, and α the softmax over u of
    LeakyReLU(Lin([c_uv z_u ‖ z_v])).

    (N, ...) becomes (N, relations, heads × width), or (N, relations, width) with `sum_heads`. With `keep_own`, a linear
    map of the node's own values follows as one more relation.
    """

    reads = ("h", "edge.signs")

    def __init__(self, heads: Count = 4, width: Count = 8, sum_heads: bool = False, keep_own: bool = False) -> None:
        super().__init__()
        self.heads, self.width, self.sum_heads, self.keep_own = heads, width, sum_heads, keep_own

    def build(self, state: State) -> None:
        inputs, outputs = state["h"][0].numel(), self.heads * self.width
        self.project = nn.ModuleList(nn.Linear(inputs, outputs) for _ in state.relations)
        self.attend = nn.ModuleList(nn.Linear(2 * self.width, 1) for _ in state.relations)
        self.own = nn.Linear(inputs, outputs) if self.keep_own else None

    def run(self, state: State) -> None:
        h, outputs = state["h"].flatten(1), []
        for at, (name, relation) in enumerate(state.relations.items()):
            z, attend = self.project[at](h), cast(nn.Linear, self.attend[at])
            source, target = (z.unflatten(1, (self.heads, -1)) @ half for half in attend.weight[0].chunk(2))
            outputs.append(ops.signed_attention(relation, z, source, target + attend.bias, state["edge.signs"][name]))
        if self.own is not None:
            outputs.append(self.own(h))
        stacked = torch.stack(outputs, 1)
        state["h"] = stacked.unflatten(2, (self.heads, -1)).sum(2) if self.sum_heads else stacked
