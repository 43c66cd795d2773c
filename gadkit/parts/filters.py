"""Filters without parameters. The layer that follows one learns the weights."""

from typing import Annotated

import torch
from torch import Tensor

from gadkit import ops
from gadkit.graph import Relation
from gadkit.hooks import Between, Filter, State

Order = Annotated[int, Between(0, ops.MAX_ORDER, f"from 0 to {ops.MAX_ORDER}")]


class PolynomialFilter(Filter):
    """A bank of polynomials, given as (K, C + 1) coefficients of T_j(I - L): (N, F) to (N, K, F)."""

    def __init__(self, coefficients: Tensor, self_loops: bool) -> None:
        super().__init__()
        self.coefficients, self.self_loops, self.hops = coefficients.double(), self_loops, coefficients.shape[1] - 1

    @property
    def by_terms(self) -> bool:
        """Whether layer-wise inference may work the output out from the coefficients, one hop at a time."""
        return self.hops > 1 and (type(self).forward, type(self).run) == (
            PolynomialFilter.forward,
            PolynomialFilter.run,
        )

    def forward(self, relation: Relation, h: Tensor, nodes: Tensor | None = None) -> Tensor:
        return ops.chebyshev_polynomial(relation, h, self.coefficients, self.self_loops, nodes)

    def run(self, state: State) -> None:
        state.write_needed(self.writes[0], self.over_relations(state, state.needed))


class GCN(PolynomialFilter):
    """D^-1/2 A D^-1/2 h (Kipf and Welling, 2017): (N, F) to (N, F)."""

    def __init__(self, self_loops: bool = True) -> None:
        super().__init__(torch.tensor([[0, 1]]), self_loops)

    def forward(self, relation: Relation, h: Tensor, nodes: Tensor | None = None) -> Tensor:
        return super().forward(relation, h, nodes).squeeze(1)


class Chebyshev(PolynomialFilter):
    """T_j(L - I) h for j up to `order` (Defferrard et al., 2016): (N, F) to (N, order + 1, F)."""

    def __init__(self, order: Order = 2, self_loops: bool = False) -> None:
        # T_j is odd or even with j.
        super().__init__(torch.diag((-1.0) ** torch.arange(order + 1)), self_loops)


class NeighbourMean(Filter):
    """The mean over each node's neighbours: (N, F) to (N, F)."""

    rowwise = True

    def __init__(self, self_loops: bool = False) -> None:
        super().__init__()
        self.self_loops = self_loops

    def forward(self, relation: Relation, h: Tensor) -> Tensor:
        return ops.neighbour_mean(relation, h, self.self_loops)
