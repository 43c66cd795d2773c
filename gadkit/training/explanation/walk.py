"""A walk outwards from one node that reads a bounded number of links per step."""

from bisect import bisect_right
from collections import defaultdict
from typing import NamedTuple

import torch
from torch import Tensor

from gadkit.graph import Graph
from gadkit.graph.adjacency import entries_in
from gadkit.graph.cliques import Cliques
from gadkit.graph.handles import Structure
from gadkit.graph.mapped import take

# Quotas are counted in these parts of a link, so that a step can also read fewer links than it has lists.
_PARTS = 256
# A list that cannot be read whole gives at most this many links, which leaves the next step room for the others.
_LARGEST_SAMPLE = 64


class Entries(NamedTuple):
    """Node `rows[i]` reads from `columns[i]`. For a shared key, `rows` holds cliques."""

    rows: Tensor
    columns: Tensor
    weights: Tensor


class Walk:
    """Short lists of neighbours are read whole, and long ones are sampled evenly down to one common quota."""

    def __init__(self, graph: Graph, node: int) -> None:
        self.relations = graph.relations
        # Each node's distance from the start, or -1 if the walk has not met it.
        self.ring = torch.full((graph.num_nodes,), -1, dtype=torch.int8, device=graph.device)
        self.frontier = self.ring.new_empty(0, dtype=torch.int64)
        self.steps, self.sampled = 0, set[str]()
        self._read: dict[Structure, list[Entries]] = defaultdict(list)
        self._random = torch.Generator().manual_seed(0)
        self.meet(torch.tensor([node], device=graph.device))

    def meet(self, nodes: Tensor) -> None:
        """Adds the new ones among `nodes` to the frontier."""
        new = nodes[self.ring[nodes] < 0].unique()
        self.ring[new] = self.steps
        self.frontier = torch.cat([self.frontier, new])

    def entries(self, structure: Structure) -> Entries:
        """All that the walk has read of one structure."""
        return Entries(*map(torch.cat, zip(*self._read[structure], strict=True)))

    def next_lengths(self) -> Tensor:
        """The length of each list that the next step would read."""
        return torch.cat([self._lists(relation.structure)[1] for relation in self.relations.values()])

    def step(self, limit: int) -> None:
        """Reads about `limit` links of the frontier at most, and as many again for each side of a direction."""
        lengths = self.next_lengths() * _PARTS
        quotas = range(1, int(lengths.sum()) + 1)
        quota = max(1, bisect_right(quotas, limit * _PARTS, key=lambda quota: int(lengths.clamp(max=quota).sum())))
        met = []
        for name, relation in self.relations.items():
            for structure in relation.structures:
                lists, counts = self._lists(structure)
                self._read[structure].append(entries := self._sample(structure, lists, counts, quota))
                met.append(entries.columns)
                if len(entries.columns) < counts.sum():
                    self.sampled.add(name)
        self.steps, self.frontier = self.steps + 1, self.frontier[:0]
        self.meet(torch.cat(met))

    def _lists(self, structure: Structure) -> tuple[Tensor, Tensor]:
        lists = self.frontier
        if isinstance(structure, Cliques):
            lists = structure.clique[lists[structure.keys[lists] >= 0]].unique()
            for earlier in self._read[structure]:
                lists = lists[~torch.isin(lists, earlier.rows)]
        return lists, structure.offsets[lists + 1] - structure.offsets[lists]

    def _sample(self, structure: Structure, lists: Tensor, counts: Tensor, quota: int) -> Entries:
        rounding, shift = torch.randint(2**30, (2, len(lists)), generator=self._random).to(lists.device)
        allowed = (quota + rounding % _PARTS) // _PARTS
        taken = counts.where(counts <= allowed, allowed.clamp(max=_LARGEST_SAMPLE))
        owner = torch.repeat_interleave(taken)
        place = entries_in(torch.zeros_like(taken), taken)[1]
        at = structure.offsets[lists[owner]] + (place * counts[owner] + shift[owner] % counts[owner]) // taken[owner]
        weights = torch.ones_like(at, dtype=torch.float32) if structure.weights is None else take(structure.weights, at)
        return Entries(lists[owner], take(structure.columns, at).long(), weights)
