"""The part of a graph that a node's score depends on, and copies of it from which causes are removed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from gadkit.graph import Graph, Relation
from gadkit.graph.adjacency import Adjacency, offsets_of
from gadkit.graph.cliques import Cliques
from gadkit.graph.handles import Structure
from gadkit.graph.mapped import take
from gadkit.training.explanation.walk import Entries, Walk

# A model that looks further sees the nodes at this distance as if they had no other neighbours.
_MOST_STEPS = 6
# For a model that reads the whole graph: the steps taken, and how many times `limit` may be kept whole instead.
_GLOBAL_STEPS, _WHOLE_GRAPH = 2, 8


class Removal(NamedTuple):
    """Columns that become typical, neighbours (rows of the field) that are unlinked, or relations that are cut."""

    kind: str
    members: Tensor


@dataclass(frozen=True, eq=False)
class _SizedCliques(Cliques):
    """Keys at the rim of a field, of which only the size is read."""

    unseen: Tensor

    @cached_property
    def degree(self) -> Tensor:
        return self.counts.float() + self.unseen

    def to(self, device: torch.device) -> "_SizedCliques":
        return self if device == self.device else _SizedCliques(self.keys.to(device), self.unseen.to(device))


class Field:
    """A node's receptive field, reading at most `limit` links per step.

    Filters read degrees one hop beyond their reach. That further ring is included if it fits. Otherwise, and wherever
    neighbours were sampled, weights make up for the links left out, so that every node keeps its degree.
    """

    def __init__(self, graph: Graph, node: int, hops: float, limit: int) -> None:
        self.graph, walk = graph, Walk(graph, node)
        walk.step(limit)
        # A sampled neighbour stands for many, so removing it would overstate its effect.
        self.crowded = tuple(name for name in graph.relations if name in walk.sampled)
        reached = _walk_everywhere(walk, limit) if math.isinf(hops) else _walk_within(walk, hops, limit)
        # Whether it holds every node and link within the model's reach.
        self.complete = reached and not walk.sampled
        self._needs_weights = not self.complete or (walk.steps <= hops and len(walk.frontier) > 0)
        self.nodes = (walk.ring >= 0).nonzero()[:, 0]
        self._x = take(graph.x, self.nodes)
        self.centre = int(self._local(self.nodes.new_tensor(node)))
        # Per relation, the neighbours that can be removed one by one.
        self.removable = torch.zeros(len(graph.relations), len(self.nodes), dtype=torch.bool, device=graph.device)
        self._structures: dict[str, list[Structure]] = {}
        for number, (name, relation) in enumerate(graph.relations.items()):
            own, *sides = relation.structures
            mirrors = zip([own, *sides], [own, *sides[::-1]], strict=True)
            self._structures[name] = [self._restricted(walk, structure, mirror) for structure, mirror in mirrors]
            if name not in self.crowded:
                self.removable[number, self._local(relation.neighbours(node))] = True

    @property
    def size(self) -> int:
        """The numbers that one copy holds."""
        entries = sum(len(each.columns) for structures in self._structures.values() for each in structures)
        return len(self.nodes) * self.graph.num_features + entries

    def copies(self, removals: Sequence[Removal], typical: Tensor) -> tuple[Graph, Tensor]:
        """One graph with a disjoint copy of the field per removal, and the row of the centre in each."""
        count, graph = len(removals), self.graph
        x = self._x.repeat(count, 1, 1)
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
        y = None if graph.y is None else graph.y[self.nodes].repeat(count)
        joined = Graph(x.flatten(0, 1), relations, y, feature_names=graph.feature_names, categories=graph.categories)
        return joined, torch.arange(count, device=graph.device) * len(self.nodes) + self.centre

    def _local(self, nodes: Tensor) -> Tensor:
        return torch.searchsorted(self.nodes, nodes)

    def _restricted(self, walk: Walk, structure: Structure, mirror: Structure) -> Structure:
        read, size = walk.entries(structure), len(self.nodes)
        if isinstance(structure, Cliques):
            cliques = structure.clique[self.nodes]
            kept = Cliques(torch.where(structure.keys[self.nodes] < 0, -1, cliques))
            unseen = (structure.degree[self.nodes] - kept.degree) * ~torch.isin(cliques, read.rows)
            return _SizedCliques(kept.keys, unseen)
        back = walk.entries(mirror)
        rows, columns, weights = map(torch.cat, zip(read, (back.columns, back.rows, back.weights), strict=True))
        pairs, pair_of = (self._local(rows) * size + self._local(columns)).unique(return_inverse=True)
        entries = Entries(pairs // size, pairs % size, weights.new_empty(len(pairs)).scatter_(0, pair_of, weights))
        if self._needs_weights:
            entries = _with_degrees(entries, structure.degree[self.nodes], walk.ring[self.nodes])
        offsets = offsets_of(torch.bincount(entries.rows, minlength=size))
        plain = structure.weights is None and bool((entries.weights == 1).all())
        # Scoring only gathers along rows, so a link may weigh more at one end than at the other.
        return Adjacency(offsets, entries.columns.int(), None if plain else entries.weights, structure.symmetric)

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
        return whole.keep(kept.flatten(), structure.symmetric)


def _walk_within(walk: Walk, hops: float, limit: int) -> bool:
    """Returns whether the walk went as far as the model looks."""
    while walk.steps < min(hops, _MOST_STEPS) and len(walk.frontier):
        walk.step(limit)
    if walk.steps == hops and not walk.sampled and walk.next_lengths().sum() <= limit:
        walk.step(limit)
    return walk.steps >= hops or not len(walk.frontier)


def _walk_everywhere(walk: Walk, limit: int) -> bool:
    """Reads the whole graph if it is small, and otherwise the node's surroundings and an even sample of the rest."""
    everyone = torch.arange(len(walk.ring), device=walk.ring.device)
    size = len(everyone) + sum(len(relation.structure.columns) for relation in walk.relations.values())
    if size <= _WHOLE_GRAPH * limit:
        walk.meet(everyone)
        walk.step(size)
        return True
    while walk.steps < _GLOBAL_STEPS:
        walk.step(limit)
    walk.meet(everyone[:: math.ceil(len(everyone) / limit)])
    return False


def _with_degrees(entries: Entries, degree: Tensor, ring: Tensor) -> Entries:
    """A node's links that lead on are scaled up to stand for those left out. If it has none, a self-loop does."""
    rows, columns, weights = entries
    onward, counts = ring[columns] >= ring[rows], torch.bincount(rows, minlength=len(degree))
    present, leading_on = (torch.segment_reduce(part, "sum", lengths=counts) for part in (weights, weights * onward))
    missing = (degree - present).where(degree > present * 1.0001, 0)
    weights = weights.where(~onward, weights * (1 + missing / leading_on)[rows])
    looped = ((missing > 0) & (leading_on == 0)).nonzero()[:, 0]
    rows, columns, weights = map(
        torch.cat, zip((rows, columns, weights), (looped, looped, missing[looped]), strict=True)
    )
    order = (rows * len(degree) + columns).argsort()
    return Entries(rows[order], columns[order], weights[order])
