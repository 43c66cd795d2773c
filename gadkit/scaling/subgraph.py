"""The part of a graph within some hops of some nodes, read without touching the rest."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, cast

import torch
from torch import Tensor

from gadkit.graph import Graph, Relation
from gadkit.graph.adjacency import Adjacency, entries_in, offsets_of
from gadkit.graph.cliques import Cliques
from gadkit.graph.handles import Structure
from gadkit.graph.mapped import take
from gadkit.graph.restricted import Origin, RestrictedAdjacency, RestrictedCliques, placed
from gadkit.ops.sample_neighbours import sampled_entries

# Marking nodes beats sorting them unless the graph has this many times more.
_MARKS_UP_TO = 16


class _Extent(NamedTuple):
    nodes: Tensor
    # The rows here of the nodes that have lists.
    inner: Tensor
    # By structure of the whole graph: those lists, and their columns as rows here.
    lists: dict[Structure, Adjacency]
    columns: dict[Structure, Tensor]


class ReceptiveField:
    """A subgraph in which ops that reach `hops` far give `nodes` what the whole would. All nodes keep their degrees.

    Args:
        graph: the whole graph.
        nodes: (n,) int64 rows of it, which may repeat.
        hops: how many steps along edges to go.
        fanout: the most neighbours that a node keeps per relation, weighted to stand for the rest. Its choice depends
            on the seed alone, and not on the other `nodes`.
        sides: whether a directed relation keeps its incoming and outgoing sides. If not, they are the relation itself.

    Attributes:
        graph: the subgraph.
        nodes: the row in the whole graph of each node here, rising.
        targets: (n,) the row here of each node that was asked for.
    """

    def __init__(
        self, graph: Graph, nodes: Tensor, hops: int, fanout: int | None = None, seed: int = 0, sides: bool = True
    ) -> None:
        self._whole, self._asked, self._companions = graph, nodes.to(graph.device), list[Tensor]()
        self._hops, self._fanout, self._seed = hops, fanout, seed
        self._structures = {name: each.structures[: 3 if sides else 1] for name, each in graph.relations.items()}

    def including(self, companions: Sequence[Tensor]) -> "ReceptiveField":
        """With more nodes of the whole graph, which join as if they were neighbours of a target."""
        other = object.__new__(type(self))
        vars(other).update({name: value for name, value in vars(self).items() if not hasattr(type(self), name)})
        other._companions = [*self._companions, *companions]
        return other

    @cached_property
    def _extent(self) -> _Extent:
        distinct = dict.fromkeys(each for some in self._structures.values() for each in some)
        reached, inner = self._asked.unique(), self._asked[:0]
        # A node's list is the same each time that it is read, and the earlier rings are the smaller part.
        for _ in range(max(self._hops, 1)):
            inner = reached if self._hops else inner
            lists = {whole: _read(whole, inner, self._fanout, self._seed) for whole in distinct}
            found = [reached, *(each.columns.long() for each in lists.values()), *self._companions]
            reached, places = _numbered(torch.cat(found), self._whole.num_nodes)
            if len(reached) == len(inner):
                break
        rows, *columns = places.split([len(part) for part in found])
        return _Extent(reached, rows[: len(inner)], lists, dict(zip(distinct, columns, strict=False)))

    @property
    def nodes(self) -> Tensor:
        return self._extent.nodes

    @cached_property
    def targets(self) -> Tensor:
        return torch.searchsorted(self.nodes, self._asked.contiguous())

    @cached_property
    def graph(self) -> Graph:
        """Only now are the features read."""
        return self._whole.at_rows(self.nodes, self.relations)

    @cached_property
    def relations(self) -> dict[str, Relation]:
        relations = {}
        for name, (whole, *sides) in self._structures.items():
            own = self._restricted(whole)
            into, out_of = [Relation(self._restricted(side, cast(RestrictedAdjacency, own))) for side in sides] or [
                Relation(own)
            ] * 2
            relations[name] = Relation(own, (into, out_of) if self._whole.relations[name].directed else None)
        return relations

    def _restricted(
        self, whole: Adjacency | Cliques, both: RestrictedAdjacency | None = None
    ) -> RestrictedAdjacency | RestrictedCliques:
        nodes, inner, lists, cut = self.nodes, self._extent.inner, self._extent.lists[whole], None
        if isinstance(whole, Cliques) and self._fanout is None:
            return RestrictedCliques(take(whole.keys, nodes), whole=whole, nodes=nodes, inner=inner)
        if self._fanout and len(shortened := inner[lists.counts < whole.most_of(nodes[inner])]):
            cut = torch.zeros_like(nodes, dtype=torch.bool).index_fill_(0, shortened, True)
        return RestrictedAdjacency.of(
            placed(lists, inner, self._extent.columns[whole], len(nodes)), Origin(whole, nodes, cut), both
        )


def _read(whole: Adjacency | Cliques, nodes: Tensor, fanout: int | None, seed: int) -> Adjacency:
    if isinstance(whole, Adjacency):
        if fanout is None:
            return whole.lists_of(nodes)
        return whole.at(*sampled_entries(take(whole.offsets, nodes), whole.most_of(nodes), nodes, fanout, seed))
    cliques = whole.clique[nodes] if fanout else whole.clique[nodes].unique()
    begins = whole.offsets[cliques]
    if fanout is None:
        members = whole.columns[entries_in(begins, whole.offsets[cliques + 1] - begins)[1]]
        return Adjacency(offsets_of(begins[:0]), members)
    offsets, entries = sampled_entries(begins, whole.counts[nodes], nodes, fanout, seed)
    # The draw is among the other members, so from the node's own place on they move up by one.
    entries += whole.columns[entries] >= nodes.repeat_interleave(offsets.diff())
    return Adjacency(offsets, whole.columns[entries])


def _numbered(nodes: Tensor, num_nodes: int) -> tuple[Tensor, Tensor]:
    """The distinct nodes in rising order, and the place of each given one among them."""
    if num_nodes > _MARKS_UP_TO * len(nodes):
        return nodes.unique(return_inverse=True)
    marks = torch.zeros(num_nodes, dtype=torch.bool, device=nodes.device).index_fill_(0, nodes, True)
    distinct, places = marks.nonzero()[:, 0], nodes.new_empty(num_nodes)
    places[distinct] = torch.arange(len(distinct), device=nodes.device)
    return distinct, places.index_select(0, nodes)
