"""Edge weights in the units of the training graph."""

from gadkit.errors import InputError
from gadkit.features.schema import READ_ALIKE
from gadkit.graph import Graph

# By relation. An unweighted one is absent, and one without edges, which may yet be either, has None.
Units = dict[str, float | None]


def units_of(graph: Graph) -> Units:
    """The median weight counts as 1, so that cents and dollars give the same model."""
    return {
        name: relation.adjacency.median_weight() if relation.num_entries else None
        for name, relation in graph.relations.items()
        if relation.weights is not None or not relation.num_entries
    }


def require_alike(graph: Graph, units: Units) -> None:
    for name, relation in graph.relations.items():
        weighted, either = relation.weights is not None, name in units and units[name] is None
        if weighted != (name in units) and not either and relation.num_entries:
            now, then = ("weights", "none") if weighted else ("no weights", "them")
            remedy = READ_ALIKE if graph.spec else ""
            raise InputError(f"The relation {name!r} has {now} in this graph, but had {then} in training.{remedy}")


def in_units(graph: Graph, units: Units) -> Graph:
    return graph.with_relations({name: each.in_units(units.get(name) or 1) for name, each in graph.relations.items()})
