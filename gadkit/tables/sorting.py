"""Builds a relation from edges that do not fit in memory. It equals what `build_relation` gives."""

from collections.abc import Iterator

import numpy as np
import torch

from gadkit.errors import InputError
from gadkit.graph import Relation
from gadkit.graph.adjacency import Adjacency, offsets_of
from gadkit.graph.mapped import ROW_BYTES, Scratch, spans
from gadkit.io.tables.database import Database

# Some edges: (2, n) sources and targets, and their weights if they have any.
Part = tuple[np.ndarray, np.ndarray | None]


def sorted_relation(
    db: Database, name: str, parts: Iterator[Part], num_nodes: int, weighted: bool, directed: bool
) -> Relation:
    """DuckDB sorts every edge twice, once by each end. The lowest bit of its key tells which."""
    table = db.store("SELECT 0::BIGINT AS key" + ", 0::DOUBLE AS weight" * weighted + " WHERE false")
    total = 0.0
    for index, weight in parts:
        kept = index[0] != index[1]
        sources, targets = index[:, kept].astype(np.int64)
        columns = {"key": np.concatenate([targets << 32 | sources << 1, sources << 32 | targets << 1 | 1])}
        if weight is not None:
            columns["weight"], total = np.tile(weight[kept], 2), total + weight[kept].sum()
        db.append(table, columns)
    if total > np.finfo(np.float32).max:
        raise InputError(f"Relation {name!r}: the weights add up to more than float32 holds; scale them down.")
    ordered, count = db.store(f"FROM {table} ORDER BY ALL"), db.rows(f"SELECT count(*) FROM {table}")[0][0]
    db.rows(f"DROP TABLE {table}")

    both, *sides = (
        _Rows(db.space, num_nodes, size, weighted) for size in [count, count // 2, count // 2][: 1 + 2 * directed]
    )
    for keys, weights in _whole_pairs(db, ordered, count):
        keys, weights = _without_repeats(keys, weights, np.add)
        both.add(*_without_repeats(keys >> 1, weights, np.maximum))
        for bit, side in enumerate(sides):
            own = keys & 1 == bit
            side.add(keys[own] >> 1, None if weights is None else weights[own])
    db.rows(f"DROP TABLE {ordered}")
    pair = (Relation(sides[0].finished(False)), Relation(sides[1].finished(False))) if directed else None
    return Relation(both.finished(True), pair)


def _whole_pairs(db: Database, table: str, count: int) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """The sorted keys and weights in runs, none of which ends within a pair of nodes."""
    held: list[np.ndarray] = []
    for run in spans(count, ROW_BYTES):
        columns = db.arrays(f"FROM {table} WHERE rowid >= {run.start} AND rowid < {run.stop}")
        columns = [np.concatenate(pair) for pair in zip(held, columns, strict=True)] if held else columns
        keys = columns[0]
        cut = len(keys) if run.stop == count else int(np.searchsorted(keys, keys[-1] & ~1))
        if cut:
            yield keys[:cut], columns[1][:cut] if len(columns) > 1 else None
        held = [column[cut:] for column in columns]


def _without_repeats(
    keys: np.ndarray, weights: np.ndarray | None, join: np.ufunc
) -> tuple[np.ndarray, np.ndarray | None]:
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    return keys[starts], None if weights is None else join.reduceat(weights, starts)


class _Rows:
    """Compressed rows that are filled in order."""

    def __init__(self, scratch: Scratch, num_nodes: int, most: int, weighted: bool) -> None:
        self.counts, self.filled = np.zeros(num_nodes, np.int32), 0
        self.columns = scratch.empty(np.int32, most)
        self.weights = scratch.empty(np.float32, most) if weighted else None

    def add(self, pairs: np.ndarray, weights: np.ndarray | None) -> None:
        rows, entries = pairs >> 31, slice(self.filled, self.filled + len(pairs))
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        self.counts[rows[starts]] += np.diff(starts, append=len(rows)).astype(np.int32)
        self.columns[entries], self.filled = pairs & 2**31 - 1, entries.stop
        if self.weights is not None:
            self.weights[entries] = weights

    def finished(self, symmetric: bool) -> Adjacency:
        weights = None if self.weights is None else torch.from_numpy(self.weights[: self.filled])
        columns = torch.from_numpy(self.columns[: self.filled])
        return Adjacency(offsets_of(torch.from_numpy(self.counts)), columns, weights, symmetric)
