"""A shared-key relation: every pair of nodes with the same key is linked, yet only the keys are stored."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from gadkit.graph.adjacency import Adjacency, Plan, offsets_of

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
        return Plan.cut(self.offsets[:-1], self.offsets[1:], KEY_PIECE)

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

    def explicit(self, limit: int, seed: int) -> Adjacency:
        """Every pair in cliques of up to `limit` + 1 nodes; in larger ones, the nearest seats on a shuffled ring."""
        shuffled = torch.randperm(self.num_nodes, generator=torch.Generator().manual_seed(seed)).to(self.device)
        ring = shuffled[self.clique[shuffled].argsort(stable=True)]
        whole = self.counts <= limit
        counts = torch.where(whole, self.counts, limit // 2 * 2)
        offsets, rows = offsets_of(counts), torch.repeat_interleave(counts)
        steps = torch.arange(len(rows), device=self.device) - offsets[rows] - counts[rows] // 2
        steps += steps >= 0
        first = self.offsets[self.clique]
        seats = ((ring.argsort() - first)[rows] + steps) % (self.counts[rows] + 1)
        columns = (rows * self.num_nodes + ring[first[rows] + seats]).sort().values % self.num_nodes
        return Adjacency(offsets, columns.int(), symmetric=True)

    def to(self, device: torch.device) -> "Cliques":
        return self if device == self.device else Cliques(self.keys.to(device))
