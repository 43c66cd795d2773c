"""Callers' tensors, arrays and lists as checked NumPy arrays."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
import torch

from gadkit.errors import InputError

ArrayLike: TypeAlias = Any


def as_array(values: ArrayLike, what: str) -> np.ndarray:
    """A dense array that may share memory with `values`, so it must not be written to."""
    if isinstance(values, torch.Tensor):
        dense = values.detach().to_dense().cpu()
        return (dense.float() if dense.dtype == torch.bfloat16 else dense).numpy()
    if np.ma.is_masked(values):
        return np.ma.filled(values.astype(np.float64), np.nan)
    try:
        return np.asarray(values.toarray() if sp.issparse(values) else values)
    except ValueError as error:
        raise InputError(f"{what} must be a rectangular array: {error}") from error


def as_sparse(values: ArrayLike, what: str) -> Any:
    """A SciPy matrix if `values` is a sparse matrix of SciPy's or torch's, else None. It may share memory."""
    if isinstance(values, torch.Tensor) and values.layout != torch.strided and values.dim() == values.sparse_dim() == 2:
        values = values.detach().cpu()
        # SciPy checks the indices, which torch takes on trust.
        if values.layout in (torch.sparse_csr, torch.sparse_csc):
            by_row = values if values.layout == torch.sparse_csr else values.t()
            parts = (as_array(each, what) for each in (by_row.values(), by_row.col_indices(), by_row.crow_indices()))
            matrix = sp.csr_array(_widened(*parts), tuple(by_row.shape))
            matrix.check_format(full_check=True)
            return matrix if by_row is values else matrix.T
        entries = values.to_sparse_coo().coalesce()
        places = tuple(entries.indices().numpy())
        return sp.coo_array(_widened(as_array(entries.values(), what), places), tuple(values.shape))
    return values if sp.issparse(values) and values.ndim == 2 else None


def _widened(values: np.ndarray, *indices: Any) -> tuple[Any, ...]:
    """SciPy's matrices hold no float16."""
    return values.astype(np.float32) if values.dtype == np.float16 else values, *indices


def as_numbers(values: ArrayLike, what: str, dtype: type[np.floating] = np.float64) -> np.ndarray:
    """A C-ordered floating-point copy. Values too large for `dtype` become infinite."""
    array = as_array(values, what)
    if array.dtype.kind not in "biufO":
        raise InputError(f"{what} must be real numbers, got {array.dtype}.")
    try:
        with np.errstate(over="ignore"):
            return np.array(array, dtype=dtype, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be real numbers: {error}") from error


def as_integers(values: ArrayLike, what: str) -> np.ndarray:
    array = as_array(values, what)
    if array.size == 0:
        return array.astype(np.int64)
    if array.dtype.kind not in "iu":
        raise InputError(f"{what} must be integers, got {array.dtype}.")
    return array


def require_length(array: np.ndarray, length: int, what: str, per: str) -> None:
    if array.shape != (length,):
        raise InputError(f"{what} must have one value per {per}, so length {length}; got shape {array.shape}.")


def require_nodes(nodes: np.ndarray, num_nodes: int, what: str) -> None:
    if nodes.size and (nodes.min() < 0 or nodes.max() >= num_nodes):
        position = np.argwhere((nodes < 0) | (nodes >= num_nodes))[0]
        raise InputError(
            f"{what} has node index {nodes[tuple(position)]} at position {position[-1]}, "
            f"out of range for {num_nodes} nodes (0 to {num_nodes - 1})."
        )
