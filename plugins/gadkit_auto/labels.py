"""Features from the labels of other nodes. None depends on the node's own label."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from gadkit import Graph, ops
from gadkit.graph import release
from gadkit_auto.neighbourhoods import on_grid
from gadkit_auto.views import View

_ONE_STEP = (
    "known anomalies among {} neighbours",
    "share of anomalies among {} neighbours",
    "share of anomalies among {} neighbours, hubs discounted",
)
_WHOLE_RELATION = (
    "share of anomalies two {} steps away",
    "distance from normal {} neighbours",
    "distance from anomalous {} neighbours",
)
# Shares are drawn towards the base rate, as if by this much evidence.
_SMOOTHING, _HUB_SMOOTHING, _TWO_STEP_SMOOTHING = 2.0, 0.02, 0.5


def label_feature_names(views: Sequence[View]) -> list[str]:
    return [
        name.format(view) for view in views for name in _ONE_STEP + (_WHOLE_RELATION if view.side == "both" else ())
    ]


class LabelFeatures:
    """The features that `label_feature_names` lists, on one graph. Distances are measured in `signals`."""

    def __init__(self, graph: Graph, views: Sequence[View], signals: Tensor, base_rate: float) -> None:
        self.labels, self.signals, self.base_rate = graph.labels, signals.contiguous(), base_rate
        self.walks = [_Walks(graph, view) for view in views]

    def fill_out_of_fold(self, table: Tensor, nodes: Tensor, folds: int) -> Tensor:
        """For training: a node sees no label of its own fold.

        Leaving out only its own label would not do. Within a clique, such as a shared key, the anomalies would be
        just those nodes that see one anomaly less than the others, and trees find that.
        """
        fold_of = (torch.randperm(len(self.labels)) % folds).to(nodes.device)
        coverage = torch.empty(len(nodes))
        for fold in range(folds):
            rows = (fold_of[nodes] == fold).nonzero()[:, 0].cpu()
            part = table.new_empty(len(rows), table.shape[1])
            coverage[rows] = self._fill(part, nodes[rows], self.labels.masked_fill(fold_of == fold, -1), 1.0)
            table[rows] = part
        return coverage

    def fill(self, table: Tensor, nodes: Tensor, folds: int) -> Tensor:
        """For scoring: a node sees every other label. Counts are scaled to what training saw with one fold hidden."""
        return self._fill(table, nodes, self.labels, 1 - 1 / folds)

    def _fill(self, table: Tensor, nodes: Tensor, labels: Tensor, count_scale: float) -> Tensor:
        """Returns each node's coverage: the labelled share of the nodes one and two steps away."""
        evidence = torch.stack([labels == 1, labels >= 0], 1).float()
        seen, reached = torch.zeros(2, len(nodes), device=nodes.device)

        def columns() -> Iterator[Tensor]:
            for walks in self.walks:
                near, discounted = walks.one_step(evidence, nodes)
                yield near[:, 0] * count_scale
                yield self._share(near, _SMOOTHING)
                yield self._share(discounted, _HUB_SMOOTHING)
                if walks.view.side != "both":
                    continue
                far = walks.two_steps(evidence, nodes)
                yield self._share(far, _TWO_STEP_SMOOTHING)
                means = ops.grouped_mean(walks.relation, self.signals, labels + 1, 3)[nodes, 0, 1:]
                distances = means.sub_(self.signals[nodes, None]).norm(dim=2)
                yield distances[:, 0].where(near[:, 1] > near[:, 0], torch.nan)
                yield distances[:, 1].where(near[:, 0] > 0, torch.nan)
                seen.add_(near[:, 1] + far[:, 1])
                reached.add_(walks.relation.degree[nodes])

        for place, column in zip(table.unbind(1), columns(), strict=True):
            place.copy_(on_grid(column))
            release()
        return on_grid(seen / reached.where(reached > 0, 1)).cpu()

    def _share(self, evidence: Tensor, smoothing: float) -> Tensor:
        return (evidence[:, 0] + smoothing * self.base_rate) / (evidence[:, 1] + smoothing)


class _Walks:
    """Sums of node values over the walks of one view. A step from a node is discounted by that node's degree."""

    def __init__(self, graph: Graph, view: View) -> None:
        self.view, self.relation = view, view.of(graph)
        self.discount = 1 / graph.relations[view.relation].degree.clamp(min=1)[:, None]

    def one_step(self, values: Tensor, nodes: Tensor) -> tuple[Tensor, ...]:
        """The plain and the discounted sum."""
        sums = ops.neighbour_sum(self.relation, torch.cat([values, values * self.discount], 1))
        return sums[nodes].chunk(2, 1)

    def two_steps(self, values: Tensor, nodes: Tensor) -> Tensor:
        """Without the walks that return. They are subtracted in float64, which leaves no trace after rounding."""
        if self.relation.shared_key:
            return values.new_zeros(len(nodes), values.shape[1])
        rows, own = nodes.cpu().numpy(), values.double().cpu().numpy()
        sums = self._times(self._times(own) * self.discount.cpu().numpy())[rows] - self._returning[rows] * own[rows]
        return torch.from_numpy(sums).clamp_(min=0).to(values.device)

    def _times(self, values: np.ndarray, power: int = 1) -> np.ndarray:
        """The product with the adjacency, whose weights are raised to `power`, a bounded run of rows at a time."""
        runs = (part.to_scipy(len(values)) for _, part in self.relation.adjacency.in_runs())
        doubled = (
            sp.csr_array((run.data.astype(np.float64) ** power, run.indices, run.indptr), run.shape) for run in runs
        )
        return np.concatenate([run @ values for run in doubled])

    @cached_property
    def _returning(self) -> np.ndarray:
        # Only an explanation's copies can weigh a link differently at its two ends.
        if self.relation.weights is None or self.relation.adjacency.is_mapped or self.relation.is_excerpt:
            return self._times(self.discount.cpu().numpy(), 2)
        matrix = self.relation.adjacency.to_scipy().astype(np.float64)
        return matrix.multiply(matrix.T) @ self.discount.cpu().numpy()
