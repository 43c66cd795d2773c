"""PC-GNN's choice of neighbours."""

import torch
from gadkit_care_gnn import SimilarNeighbours
from torch import Tensor

from gadkit import Relation, ops
from gadkit.graph import EXPLICIT_NEIGHBOURS, distinct, on_both, on_host, select, unions
from gadkit.hooks import NonNegative, State, Step
from gadkit_pc_gnn.line import Line


class Choose(SimilarNeighbours):
    """Keeps the k = ceil(n / 2) most similar of a node's n neighbours, itself included.

    In training, an anomalous target also gains the floor(`oversampling` k) training anomalies most similar to it.
    """

    def __init__(self, oversampling: NonNegative = 0.5) -> None:
        super().__init__()
        self.oversampling = oversampling

    def plan(self, step: Step) -> None:
        """Brings in the training anomalies: all or, of very many, those last seen nearest to a target."""
        anomalies = _anomalies(step.whole)
        if step.affords(anomalies):
            return step.include(anomalies)
        line = step.survey("scorer_logits", anomalies, lambda rows: Line(rows[:, 0].cpu(), torch.arange(len(rows))))
        centres = _anomalies_among(step.whole, step.whole.targets.unique())
        counts = [_candidates(relation, centres) for relation in step.whole.relations.values()]
        wanted = self._wanted(torch.stack(counts).amax(0), len(line))
        return step.include(anomalies[line.nearest_members(torch.searchsorted(anomalies, centres), wanted)])

    def choose(self, state: State, candidates: dict[str, Relation], logits: Tensor) -> dict[str, Relation]:
        values = logits[:, 0].contiguous()
        kept = {name: ops.select_nearest(relation, values, 0.5, state.needed) for name, relation in candidates.items()}
        if not self.training or not len(centres := _anomalies_among(state, distinct(state.targets))):
            return kept
        line, gained = Line(values, _anomalies(state)), {}
        for name, relation in candidates.items():
            counts = relation.adjacency.full_counts
            wanted = on_both(lambda counts, centres: self._wanted(counts[centres], len(line)), counts, centres)
            if on_host(wanted).any():
                gained[name] = kept[name], line.nearest(centres, wanted)
        return kept | dict(zip(gained, unions(list(gained.values())), strict=True))

    def _wanted(self, neighbours: Tensor, anomalies: int) -> Tensor:
        # 0.29 * 100 is 28.999999999999996. The centre itself is the first of those that it gains.
        return ((neighbours // 2 + 1).double() * (self.oversampling * (1 + 1e-12))).clamp(1, anomalies).long() - 1


def _anomalies(state: State) -> Tensor:
    """The training anomalies whose scores are known."""
    nodes = state.train_nodes if state.companions is None else state.companions
    return state.memo(Choose, lambda: _anomalies_among(state, nodes))


def _anomalies_among(state: State, nodes: Tensor) -> Tensor:
    return select(nodes, on_both(lambda labels, some: labels[some] == 1, state.labels, nodes))


def _candidates(relation: Relation, nodes: Tensor) -> Tensor:
    counts = relation.structure.most_of(nodes)
    return counts.clamp(max=EXPLICIT_NEIGHBOURS) if relation.shared_key else counts
