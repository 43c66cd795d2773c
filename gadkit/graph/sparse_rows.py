"""Features of which most are zero, as a tensor that stores only the others."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn import functional

from gadkit.errors import InputError
from gadkit.graph.adjacency import entries_in, offsets_by, offsets_of
from gadkit.graph.mapped import take
from gadkit.graph.transfer import Move, on_both, on_host, places_of

# No more values than these, which take 1 GB, are made dense unasked.
MOST_DENSE = 250_000_000
_NEAR_ZERO = 8

_DESCRIBING = {"shape", "ndim", "dtype", "layout", "is_sparse", "requires_grad", "grad_fn", "nbytes", "itemsize"}
_DESCRIBING |= {"device", "is_cpu", "is_cuda", "__len__", "size", "dim", "numel", "element_size", "is_floating_point"}


class SparseRows(Tensor):
    """A read-only (N, F) float32 tensor in compressed rows: row v has `stored[offsets[v]:offsets[v + 1]]`.

    `index_select` of rows, `cat`, `flatten` and `to` keep it sparse, `linear` multiplies only what is stored, and
    indexing gives dense rows or columns. Every other call sees the dense matrix, or is refused above `MOST_DENSE`.
    Its parts are ordinary tensors, so it lies on any device, or in files.
    """

    offsets: Tensor  # (N + 1,) int64
    columns: Tensor  # (entries,) int64, distinct within a row
    stored: Tensor  # (entries,) float32
    # (F,) what stands where nothing is stored, or None for zeros. Centring changes only this row and the entries.
    rest: Tensor | None

    @classmethod
    def of(
        cls, offsets: Tensor, columns: Tensor, stored: Tensor, width: int, rest: Tensor | None = None
    ) -> "SparseRows":
        shape = len(offsets) - 1, width
        x = Tensor._make_wrapper_subclass(cls, shape, dtype=torch.float32, device=stored.device)
        x.offsets, x.columns, x.stored, x.rest = offsets, columns, stored, rest
        return x

    @classmethod
    def from_scipy(cls, matrix: Any) -> "SparseRows":
        """A copy. Entries at one place are added up."""
        matrix = sp.csr_array(matrix, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        offsets, columns, stored = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
        return cls.of(offsets.long(), columns.long(), stored.float(), matrix.shape[1])

    def to_scipy(self) -> sp.csr_matrix:
        """Without `rest`. It may share memory."""
        arrays = (each.cpu().numpy() for each in (self.stored, self.columns, self.offsets))
        return sp.csr_matrix(tuple(arrays), tuple(self.shape))

    def to_dense(self) -> Tensor:  # type: ignore[override]
        """A plain tensor, however large."""
        out = self.new_zeros(self.shape) if self.rest is None else self.rest.repeat(len(self), 1)
        return out.index_put_((self.rows, self.columns), self.stored)

    @cached_property
    def rows(self) -> Tensor:
        """(entries,) the row of each entry."""
        return torch.repeat_interleave(self.offsets.diff(), output_size=len(self.columns))

    @cached_property
    def transposed(self) -> "SparseRows":
        """Without `rest`."""
        return _from_entries(self.columns, self.rows, self.stored, self.shape[::-1])

    def at_rows(self, rows: Tensor) -> "SparseRows":
        def lengths(offsets: Tensor, rows: Tensor) -> Tensor:
            return take(offsets, rows + 1) - take(offsets, rows)

        counts = on_both(lengths, self.offsets, rows)
        offsets, entries = entries_in(take(self.offsets, rows), counts, int(on_host(counts).sum()))
        return self.of(offsets, take(self.columns, entries), take(self.stored, entries), self.shape[1], self.rest)

    def at_columns(self, chosen: Tensor) -> "SparseRows":
        """`chosen` are distinct, in any order."""

        def renumbered(columns: Tensor, chosen: Tensor) -> Tensor:
            numbers = torch.arange(len(chosen), device=chosen.device)
            return chosen.new_full(self.shape[1:], -1).index_copy_(0, chosen, numbers)[columns]

        columns = on_both(renumbered, self.columns, chosen)
        kept = places_of(columns >= 0, int((on_host(columns) >= 0).sum()))
        offsets, rest = offsets_of(columns >= 0)[self.offsets], None if self.rest is None else self.rest[chosen]
        return self.of(offsets, columns[kept], self.stored[kept], len(chosen), rest)

    def moved(self, move: Move) -> "SparseRows":
        rest = None if self.rest is None else move(self.rest)
        return self.of(move(self.offsets), move(self.columns), move(self.stored), self.shape[1], rest)

    def __getitem__(self, key: Any) -> Tensor:
        rows, *columns = key if isinstance(key, tuple) and key else (key,)
        everyone = torch.arange(len(self), device=self.device)
        if rows is None or rows is ... or getattr(rows, "ndim", 0) > 1 or columns[1:]:
            return self._dense[key]
        if not columns:
            return self.at_rows((rows := everyone[rows]).flatten())._dense.view(*rows.shape, self.shape[1])
        if not isinstance(rows, int | slice) or columns[0] is None:
            return self._dense[key]
        chosen, places = torch.arange(self.shape[1], device=self.device)[columns[0]].unique(return_inverse=True)
        return self.at_columns(chosen)[rows][..., places]

    def __repr__(self) -> str:  # type: ignore[override]
        return f"SparseRows({len(self):,} × {self.shape[1]:,}, {len(self.stored):,} stored, on {self.device})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.of, (self.offsets, self.columns, self.stored, self.shape[1], self.rest)

    def __deepcopy__(self, memo: Any) -> "SparseRows":
        return self.moved(torch.clone)

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Iterable[type], args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs, x = getattr(func, "__name__", ""), kwargs or {}, args[0] if args else None
        name = func.__self__.__name__ if name == "__get__" else name  # type: ignore[attr-defined]
        if name == "cat" and args and (dim := args[1] if args[1:] else kwargs.get("dim", 0)) in (0, 1, -1):
            if "out" not in kwargs and (joined := _joined(args[0], dim)) is not None:
                return joined
        elif isinstance(x, cls):
            if name in _DESCRIBING:
                return super().__torch_function__(func, (cls,), args, kwargs)
            if name.startswith("new_"):
                return func(x.stored, *_densified(args[1:]), **kwargs)
            if name == "flatten":
                if func(torch.empty(0, 0), *args[1:], **kwargs).dim() == 2:
                    return x
            elif name in ("to", "cpu", "cuda", "float"):
                if (like := func(x.stored[:0], *args[1:], **kwargs)).dtype == x.dtype:
                    return x if like.device == x.device else x.moved(lambda each: each.to(like.device))
            elif name == "index_select" and len(args) == 3 and args[1] == 0:
                return x.at_rows(args[2])
            elif func is functional.linear:
                return _linear(*args, **kwargs)
        result = func(*_densified(args), **_densified(kwargs))
        if isinstance(x, cls) and (x._dense._version or x._dense.requires_grad):
            del x._dense
            raise InputError("Sparse features cannot be changed in place; change a copy, made by .to_dense().")
        return result

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        """For the few calls that go round `__torch_function__`, such as `torch.tensor(x)`."""
        return func(*_densified(args), **_densified(kwargs or {}))

    @cached_property
    def _dense(self) -> Tensor:
        if self.numel() > MOST_DENSE:
            raise InputError(
                f"This needs {len(self):,} × {self.shape[1]:,} sparse features as a dense matrix, of "
                f"{self.nbytes / 1e9:,.1f} GB. They stay sparse in auto, and in networks that begin with a linear "
                "layer, such as bwgnn. Use one of those, keep fewer columns or, if there is room, give x.to_dense()."
            )
        with torch.inference_mode(False):
            # A fresh version counter, which tells of any write.
            return self.to_dense().data

    @cached_property
    def _differences(self) -> Tensor:
        """From `rest`. Where a column is seldom zero they cancel against it, which takes float64."""
        if self.rest is None:
            return self.stored
        # A GPU is not asked, since the host would wait.
        near = self.is_cpu and bool((self.rest.abs() <= _NEAR_ZERO).all())
        return (self.stored if near else self.stored.double()) - self.rest[self.columns]

    @cached_property
    def _by_column(self) -> "SparseRows":
        return _from_entries(self.columns, self.rows, self._differences, self.shape[::-1])


def _linear(x: SparseRows, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if weight.shape[1:] != x.shape[1:]:
        raise InputError(f"A layer with weights of shape {tuple(weight.shape)} cannot take {x.shape[1]} features.")
    table = weight.T.contiguous().to(x._differences.dtype)
    out = _Product.apply(table, x)
    out = (out if x.rest is None else out + x.rest.to(table.dtype) @ table).to(weight.dtype)
    return out if bias is None else out + bias


class _Product(torch.autograd.Function):
    """The gradient is a product by rows too, so its sums have one order on a GPU, and the host waits for no size."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, x: SparseRows) -> Tensor:
        ctx.x = x
        factors = x._differences
        return functional.embedding_bag(
            x.columns, table.detach(), x.offsets[:-1], mode="sum", per_sample_weights=factors
        )

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Product.apply(gradient.contiguous(), ctx.x._by_column), None


def _from_entries(
    rows: Tensor, columns: Tensor, stored: Tensor, shape: Sequence[int], rest: Tensor | None = None
) -> SparseRows:
    order = rows.argsort(stable=True)
    return SparseRows.of(offsets_by(rows, shape[0]), columns[order], stored[order], shape[1], rest)


def _joined(parts: Sequence[Tensor], dim: int) -> SparseRows | None:
    """`torch.cat`, or None if the result cannot be sparse."""
    if any(part.dim() != 2 or part.requires_grad or part.dtype != torch.float32 for part in parts):
        return None
    given = [part if isinstance(part, SparseRows) else _in_full(part) for part in parts]
    rests = [part.new_zeros(part.shape[1]) if part.rest is None else part.rest for part in given]
    if len({part.shape[dim == 0] for part in given}) > 1 or not (dim or all(map(rests[0].equal, rests[1:]))):
        return None
    rows, columns, size = [], [], 0
    for part in given:
        rows.append(part.rows + size * (dim == 0))
        columns.append(part.columns + size * (dim != 0))
        size += part.shape[dim]
    shape, rest = ((len(given[0]), size), torch.cat(rests)) if dim else ((size, given[0].shape[1]), rests[0])
    entries = torch.cat(rows), torch.cat(columns), torch.cat([part.stored for part in given])
    return _from_entries(*entries, shape, None if all(part.rest is None for part in given) else rest)


def _in_full(x: Tensor) -> SparseRows:
    offsets, columns = (torch.arange(size, device=x.device) for size in (len(x) + 1, x.shape[1]))
    return SparseRows.of(offsets * x.shape[1], columns.repeat(len(x)), x.flatten(), x.shape[1])


def _densified(value: Any) -> Any:
    if type(value) is dict:
        return {key: _densified(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_densified, value))
    return value._dense if isinstance(value, SparseRows) else value
