"""PC-GNN's choice of targets."""

from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from gadkit import Relation, ops
from gadkit.graph import on_host, union
from gadkit.hooks import Count, State
from gadkit.parts import Shuffled

Importance = Literal["degree", "column-norm"]


class Pick(Shuffled):
    """Draws twice as many nodes as there are training anomalies, with replacement, by importance over class size.

    Importance is a node's degree, or the squared norm of its column of D^-1/2 A D^-1/2, in the unweighted union of
    the relations with self-loops.
    """

    supervised = True

    def __init__(self, batch_size: Count | None = None, importance: Importance = "degree") -> None:
        super().__init__(batch_size)
        self.importance = importance

    def draw(self, state: State) -> Tensor:
        # torch.multinomial stops at 2^24 nodes.
        bounds = state.memo(("pick", self.importance), lambda: self.chances(state).cpu().cumsum(0))
        draws = torch.rand(2 * int((on_host(state.labels) == 1).sum()), dtype=torch.float64)
        return on_host(state.train_nodes)[torch.searchsorted(bounds[:-1], draws)]

    def chances(self, state: State) -> Tensor:
        """The probability of each of `state.train_nodes` in one draw."""
        merged = union(state.relations.values(), state.seed)
        if merged.weights is not None:
            merged = Relation(replace(merged.adjacency, weights=None))
        importance = merged.degree + 1
        if self.importance == "column-norm":
            importance = ops.neighbour_mean(merged, 1 / importance[:, None], self_loops=True)[:, 0]
        anomalous = state.labels[state.train_nodes] == 1
        weights = importance[state.train_nodes].double() / torch.where(anomalous, anomalous.sum(), len(anomalous))
        return weights / weights.sum()
