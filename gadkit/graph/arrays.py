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
