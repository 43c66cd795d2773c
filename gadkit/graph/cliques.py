"""A shared-key relation: every pair of nodes with the same key is linked, yet only the keys are stored."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from gadkit.graph.adjacency import Adjacency, entries_in, offsets_of
from gadkit.graph.plan import Plan
from gadkit.graph.transfer import Move

# The kernels hold one partial result per member of a piece in registers or on the stack (csrc/traversal.h).
KEY_PIECE = 16


@dataclass(frozen=True, eq=False)
class Cliques:
    keys: Tensor  # (N,) int64, -1 for none
    cache: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    weights = None
    symmetric = True

    @property
    def num_nodes(self) -> int:
        return len(self.keys)

    @property
    def device(self) -> torch.device:
        return self.keys.device

    @cached_property
    def num_entries(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def clique(self) -> Tensor:
        """(N,) each node's clique, numbered from zero. A node without a key is a clique of one."""
        alone = -1 - torch.arange(self.num_nodes, device=self.device)
        return torch.where(self.keys < 0, alone, self.keys).unique(return_inverse=True)[1]

    @cached_property
    def offsets(self) -> Tensor:
        return offsets_of(torch.bincount(self.clique))

    @cached_property
    def columns(self) -> Tensor:
        """(N,) int32 nodes, clique after clique."""
        return self.clique.argsort(stable=True).int()

    @cached_property
    def counts(self) -> Tensor:
        return self.offsets.diff()[self.clique] - 1

    @cached_property
    def degree(self) -> Tensor:
        return self.counts.float()

    @cached_property
    def plan(self) -> Plan:
        return Plan.cut(self.offsets[:-1], self.offsets[1:], KEY_PIECE, self.num_nodes)

    @property
    def transposed(self) -> "Cliques":
        return self

    @property
    def symmetrised(self) -> "Cliques":
        return self

    def neighbours(self, node: int) -> Tensor:
        members = (self.clique == self.clique[node]).nonzero()[:, 0]
        return members[members != node]

    def subgraph(self, nodes: Tensor) -> "Cliques":
        return Cliques(self.keys[nodes])

    def most_of(self, nodes: Tensor) -> Tensor:
        return self.counts[nodes]

    def degree_of(self, nodes: Tensor) -> Tensor:
        return self.degree[nodes]

    def ring(self, limit: int, seed: int) -> "Ring":
        if (Ring, limit, seed) not in self.cache:
            self.cache[Ring, limit, seed] = Ring(self, limit, seed)
        return self.cache[Ring, limit, seed]

    def explicit(self, limit: int, seed: int) -> Adjacency:
        lists = Ring(self, limit, seed).lists_of(torch.arange(self.num_nodes, device=self.device))
        return replace(lists, symmetric=True)

    def in_units(self, unit: float) -> "Cliques":
        return self

    def to(self, device: torch.device) -> "Cliques":
        return self if device == self.device else replace(self, keys=self.keys.to(device))

    def moved(self, move: Move) -> "Cliques":
        """With what is derived from the keys, whose sizes a GPU would have to be asked for."""
        other = replace(self, keys=move(self.keys))
        vars(other).update({name: move(getattr(self, name)) for name in ("clique", "offsets", "columns", "degree")})
        return other


class Ring:
    """Every pair in cliques of up to `limit` + 1 nodes; in larger ones, the nearest seats on a shuffled ring."""

    symmetric = True

    def __init__(self, cliques: Cliques, limit: int, seed: int) -> None:
        self.num_nodes, self.device, self.cache = cliques.num_nodes, cliques.device, dict[object, Any]()
        shuffled = torch.randperm(self.num_nodes, generator=torch.Generator().manual_seed(seed), device="cpu")
        shuffled = shuffled.to(self.device)
        self.seated = shuffled[cliques.clique[shuffled].argsort(stable=True)]
        self.first, self.sizes = cliques.offsets[cliques.clique], cliques.counts + 1
        self.seats = self.seated.argsort() - self.first
        self.counts = torch.where(cliques.counts <= limit, cliques.counts, limit // 2 * 2)

    def lists_of(self, nodes: Tensor) -> Adjacency:
        counts = self.counts[nodes]
        (offsets, steps), rows = entries_in(-(counts // 2), counts), torch.repeat_interleave(counts)
        steps += steps >= 0
        first, seats, sizes = (each[nodes][rows] for each in (self.first, self.seats, self.sizes))
        columns = (rows * self.num_nodes + self.seated[first + (seats + steps) % sizes]).sort().values % self.num_nodes
        return Adjacency(offsets, columns.int())

    def most_of(self, nodes: Tensor) -> Tensor:
        return self.counts[nodes]

    def degree_of(self, nodes: Tensor) -> Tensor:
        return self.counts[nodes].float()
