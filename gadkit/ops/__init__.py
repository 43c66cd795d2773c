"""Differentiable operations over a relation, on gadkit's compiled kernels."""

from importlib import import_module
from typing import Any

from gadkit.ops.edge_gate import edge_gate
from gadkit.ops.grouped_mean import grouped_mean
from gadkit.ops.laplacian_polynomial import MAX_ORDER, chebyshev_polynomial, laplacian_polynomial
from gadkit.ops.neighbour_covariance import covariance_runs, neighbour_covariance
from gadkit.ops.neighbour_max import neighbour_max, neighbour_min
from gadkit.ops.neighbour_std import neighbour_std
from gadkit.ops.neighbour_sum import neighbour_mean, neighbour_sum
from gadkit.ops.sample_neighbours import sample_neighbours
from gadkit.ops.select_nearest import select_nearest
from gadkit.ops.sequence_attention import sequence_attention
from gadkit.ops.signed_attention import signed_attention
from gadkit.ops.weighted_sum import edge_dot, weighted_sum

__all__ = [
    "MAX_ORDER",
    "chebyshev_polynomial",
    "covariance_runs",
    "edge_dot",
    "edge_gate",
    "grouped_mean",
    "laplacian_polynomial",
    "neighbour_covariance",
    "neighbour_max",
    "neighbour_mean",
    "neighbour_min",
    "neighbour_std",
    "neighbour_sum",
    "sample_neighbours",
    "select_nearest",
    "sequence_attention",
    "signed_attention",
    "weighted_sum",
]


def __getattr__(name: str) -> Any:
    """`ops.ReceptiveField` is built on the ops, so it is looked up on first use."""
    if name == "ReceptiveField":
        return import_module("gadkit.scaling").ReceptiveField
    raise AttributeError(f"module 'gadkit.ops' has no attribute {name!r}")
