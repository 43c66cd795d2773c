"""Nodes that a model remembers: those that it trained on, and those that it held out."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from gadkit.graph import Graph
from gadkit.graph.feature_store import FeatureStore
from gadkit.graph.graph import ID_BYTES
from gadkit.graph.mapped import spans
from gadkit.training.model_file import tensors_under

_CHARACTERS_AT_ONCE = 1 << 22


def _no_hashes() -> Tensor:
    return torch.empty(0, dtype=torch.int64)


@dataclass(frozen=True)
class NodeSet:
    """An id names the same node in every graph. A row number does so only in the graph that it came from."""

    # Sorted hashes.
    ids: Tensor = field(default_factory=_no_hashes)
    # By a graph's signature, one bit for each of its rows.
    rows: dict[str, Tensor] = field(default_factory=dict)
    # Sorted hashes of ids and of rows, as model format 1 mixes them. It knows a graph by its size alone.
    format_1: Tensor = field(default_factory=_no_hashes)

    def including(self, graph: Graph, mask: Tensor) -> "NodeSet":
        """With the nodes of an (N,) mask added."""
        if not mask.any():
            return self
        mask, key = mask.cpu(), signature(graph)
        ids = torch.cat([self.ids, id_hashes(graph, mask.nonzero()[:, 0])]).unique() if graph.has_ids else self.ids
        bits = torch.from_numpy(np.packbits(mask.numpy())) | self.rows.get(key, 0)
        return NodeSet(ids, self.rows | {key: bits}, self.format_1)

    def finder(self, graph: Graph) -> Callable[[Tensor], Tensor]:
        """A function from (n,) rows of `graph` to the (n,) mask of those in this set, on the rows' device."""
        by_id = graph.has_ids and len(self.ids) > 0
        same_size = any(key.startswith(f"{graph.num_nodes}-") for key in self.rows)
        bits = self.rows.get(signature(graph)) if same_size and not by_id else None

        def find(nodes: Tensor) -> Tensor:
            rows, found = nodes.cpu(), torch.zeros(len(nodes), dtype=torch.bool)
            if by_id:
                found |= _among(id_hashes(graph, rows), self.ids)
            if bits is not None:
                found |= (bits[rows >> 3] >> (7 - (rows & 7))) & 1 == 1
            if len(self.format_1):
                own = id_hashes(graph, rows) if graph.has_ids else _row_hashes(graph, rows, trained_without_ids=False)
                found |= _among(own, self.format_1) | _among(_row_hashes(graph, rows, True), self.format_1)
            return found.to(nodes.device)

        return find

    def to_tensors(self, name: str) -> dict[str, Tensor]:
        rows = {f"{name}.rows.{key}": bits for key, bits in self.rows.items()}
        return {name: self.format_1, f"{name}.ids": self.ids, **rows}

    @classmethod
    def from_tensors(cls, name: str, tensors: dict[str, Tensor]) -> "NodeSet":
        rows = tensors_under(f"{name}.rows.", tensors)
        return cls(tensors.get(f"{name}.ids", _no_hashes()), rows, tensors.get(name, _no_hashes()))


def signature(graph: Graph) -> str:
    """Tells graphs apart by their sizes and some rows' features and links.

    Model files hold it, so it must never change. Labels, ids, names, weights and the order of columns and relations
    do not count.
    """
    rows = torch.arange(0, graph.num_nodes, 1 + graph.num_nodes // 64, device=graph.device)
    values = FeatureStore(graph.x).rows(rows).cpu().nan_to_num(torch.inf).sort(1).values + 0
    links = sorted(
        (relation.num_entries, [relation.neighbours(row).sort().values[:8].tolist() for row in rows[::8].tolist()])
        for relation in graph.relations.values()
        if relation.num_entries
    )
    return f"{graph.num_nodes}-{hashlib.sha256(values.numpy().tobytes() + str(links).encode()).hexdigest()[:32]}"


def id_hashes(graph: Graph, nodes: Tensor) -> Tensor:
    """(n,) int64. Model files hold these, so the function must never change."""
    return torch.cat([nodes[:0].cpu(), *(_hashes(graph.ids_of(nodes[run])) for run in spans(len(nodes), ID_BYTES))])


def _hashes(ids: np.ndarray) -> Tensor:
    length = int(np.strings.str_len(ids).max(initial=1))
    positions = np.arange(1, length + 1, dtype=np.uint64) << np.uint64(32)
    hashes = []
    for chunk in np.array_split(ids, 1 + len(ids) * length // _CHARACTERS_AT_ONCE):
        characters = chunk.astype(f"U{length}").view(np.uint32).reshape(-1, length)
        hashes.append((_mix(characters + positions) * (characters != 0)).sum(1, dtype=np.uint64))
    return torch.from_numpy(_mix(np.concatenate(hashes)).view(np.int64))


def _mix(words: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words = (words ^ (words >> np.uint64(shift))) * np.uint64(factor)
    return words ^ (words >> np.uint64(31))


def _row_hashes(graph: Graph, nodes: Tensor, trained_without_ids: bool) -> Tensor:
    salt = _mix(np.array([2 * graph.num_nodes + trained_without_ids], np.uint64))
    return torch.from_numpy(_mix(salt + nodes.numpy().astype(np.uint64)).view(np.int64))


def _among(hashes: Tensor, ordered: Tensor) -> Tensor:
    return ordered[torch.searchsorted(ordered, hashes).clamp_(max=len(ordered) - 1)] == hashes
