"""Graphs, their relations and splits."""

from gadkit.graph.building import Edges, SharedKey
from gadkit.graph.feature_store import FeatureStore
from gadkit.graph.graph import Graph
from gadkit.graph.mapped import blocks, columns_of, is_mapped, release, take, temporary
from gadkit.graph.relation import Relation, union
from gadkit.graph.split import Split
from gadkit.graph.synthetic import fraud_rings

__all__ = [
    "Edges",
    "FeatureStore",
    "Graph",
    "Relation",
    "SharedKey",
    "Split",
    "blocks",
    "columns_of",
    "fraud_rings",
    "is_mapped",
    "release",
    "take",
    "temporary",
    "union",
]
