"""The two losses that stand beside the cross-entropy, once per layer."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from gadkit import Relation
from gadkit.graph import union
from gadkit.hooks import Loss, State
from gadkit_h2_fdetector.filters import agreement


def balanced_mean(losses: Tensor, kept: Tensor) -> Tensor:
    """The mean over all that are `kept` and equally many of the rest, drawn with replacement. Zero if none is kept."""
    others, counts = (~kept).nonzero()[:, 0], kept.float()
    if len(others):
        # Weighting by counts spares a gather with repeats. Drawn on the CPU, so that every device sees the same.
        draws = torch.randint(len(others), (int(kept.sum()),))
        counts[others] = torch.bincount(draws, minlength=len(others)).to(counts)
    return (counts * losses).sum() / counts.sum().clamp(min=1)


class EdgeHinge(Loss):
    """max(0, 1 - y m) on a balanced sample of the edges between training nodes; y is +1 for equal labels, else -1."""

    reads = ("sides",)
    needs_all_nodes = True

    def forward(self, state: State) -> Tensor:
        edges, mixed = state.memo(EdgeHinge, lambda: self._training_edges(state))
        # |m| < 1, so the hinge never clips.
        return balanced_mean(1 - torch.where(mixed, -1, 1) * agreement(edges, state["sides"]), mixed)

    @staticmethod
    def _training_edges(state: State) -> tuple[Relation, Tensor]:
        merged = union(state.base_relations.values(), state.seed).explicit(seed=state.seed)
        edges = merged.keep((state.labels[merged.edge_index] >= 0).all(0))
        source, target = state.labels[edges.edge_index]
        return edges, source != target


class Prototype(Loss):
    """Cross-entropy on the negated distances to the two class means, over a balanced sample of the training nodes.

    `on` names the node value whose classes it draws together.
    """

    needs_all_nodes = True

    def __init__(self, on: str = "h") -> None:
        super().__init__()
        self.reads = (on,)

    def forward(self, state: State) -> Tensor:
        h, labels = state[self.reads[0]].flatten(1).index_select(0, state.train_nodes), state.labels[state.train_nodes]
        prototypes = torch.stack([h[labels == label].mean(0) for label in (0, 1)])
        # The root's slope is infinite where a node is its own prototype.
        distances = ((h[:, None] - prototypes).square().sum(2) + 1e-12).sqrt()
        return balanced_mean(cross_entropy(-distances, labels, reduction="none"), labels == 1)
