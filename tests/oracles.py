"""Awkward relations with their dense float64 adjacency, built without gadkit's help."""

from functools import cache

import torch

import gadkit

KINDS = ["plain", "sparse", "weighted", "incoming", "outgoing", "shared-key", "empty"]
TOLERANCE = {torch.float32: 2e-5, torch.bfloat16: 2e-2, torch.float16: 2e-3, torch.float64: 1e-6}


def dense(index, num_nodes, weight=None):
    """A[v, u] for the edges u → v."""
    values = torch.ones(index.shape[1]) if weight is None else weight
    matrix = torch.zeros(num_nodes, num_nodes, dtype=torch.float64)
    matrix.index_put_((index[1], index[0]), values.double(), accumulate=True).fill_diagonal_(0)
    return matrix.clamp(max=1) if weight is None else matrix


def relation_of(links, num_nodes):
    return gadkit.Graph(torch.zeros(num_nodes, 1), {"links": links}).relations["links"]


@cache
def example(kind, num_nodes=560):
    """Node 3 is a hub whose row is cut in pieces, and the first and last nodes are isolated."""
    random = torch.Generator().manual_seed(1)
    if kind == "shared-key":
        sizes = torch.tensor([5, 1, 2, 15, 16, 17, 33, 130]) * num_nodes // 560
        keys = torch.full((num_nodes,), -1)
        keys[: sizes.sum()] = torch.repeat_interleave(sizes) * 1000
        keys = keys[torch.randperm(num_nodes, generator=random)]
        matrix = ((keys[:, None] == keys) & (keys >= 0)).double().fill_diagonal_(0)
        return relation_of(gadkit.SharedKey(keys), num_nodes), matrix
    inner = torch.arange(1, num_nodes - 2)
    count = num_nodes * (1 if kind == "sparse" else 6)
    index = torch.randint(1, num_nodes - 2, (2, count), generator=random)
    if kind != "sparse":
        index = torch.cat([index, torch.stack([inner, torch.full_like(inner, 3)])], 1)
    index = index[:, :0] if kind == "empty" else index
    directed = kind in ("incoming", "outgoing")
    weight = torch.rand(index.shape[1], generator=random) + 0.1 if directed or kind == "weighted" else None
    relation = relation_of(gadkit.Edges(index, weight, directed), num_nodes)
    matrix = dense(index, num_nodes, weight)
    if directed:
        return getattr(relation, kind), matrix if kind == "incoming" else matrix.T
    return relation, torch.maximum(matrix, matrix.T)


def laplacian(matrix, self_loops=False):
    identity = torch.eye(len(matrix), dtype=torch.float64)
    matrix = torch.maximum(matrix, matrix.T) + self_loops * identity
    scale = matrix.sum(1).clamp(min=1) ** -0.5
    return identity - scale[:, None] * matrix * scale


def assert_near(actual, expected, tolerance):
    """Relative to the largest expected value."""
    scale = float(expected.detach().abs().max()) if expected.numel() else 0
    torch.testing.assert_close(actual.double().cpu(), expected, rtol=0, atol=tolerance * max(scale, 1e-3))


def assert_matches(op, oracle, inputs, device, dtype=torch.float32):
    """Values and gradients of `op`, against `oracle` in float64 on the same rounded inputs."""
    exact = [tensor.to(dtype).double().requires_grad_() for tensor in inputs]
    given = [tensor.detach().to(device, dtype).requires_grad_() for tensor in exact]
    expected, actual = oracle(*exact), op(*given)
    assert_near(actual, expected, TOLERANCE[dtype])
    direction = torch.randn(expected.shape).to(dtype)
    expected.backward(direction.double())
    actual.backward(direction.to(actual))
    for ours, theirs in zip(given, exact, strict=True):
        assert_near(ours.grad, theirs.grad, TOLERANCE[dtype])


def in_median_units(matrix):
    """A detector's view of the weights."""
    return matrix / matrix[matrix > 0].median()
