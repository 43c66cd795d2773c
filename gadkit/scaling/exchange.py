"""The sums over the neighbours that other ranks own. Their rows arrive in rounds of bounded size."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gadkit.graph.adjacency import Adjacency, entries_in, offsets_of
from gadkit.graph.cliques import Cliques
from gadkit.graph.lists import in_runs
from gadkit.graph.partition import Partitioned
from gadkit.ops.backend import runs_cpu_kernels
from gadkit.ops.memory import empty
from gadkit.ops.traversal import traverse, traverse_rows
from gadkit.ranks import Ranks

# A rank sends and receives at most this many rows and columns at a time: 16 MB each way in float32.
ROUND_ROWS, _ROUND_COLUMNS = 1 << 16, 64

# Yields runs of this rank's rows, with columns that are numbered across all ranks.
Runs = Callable[[], Iterator[tuple[slice, Adjacency]]]


class _Round(NamedTuple):
    # This rank's sources that others asked for, and how many go to and come from each rank.
    sources: Tensor
    sent: list[int]
    received: list[int]
    # The nodes that read any of what arrives, and a row for each.
    owners: Tensor
    rows: Adjacency


class Exchange:
    """Made by all ranks together. `local` holds the links among this rank's own nodes."""

    def __init__(self, structure: Partitioned) -> None:
        partition, whole = structure.partition, structure.whole
        self.ranks, self.totals = partition.ranks, None
        self.local: Adjacency | Cliques
        if isinstance(whole, Cliques):
            bounds, totals, readers = _by_totals(whole, structure)
            self.rounds = _plan(lambda: iter([(slice(0, 0), readers)]), bounds, self.ranks)[1]
            self.local, self.totals = Cliques(whole.keys[partition.own].clone()), totals.to(structure.device)
        else:
            (owners, rows), self.rounds = _plan(lambda: in_runs(whole, partition.nodes), partition.bounds, self.ranks)
            counts = torch.zeros(structure.num_nodes, dtype=torch.int64).index_copy_(0, owners.long(), rows.counts)
            self.local = replace(rows, offsets=offsets_of(counts), symmetric=whole.symmetric)
        device = structure.device
        self.local = self.local.to(device)
        self.rounds = [
            each._replace(sources=each.sources.to(device), owners=each.owners.to(device), rows=each.rows.to(device))
            for each in self.rounds
        ]

    def add_sums(
        self, total: Tensor, factor: Tensor, x: Tensor, scale: Tensor | None, row_scale: Tensor | None
    ) -> None:
        """total += factor × row_scale × the weighted sum of scale × x over the neighbours on other ranks."""
        # Blocks of columns keep a GPU's loads aligned only if whole rows do.
        if x.shape[1] > _ROUND_COLUMNS and (x.shape[1] % 8 == 0 or runs_cpu_kernels(x)):
            for into, part in zip(total.split(_ROUND_COLUMNS, 1), x.split(_ROUND_COLUMNS, 1), strict=True):
                self.add_sums(into, factor, part, scale, row_scale)
            return
        add = torch.cat([factor.view(1, 1), factor.new_ones(1, 1)], 1)
        if self.totals is not None:
            members = x.contiguous() if scale is None else x * scale[:, None]
            x, scale = empty(x, self.totals.num_nodes, x.shape[1]), None
            traverse("spmm", self.totals, members, out=x)
        sizes = (max((sum(side(each)) for each in self.rounds), default=0) for side in _SIDES)
        leaving, arriving = (empty(x, size, x.shape[1]) for size in sizes)
        for sources, sent, received, owners, rows in self.rounds:
            values = torch.index_select(x, 0, sources, out=leaving[: len(sources)])
            values = values if scale is None else values.mul_(scale.index_select(0, sources)[:, None])
            values = self.ranks.exchange(values, sent, received, arriving[: sum(received)])
            step = {"weights": rows.weights, "row_scale": row_scale, "mix": add, "terms": [total], "out": total}
            walked = rows.offsets[:-1], rows.offsets[1:], rows.columns, rows.plan
            traverse_rows("spmm", *walked, values, owners=owners, **step)


_SIDES: tuple[Callable[[_Round], list[int]], ...] = (lambda each: each.sent, lambda each: each.received)


def _plan(runs: Runs, bounds: tuple[int, ...], ranks: Ranks) -> tuple[tuple[Tensor, Adjacency], list[_Round]]:
    """The entries that read this rank's own sources, and the rounds for the rest."""
    own, needed = slice(*bounds[ranks.rank : ranks.rank + 2]), torch.zeros(bounds[-1], dtype=torch.bool)
    for _, rows in runs():
        needed.numpy()[rows.columns.numpy()] = True
    needed[own] = False
    wanted = [part.nonzero()[:, 0].int() for part in needed.tensor_split(bounds[1:-1])]
    counts = ranks.table([len(part) for part in wanted])
    given = ranks.exchange(torch.cat(wanted), counts[ranks.rank].tolist(), counts[:, ranks.rank].tolist())
    asked, share = given.split(counts[:, ranks.rank].tolist()), max(1, ROUND_ROWS // (ranks.size - 1))

    # Per source, the round that brings it, counted from 1, and its place in what arrives then.
    round_of, place_of = torch.zeros(2, bounds[-1], dtype=torch.int32)
    place_of[own] = torch.arange(own.stop - own.start, dtype=torch.int32)
    transfers = []
    for number, first in enumerate(range(0, int(counts.max()), share), 1):
        coming, going = ([part[first : first + share] for part in side] for side in (wanted, asked))
        sources = torch.cat([part + start for part, start in zip(coming, bounds, strict=False)])
        round_of[sources], place_of[sources] = number, torch.arange(len(sources), dtype=torch.int32)
        transfers.append((torch.cat(going), [len(part) for part in going], [len(part) for part in coming]))
    local, *remote = _by_round(runs, round_of, place_of, 1 + len(transfers))
    return local, [_Round(*transfer, *rows) for transfer, rows in zip(transfers, remote, strict=True)]


def _by_round(runs: Runs, round_of: Tensor, place_of: Tensor, count: int) -> Iterator[tuple[Tensor, Adjacency]]:
    pieces: list[list[tuple[Tensor, ...]]] = [[] for _ in range(count)]
    for run, rows in runs():
        # NumPy sorts the narrowest integers by radix.
        rounds = round_of.index_select(0, rows.columns).numpy().astype(np.min_scalar_type(count))
        order = torch.from_numpy(rounds.argsort(kind="stable"))
        for found, entries in zip(pieces, order.split(np.bincount(rounds, minlength=count).tolist()), strict=True):
            owners, lengths = rows.rows.index_select(0, entries).unique_consecutive(return_counts=True)
            places = place_of.index_select(0, rows.columns.index_select(0, entries))
            weights = () if rows.weights is None else (rows.weights.index_select(0, entries),)
            found.append((owners + run.start, lengths, places, *weights))
    for found in pieces:
        owners, lengths, places, *weights_if_any = map(torch.cat, zip(*found, strict=True))
        found.clear()
        yield owners, Adjacency(offsets_of(lengths), places, *weights_if_any[:1])  # type: ignore[arg-type]


def _by_totals(whole: Cliques, structure: Partitioned) -> tuple[tuple[int, ...], Adjacency, Adjacency]:
    """For shared keys a source is one rank's total for one key.

    Returns the sources' bounds, the members of this rank's, and the other ranks' sources that each own node reads.
    """
    partition, linked = structure.partition, (whole.keys >= 0).nonzero()[:, 0]
    keys, own = whole.clique[linked], partition.owners(linked) == partition.ranks.rank
    sources, source_of = (partition.owners(linked) * whole.num_nodes + keys).unique(return_inverse=True)
    bounds = torch.searchsorted(sources, whole.num_nodes * torch.arange(partition.ranks.size + 1)).tolist()
    first, last = bounds[partition.ranks.rank : partition.ranks.rank + 2]
    members, mine = linked[own] - partition.own.start, source_of[own] - first
    totals = Adjacency(offsets_of(mine.bincount(minlength=last - first)), members[mine.argsort(stable=True)].int())

    others = torch.cat([torch.arange(first), torch.arange(last, len(sources))])
    their_keys, order = (sources[others] % whole.num_nodes).sort(stable=True)
    begins, ends = (torch.searchsorted(their_keys, whole.clique[partition.own], right=right) for right in (False, True))
    offsets, entries = entries_in(begins, ends - begins)
    return tuple(bounds), totals, Adjacency(offsets, others[order][entries].int())
