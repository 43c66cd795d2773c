"""The residual network's parts, against dense float64 definitions."""

import numpy as np
import pytest
import torch
from gadkit_residual_gnn import Ranks, ResidualBlock
from hypothesis import given
from hypothesis import strategies as st
from recipe_passes import state_of
from scipy.stats import norm, rankdata
from small_graphs import random_graph
from torch.nn.functional import layer_norm

import gadkit


def ranks_for(h, **settings):
    part, state = Ranks(**settings), state_of({}, torch.zeros(len(h)), h=h)
    part.build(state)
    part.to(h.device).start(state)
    return part


@given(st.integers(0, 1000))
def test_ranks_are_normal_scores_and_ramps_and_equal_values_share_one(seed):
    random = np.random.default_rng(seed)
    h = np.stack([random.lognormal(size=60), random.integers(3, size=60), np.ones(60)], 1).astype(np.float32)
    ranks = (rankdata(h, axis=0) - 0.5) / 60
    expected = np.hstack([norm.ppf(ranks), *(np.clip(2 * ranks - step, 0, 1) for step in (0, 1))])
    np.testing.assert_allclose(ranks_for(torch.from_numpy(h), bins=2)(torch.from_numpy(h)), expected, atol=1e-5)


def test_new_values_are_interpolated_and_stay_within_the_known_ranks(device):
    part = ranks_for(torch.tensor([[0.0], [1], [2], [4]], device=device), bins=1)
    ranks = part(torch.tensor([[-9.0], [0.5], [3], [1e30]], device=device))[:, 1]
    assert ranks.tolist() == [1 / 8, 2 / 8, 6 / 8, 7 / 8]


def test_wide_features_get_fewer_bins():
    assert [ranks_for(h := torch.randn(9, width))(h).shape[1] for width in (10, 100, 300)] == [90, 300, 300]


@pytest.mark.parametrize("weighted", [False, True])
def test_a_block_follows_its_equation(weighted, device):
    (graph, a), h = random_graph(0, weighted), torch.randn(30, 4)
    block, state = ResidualBlock(), state_of(graph.to(device).relations, graph.y, h=h.to(device))
    block.build(state)
    w = {name: value.double() for name, value in block.state_dict().items()}
    block.to(device).eval().run(state)
    a, z = torch.from_numpy(a), layer_norm(h.double(), (4,))
    degree = a.sum(1, keepdim=True).clamp(min=1)
    gathered = torch.cat([z, a @ z / degree, z - a / (degree * degree.T).sqrt() @ z], 1)
    expected = h + (gathered @ w["mix.weight"].T + w["mix.bias"]).relu() @ w["out.weight"].T + w["out.bias"]
    torch.testing.assert_close(state["h"].cpu().double(), expected, rtol=1e-5, atol=1e-5)


def test_it_finds_nodes_that_differ_from_their_neighbours():
    x, nodes = np.random.default_rng(0).normal(size=(600, 1)), np.arange(600)
    y = np.abs(x[:, 0] - (np.roll(x[:, 0], 1) + np.roll(x[:, 0], -1)) / 2) > 1.5
    graph = gadkit.Graph(x, {"ring": np.stack([nodes, np.roll(nodes, 1)])}, y)
    assert gadkit.detector("residual-gnn", epochs=60).fit(graph).evaluate(graph)["test"]["auroc"] > 0.9
