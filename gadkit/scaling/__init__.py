"""Graphs larger than a device: subgraphs, partitions with their exchange, and layer-wise inference."""

from gadkit.scaling.subgraph import ReceptiveField

__all__ = ["ReceptiveField"]
