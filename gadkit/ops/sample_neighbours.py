"""A random choice among each node's neighbours."""

import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph import Relation
from gadkit.graph.adjacency import offsets_of
from gadkit.ops.backend import launch
from gadkit.ops.memory import empty, packed


def sample_neighbours(relation: Relation, limit: int, seed: int = 0) -> Relation:
    """At most `limit` neighbours per node, each kept with the same chance and with its weight.

    A node's choice depends on the seed, its row number and its own list alone. Shared keys stay whole, since their
    cost is linear already.
    """
    if limit < 1:
        raise InputError(f"limit must be at least 1, got {limit}.")
    if relation.shared_key or not ((rows := relation.adjacency).counts > limit).any():
        return relation
    return Relation(rows.at(*sampled_entries(rows.offsets[:-1], rows.counts, rows.names, limit, seed)))


def sampled_entries(begins: Tensor, counts: Tensor, names: Tensor, limit: int, seed: int) -> tuple[Tensor, Tensor]:
    """As `entries_in`, with at most `limit` of each range. `names` tell the ranges' draws apart."""
    device = begins.device if begins.is_cuda else torch.device("cpu")
    given = {"begins": begins, "counts": counts, "names": names}
    given = {name: packed(values.to(device)) for name, values in given.items()}
    kept = offsets_of(given["counts"].clamp(max=limit))
    entries = empty(kept, int(kept[-1]))
    launch("sample_neighbours", device, kept=kept, entries=entries, seed=seed, **given)
    return kept.to(begins.device), entries.to(begins.device)
