"""Per node, the counts, sums and extremes of its edges' columns. Edges are read a bounded run at a time."""

from collections.abc import Iterator

import numpy as np

from gadkit.io.tables.table import runs


def count(nodes: np.ndarray, num_nodes: int) -> np.ndarray:
    counts = np.zeros(num_nodes, np.int64)
    for (some,) in runs(nodes, least=num_nodes):
        counts += np.bincount(some, minlength=num_nodes)
    return counts


def extremes(nodes: np.ndarray, numbers: np.ndarray, num_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest; NaN for a node without a number."""
    low, high = np.full(num_nodes, np.inf), np.full(num_nodes, -np.inf)
    for some, values in _filled(nodes, numbers, num_nodes):
        np.minimum.at(low, some, values)
        np.maximum.at(high, some, values)
    return np.where(np.isinf(low), np.nan, low), np.where(np.isinf(high), np.nan, high)


def moments(nodes: np.ndarray, numbers: np.ndarray, num_nodes: int) -> Iterator[tuple[str, np.ndarray]]:
    counts, total, squares = np.zeros((3, num_nodes))
    for some, values in _filled(nodes, numbers, num_nodes):
        counts += np.bincount(some, minlength=num_nodes)
        total += np.bincount(some, values, num_nodes)
    counts[counts == 0] = np.nan
    mean = total / counts
    for some, values in _filled(nodes, numbers, num_nodes):
        squares += np.bincount(some, (values - mean[some]) ** 2, num_nodes)
    yield "total", total
    yield "mean", mean
    yield "spread of", np.sqrt(squares / counts)


def _filled(nodes: np.ndarray, numbers: np.ndarray, num_nodes: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for some, values in runs(nodes, numbers, least=num_nodes):
        gaps = np.isnan(values)
        rows = ~gaps if gaps.any() else slice(None)
        yield some[rows].astype(np.intp), values[rows]
