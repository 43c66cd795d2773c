"""Explicit edges in compressed rows, with the derived forms that kernels ask for."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

# Longer rows are cut, which balances the threads and keeps a hub's float32 sum accurate.
ROW_PIECE = 512


class Plan(NamedTuple):
    """How rows longer than `limit` are cut into pieces that are reduced apart and merged in order."""

    limit: int
    long_rows: Tensor  # (L,)
    first_pieces: Tensor  # (L + 1,) each long row's range of pieces
    pieces: Tensor  # (P, 2) each piece's range of entries

    @classmethod
    def cut(cls, begins: Tensor, ends: Tensor, limit: int = ROW_PIECE) -> "Plan":
        long_rows = (ends - begins > limit).nonzero()[:, 0]
        begins, ends = begins[long_rows], ends[long_rows]
        counts = (ends - begins + limit - 1) // limit
        first_pieces = offsets_of(counts)
        owner = torch.repeat_interleave(counts)
        starts = begins[owner] + limit * (torch.arange(len(owner), device=owner.device) - first_pieces[owner])
        return cls(limit, long_rows, first_pieces, torch.stack([starts, torch.minimum(starts + limit, ends[owner])], 1))


def offsets_of(counts: Tensor) -> Tensor:
    """(n + 1,) int64 boundaries of consecutive runs with the given lengths."""
    return torch.nn.functional.pad(counts.cumsum(0, dtype=torch.int64), (1, 0))


@dataclass(frozen=True, eq=False)
class Adjacency:
    """Row v lists the nodes that v reads from: `columns[offsets[v]:offsets[v + 1]]`."""

    offsets: Tensor  # (N + 1,) int64
    columns: Tensor  # (entries,) int32
    weights: Tensor | None = None  # (entries,) float32
    symmetric: bool = False
    # Holds what ops derive from this structure, such as normalised weights.
    cache: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_scipy(cls, matrix: sp.csr_array, symmetric: bool) -> "Adjacency":
        """Takes over the matrix's memory. A boolean matrix is unweighted."""
        weights = None if matrix.dtype == bool else torch.from_numpy(matrix.data).float()
        return cls(torch.from_numpy(matrix.indptr).long(), torch.from_numpy(matrix.indices).int(), weights, symmetric)

    def to_scipy(self) -> sp.csr_array:
        values = np.ones(self.num_entries, bool) if self.weights is None else self.weights.cpu().numpy()
        # SciPy widens both index arrays unless both are narrow.
        offsets = self.offsets.int() if self.num_entries < 2**31 else self.offsets
        return sp.csr_array((values, self.columns.cpu().numpy(), offsets.cpu().numpy()), (self.num_nodes,) * 2)

    @property
    def num_nodes(self) -> int:
        return len(self.offsets) - 1

    @property
    def num_entries(self) -> int:
        return len(self.columns)

    @property
    def device(self) -> torch.device:
        return self.offsets.device

    @cached_property
    def counts(self) -> Tensor:
        return self.offsets.diff()

    @cached_property
    def degree(self) -> Tensor:
        if self.weights is None:
            return self.counts.float()
        # A sequential float64 sum on the host gives the same bits for every device.
        totals = np.bincount(self.rows.cpu().numpy(), self.weights.cpu().numpy(), self.num_nodes)
        return torch.from_numpy(totals).float().to(self.device)

    @cached_property
    def rows(self) -> Tensor:
        """(entries,) int32 row of each entry."""
        nodes = torch.arange(self.num_nodes, dtype=torch.int32, device=self.device)
        return nodes.repeat_interleave(self.counts, output_size=self.num_entries)

    @cached_property
    def plan(self) -> Plan:
        return Plan.cut(self.offsets[:-1], self.offsets[1:])

    @cached_property
    def longest_first(self) -> Tensor:
        return self.counts.argsort(descending=True, stable=True).int()

    @cached_property
    def transposed_order(self) -> Tensor:
        """For each entry of the transpose, the position of the same edge here."""
        return self.columns.argsort(stable=True)

    @property
    def transposed(self) -> "Adjacency":
        return self if self.symmetric else self._transposed

    @cached_property
    def _transposed(self) -> "Adjacency":
        order = self.transposed_order
        offsets = offsets_of(torch.bincount(self.columns, minlength=self.num_nodes))
        return Adjacency(offsets, self.rows[order], None if self.weights is None else self.weights[order])

    @property
    def symmetrised(self) -> "Adjacency":
        return self if self.symmetric else self._symmetrised

    @cached_property
    def _symmetrised(self) -> "Adjacency":
        matrix = self.keep(self.rows != self.columns).to_scipy().sorted_indices()
        return Adjacency.from_scipy(matrix.maximum(matrix.T), symmetric=True).to(self.device)

    def keep(self, mask: Tensor, symmetric: bool = False) -> "Adjacency":
        weights = None if self.weights is None else self.weights[mask]
        return Adjacency(offsets_of(mask)[self.offsets], self.columns[mask], weights, symmetric)

    def only_rows(self, nodes: Tensor) -> "Adjacency":
        """With every other row empty. `nodes` are distinct and in ascending order."""
        counts = self.counts[nodes]
        offsets = offsets_of(torch.zeros_like(self.counts).index_copy_(0, nodes, counts))
        entries = (self.offsets[nodes] - offsets[nodes]).repeat_interleave(counts)
        entries += torch.arange(len(entries), device=self.device)
        weights = None if self.weights is None else self.weights.index_select(0, entries)
        return Adjacency(offsets, self.columns.index_select(0, entries), weights)

    def neighbours(self, node: int) -> Tensor:
        return self.columns[self.offsets[node] : self.offsets[node + 1]].long()

    def subgraph(self, nodes: Tensor) -> "Adjacency":
        chosen = nodes.cpu().numpy()
        matrix = self.to_scipy()[chosen][:, chosen]
        matrix.sort_indices()
        return Adjacency.from_scipy(matrix, self.symmetric).to(self.device)

    def capped(self, limit: int, seed: int) -> "Adjacency":
        crowded = (self.counts > limit)[self.rows].nonzero()[:, 0]
        if not len(crowded):
            return self
        shuffled = crowded[torch.randperm(len(crowded), generator=torch.Generator().manual_seed(seed)).to(self.device)]
        rows, by_row = self.rows[shuffled].sort(stable=True)
        mask = torch.ones(self.num_entries, dtype=torch.bool, device=self.device)
        mask[shuffled[by_row]] = crowded - self.offsets[rows] < limit
        return self.keep(mask)

    def to(self, device: torch.device) -> "Adjacency":
        if device == self.device:
            return self
        weights = None if self.weights is None else self.weights.to(device)
        return replace(self, offsets=self.offsets.to(device), columns=self.columns.to(device), weights=weights)
