"""The part of a relation around some nodes, renumbered in rising order. Every node keeps its true degree.

Only the inner nodes have their lists, which may be samples. The others form the boundary, and are there to be read.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import torch
from torch import Tensor

from gadkit.graph.adjacency import Adjacency, merged_rows, offsets_of
from gadkit.graph.cliques import Cliques
from gadkit.graph.lists import Lists, Merged
from gadkit.graph.transfer import Move


@dataclass(frozen=True, eq=False)
class Origin:
    # Cliques if the lists are samples of shared keys.
    whole: Lists | Cliques
    # Each node's number there.
    nodes: Tensor
    # Which nodes' lists were cut down, if any were.
    cut: Tensor | None = None
    unit: float = 1


@dataclass(frozen=True, eq=False, kw_only=True)
class RestrictedAdjacency(Adjacency):
    origin: Origin
    # The same entries, before a sample's weights were raised to add up to the degree.
    plain: Adjacency
    looped: bool = False
    # For one side of a directed relation, the rows of the relation itself.
    both: "RestrictedAdjacency | None" = None

    @classmethod
    def of(cls, plain: Adjacency, origin: Origin, both: "RestrictedAdjacency | None" = None) -> "RestrictedAdjacency":
        weights = plain.weights
        if origin.cut is not None:
            cut = origin.cut.nonzero()[:, 0]
            factors = torch.ones_like(plain.degree)
            factors[cut] = (origin.whole.degree_of(origin.nodes[cut]) / origin.unit).to(factors) / plain.degree[cut]
            weights = factors.index_select(0, plain.rows) * (1 if weights is None else weights)
        return cls(plain.offsets, plain.columns, weights, origin=origin, plain=plain, both=both)

    @cached_property
    def degree(self) -> Tensor:
        return (self.origin.whole.degree_of(self.origin.nodes) / self.origin.unit + self.looped).to(self.device)

    def degree_of(self, nodes: Tensor) -> Tensor:
        return self.degree[nodes]

    @cached_property
    def full_counts(self) -> Tensor:
        return self.origin.whole.most_of(self.origin.nodes).to(self.device) + self.looped

    @property
    def names(self) -> Tensor:
        return self.origin.nodes.to(self.device)

    @property
    def symmetrised(self) -> "RestrictedAdjacency":
        return self.both or self

    def explicit(self, limit: int, seed: int) -> "RestrictedAdjacency":
        whole = self.origin.whole
        if not isinstance(whole, Cliques):
            return self
        return RestrictedAdjacency.of(self.plain, replace(self.origin, whole=whole.ring(limit, seed)))

    def with_self_loops(self) -> "RestrictedAdjacency":
        rows = super().with_self_loops()
        return replace(self, offsets=rows.offsets, columns=rows.columns, weights=rows.weights, looped=True)

    def in_units(self, unit: float) -> "RestrictedAdjacency":
        if self.plain.weights is None or unit == 1:
            return self
        origin = replace(self.origin, unit=self.origin.unit * unit)
        return RestrictedAdjacency.of(self.plain.in_units(unit), origin, self.both and self.both.in_units(unit))

    def to(self, device: torch.device) -> "RestrictedAdjacency":
        if device == self.device:
            return self
        moved = cast(RestrictedAdjacency, super().to(device))
        return replace(moved, plain=self.plain.to(device), both=self.both and self.both.to(device))

    def moved(self, move: Move) -> "RestrictedAdjacency":
        """With what it knows of the whole graph, which stays behind."""
        other = replace(cast(RestrictedAdjacency, super().moved(move)), plain=move(self.plain), both=move(self.both))
        vars(other).update(degree=move(self.degree), full_counts=move(self.full_counts))
        return other

    @classmethod
    def merged(cls, parts: Sequence["RestrictedAdjacency"]) -> "RestrictedAdjacency":
        """Of `explicit` ones over the same nodes."""
        origins = [part.origin for part in parts]
        cuts = [origin.cut for origin in origins if origin.cut is not None]
        whole = Merged([(cast(Lists, origin.whole), origin.unit) for origin in origins])
        origin = Origin(whole, origins[0].nodes, torch.stack(cuts).any(0) if cuts else None)
        merged = cls.of(merged_rows([part.plain for part in parts], parts[0].num_nodes), origin)
        return merged.with_self_loops() if any(part.looped for part in parts) else merged


@dataclass(frozen=True, eq=False, kw_only=True)
class RestrictedCliques(Cliques):
    """Shared keys, with every member of the inner nodes' cliques."""

    whole: Cliques
    nodes: Tensor
    inner: Tensor

    @cached_property
    def degree(self) -> Tensor:
        return self.whole.degree_of(self.nodes).to(self.device)

    def explicit(self, limit: int, seed: int) -> RestrictedAdjacency:
        ring = self.whole.ring(limit, seed)
        lists = ring.lists_of(self.nodes[self.inner])
        plain = placed(lists, self.inner, torch.searchsorted(self.nodes, lists.columns), len(self.nodes))
        return RestrictedAdjacency.of(plain, Origin(ring, self.nodes)).to(self.device)


def placed(lists: Adjacency, rows: Tensor, columns: Tensor, num_nodes: int) -> Adjacency:
    """`lists` as the rising `rows` of a square structure, with new `columns`."""
    counts = lists.counts.new_zeros(num_nodes).index_copy_(0, rows, lists.counts)
    return Adjacency(offsets_of(counts), columns.int(), lists.weights)
