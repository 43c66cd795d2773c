"""The part of a graph that a node's score depends on, and copies of it from which causes are removed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gadkit.explain.surroundings import Surroundings
from gadkit.graph import Graph, Relation
from gadkit.graph.adjacency import Adjacency, merged_rows, offsets_of
from gadkit.graph.cliques import Cliques
from gadkit.graph.handles import Structure
from gadkit.scaling import ReceptiveField


class Removal(NamedTuple):
    """Columns that become typical, neighbours (rows of the subgraph) that are unlinked, or relations that are cut."""

    kind: str
    members: Tensor


class _Looped(Adjacency):
    """Links, and self-loops that stand for those left out."""

    @classmethod
    def of(cls, links: Adjacency) -> "_Looped":
        return cls(links.offsets, links.columns, links.weights, links.symmetric)

    @classmethod
    def merged(cls, parts: Sequence["_Looped"]) -> "_Looped":
        """Each relation leaves out links of its own, so the loops add up."""
        merged = merged_rows(parts, parts[0].num_nodes)
        if not (at_loops := merged.rows == merged.columns).any():
            return cls.of(merged)
        loops = torch.stack([part.keep(part.rows == part.columns).degree for part in parts]).sum(0)
        weights = loops[merged.rows].where(at_loops, 1 if merged.weights is None else merged.weights)
        return cls.of(replace(merged, weights=weights))


@dataclass(frozen=True, eq=False)
class _SizedCliques(Cliques):
    """Shared keys, of which those at the boundary have members outside the subgraph."""

    unseen: Tensor

    @cached_property
    def degree(self) -> Tensor:
        return self.counts.float() + self.unseen

    def explicit(self, limit: int, seed: int) -> _Looped:
        links = super().explicit(limit, seed)
        missing = self.degree.clamp(max=limit) - links.degree
        if not (looped := (self.unseen > 0) & (missing > 0)).any():
            return _Looped.of(links)
        loops = Adjacency(offsets_of(looped), looped.nonzero()[:, 0].int(), missing[looped], symmetric=True)
        return _Looped.of(merged_rows([links, loops], self.num_nodes))

    def to(self, device: torch.device) -> "_SizedCliques":
        return self if device == self.device else _SizedCliques(self.keys.to(device), self.unseen.to(device))


class EditableSubgraph:
    """A node's surroundings as a graph. Weights make up for the links left out, so nodes keep their degrees."""

    def __init__(self, graph: Graph, node: int, hops: float, links: int) -> None:
        self._around = around = Surroundings(graph, node, hops, links)
        self.complete, self.crowded = around.complete, around.crowded
        self.nodes = (around.distance >= 0).nonzero()[:, 0]
        self.rows, self.centre = graph.at_rows(self.nodes, {}), int(self._local(self.nodes.new_tensor(node)))
        self.no_removal = Removal("feature", self.nodes[:0])
        # Per relation, the neighbours that can be removed one by one. A sampled neighbour stands for many, so removing
        # it would overstate its effect.
        self.removable = torch.zeros(len(graph.relations), len(self.nodes), dtype=torch.bool, device=graph.device)
        self._structures: dict[str, list[Structure]] = {}
        for number, (name, relation) in enumerate(graph.relations.items()):
            self._structures[name] = self._restricted(name, relation, around.fields[name])
            if name not in self.crowded:
                self.removable[number, self._local(relation.neighbours(node))] = True

    @property
    def size(self) -> int:
        """The numbers that one copy holds."""
        entries = sum(len(each.columns) for structures in self._structures.values() for each in structures)
        return self.rows.x.numel() + entries

    def copies(self, removals: Sequence[Removal], typical: Tensor) -> tuple[Graph, Tensor]:
        """One graph with a disjoint copy of the subgraph per removal, and the row of the centre in each."""
        count, graph = len(removals), self.rows
        x = graph.x.repeat(count, 1, 1)
        # The neighbours that the centre loses. A mark on the centre itself stands for all of them.
        cut = self.removable.new_zeros(count, *self.removable.shape)
        for copy, (kind, members) in enumerate(removals):
            if kind == "feature":
                x[copy, self.centre, members] = typical[members]
            elif kind == "neighbour":
                cut[copy][:, members] = self.removable[:, members]
            else:
                cut[copy, members, self.centre] = True
        relations = {}
        for number, (name, structures) in enumerate(self._structures.items()):
            own, *sides = (self._repeated(structure, cut[:, number]) for structure in structures)
            relations[name] = Relation(own, (Relation(sides[0]), Relation(sides[1])) if sides else None)
        y = None if graph.y is None else graph.y.index_fill(0, self.nodes.new_tensor(self.centre), -1).repeat(count)
        joined = Graph(x.flatten(0, 1), relations, y, feature_names=graph.feature_names, categories=graph.categories)
        return joined, torch.arange(count, device=graph.device) * len(self.nodes) + self.centre

    def _local(self, nodes: Tensor) -> Tensor:
        return torch.searchsorted(self.nodes, nodes)

    def _restricted(self, name: str, relation: Relation, fields: list[ReceptiveField]) -> list[Structure]:
        if isinstance(whole := relation.structure, Cliques):
            kept = Cliques(torch.where(whole.keys[self.nodes] < 0, -1, whole.clique[self.nodes]))
            read = torch.cat([self.nodes[:0], *(field.nodes for field in fields)])
            at_boundary = ~torch.isin(whole.clique[self.nodes], whole.clique[read])
            return [_SizedCliques(kept.keys, (whole.degree_of(self.nodes) - kept.degree) * at_boundary)]
        sides = [self._entries(name, fields, side) for side in range(len(relation.structures))]
        # A link that was read from one end is the other end's too: in the relation itself, or in the other side.
        return list(map(self._joined, relation.structures, sides, [sides[0], *sides[:0:-1]]))

    def _entries(self, name: str, fields: list[ReceptiveField], side: int) -> Tensor:
        """(3, entries) float64: the node that reads, the node that it reads from, and the weight."""
        entries = [self.nodes.new_empty(3, 0, dtype=torch.float64)]
        for field in fields:
            restricted: Any = field.relations[name].structures[side]
            lists, nodes = restricted.plain, self._local(field.nodes).double()
            weights = nodes.new_ones(lists.num_entries) if lists.weights is None else lists.weights.double()
            entries.append(torch.stack([nodes[lists.rows], nodes[lists.columns], weights]))
        return torch.cat(entries, 1)

    def _joined(self, whole: Structure, read: Tensor, mirrored: Tensor) -> Structure:
        size, (rows, columns, weights) = len(self.nodes), torch.cat([read, mirrored[[1, 0, 2]]], 1)
        pairs, pair_of = (rows.long() * size + columns.long()).unique(return_inverse=True)
        rows, columns = pairs // size, pairs % size
        weights = weights.new_empty(len(pairs)).scatter_(0, pair_of, weights).float()
        if self._around.lacks_links:
            degree, distance = whole.degree_of(self.nodes), self._around.distance[self.nodes]
            rows, columns, weights = _with_degrees(rows, columns, weights, degree, distance)
        offsets = offsets_of(torch.bincount(rows, minlength=size))
        plain = whole.weights is None and bool((weights == 1).all())
        # Scoring only gathers along rows, so a link may weigh more at one end than at the other.
        return Adjacency(offsets, columns.int(), None if plain else weights, whole.symmetric)

    def _repeated(self, structure: Structure, cut: Tensor) -> Structure:
        count, copy = len(cut), torch.arange(len(cut), device=cut.device)[:, None]
        if isinstance(structure, _SizedCliques):
            keys = (structure.keys * count + copy).masked_fill(cut | (structure.keys < 0), -1)
            return _SizedCliques(keys.flatten(), structure.unseen.repeat(count))
        rows, columns = structure.rows, structure.columns  # type: ignore[union-attr]
        own = ((rows == self.centre) | (columns == self.centre)).nonzero()[:, 0]
        kept = cut.new_ones(count, len(columns))
        kept[:, own] = ~(cut[:, rows[own]] | cut[:, columns[own]])
        shifted = (columns + copy.int() * len(self.nodes)).flatten()
        weights = None if structure.weights is None else structure.weights.repeat(count)
        whole = Adjacency(offsets_of(structure.counts.repeat(count)), shifted, weights)
        return _Looped.of(whole.keep(kept.flatten(), structure.symmetric))


def _with_degrees(rows: Tensor, columns: Tensor, weights: Tensor, degree: Tensor, distance: Tensor) -> list[Tensor]:
    """A node's links that lead on are scaled up to stand for those left out. If it has none, a self-loop does."""
    onward, counts = distance[columns] >= distance[rows], torch.bincount(rows, minlength=len(degree))
    present, leading_on = (torch.segment_reduce(part, "sum", lengths=counts) for part in (weights, weights * onward))
    missing = (degree - present).where(degree > present * 1.0001, 0)
    weights = weights.where(~onward, weights * (1 + missing / leading_on)[rows])
    looped = ((missing > 0) & (leading_on == 0)).nonzero()[:, 0]
    rows, columns, weights = map(
        torch.cat, zip((rows, columns, weights), (looped, looped, missing[looped]), strict=True)
    )
    order = (rows * len(degree) + columns).argsort()
    return [rows[order], columns[order], weights[order]]
