import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from op_guarantees import Guarantees
from oracles import KINDS, assert_matches, assert_near, example, relation_of
from torch.utils._python_dispatch import TorchDispatchMode

import gadkit
from gadkit.ops import covariance_runs, neighbour_covariance


def joined(moments):
    mean, covariance = moments
    return torch.cat([mean, covariance.flatten(1)], 1)


def dense_moments(matrix, x, nodes):
    weights = (matrix + torch.eye(len(matrix)))[nodes]
    total = weights.sum(1, keepdim=True)
    mean = weights @ x / total
    gaps = x - mean[:, None]
    return joined((mean, (gaps * (weights / (total - 1).clamp(min=1))[:, :, None]).mT @ gaps))


class TestNeighbourCovariance(Guarantees):
    @pytest.fixture
    def op(self):
        def every_third_node(relation, x):
            return joined(neighbour_covariance(relation, x, torch.arange(0, relation.num_nodes, 3, device=x.device)))

        return every_third_node


def test_by_hand(backend):
    relation = relation_of([[0, 0], [1, 2]], 4).to(backend)
    x = torch.tensor([[0.0, 0], [3, 0], [0, 6], [7, 7]], device=backend)
    mean, covariance = neighbour_covariance(relation, x, torch.tensor([3, 0, 1], device=backend))
    assert_near(mean, torch.tensor([[7, 7], [1, 2], [1.5, 0]]).double(), 1e-6)
    assert_near(covariance, torch.tensor([[[0, 0], [0, 0]], [[3, -3], [-3, 12]], [[4.5, 0], [0, 0]]]).double(), 1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_values_and_gradients_match_dense_float64(backend, kind):
    (relation, matrix), nodes = example(kind), torch.cat([torch.tensor([559, 3, 0, 3]), torch.randint(560, (60,))])
    assert_matches(
        lambda x: joined(neighbour_covariance(relation.to(backend), x, nodes.to(backend))),
        lambda x: dense_moments(matrix, x, nodes),
        [torch.randn(560, 7)],
        backend,
    )


@pytest.mark.parametrize("kind", KINDS)
def test_the_definition_matches_dense_float64(kind):
    (relation, matrix), nodes, x = example(kind), torch.randint(560, (60,)), torch.randn(560, 3).double()
    assert_near(joined(neighbour_covariance(relation, x, nodes)), dense_moments(matrix, x, nodes), 1e-6)


def test_a_key_and_a_node_that_are_cut_in_pieces(backend):
    relation, x = relation_of(gadkit.SharedKey([4] * 1300), 1300).to(backend), torch.randn(1300, 5)
    assert_matches(
        lambda x: neighbour_covariance(relation, x, torch.arange(1300, device=backend))[1],
        lambda x: x.T.cov().expand(1300, 5, 5),
        [x],
        backend,
    )
    # The hub is in more neighbourhoods than one piece of the gradient holds.
    (relation, matrix), nodes = example("plain"), torch.arange(560)
    assert_matches(
        lambda x: joined(neighbour_covariance(relation.to(backend), x, nodes.to(backend))),
        lambda x: dense_moments(matrix, x, nodes),
        [torch.randn(560, 2)],
        backend,
    )


def test_a_small_spread_around_a_large_mean_survives(backend):
    (relation, matrix), x, nodes = example("plain"), 1e4 + torch.randn(560, 4), torch.arange(9)
    covariance = neighbour_covariance(relation.to(backend), x.to(backend), nodes.to(backend))[1]
    assert_near(covariance.flatten(1), dense_moments(matrix, x.double(), nodes)[:, 4:], 2e-3)


@given(st.sampled_from(KINDS), st.lists(st.integers(0, 55), max_size=70), st.integers(1, 12))
def test_runs_cover_the_nodes_in_their_order(kind, nodes, length):
    (relation, matrix), nodes, x = example(kind, 56), torch.tensor(nodes, dtype=torch.int64), torch.randn(56, 3)
    order, runs = covariance_runs(relation, x, nodes, length)
    assert sorted(order.tolist()) == list(range(len(nodes)))
    for run, moments in zip(nodes[order].split(length) if len(nodes) else [], runs, strict=True):
        assert_near(joined(moments), dense_moments(matrix, x.double(), run), 2e-5)


def test_runs_reduce_a_shared_key_at_most_twice():
    reduced = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if op.namespace == "gadkit":
                reduced.extend(keys[args[2]].tolist())
            return op(*args, **(kwargs or {}))

    keys = torch.randperm(900) % 3
    relation = relation_of(gadkit.SharedKey(keys), 900)
    with Watch():
        assert len(list(covariance_runs(relation, torch.randn(900, 2), torch.arange(900), 16)[1])) == 57
    assert torch.bincount(torch.tensor(reduced)).tolist() == [2, 2, 1]


@pytest.mark.parametrize("kind", ["plain", "shared-key"])
def test_no_nodes(kind):
    x = torch.randn(560, 3, requires_grad=True)
    covariance = neighbour_covariance(example(kind)[0], x, torch.arange(0))[1]
    assert covariance.shape == (0, 3, 3)
    assert not torch.autograd.grad(covariance.sum(), x)[0].any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "nodes", [torch.tensor([24]), torch.tensor([-1]), torch.ones(24).bool(), torch.ones(1, 1), [0]]
)
def test_bad_nodes_are_refused(nodes, dtype):
    with pytest.raises(gadkit.InputError, match="nodes"):
        neighbour_covariance(example("plain", 24)[0], torch.ones(24, 2, dtype=dtype), nodes)
