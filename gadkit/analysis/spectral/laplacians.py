"""The two Laplacians of a relation, each as a sparse operator, as a dense matrix and on cliques."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import cast

import numpy as np
import torch
from torch import Tensor

from gadkit import ops
from gadkit.analysis.spectral.signals import chosen
from gadkit.errors import InputError, unknown_name
from gadkit.graph import Graph, Relation
from gadkit.graph.mapped import blocks

# Float32 cannot tell a smaller normalised area from zero.
_ROUNDING = 1e-6


class Laplacian(ABC):
    def __init__(self, relation: Relation) -> None:
        self.relation = Relation(relation.structure.symmetrised)

    @property
    @abstractmethod
    def top(self) -> float:
        """No eigenvalue is larger."""

    @abstractmethod
    def shift(self, x: Tensor) -> Tensor:
        """(I - 2 L / top) x. That matrix has its eigenvalues in [-1, 1], where Chebyshev polynomials are bounded."""

    @abstractmethod
    def area(self, x: Tensor) -> np.ndarray:
        """x'Lx / x'x for each column; NaN for a zero column."""

    @abstractmethod
    def dense(self) -> np.ndarray:
        """(N, N) float64."""

    @abstractmethod
    def clique_eigenvalues(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a clique of each size, the eigenvalue of constant signals and that of signals with mean zero."""

    @abstractmethod
    def spread(self, positions: np.ndarray) -> np.ndarray:
        """The frequencies at positions from 0 to 1 along an axis."""

    def _dense_adjacency(self) -> np.ndarray:
        return self.relation.adjacency.to_scipy().toarray().astype(np.float64)


class Normalised(Laplacian):
    """I - D^-1/2 A D^-1/2, which does not depend on the weights' unit. An isolated node's row is that of I."""

    top = 2.0

    def __init__(self, relation: Relation) -> None:
        # In units of the least weight, the ops' floor of 1 on degrees touches only the isolated nodes.
        weighted = relation.weights is not None and relation.num_entries
        unit = min(float(part.min()) for part in blocks(cast(Tensor, relation.weights))) if weighted else 1
        super().__init__(relation.in_units(unit))

    def shift(self, x: Tensor) -> Tensor:
        return ops.chebyshev_polynomial(self.relation, x, [[0.0, 1.0]])[:, 0]

    def area(self, x: Tensor) -> np.ndarray:
        area = (column_dot(x, x - self.shift(x)) / column_dot(x, x)).numpy()
        return np.where(area < _ROUNDING, 0, area)

    def dense(self) -> np.ndarray:
        adjacency = self._dense_adjacency()
        scale = adjacency.sum(1).clip(min=1) ** -0.5
        return np.eye(len(scale)) - scale[:, None] * adjacency * scale

    def clique_eigenvalues(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.where(sizes == 1, 1.0, 0.0), sizes / (sizes - 1).clip(min=1)

    def spread(self, positions: np.ndarray) -> np.ndarray:
        return self.top * positions


class Combinatorial(Laplacian):
    """D - A."""

    @cached_property
    def top(self) -> float:
        # Merris's bound: a node's degree plus the mean degree of its neighbours. The margin covers rounding.
        largest = float(self.relation.degree.max())
        degree = self.relation.degree[:, None] / largest
        bounds = largest * degree + (ops.neighbour_sum(self.relation, degree) / degree).nan_to_num()
        return 1.001 * float(bounds.max()) if largest else 1.0

    def shift(self, x: Tensor) -> Tensor:
        return x.add(self._times(x), alpha=-2 / self.top)

    def area(self, x: Tensor) -> np.ndarray:
        # L maps constants to zero, so taking one away changes nothing but the cancellation.
        centred = x - x.median(0).values
        return (column_dot(centred, self._times(centred)) / column_dot(x, x)).clamp(min=0).numpy()

    def dense(self) -> np.ndarray:
        adjacency = self._dense_adjacency()
        return np.diag(adjacency.sum(1)) - adjacency

    def clique_eigenvalues(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(len(sizes)), sizes.astype(np.float64)

    def spread(self, positions: np.ndarray) -> np.ndarray:
        # One hub sets the top, far above most of the energy.
        return self.top * positions**2

    def _times(self, x: Tensor) -> Tensor:
        return self.relation.degree[:, None] * x - ops.neighbour_sum(self.relation, x)


_KINDS: dict[str, type[Laplacian]] = {"normalised": Normalised, "combinatorial": Combinatorial}


def laplacians_of(graph: Graph, kind: str, relations: Iterable[str] | None) -> dict[str, Laplacian]:
    if kind not in _KINDS:
        raise unknown_name("Laplacian", kind, _KINDS)
    if not graph.relations:
        raise InputError("The graph has no relations, so it has no spectrum.")
    return {name: _KINDS[kind](graph.relations[name]) for name in chosen("relation", relations, list(graph.relations))}


def column_dot(left: Tensor, right: Tensor) -> Tensor:
    """(columns,) float64 on the host."""
    return (left * right).sum(0).to("cpu", torch.float64)
