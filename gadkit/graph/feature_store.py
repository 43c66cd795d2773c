"""One way to read a graph's features, whether they are dense, sparse or mapped from a file."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import torch
from torch import Tensor

from gadkit.graph import mapped
from gadkit.graph.sparse_rows import SparseRows

Columns = Sequence[int] | Tensor | None

_VALUES_AT_ONCE, _ROWS_AT_ONCE = 1 << 22, 1 << 16
# A table of more numbers than this, which is 1 GB, lies in a temporary file.
MOST_CELLS = 250_000_000


class FeatureStore:
    """Reads (N, F) float32 features: a dense tensor, one that is mapped from a file, or `SparseRows`.

    Results are dense and on the features' device, and memory follows their size. NaN is a missing value. `columns` are
    distinct numbers in any order, or None for all.
    """

    def __init__(self, x: Tensor) -> None:
        self.x = x

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.x, SparseRows)

    @property
    def on_disk(self) -> bool:
        return mapped.is_mapped(self.x)

    def rows(self, nodes: Tensor, columns: Columns = None) -> Tensor:
        """(len(nodes), columns), which the caller may write to."""
        out = self._empty(len(nodes), columns)
        for run, values in self.chunks(nodes, columns):
            out[run] = values
        return out

    def columns(self, columns: Columns) -> Tensor:
        """(N, columns)"""
        chosen = self._numbers(columns)
        if isinstance(self.x, SparseRows):
            return self.x.at_columns(chosen).to_dense()
        out = self._empty(len(self.x), chosen)
        for span in mapped.spans(len(self.x), 4 * self.x.shape[1]):
            out[span] = self.x[span][:, chosen]
        return out

    def rearranged(self, columns: Sequence[int], places: Sequence[int], values: Tensor) -> Tensor:
        """(N, columns) with `values` in the columns at `places`. It is sparse if the features are."""
        if not self.is_sparse:
            return self.columns(columns).index_copy_(1, self._numbers(places), values)
        chosen = self._numbers(columns)
        chosen[self._numbers(places)] = self.x.shape[1] + torch.arange(len(places), device=chosen.device)
        return cast(SparseRows, torch.cat([self.x, values], 1)).at_columns(chosen)

    def chunks(self, nodes: Tensor, columns: Columns = None) -> Iterator[tuple[slice, Tensor]]:
        """`rows`, a bounded run of `nodes` at a time. After each, the pages of mapped files are given back."""
        chosen = self._numbers(columns)
        width = len(chosen) if self.is_sparse else self.x.shape[1]
        step = max(1, min(_VALUES_AT_ONCE // max(width, 1), _ROWS_AT_ONCE))
        for first in range(0, len(nodes), step):
            run = slice(first, min(first + step, len(nodes)))
            values = self.subset(nodes[run])
            if isinstance(values, SparseRows):
                yield run, values.at_columns(chosen).to_dense()
            else:
                yield run, values if columns is None else values[:, chosen]
            mapped.release()

    def subset(self, nodes: Tensor) -> Tensor:
        """The rows of `nodes`, sparse if the features are."""
        return mapped.take(self.x, nodes)

    def matrix(self, nodes: Tensor) -> Any:
        """The rows of `nodes` on the host, for other libraries: a SciPy CSR matrix if sparse, else a NumPy array."""
        x = self.subset(nodes)
        return x.to_scipy() if isinstance(x, SparseRows) else x.cpu().numpy()

    def missing(self, nodes: Tensor) -> Tensor:
        """(F,) int64: per column, how many of `nodes` have no value."""
        if isinstance(self.x, SparseRows):
            x = self.x.at_rows(nodes)
            return x.columns[x.stored.isnan()].bincount(minlength=x.shape[1])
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

    def _numbers(self, columns: Columns) -> Tensor:
        if columns is None:
            return torch.arange(self.x.shape[1], device=self.x.device)
        return torch.as_tensor(columns, dtype=torch.long, device=self.x.device)
