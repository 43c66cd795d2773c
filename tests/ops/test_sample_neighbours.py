import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gadkit
from gadkit import ops


def star(leaves, hubs=1):
    """Each hub reads the same leaves, and the leaves read nobody."""
    offsets = torch.cat([torch.zeros(leaves, dtype=torch.int64), torch.arange(hubs + 1) * leaves])
    return gadkit.Relation.from_rows(offsets, torch.arange(leaves).repeat(hubs))


@given(st.integers(1, 60), st.integers(1, 70), st.integers(0, 2**31))
def test_a_sample_is_distinct_rising_and_as_large_as_asked(backend, leaves, limit, seed):
    kept = ops.sample_neighbours(star(leaves, 3).to(backend), limit, seed).adjacency.columns.view(3, -1)
    assert kept.shape[1] == min(leaves, limit)
    assert (kept.diff() > 0).all() and kept.min() >= 0 and kept.max() < leaves


@pytest.mark.parametrize(("leaves", "limit"), [(7, 5), (23, 4), (10, 1)])
def test_every_neighbour_has_the_same_chance(backend, leaves, limit):
    kept = ops.sample_neighbours(star(leaves, 20_000).to(backend), limit).adjacency.columns
    assert (kept.bincount() / 20_000).tolist() == pytest.approx([limit / leaves] * leaves, abs=0.012)
