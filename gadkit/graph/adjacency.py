"""Explicit edges in compressed rows, with the derived forms that kernels ask for."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, cast

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph import mapped
from gadkit.graph.plan import Plan

# Sums of rescaled weights must stay positive and finite in float32.
_WEIGHT_RANGE = 1e-25, 1e25


def offsets_of(counts: Tensor) -> Tensor:
    """(n + 1,) int64 boundaries of consecutive runs with the given lengths."""
    return torch.nn.functional.pad(counts.cumsum(0, dtype=torch.int64), (1, 0))


def entries_in(begins: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """The ranges from `begins` on, one after another: their boundaries, and every position in them."""
    offsets = offsets_of(counts)
    entries = (begins - offsets[:-1]).repeat_interleave(counts)
    return offsets, entries.add_(torch.arange(len(entries), device=entries.device))


def require_columns(columns: Tensor, num_nodes: int) -> None:
    """A kernel would read wherever a damaged file sent it."""
    if len(columns) and (columns.min() < 0 or columns.max() >= num_nodes):
        raise InputError("The stored graph is damaged: an edge leads to no node. Prepare it again.")


def runs_of(offsets: Tensor, parts: int = 1) -> Iterator[slice]:
    """Runs of rows whose entries fill about one of `parts` of a window. What one touched is released after it."""
    step, rows = max(1, mapped.WINDOW_BYTES // 4 // parts), len(offsets) - 1
    cuts = torch.searchsorted(offsets, torch.arange(step, max(step, int(offsets[-1])), step, device=offsets.device))
    for first, last in pairwise(sorted({0, rows, *cuts.tolist()})):
        yield slice(first, last)
        mapped.release()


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

    def to_scipy(self, width: int | None = None) -> sp.csr_array:
        """`width` is for rows whose columns are numbered apart from them."""
        values = np.ones(self.num_entries, bool) if self.weights is None else self.weights.cpu().numpy()
        # SciPy widens both index arrays unless both are narrow.
        offsets = self.offsets.int() if self.num_entries < 2**31 else self.offsets
        shape = self.num_nodes, width or self.num_nodes
        return sp.csr_array((values, self.columns.cpu().numpy(), offsets.cpu().numpy()), shape)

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
        totals = torch.empty(self.num_nodes)
        for run, part in self.in_runs():
            weights = cast(Tensor, part.weights).cpu().numpy()
            totals[run] = torch.from_numpy(np.bincount(part.rows.cpu().numpy(), weights, part.num_nodes))
        return totals.to(self.device)

    @property
    def full_counts(self) -> Tensor:
        """(N,) the number of neighbours, also where only a sample of them is listed."""
        return self.counts

    @property
    def names(self) -> Tensor:
        """(N,) each node's number in the whole graph."""
        return torch.arange(self.num_nodes, device=self.device)

    @cached_property
    def is_mapped(self) -> bool:
        return mapped.is_mapped(self.columns)

    @cached_property
    def rows(self) -> Tensor:
        """(entries,) int32 row of each entry."""
        nodes = torch.arange(self.num_nodes, dtype=torch.int32, device=self.device)
        return nodes.repeat_interleave(self.counts, output_size=self.num_entries)

    @cached_property
    def plan(self) -> Plan:
        return Plan.cut(self.offsets[:-1], self.offsets[1:], entries=self.num_entries)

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

    def at(self, offsets: Tensor, entries: Tensor) -> "Adjacency":
        """Other rows, made of these entries."""
        weights = None if self.weights is None else mapped.take(self.weights, entries)
        columns = mapped.take(self.columns, entries)
        if self.is_mapped:
            require_columns(columns, self.num_nodes)
        return Adjacency(offsets, columns, weights)

    def lists_of(self, nodes: Tensor) -> "Adjacency":
        """A row for each of `nodes`, with its columns as they are."""
        return self.at(*entries_in(mapped.take(self.offsets, nodes), self.most_of(nodes)))

    def most_of(self, nodes: Tensor) -> Tensor:
        return mapped.take(self.offsets, nodes + 1) - mapped.take(self.offsets, nodes)

    def degree_of(self, nodes: Tensor) -> Tensor:
        return self.most_of(nodes).float() if self.weights is None else mapped.take(self.degree, nodes)

    def in_runs(self) -> Iterator[tuple[slice, "Adjacency"]]:
        """Runs of rows, each with a bounded number of entries, as `lists_of` would give them."""
        for run in runs_of(self.offsets):
            offsets = self.offsets[run.start : run.stop + 1]
            entries = slice(int(offsets[0]), int(offsets[-1]))
            weights = None if self.weights is None else self.weights[entries]
            yield run, Adjacency(offsets - entries.start, self.columns[entries], weights)

    def only_rows(self, nodes: Tensor) -> "Adjacency":
        """With every other row empty. `nodes` are distinct and in ascending order."""
        lists = self.lists_of(nodes)
        return replace(lists, offsets=offsets_of(torch.zeros_like(self.counts).index_copy_(0, nodes, lists.counts)))

    def neighbours(self, node: int) -> Tensor:
        return self.columns[self.offsets[node] : self.offsets[node + 1]].long()

    def subgraph(self, nodes: Tensor) -> "Adjacency":
        matrix = self.lists_of(nodes).to_scipy(self.num_nodes)[:, nodes.cpu().numpy()]
        matrix.sort_indices()
        return Adjacency.from_scipy(matrix, self.symmetric).to(self.device)

    def explicit(self, limit: int, seed: int) -> "Adjacency":
        return self

    def with_self_loops(self) -> "Adjacency":
        matrix = self.to_scipy()
        looped = matrix.maximum(sp.eye_array(self.num_nodes, dtype=matrix.dtype, format="csr"))
        return Adjacency.from_scipy(looped, self.symmetric).to(self.device)

    def in_units(self, unit: float) -> "Adjacency":
        if self.weights is None or unit == 1:
            return self
        if not mapped.is_mapped(self.weights):
            return replace(self, weights=(self.weights / unit).clamp_(*_WEIGHT_RANGE))
        if self.cache.get("unit", (None,))[0] != unit:
            parts = ((part / unit).clamp_(*_WEIGHT_RANGE) for part in mapped.blocks(self.weights))
            self.cache["unit"] = unit, replace(self, weights=mapped.spilled(parts, torch.float32))
        return self.cache["unit"][1]

    def median_weight(self) -> float:
        """The lower median. In a file it takes two passes, as positive floats are ordered like their bits."""
        if not mapped.is_mapped(weights := cast(Tensor, self.weights)):
            return float(weights.median())
        place, bits = (self.num_entries - 1) // 2, 0
        for shift in (16, 0):
            counts = torch.zeros(1 << 16, dtype=torch.int64, device=self.device)
            for part in mapped.blocks(weights.view(torch.int32)):
                counts += ((part >> 16) if shift else part[part >> 16 == bits >> 16] & 0xFFFF).bincount(None, 1 << 16)
            half = int(torch.searchsorted(counts.cumsum(0), place, right=True))
            place, bits = place - int(counts[:half].sum()), bits | half << shift
        return float(np.int32(bits).view(np.float32))

    def to(self, device: torch.device) -> "Adjacency":
        if device == self.device:
            return self
        weights = None if self.weights is None else self.weights.to(device)
        return replace(self, offsets=self.offsets.to(device), columns=self.columns.to(device), weights=weights)
