"""One kind of link between the nodes of a graph."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, cast

import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph.adjacency import Adjacency, merged_groups, merged_rows
from gadkit.graph.cliques import Cliques
from gadkit.graph.handles import Structure, handle_for
from gadkit.graph.lists import Merged, spilled
from gadkit.graph.partition import Partition, Partitioned
from gadkit.graph.restricted import RestrictedAdjacency, RestrictedCliques
from gadkit.graph.transfer import Move

EXPLICIT_NEIGHBOURS = 64


class Relation:
    """Immutable links, usually built by `Graph`. Ops gather into each node from its neighbours.

    An *entry* is one neighbour of one node, so an undirected edge is two. Edge values follow `edge_index`.
    """

    def __init__(self, structure: Structure | Partitioned, sides: "tuple[Relation, Relation] | None" = None) -> None:
        self.held = structure
        self.handle = handle_for(structure)
        self.num_nodes = structure.num_nodes
        self.device = structure.device
        self.shared_key = isinstance(structure.whole if isinstance(structure, Partitioned) else structure, Cliques)
        self._sides = sides
        self._partitioned: tuple[Partition, Relation] | None = None

    @classmethod
    def from_rows(
        cls, offsets: Tensor, columns: Tensor, weights: Tensor | None = None, check: bool = True
    ) -> "Relation":
        """A sampler's choice, taken as it is: node v reads from `columns[offsets[v]:offsets[v + 1]]`.

        Checking makes the host wait for a GPU. Without it, a wrong number makes kernels read stray memory.
        """
        if check and ((offsets[0] != 0) | (offsets[-1] != len(columns)) | (offsets.diff() < 0).any()):
            raise InputError(f"offsets must rise from 0 to {len(columns)}, the number of columns.")
        if check and ((columns < 0) | (columns >= len(offsets) - 1)).any():
            raise InputError(f"columns are out of range for {len(offsets) - 1} nodes.")
        if weights is not None and weights.shape != columns.shape:
            raise InputError(f"weights must have shape {tuple(columns.shape)}, got {tuple(weights.shape)}.")
        weights = None if weights is None else weights.detach().float().contiguous()
        return cls(Adjacency(offsets.long().contiguous(), columns.int().contiguous(), weights))

    @property
    def structure(self) -> Structure:
        """What it holds, for work that a rank cannot do on its own rows."""
        return self.held.refuse() if isinstance(self.held, Partitioned) else self.held

    @property
    def structures(self) -> list[Structure]:
        """Its own, then those of the incoming and outgoing sides if it is directed."""
        return [each.structure for each in (self, *(self._sides or ()))]

    @property
    def in_subgraph(self) -> bool:
        return isinstance(self.held, RestrictedAdjacency | RestrictedCliques)

    @property
    def directed(self) -> bool:
        return self._sides is not None

    @property
    def incoming(self) -> "Relation":
        """Each node reads from the sources of the edges that end at it."""
        return self._sides[0] if self._sides else self

    @property
    def outgoing(self) -> "Relation":
        """Each node reads from the targets of the edges that start at it."""
        return self._sides[1] if self._sides else self

    @property
    def num_entries(self) -> int:
        return self.held.num_entries

    @property
    def num_edges(self) -> int:
        """Distinct pairs; for one side of a directed relation, its edges."""
        return self.num_entries // 2 if self.held.symmetric else self.num_entries

    @property
    def degree(self) -> Tensor:
        """(N,) float32 number of neighbours, or their total weight."""
        return self.held.degree

    @property
    def weights(self) -> Tensor | None:
        return self.held.weights

    @property
    def adjacency(self) -> Adjacency:
        """The compressed rows, for work on single edges."""
        if isinstance(self.structure, Cliques):
            raise InputError("A shared-key relation stores no single edges; call .explicit() on it first.")
        return self.structure

    @cached_property
    def edge_index(self) -> Tensor:
        """(2, entries) int64 sources and targets, ordered by target."""
        return torch.stack([self.adjacency.columns, self.adjacency.rows]).long()

    def neighbours(self, node: int) -> Tensor:
        return self.structure.neighbours(node)

    def explicit(self, limit: int = EXPLICIT_NEIGHBOURS, seed: int = 0) -> "Relation":
        """Shared keys as edges, sampled symmetrically down to `limit` per node. Other relations stay as they are."""
        explicit = self.held.explicit(limit, seed)
        return self if explicit is self.held else Relation(explicit)

    def keep(self, mask: Tensor) -> "Relation":
        """Only the entries where `mask` is true."""
        return Relation(self.adjacency.keep(mask))

    def with_self_loops(self) -> "Relation":
        """With each node among its own neighbours, for work on single edges. Other ops take `self_loops=True`."""
        return Relation(self.adjacency.with_self_loops())

    def in_units(self, unit: float) -> "Relation":
        """With its weights, if it has any, divided by `unit`."""
        if self.weights is None or unit == 1:
            return self
        sides = self._sides and (self.incoming.in_units(unit), self.outgoing.in_units(unit))
        return Relation(self.structure.in_units(unit), sides)

    def subgraph(self, nodes: Tensor) -> "Relation":
        """The links among `nodes`, renumbered in the order given."""
        sides = self._sides and (self.incoming.subgraph(nodes), self.outgoing.subgraph(nodes))
        return Relation(self.structure.subgraph(nodes), sides)

    def partitioned(self, partition: Partition) -> "Relation":
        """This rank's rows. Its plans are kept for as long as this relation is."""
        if self._partitioned is None or self._partitioned[0] != partition:
            own, *sides = cast(list[Any], self.structures)
            pairs = zip(sides, reversed(sides), strict=True)
            parts: Any = tuple(Relation(Partitioned(side, partition, (other, own))) for side, other in pairs)
            self._partitioned = partition, Relation(Partitioned(own, partition), parts or None)
        return self._partitioned[1]

    def to(self, device: torch.device | str) -> "Relation":
        device = torch.empty(0, device=device).device
        if device == self.device:
            return self
        return Relation(self.structure.to(device), self._sides and (self.incoming.to(device), self.outgoing.to(device)))

    def moved(self, move: Move) -> "Relation":
        return Relation(move(self.structure), move(self._sides))

    def __reduce__(self) -> tuple[Any, ...]:
        # A handle means nothing in a copy or in another process.
        return Relation, (self.held, self._sides)

    def __repr__(self) -> str:
        traits = {"shared key": self.shared_key, "directed": self.directed, "weighted": self.weights is not None}
        described = "".join(f", {trait}" for trait, present in traits.items() if present)
        return f"Relation({self.num_nodes:,} nodes, {self.num_edges:,} edges{described})"


def union(relations: Iterable[Relation], seed: int = 0) -> Relation:
    """Each linked pair once, with its largest weight. Among several relations, shared keys become `explicit()`."""
    first, *others = relations
    if not others:
        return first
    parts: list[Any] = [relation.explicit(seed=seed).held for relation in (first, *others)]
    # A piece of a larger graph knows how to keep the degrees that it has there.
    if hasattr(kind := type(parts[0]), "merged") and all(isinstance(part, kind) for part in parts):
        return Relation(kind.merged(parts))
    if any(part.is_mapped for part in parts):
        return Relation(spilled(Merged([(part, 1) for part in parts])))
    return Relation(merged_rows(parts, first.num_nodes))


def unions(groups: Sequence[Sequence[Relation]]) -> list[Relation]:
    """The `union` of each group of plain edges over the same nodes. The host waits for a GPU once for all."""
    rows = [[relation.adjacency for relation in group] for group in groups]
    return [Relation(merged) for merged in merged_groups(rows, groups[0][0].num_nodes)] if groups else []
