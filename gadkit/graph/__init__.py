"""Graphs, their relations and splits."""

from gadkit.graph.building import Edges, SharedKey
from gadkit.graph.feature_store import FeatureStore
from gadkit.graph.graph import Graph
from gadkit.graph.mapped import blocks, columns_of, is_mapped, release, take, temporary
from gadkit.graph.relation import EXPLICIT_NEIGHBOURS, Relation, union, unions
from gadkit.graph.split import Split
from gadkit.graph.synthetic import fraud_rings
from gadkit.graph.transfer import distinct, on_both, on_host, select

__all__ = [
    "EXPLICIT_NEIGHBOURS",
    "Edges",
    "FeatureStore",
    "Graph",
    "Relation",
    "SharedKey",
    "Split",
    "blocks",
    "columns_of",
    "distinct",
    "fraud_rings",
    "is_mapped",
    "on_both",
    "on_host",
    "release",
    "select",
    "take",
    "temporary",
    "union",
    "unions",
]
