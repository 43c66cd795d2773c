"""Graphs, their relations and splits."""

from gadkit.graph.building import Edges, SharedKey
from gadkit.graph.graph import Graph
from gadkit.graph.relation import Relation, union
from gadkit.graph.split import Split
from gadkit.graph.synthetic import fraud_rings

__all__ = ["Edges", "Graph", "Relation", "SharedKey", "Split", "fraud_rings", "union"]
