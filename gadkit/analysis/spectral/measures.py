"""How each signal's energy is spread over the eigenvalues: exactly, or by the moments of the distribution."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from gadkit import ops
from gadkit.analysis.spectral.laplacians import Laplacian, column_dot


@dataclass(frozen=True, eq=False)
class Eigenvalues:
    """The distinct eigenvalues (K,), ascending, and each signal's share of energy at each (signals, K)."""

    values: np.ndarray
    shares: np.ndarray
    tolerance: float

    @classmethod
    def by_decomposition(cls, laplacian: Laplacian, chunks: Iterable[Tensor]) -> "Eigenvalues":
        values, vectors = np.linalg.eigh(laplacian.dense())
        return cls._merged(laplacian, values, np.hstack([(vectors.T @ x.cpu().numpy()) ** 2 for x in chunks]))

    @classmethod
    def of_cliques(cls, laplacian: Laplacian, chunks: Iterable[Tensor]) -> "Eigenvalues":
        """Each clique has two eigenspaces: its mean, and the deviations from it."""
        relation = laplacian.relation
        sizes, size_of = np.unique(relation.degree.cpu().numpy().astype(np.int64) + 1, return_inverse=True)
        by_size = sp.csr_array((np.ones(len(size_of)), (size_of, np.arange(len(size_of)))))
        energies = []
        for x in chunks:
            means = ops.neighbour_mean(relation, x, self_loops=True)
            energies.append(np.vstack([by_size @ part.square().cpu().numpy() for part in (means, x - means)]))
        return cls._merged(laplacian, np.concatenate(laplacian.clique_eigenvalues(sizes)), np.hstack(energies))

    @classmethod
    def _merged(cls, laplacian: Laplacian, values: np.ndarray, energies: np.ndarray) -> "Eigenvalues":
        """Within a repeated eigenvalue the eigenvectors are arbitrary, and only their total energy is defined."""
        order, tolerance = values.argsort(), 1e-10 * laplacian.top
        starts = np.flatnonzero(np.diff(values[order], prepend=-np.inf) > tolerance)
        merged = np.add.reduceat(energies[order], starts)
        return cls(values[order][starts].clip(min=0), (merged / merged.sum(0)).T, tolerance)

    def up_to(self, cutoffs: np.ndarray) -> np.ndarray:
        return self.shares @ (self.values[:, None] <= cutoffs + self.tolerance)


@dataclass(frozen=True, eq=False)
class Moments:
    """(signals, order + 1) values of x' T_k(I - 2 L / top) x / x'x: the kernel polynomial method."""

    moments: np.ndarray
    top: float

    @classmethod
    def by_recurrence(cls, laplacian: Laplacian, chunks: Iterable[Tensor], order: int) -> "Moments":
        return cls(np.vstack([_moments(laplacian, x, order) for x in chunks]), laplacian.top)

    def up_to(self, cutoffs: np.ndarray) -> np.ndarray:
        angles = np.arccos(1 - 2 * (cutoffs / self.top).clip(0, 1))
        size = self.moments.shape[1]
        k, step = np.arange(1, size), np.pi / (size + 1)
        # Jackson's damping keeps the density positive, where a truncated series would ring.
        damping = ((size + 1 - k) * np.cos(k * step) + np.sin(k * step) / np.tan(step)) / (size + 1)
        series = (self.moments[:, 1:] * damping / k) @ np.sin(np.outer(k, angles))
        return ((angles + 2 * series) / np.pi).clip(0, 1)


def _moments(laplacian: Laplacian, x: Tensor, order: int) -> np.ndarray:
    """Each pass over the edges gives two, as T_2k = 2 T_k T_k - T_0 and T_2k+1 = 2 T_k+1 T_k - T_1."""
    earlier, latest = x, laplacian.shift(x)
    moments = [column_dot(x, x), column_dot(x, latest)]
    for k in range(2, order + 1):
        if k % 2:
            earlier, latest = latest, laplacian.shift(latest).mul_(2).sub_(earlier)
        moments.append(2 * column_dot(latest, earlier if k % 2 else latest) - moments[k % 2])
    return (torch.stack(moments) / moments[0]).T.numpy()
