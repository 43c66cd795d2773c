"""The part of a symmetric structure that is read when only some nodes' outputs are wanted."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph.adjacency import Adjacency
from gadkit.graph.handles import Structure
from gadkit.graph.partition import Partitioned
from gadkit.graph.transfer import distinct, on_host

# Training and validation nodes take turns.
_REMEMBERED = 2


class WantedRows:
    def __init__(self, structure: Structure | Partitioned, nodes: Tensor) -> None:
        self.listed, self.count = on_host(nodes).clone(), len(nodes)
        if len(nodes) and (self.listed.min() < 0 or self.listed.max() >= structure.num_nodes):
            raise InputError(f"nodes must lie between 0 and {structure.num_nodes - 1}.")
        # Each node's last place in `nodes`, or -1.
        self.positions = nodes.new_full((structure.num_nodes,), -1, dtype=torch.int32)
        places = torch.arange(len(nodes), dtype=torch.int32, device=nodes.device)
        self.positions.scatter_reduce_(0, nodes, places, "amax")
        rising = distinct(nodes)
        # The place that stands for each of `nodes`, if some repeat.
        self.inverse = None if len(rising) == len(nodes) else self.positions[nodes].long()
        # None for shared keys, whose passes cost too little to cut down, and on a partitioned graph.
        self.rows = structure.only_rows(rising) if isinstance(structure, Adjacency) else None

    @cached_property
    def columns(self) -> Adjacency | None:
        """Every row, with only the entries that read a wanted node."""
        # Through a copy, which takes the sort's leftovers with it.
        return self.rows and replace(self.rows).transposed

    @classmethod
    def of(cls, structure: Structure | Partitioned, nodes: Tensor) -> "WantedRows":
        recent, listed = structure.cache.get(cls, []), on_host(nodes)
        found = next((wanted for wanted in recent if wanted.listed.equal(listed)), None) or cls(structure, nodes)
        structure.cache[cls] = [found, *(wanted for wanted in recent if wanted is not found)][:_REMEMBERED]
        return found
