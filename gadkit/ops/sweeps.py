"""Sums over neighbours whose values lie on disk, for a process that takes the parts of a graph one after another.

A part cannot go past a pass over the edges before all parts have given their values for it. So each sweep runs every
part from the start, reads back the sums of the earlier passes, and stops it at the first pass that is new.
"""

from typing import cast

import torch
from torch import Tensor

from gadkit.graph import mapped
from gadkit.graph.adjacency import Adjacency
from gadkit.graph.excerpt import Excerpt
from gadkit.graph.partition import Partitioned
from gadkit.ops.combine import combine


class Stopped(Exception):
    """The part has given its values for a pass, and gets their sums in the next sweep."""


class Sweeps:
    def __init__(self, num_nodes: int) -> None:
        self._num_nodes, self._sums = num_nodes, list[Tensor]()
        # The values of the pass that this sweep sums, and of the one that it stops at.
        self._values: Tensor | None = None
        self._next_values: Tensor | None = None

    def begin_part(self, rows: slice) -> None:
        self._rows, self._passes = rows, 0
        mapped.release()

    def begin_sweep(self) -> None:
        self._values, self._next_values = self._next_values, None
        if self._values is not None:
            self._sums.append(mapped.temporary(*self._values.shape))

    def exchange(self, structure: Partitioned) -> "_Exchange":
        """For the rows of an excerpt that have lists."""
        return _Exchange(self, structure)

    def sums(self, structure: Partitioned, values: Tensor) -> Tensor:
        number, self._passes = self._passes, self._passes + 1
        if number == len(self._sums):
            if self._next_values is None:
                self._next_values = mapped.temporary(self._num_nodes, values.shape[1])
            self._next_values[self._rows] = values
            raise Stopped
        if number == len(self._sums) - 1:
            excerpt, own = cast(Excerpt, structure.whole), structure.partition.own
            rows = Adjacency(excerpt.offsets[own.start : own.stop + 1], excerpt.columns, excerpt.weights)
            sources = mapped.take(cast(Tensor, self._values), excerpt.names)
            self._sums[number][self._rows] = combine(rows, sources, rows.weights)
        return self._sums[number][self._rows]


class _Exchange:
    """Stands for gadkit.ops.exchange.Exchange, and leaves no link to the local pass."""

    def __init__(self, sweeps: Sweeps, structure: Partitioned) -> None:
        self.sweeps, self.structure = sweeps, Partitioned(structure.whole, structure.partition)
        offsets = torch.zeros(structure.num_nodes + 1, dtype=torch.int64, device=structure.device)
        self.local = Adjacency(offsets, offsets.new_zeros(0, dtype=torch.int32))

    def add_sums(
        self, total: Tensor, factor: Tensor, x: Tensor, scale: Tensor | None, row_scale: Tensor | None
    ) -> None:
        sums = self.sweeps.sums(self.structure, x if scale is None else x * scale[:, None])
        total.addcmul_(sums.to(total.device), factor if row_scale is None else factor * row_scale[:, None])
