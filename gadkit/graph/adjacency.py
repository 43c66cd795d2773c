"""Explicit edges in compressed rows, with the derived forms that kernels ask for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, cast

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph import mapped
from gadkit.graph.plan import Plan
from gadkit.graph.transfer import Move, on_host, places_of

# Sums of rescaled weights must stay positive and finite in float32.
_WEIGHT_RANGE = 1e-25, 1e25


def offsets_of(counts: Tensor) -> Tensor:
    """(n + 1,) int64 boundaries of consecutive runs with the given lengths."""
    return torch.nn.functional.pad(counts.cumsum(0, dtype=torch.int64), (1, 0))


def entries_in(begins: Tensor, counts: Tensor, total: int | None = None) -> tuple[Tensor, Tensor]:
    """The ranges from `begins` on, one after another: their boundaries, and every position in them.

    With the `total` of the counts, the host does not wait for a GPU.
    """
    offsets = offsets_of(counts)
    entries = (begins - offsets[:-1]).repeat_interleave(counts, output_size=total)
    return offsets, entries.add_(torch.arange(len(entries), device=entries.device))


def offsets_by(rows: Tensor, num_rows: int) -> Tensor:
    """(num_rows + 1,) the boundaries of entries once they are sorted by their `rows`."""
    if rows.is_cpu:
        return offsets_of(rows.bincount(minlength=num_rows))
    # bincount would ask a GPU for the largest row.
    return offsets_of(rows.new_zeros(num_rows).index_add_(0, rows, torch.ones_like(rows)))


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
        # Summed in float64, so that after rounding the order hardly matters.
        if not self.offsets.is_cpu:
            totals = self.weights.new_zeros(self.num_nodes, dtype=torch.float64)
            return totals.index_put_((self.rows,), self.weights.double(), accumulate=True).float()
        totals = self.weights.new_empty(self.num_nodes)
        for run, part in self.in_runs():
            totals[run] = part.rows.bincount(cast(Tensor, part.weights).double(), part.num_nodes)
        return totals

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
        offsets = offsets_by(self.columns, self.num_nodes)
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

    def lengths_on_host(self, nodes: Tensor) -> Tensor:
        offsets, nodes = on_host(self.offsets), on_host(nodes)
        return mapped.take(offsets, nodes + 1) - mapped.take(offsets, nodes)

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
        counts, total = self.most_of(nodes), int(self.lengths_on_host(nodes).sum())
        lists = self.at(*entries_in(mapped.take(self.offsets, nodes), counts, total))
        return replace(lists, offsets=offsets_of(torch.zeros_like(self.counts).index_copy_(0, nodes, counts)))

    def neighbours(self, node: int) -> Tensor:
        return self.columns[self.offsets[node] : self.offsets[node + 1]].long()

    def subgraph(self, nodes: Tensor) -> "Adjacency":
        matrix = self.lists_of(nodes).to_scipy(self.num_nodes)[:, nodes.cpu().numpy()]
        matrix.sort_indices()
        return Adjacency.from_scipy(matrix, self.symmetric).to(self.device)

    def explicit(self, limit: int, seed: int) -> "Adjacency":
        return self

    def with_self_loops(self) -> "Adjacency":
        nodes = torch.arange(self.num_nodes + 1, device=self.device)
        return merged_rows([self, Adjacency(nodes, nodes[:-1].int(), symmetric=True)], self.num_nodes)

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

    def moved(self, move: Move) -> "Adjacency":
        return replace(self, offsets=move(self.offsets), columns=move(self.columns), weights=move(self.weights))


def merged_rows(parts: Sequence[Adjacency], width: int) -> Adjacency:
    """Each entry once, with its largest weight. The columns lie below `width`."""
    return merged_groups([parts], width)[0]


def merged_groups(groups: Sequence[Sequence[Adjacency]], width: int) -> list[Adjacency]:
    """`merged_rows` of each group. The host waits for a GPU once, for the sizes of all."""
    if groups[0][0].offsets.is_cpu:
        matrices = (reduce(sp.csr_array.maximum, (part.to_scipy(width) for part in parts)) for parts in groups)
        merged = [Adjacency.from_scipy(matrix, symmetric=False) for matrix in matrices]
    else:
        pairs = [torch.cat([part.rows.long() * width + part.columns for part in parts]).sort() for parts in groups]
        firsts = [keys.diff(prepend=keys[:1] - 1) != 0 for keys, _ in pairs]
        sizes = torch.stack([first.sum() for first in firsts]).tolist()
        merged = [_without_repeats(*each, width) for each in zip(groups, pairs, firsts, sizes, strict=True)]
    return [
        replace(rows, symmetric=all(p.symmetric for p in parts)) for rows, parts in zip(merged, groups, strict=True)
    ]


def _without_repeats(
    parts: Sequence[Adjacency], pairs: tuple[Tensor, Tensor], first: Tensor, size: int, width: int
) -> Adjacency:
    keys, weights = pairs[0][places_of(first, size)], None
    if any(part.weights is not None for part in parts):
        given = [torch.ones_like(p.columns, dtype=torch.float32) if p.weights is None else p.weights for p in parts]
        weights = given[0].new_zeros(size).scatter_reduce_(0, first.cumsum(0) - 1, torch.cat(given)[pairs[1]], "amax")
    return Adjacency(offsets_by(keys // width, parts[0].num_nodes), (keys % width).int(), weights)
