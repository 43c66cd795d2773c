"""Per node, a summary of the values on its edges."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from gadkit import ops
from gadkit.features.family import Family
from gadkit.graph import Relation
from gadkit.graph.mapped import runs
from gadkit.hooks import Filter


class EdgeSummaries(Family, Filter):
    """The total, mean, standard deviation, lowest and highest of the values that reach a node: (N, 5, F).

    Over a relation these are its neighbours' values. Over a table, each row is an edge with a value of its own.
    """

    def columns(self, inputs: Sequence[str], relation: str) -> list[str]:
        summaries = "total", "mean", "spread of", "lowest", "highest"
        return [f"{summary} {name} {relation}" for summary in summaries for name in inputs]

    def forward(self, relation: Relation, h: Tensor) -> Tensor:
        each = ops.neighbour_sum, ops.neighbour_mean, ops.neighbour_std, ops.neighbour_min, ops.neighbour_max
        return torch.stack([summary(relation, h) for summary in each], 1)

    def over_rows(self, nodes: Tensor, values: Tensor, num_nodes: int) -> list[Tensor]:
        """The five (N,) summaries of (rows,) `values`, which may lie in a file. NaN is missing, in and out."""
        counts, total, squares = values.new_zeros(3, num_nodes)
        for some, own in _filled(nodes, values):
            counts.index_add_(0, some, own.new_ones(1).expand(len(own)))
            total.index_add_(0, some, own)
        mean = total / counts
        for some, own in _filled(nodes, values):
            squares.index_add_(0, some, (own - mean[some]).square_())
        return [total, mean, (squares / counts).sqrt_(), *self.extremes(nodes, values, num_nodes)]

    def extremes(self, nodes: Tensor, values: Tensor, num_nodes: int) -> list[Tensor]:
        """The last two of `over_rows`."""
        low, high = (values.new_full((num_nodes,), bound) for bound in (torch.inf, -torch.inf))
        for some, own in _filled(nodes, values):
            low.scatter_reduce_(0, some, own, "amin")
            high.scatter_reduce_(0, some, own, "amax")
        return [each.masked_fill_(each.isinf(), torch.nan) for each in (low, high)]


def _filled(nodes: Tensor, values: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """The rows that have a value, a bounded run at a time."""
    for some, own in runs(nodes, values):
        missing = own.isnan()
        rows = ~missing if missing.any() else slice(None)
        yield some[rows].long(), own[rows]
