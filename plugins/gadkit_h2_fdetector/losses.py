"""The two losses that stand beside the cross-entropy, once per layer."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from gadkit import Relation
from gadkit.graph import union
from gadkit.hooks import Loss, State, Step
from gadkit_h2_fdetector.filters import agreement

# In mini-batches, a larger class is stood for by this many evenly spaced nodes.
_MOST_SURVEYED = 8192


class Balance(NamedTuple):
    kept: Tensor  # (n,) bool
    others: Tensor  # the places of the rest

    @classmethod
    def keeping(cls, kept: Tensor) -> "Balance":
        return cls(kept, (~kept).nonzero()[:, 0])

    def mean(self, losses: Tensor) -> Tensor:
        """Over all that are `kept` and equally many of the rest, drawn with replacement. Zero if none is kept."""
        counts = self.kept.float()
        if len(self.others):
            # Weighting by counts spares a gather with repeats.
            draws = torch.randint(len(self.others), (len(counts) - len(self.others),), device=counts.device)
            counts.index_add_(0, self.others[draws], counts.new_ones(len(draws)))
        return (counts * losses).sum() / counts.sum().clamp(min=1)


class EdgeHinge(Loss):
    """max(0, 1 - y m) on a balanced sample of the edges between training nodes; y is +1 for equal labels, else -1."""

    reads = ("sides",)
    needs_all_nodes = True

    def plan(self, step: Step) -> None:
        step.memo(EdgeHinge, self._training_edges)

    def forward(self, state: State) -> Tensor:
        edges, mixed = state.memo(EdgeHinge, lambda: self._training_edges(state))
        # |m| < 1, so the hinge never clips.
        return mixed.mean(1 - (1 - 2 * mixed.kept) * agreement(edges, state["sides"]))

    @staticmethod
    def _training_edges(state: State) -> tuple[Relation, Balance]:
        """In a subgraph they end at its targets, since nodes further out lack some of their surroundings."""
        merged = union(state.base_relations.values(), state.seed).explicit(seed=state.seed)
        sources, targets = merged.edge_index
        trains = torch.zeros_like(state.labels, dtype=torch.bool).index_fill_(0, state.train_nodes, True)
        edges = merged.keep((state.labels[sources] >= 0) & trains[targets])
        source, target = state.labels[edges.edge_index]
        return edges, Balance.keeping(source != target)


class Prototype(Loss):
    """Cross-entropy on the negated distances to the two class means, over a balanced sample of the training nodes.

    `on` names the node value whose classes it draws together. In mini-batches the means are still those of all
    training nodes, and a batch's members of a class carry its gradient.
    """

    needs_all_nodes = True

    def __init__(self, on: str = "h") -> None:
        super().__init__()
        self.reads = (on,)

    def plan(self, step: Step) -> None:
        classes = step.whole.memo(
            (Prototype, "classes"), lambda: [_spaced(step.whole.labels == label) for label in (0, 1)]
        )

        def means(rows: Tensor) -> Tensor:
            return torch.stack([part.mean(0) for part in rows.flatten(1).split([len(each) for each in classes])])

        surveyed = step.survey(self.reads[0], torch.cat(classes), means)
        step.memo(self, lambda state: surveyed)
        step.memo(Prototype, self._anomalous)

    def forward(self, state: State) -> Tensor:
        h = state[self.reads[0]].flatten(1).index_select(0, state.train_nodes)
        anomalous = state.memo(Prototype, lambda: self._anomalous(state))
        members = torch.stack([~anomalous.kept, anomalous.kept]).to(h)
        prototypes = members @ h / members.sum(1, keepdim=True).clamp(min=1)
        if state.companions is not None:
            prototypes = state.memo(self, prototypes.detach) + (prototypes - prototypes.detach())
        # The root's slope is infinite where a node is its own prototype.
        distances = ((h[:, None] - prototypes).square().sum(2) + 1e-12).sqrt()
        return anomalous.mean(cross_entropy(-distances, anomalous.kept.long(), reduction="none"))

    @staticmethod
    def _anomalous(state: State) -> Balance:
        return Balance.keeping(state.labels[state.train_nodes] == 1)


def _spaced(members: Tensor) -> Tensor:
    nodes = members.nonzero()[:, 0]
    return nodes[:: max(1, -(-len(nodes) // _MOST_SURVEYED))]
