"""CARE-GNN's choice of neighbours."""

from typing import Literal

import torch
from torch import Tensor

from gadkit import Relation, ops
from gadkit.graph import on_host
from gadkit.hooks import Share, State
from gadkit_care_gnn.controller import Controller
from gadkit_care_gnn.similarity import SimilarNeighbours

Distance = Literal["logit", "tanh"]


class TopP(SimilarNeighbours):
    """Keeps the most similar fraction of each node's neighbours. A `Controller` tunes that fraction per relation.

    The distance is between the scorer's first logits, or the L1 distance between the tanh of both.
    """

    writes = (*SimilarNeighbours.writes, "graph.keep_fractions")

    def __init__(
        self, fraction: Share = 0.5, step: Share = 0.02, stopping: bool = True, distance: Distance = "logit"
    ) -> None:
        super().__init__()
        self.fraction, self.step, self.stopping, self.distance = fraction, step, stopping, distance

    def build(self, state: State) -> None:
        super().build(state)
        self.controller = Controller(len(state.relations), self.fraction, self.step, self.stopping)

    def choose(self, state: State, candidates: dict[str, Relation], logits: Tensor) -> dict[str, Relation]:
        values = logits.tanh() if self.distance == "tanh" else logits[:, :1].contiguous()
        state["graph.keep_fractions"] = self.controller.fractions.to(logits.dtype)
        fractions = on_host(self.controller.fractions).tolist()
        kept = {
            name: ops.select_nearest(relation, values, fraction, state.needed)
            for (name, relation), fraction in zip(candidates.items(), fractions, strict=True)
        }
        if self.training:
            centres = state.targets.new_zeros(state.num_nodes).index_put_(
                (state.targets,), (state.target_labels == 1).long()
            )
            self.controller.observe(*torch.stack([_distances(edges, values, centres) for edges in kept.values()], 1))
        return kept

    def end_epoch(self, epoch: int) -> None:
        self.controller.end_epoch()


def _distances(kept: Relation, values: Tensor, centres: Tensor) -> Tensor:
    """Their sum and number over the edges that the nodes marked in `centres` keep, each one's self-loop included."""
    rows, columns = kept.adjacency.rows, kept.adjacency.columns
    counted = centres.index_select(0, rows)
    distances = (values.index_select(0, columns) - values.index_select(0, rows)).abs().sum(1)
    return torch.stack([(distances * counted).sum().double(), (counted.sum() + centres.sum()).double()])
