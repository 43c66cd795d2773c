"""PC-GNN's choice of neighbours."""

from gadkit_care_gnn import SimilarNeighbours
from torch import Tensor

from gadkit import Relation, ops
from gadkit.graph import union
from gadkit.hooks import NonNegative, State
from gadkit_pc_gnn.line import Line


class Choose(SimilarNeighbours):
    """Keeps the k = ceil(n / 2) most similar of a node's n neighbours, itself included.

    In training, an anomalous target also gains the floor(`oversampling` k) training anomalies most similar to it.
    """

    def __init__(self, oversampling: NonNegative = 0.5) -> None:
        super().__init__()
        self.oversampling = oversampling

    def choose(self, state: State, candidates: dict[str, Relation], logits: Tensor) -> dict[str, Relation]:
        values = logits[:, 0].contiguous()
        kept = {name: ops.select_nearest(relation, values, 0.5, state.needed) for name, relation in candidates.items()}
        if not self.training or not len(centres := state.targets[state.target_labels == 1].unique()):
            return kept
        anomalies = Line(values, (state.labels == 1).nonzero()[:, 0])
        for name, relation in candidates.items():
            halves = relation.adjacency.full_counts[centres] // 2 + 1
            # 0.29 * 100 is 28.999999999999996. The centre itself is the first of those that it gains.
            wanted = (halves.double() * (self.oversampling * (1 + 1e-12))).clamp(1, len(anomalies)).long() - 1
            if wanted.any():
                kept[name] = union([kept[name], anomalies.nearest(centres, wanted)])
        return kept
