"""One way to read a graph's features, whether they are dense, sparse or mapped from a file."""

from collections.abc import Iterator, Sequence
from typing import Any

import scipy.sparse as sp
import torch
from torch import Tensor

from gadkit.graph import mapped
from gadkit.graph.adjacency import entries_in

Columns = Sequence[int] | Tensor | None

_VALUES_AT_ONCE, _ROWS_AT_ONCE = 1 << 22, 1 << 16
# A table of more numbers than this, which is 1 GB, lies in a temporary file.
MOST_CELLS = 250_000_000


class FeatureStore:
    """Reads (N, F) float32 features: a dense tensor, one that is mapped from a file, or a sparse CSR tensor.

    Results are dense and on the features' device, and memory follows their size. An entry that a sparse tensor leaves
    out is 0; NaN is a missing value. `columns` are distinct numbers in any order, or None for all.
    """

    def __init__(self, x: Tensor) -> None:
        self.x = x

    @property
    def is_sparse(self) -> bool:
        return self.x.layout == torch.sparse_csr

    @property
    def on_disk(self) -> bool:
        return not self.is_sparse and mapped.is_mapped(self.x)

    def rows(self, nodes: Tensor, columns: Columns = None) -> Tensor:
        """(len(nodes), columns), which the caller may write to."""
        out = self._empty(len(nodes), columns)
        for run, values in self.chunks(nodes, columns):
            out[run] = values
        return out

    def columns(self, columns: Columns) -> Tensor:
        """(N, columns)"""
        return self.rows(torch.arange(len(self.x), device=self.x.device), columns)

    def chunks(self, nodes: Tensor, columns: Columns = None) -> Iterator[tuple[slice, Tensor]]:
        """`rows`, a bounded run of `nodes` at a time. After each, the pages of mapped files are given back."""
        chosen = None if columns is None else torch.as_tensor(columns, dtype=torch.long, device=self.x.device)
        width = len(chosen) if self.is_sparse and chosen is not None else self.x.shape[1]
        step = max(1, min(_VALUES_AT_ONCE // max(width, 1), _ROWS_AT_ONCE))
        for first in range(0, len(nodes), step):
            run = slice(first, min(first + step, len(nodes)))
            if self.is_sparse:
                yield run, self._densified(nodes[run], chosen)
            else:
                values = mapped.take(self.x, nodes[run])
                yield run, values if chosen is None else values[:, chosen]
            mapped.release()

    def subset(self, nodes: Tensor) -> Tensor:
        """The rows of `nodes`, sparse if the features are."""
        if not self.is_sparse:
            return mapped.take(self.x, nodes)
        offsets, columns, values = self._entries(nodes)
        return torch.sparse_csr_tensor(offsets, columns, values, (len(nodes), self.x.shape[1]), check_invariants=False)

    def matrix(self, nodes: Tensor) -> Any:
        """The rows of `nodes` on the host, for other libraries: a SciPy CSR matrix if sparse, else a NumPy array."""
        if not self.is_sparse:
            return self.subset(nodes).cpu().numpy()
        offsets, columns, values = (each.cpu().numpy() for each in self._entries(nodes))
        return sp.csr_matrix((values, columns, offsets), (len(nodes), self.x.shape[1]))

    def missing(self, nodes: Tensor) -> Tensor:
        """(F,) int64: per column, how many of `nodes` have no value."""
        if self.is_sparse:
            _, columns, values = self._entries(nodes)
            return columns[values.isnan()].bincount(minlength=self.x.shape[1])
        none = torch.zeros(self.x.shape[1], dtype=torch.long, device=self.x.device)
        return sum((values.isnan().sum(0) for _, values in self.chunks(nodes)), none)

    def table(self, rows: int, width: int) -> Tensor:
        """(rows, width) float32 on the host to fill, laid out column by column.

        It lies in a temporary file if it is large, or if the features lie in a file and it is not small.
        """
        most = _VALUES_AT_ONCE if self.on_disk else MOST_CELLS
        return (mapped.temporary if rows * width > most else torch.empty)(width, rows).T

    def _empty(self, rows: int, columns: Columns) -> Tensor:
        return torch.empty(rows, self.x.shape[1] if columns is None else len(columns), device=self.x.device)

    def _entries(self, nodes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        bounds = self.x.crow_indices()
        offsets, entries = entries_in(bounds[nodes].long(), (bounds[nodes + 1] - bounds[nodes]).long())
        return offsets, self.x.col_indices()[entries].long(), self.x.values()[entries]

    def _densified(self, nodes: Tensor, chosen: Tensor | None) -> Tensor:
        offsets, columns, values = self._entries(nodes)
        rows, out = torch.repeat_interleave(offsets.diff()), self._empty(len(nodes), chosen).zero_()
        if chosen is not None:
            places = chosen.new_full((self.x.shape[1],), -1)
            places[chosen] = torch.arange(len(chosen), device=chosen.device)
            kept = (places[columns] >= 0).nonzero()[:, 0]
            rows, columns, values = rows[kept], places[columns[kept]], values[kept]
        return out.index_put_((rows, columns), values)
