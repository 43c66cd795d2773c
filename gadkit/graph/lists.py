"""Neighbour lists that are worked out for the nodes that are asked for, and never held whole."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor

from gadkit.graph import mapped
from gadkit.graph.adjacency import Adjacency, merged_rows, offsets_of, runs_of


class Lists(Protocol):
    @property
    def num_nodes(self) -> int: ...

    @property
    def symmetric(self) -> bool: ...

    def lists_of(self, nodes: Tensor) -> Adjacency:
        """A row for each of `nodes`, with the whole graph's node numbers as columns."""

    def most_of(self, nodes: Tensor) -> Tensor:
        """A bound on the length of each of those rows."""

    def degree_of(self, nodes: Tensor) -> Tensor: ...


def in_runs(lists: Lists, nodes: Tensor) -> Iterator[tuple[slice, Adjacency]]:
    """The lists of `nodes`, a bounded number of entries at a time."""
    for run in runs_of(offsets_of(lists.most_of(nodes)), 4):
        yield run, lists.lists_of(nodes[run])


def spilled(lists: Lists) -> Adjacency:
    """Every list, in temporary files."""
    counts, weighted = [], lists.lists_of(torch.zeros(0, dtype=torch.int64)).weights is not None

    def entries() -> Iterator[Tensor]:
        for _, rows in in_runs(lists, torch.arange(lists.num_nodes)):
            counts.append(rows.counts)
            yield (
                rows.columns if rows.weights is None else torch.stack([rows.columns, rows.weights.view(torch.int32)], 1)
            )

    columns, weights = mapped.spilled(entries(), torch.int32), None
    if weighted:
        pairs = columns.view(-1, 2)
        columns, weights = (
            mapped.spilled((part[:, at] for part in mapped.blocks(pairs)), torch.int32) for at in (0, 1)
        )
    weights = None if weights is None else weights.view(torch.float32)
    return Adjacency(offsets_of(torch.cat(counts)), columns, weights, lists.symmetric)


class Merged:
    """The union of several lists, each with the unit of its weights."""

    def __init__(self, parts: Sequence[tuple[Lists, float]]) -> None:
        self.parts, self.num_nodes = parts, parts[0][0].num_nodes
        self.symmetric = all(lists.symmetric for lists, _ in parts)

    def lists_of(self, nodes: Tensor) -> Adjacency:
        return merged_rows([lists.lists_of(nodes).in_units(unit) for lists, unit in self.parts], self.num_nodes)

    def most_of(self, nodes: Tensor) -> Tensor:
        return torch.stack([lists.most_of(nodes) for lists, _ in self.parts]).sum(0)

    def degree_of(self, nodes: Tensor) -> Tensor:
        known = self._known_degrees.to(nodes.device)
        new = nodes[known[nodes] < 0]
        for run, rows in in_runs(self, new):
            known[new[run]] = rows.degree
        return known[nodes]

    @cached_property
    def _known_degrees(self) -> Tensor:
        """Hubs are in most batches, and merging their lists again would be most of the work."""
        first = self.parts[0][0]
        # Keyed without the first, which would keep itself alive.
        key = Merged, self.parts[0][1], *self.parts[1:]
        cache = getattr(first, "cache", {})
        if key not in cache:
            cache[key] = torch.full((self.num_nodes,), -1.0, device=getattr(first, "device", None))
        return cache[key]
