"""Graphs, their relations and splits."""

from gadkit.graph.building import Edges, SharedKey
from gadkit.graph.feature_store import FeatureStore
from gadkit.graph.graph import Graph
from gadkit.graph.relation import EXPLICIT_NEIGHBOURS, Relation, union, unions
from gadkit.graph.sparse_rows import SparseRows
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
    "SparseRows",
    "Split",
    "distinct",
    "fraud_rings",
    "on_both",
    "on_host",
    "select",
    "union",
    "unions",
]
