"""Deletes the edges that most likely join an anomaly to a normal node."""

from torch import Tensor

from gadkit import Relation, ops


def prune(relation: Relation, signal: Tensor, share: float, seed: int = 0) -> Relation:
    """Without the `share` of edges whose ends agree least in Q = L signal. Shared keys become single edges first.

    Edges that tie at the cut all stay. So both directions of an edge go together, and node order decides nothing.
    """
    edges = relation.explicit(seed=seed)
    count = int(share * edges.num_entries)
    if not count:
        return relation
    high_pass = ops.laplacian_polynomial(relation, signal, [[0, 1]], self_loops=True)[:, 0]
    agreement = ops.edge_dot(edges, high_pass, high_pass)
    # kthvalue searches with a single block of threads on a GPU.
    cut = agreement.topk(count + 1, largest=False, sorted=False).values.max()
    return Relation(edges.adjacency.keep(agreement >= cut, symmetric=True))
