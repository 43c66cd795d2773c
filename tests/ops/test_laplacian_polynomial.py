from math import comb

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracles import KINDS, assert_matches, assert_near, dense, example, laplacian, relation_of
from threads import on_threads

from gadkit import InputError, ops


def dense_bank(matrix, x, coefficients, self_loops=False):
    operator, powers = laplacian(matrix, self_loops), [x]
    for _ in range(coefficients.shape[1] - 1):
        powers.append(operator @ powers[-1])
    return torch.einsum("kj,jnf->nkf", coefficients.double(), torch.stack(powers))


def test_a_path_by_hand(backend):
    relation = relation_of([[0, 1], [1, 2]], 4).to(backend)
    x = torch.tensor([[1.0], [2.0], [4.0], [8.0]], device=backend)
    root = 2**0.5
    expected = torch.tensor([1 - 2 / root, 2 - 5 / root, 4 - 2 / root, 8.0])
    torch.testing.assert_close(ops.laplacian_polynomial(relation, x, [[0, 1]]).flatten().cpu(), expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("self_loops", [False, True])
@pytest.mark.parametrize(("order", "width"), [(0, 3), (1, 2), (2, 16), (5, 3), (4, 70)])
def test_values_and_gradients(backend, kind, self_loops, order, width):
    relation, matrix = example(kind)
    assert_matches(
        lambda x, bank: ops.laplacian_polynomial(relation.to(backend), x, bank, self_loops),
        lambda x, bank: dense_bank(matrix, x, bank, self_loops),
        [torch.randn(len(matrix), width), torch.randn(3, order + 1)],
        backend,
    )


@pytest.mark.parametrize("kind", ["plain", "shared-key"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 3e-6), (torch.bfloat16, 2e-2)])
def test_beta_wavelets_of_order_ten_stay_accurate(backend, kind, dtype, tolerance):
    relation, matrix = example(kind)
    half = np.polynomial.Polynomial([0, 0.5])
    bank = np.array([(11 * comb(10, i) * half**i * (1 - half) ** (10 - i)).coef for i in range(11)])
    x = torch.randn(len(matrix), 8).to(dtype)
    values, vectors = torch.linalg.eigh(laplacian(matrix))
    responses = [11 * comb(10, i) * (values / 2) ** i * (1 - values / 2) ** (10 - i) for i in range(11)]
    expected = torch.stack([vectors @ (response[:, None] * (vectors.T @ x.double())) for response in responses], 1)
    assert_near(ops.laplacian_polynomial(relation.to(backend), x.to(backend), bank), expected, tolerance)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("order", "width", "self_loops"), [(0, 3, False), (1, 2, True), (2, 16, False), (4, 2, True)])
def test_only_some_rows(backend, kind, order, width, self_loops):
    relation, matrix = example(kind)
    moved = relation.to(backend)
    for nodes in (torch.arange(0, 560, 3), torch.tensor([559, 3, 7, 3]), torch.arange(0)):
        assert_matches(
            lambda x, bank, nodes=nodes: ops.laplacian_polynomial(moved, x, bank, self_loops, nodes),
            lambda x, bank, nodes=nodes: dense_bank(matrix, x, bank, self_loops)[nodes],
            [torch.randn(len(matrix), width), torch.randn(3, order + 1)],
            backend,
        )


@pytest.mark.parametrize("nodes", [[2], [-1], [True, False]])
def test_bad_rows(nodes):
    with pytest.raises(InputError, match="nodes must"):
        ops.laplacian_polynomial(relation_of([[0], [1]], 2), torch.ones(2, 1), [[1, 1]], nodes=nodes)


def test_more_filters_than_one_pass_mixes(device):
    relation, matrix = example("plain")
    assert_matches(
        lambda x, bank: ops.laplacian_polynomial(relation.to(device), x, bank),
        lambda x, bank: dense_bank(matrix, x, bank),
        [torch.randn(len(matrix), 2), torch.randn(70, 4)],
        device,
    )


def test_second_derivative():
    relation, matrix = example("weighted")
    bank, results = torch.randn(2, 4), []
    for op in (lambda x: ops.laplacian_polynomial(relation, x.float(), bank), lambda x: dense_bank(matrix, x, bank)):
        x = torch.linspace(-1, 1, len(matrix), dtype=torch.float64)[:, None].requires_grad_()
        (first,) = torch.autograd.grad(op(x).square().sum(), x, create_graph=True)
        results.append(torch.autograd.grad(first.square().sum(), x)[0])
    assert_near(*results, 1e-5)


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), max_size=60), st.integers(1, 140))
def test_any_small_graph_at_any_width(backend, pairs, width):
    index = torch.tensor(pairs, dtype=torch.int64).reshape(-1, 2).T
    x, bank = torch.randn(12, width), torch.randn(2, 4)
    actual = ops.laplacian_polynomial(relation_of(index, 12).to(backend), x.to(backend), bank)
    assert_near(actual, dense_bank(dense(index, 12), x.double(), bank), 1e-5)


@pytest.mark.parametrize(
    ("bank", "cause"),
    [([1, 2], "shape"), ([[]], "shape"), ([[1, 2], [1]], "differ in length"), ([[1] * 34], "at most 32")],
)
def test_bad_coefficients(bank, cause):
    with pytest.raises(InputError, match=cause):
        ops.laplacian_polynomial(relation_of([[0], [1]], 2), torch.ones(2, 1), bank)


def test_repeated_rows_give_the_same_gradient_on_any_number_of_threads():
    relation, x = example(KINDS[0])[0], torch.randn(560, 13, requires_grad=True)
    nodes, direction, gradients = torch.randint(560, (20_000,)), torch.randn(20_000, 1, 13), []
    for count in (1, 4):
        with on_threads(count):
            gradients += torch.autograd.grad(ops.laplacian_polynomial(relation, x, [[1, 2]], nodes=nodes), x, direction)
    assert torch.equal(*gradients)
