"""The part of a symmetric structure that is read when only some nodes' outputs are wanted."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph.adjacency import Adjacency
from gadkit.graph.handles import Structure
from gadkit.graph.partition import Partitioned

# Training and validation nodes take turns.
_REMEMBERED = 2


class WantedRows:
    def __init__(self, structure: Structure | Partitioned, nodes: Tensor) -> None:
        if len(nodes) and (nodes.min() < 0 or nodes.max() >= structure.num_nodes):
            raise InputError(f"nodes must lie between 0 and {structure.num_nodes - 1}.")
        self.nodes = nodes.clone()
        distinct, inverse = nodes.unique(return_inverse=True)
        self.count = len(distinct)
        # Where each of `nodes` is among the distinct ones, unless they are those already.
        self.inverse = None if torch.equal(distinct, nodes) else inverse
        self.positions = torch.full((structure.num_nodes,), -1, dtype=torch.int32, device=nodes.device)
        self.positions[distinct] = torch.arange(self.count, dtype=torch.int32, device=nodes.device)
        # None for shared keys, whose passes cost too little to cut down, and on a partitioned graph.
        self.rows = structure.only_rows(distinct) if isinstance(structure, Adjacency) else None

    @cached_property
    def columns(self) -> Adjacency | None:
        """Every row, with only the entries that read a wanted node."""
        # Through a copy, which takes the sort's leftovers with it.
        return self.rows and replace(self.rows).transposed

    @classmethod
    def of(cls, structure: Structure | Partitioned, nodes: Tensor) -> "WantedRows":
        recent = structure.cache.get(cls, [])
        found = next((wanted for wanted in recent if torch.equal(wanted.nodes, nodes)), None) or cls(structure, nodes)
        structure.cache[cls] = [found, *(wanted for wanted in recent if wanted is not found)][:_REMEMBERED]
        return found
