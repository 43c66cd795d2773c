"""Filters without parameters. The layer that follows one learns the weights."""

from typing import Annotated

import torch
from torch import Tensor

from gadkit import ops
from gadkit.graph import Relation
from gadkit.hooks import Between, Filter

Order = Annotated[int, Between(0, ops.MAX_ORDER, f"from 0 to {ops.MAX_ORDER}")]


class GCN(Filter):
    """D^-1/2 A D^-1/2 h (Kipf and Welling, 2017): (N, F) to (N, F)."""

    def __init__(self, self_loops: bool = True) -> None:
        super().__init__()
        self.self_loops = self_loops

    def forward(self, relation: Relation, h: Tensor) -> Tensor:
        return ops.chebyshev_polynomial(relation, h, [[0, 1]], self.self_loops).squeeze(1)


class Chebyshev(Filter):
    """T_j(L - I) h for j up to `order` (Defferrard et al., 2016): (N, F) to (N, order + 1, F)."""

    def __init__(self, order: Order = 2, self_loops: bool = False) -> None:
        super().__init__()
        self.hops, self.self_loops = order, self_loops
        # The op's basis is T_j(I - L), and T_j is odd or even with j.
        self.coefficients = torch.diag((-1.0) ** torch.arange(order + 1))

    def forward(self, relation: Relation, h: Tensor) -> Tensor:
        return ops.chebyshev_polynomial(relation, h, self.coefficients, self.self_loops)


class NeighbourMean(Filter):
    """The mean over each node's neighbours: (N, F) to (N, F)."""

    rowwise = True

    def __init__(self, self_loops: bool = False) -> None:
        super().__init__()
        self.self_loops = self_loops

    def forward(self, relation: Relation, h: Tensor) -> Tensor:
        return ops.neighbour_mean(relation, h, self.self_loops)
