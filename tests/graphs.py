"""A graph with every kind of relation, and a hub and a crowded key in it."""

from functools import cache

import torch

import gadkit


@cache
def varied(num_nodes=900, only=None):
    random = torch.Generator().manual_seed(0)

    def ends(count):
        return torch.randint(num_nodes - 2, (2, count), generator=random)

    y = (torch.rand(num_nodes, generator=random) < 0.2).long()
    x = torch.randn(num_nodes, 5, generator=random) + y[:, None]
    x[::13, 1], x[:, 4] = torch.nan, torch.arange(num_nodes) % 3
    follows = ends(num_nodes // 2)
    follows[0, :90] = 7
    keys = torch.randint(-num_nodes, num_nodes // 3, (num_nodes,), generator=random).clamp(min=-1)
    keys[5 : 5 + 7 * 70 : 7] = num_nodes
    relations = {
        "pays": gadkit.Edges(ends(num_nodes // 2), 50 * torch.rand(num_nodes // 2, generator=random) + 1, True),
        "follows": follows,
        "device": gadkit.SharedKey(keys),
    }
    return gadkit.Graph(
        x,
        {only: relations[only]} if only else relations,
        y,
        ids=[f"é{node}" * (1 + node % 3) for node in range(num_nodes)],
        feature_names=list("abcde"),
        categories={"e": ["p", "q", "r"]},
    )


def assert_same_graph(actual, expected):
    torch.testing.assert_close(actual.x, expected.x, equal_nan=True, rtol=1e-6, atol=0)
    assert torch.equal(actual.labels, expected.labels)
    assert (actual.y is None, actual.has_ids) == (expected.y is None, expected.has_ids)
    assert not actual.has_ids or actual.ids.tolist() == expected.ids.tolist()
    assert (actual.feature_names, actual.categories) == (expected.feature_names, expected.categories)
    assert list(actual.relations) == list(expected.relations)
    for name, relation in expected.relations.items():
        for ours, theirs in zip(actual.relations[name].structures, relation.structures, strict=True):
            assert (type(ours), ours.symmetric) == (type(theirs), theirs.symmetric)
            for field in ("offsets", "columns", "weights", "degree"):
                torch.testing.assert_close(getattr(ours, field), getattr(theirs, field), rtol=1e-6, atol=0)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())
