"""The nodes whose labels a model must never read. It remembers them by hashes of their ids."""

import numpy as np
import torch
from torch import Tensor

from gadkit.graph import Graph
from gadkit.graph.graph import ID_BYTES
from gadkit.graph.mapped import spans

_CHARACTERS_AT_ONCE = 1 << 22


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


def remember(graph: Graph, nodes: Tensor) -> Tensor:
    """By id and, in case the same graph comes back with ids added or dropped, by row."""
    return torch.cat([id_hashes(graph, nodes), _row_hashes(graph, nodes, not graph.has_ids)]).unique()


def _row_hashes(graph: Graph, nodes: Tensor, without_ids: bool) -> Tensor:
    salt = _mix(np.array([2 * graph.num_nodes + without_ids], np.uint64))
    return torch.from_numpy(_mix(salt + nodes.cpu().numpy().astype(np.uint64)).view(np.int64))


def without_labels_of(graph: Graph, held_out: Tensor, whole: Graph | None = None, rows: Tensor | None = None) -> Graph:
    """`graph` may consist of these `rows` of a `whole` one. `held_out` is sorted."""
    labelled = (graph.labels >= 0).nonzero()[:, 0]
    if not len(held_out):
        return graph.with_labels(graph.labels)
    whole, nodes = whole or graph, labelled if rows is None else rows[labelled]
    hashes = torch.stack([id_hashes(whole, nodes), _row_hashes(whole, nodes, whole.has_ids)])
    found = held_out[torch.searchsorted(held_out, hashes).clamp_(max=len(held_out) - 1)] == hashes
    return graph.with_labels(graph.labels.index_fill(0, labelled[found.any(0).to(graph.device)], -1))
