"""The grouped mean over three groups, and a sum over a shared key."""

import torch
from torch import Tensor

from gadkit import ops
from gadkit.bench import peers
from gadkit.bench.case import OURS, Case, Forms
from gadkit.graph import Graph, Relation, SharedKey
from gadkit.graph.adjacency import offsets_of

_GROUPS = 3
_KEY_NODES, _KEY_SIZE = 46_000, 150


def _grouped_mean(relation: Relation, x: Tensor) -> Forms:
    rows, (nodes, width) = relation.adjacency, x.shape
    groups = torch.randint(_GROUPS, (nodes,), device=x.device)
    slots = rows.rows.long() * _GROUPS + groups[rows.columns]
    counts = torch.bincount(slots, minlength=nodes * _GROUPS)
    shares = (1 / counts.clamp(min=1)).to(x.dtype).view(nodes, _GROUPS, 1)
    members = torch.nn.functional.one_hot(groups, _GROUPS).to(x.dtype)[:, :, None]
    forms: dict[str, peers.Function] = {OURS: lambda v: ops.grouped_mean(relation, v, groups, _GROUPS).squeeze(1)}

    # From the same arguments as ours, though with the counts known: one product, with a block of columns per group.
    def by_blocks(product: peers.Function) -> peers.Function:
        return lambda v: product((v[:, None] * members).flatten(1)).view(nodes, _GROUPS, width) * shares

    plain = peers.csr(relation, x.new_ones(relation.num_entries))
    forms |= {name: by_blocks(product) for name, product in peers.linear_products(plain, plain).items()}

    # For groups that never change, torch can do better with a matrix that has a row per node and group.
    def reshaped(product: peers.Function) -> peers.Function:
        return lambda v: product(v).view(nodes, _GROUPS, width)

    order, mirrored = slots.argsort(stable=True), rows.columns.long() * _GROUPS + groups[rows.rows]
    matrix = peers.sparse(offsets_of(counts), rows.columns[order], shares.flatten()[slots[order]], nodes)
    transposed = peers.sparse(rows.offsets, mirrored, shares.flatten()[mirrored], nodes * _GROUPS)
    for name, product in peers.linear_products(matrix, transposed).items():
        forms[name.replace("torch", "torch, sorted by group beforehand")] = reshaped(product)

    if peers.messages_fit(relation, x):
        sums = reshaped(lambda v: peers.scatter_sum(v.index_select(0, relation.edge_index[0]), slots, len(counts)))
        forms[peers.scatter_name()] = lambda v: sums(v) * shares
    return forms


def shared_key_relation() -> Relation:
    keys = torch.randperm(_KEY_NODES, generator=torch.Generator().manual_seed(0)) // _KEY_SIZE
    return Graph(torch.zeros(_KEY_NODES, 1), {"key": SharedKey(keys)}).relations["key"]


def _shared_key_sum(relation: Relation, x: Tensor) -> Forms:
    explicit = relation.explicit(limit=_KEY_SIZE)
    matrix = peers.csr(explicit, x.new_ones(explicit.num_entries))
    return {
        OURS: lambda v: ops.neighbour_sum(relation, v),
        "our kernel on explicit edges": lambda v: ops.neighbour_sum(explicit, v),
        **peers.linear_products(matrix, matrix),
    }


CASES = [Case("grouped-mean", _grouped_mean), Case("shared-key-sum", _shared_key_sum, own_graph=shared_key_relation)]
