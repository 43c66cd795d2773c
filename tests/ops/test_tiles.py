"""The paths that a CPU takes on dense relations, here forced on small ones."""

import copy

import pytest
import torch
from oracles import assert_matches, assert_near, dense, laplacian, relation_of
from threads import on_threads

import gadkit
from gadkit import ops
from gadkit.ops import tiles

NODES = 150


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "TILED_FROM", 0)
    monkeypatch.setattr(tiles, "BLOCKS", (64,))


def crowded(weighted=False, directed=False):
    """The first and last nodes are isolated."""
    index = torch.randint(1, NODES - 1, (2, 30_000))
    weight = torch.rand(index.shape[1]) + 0.1 if weighted else None
    relation, matrix = relation_of(gadkit.Edges(index, weight, directed), NODES), dense(index, NODES, weight)
    return (relation.incoming, matrix) if directed else (relation, torch.maximum(matrix, matrix.T))


def mean(matrix, x):
    return matrix @ x / matrix.sum(1, keepdim=True).clamp(min=1)


GROUPS, WANTED = torch.arange(NODES) * 7 % 5 % 2, torch.arange(10, NODES - 10)
CASES = {
    "mean": (ops.neighbour_mean, mean),
    "mean with self-loops": (
        lambda relation, x: ops.neighbour_mean(relation, x, True),
        lambda matrix, x: mean(matrix + torch.eye(NODES), x),
    ),
    "polynomial": (
        lambda relation, x: ops.laplacian_polynomial(relation, x, [[0, 0, 0, 1]], True, WANTED)[:, 0],
        lambda matrix, x: (laplacian(matrix, True).matrix_power(3) @ x)[WANTED],
    ),
    "max": (
        ops.neighbour_max,
        lambda matrix, x: x.where(matrix[..., None] > 0, -torch.inf).amax(1).nan_to_num(neginf=0),
    ),
    "grouped": (
        lambda relation, x: ops.grouped_mean(relation, x, GROUPS, 2, self_group=1)[:, 0],
        lambda matrix, x: torch.stack(
            [mean((matrix > 0).double() * (group == GROUPS) + group * torch.eye(NODES), x) for group in (0, 1)], 1
        ),
    ),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("weighted", "directed"), [(False, False), (True, False), (True, True)])
def test_values_and_gradients_at_any_width(backend, name, weighted, directed):
    (relation, matrix), (op, oracle) = crowded(weighted, directed), CASES[name]
    moved = relation.to(backend)
    for width, dtype in [*((width, torch.float32) for width in (5, 10, 16, 25, 33, 64, 70)), (24, torch.bfloat16)]:
        assert_matches(lambda x: op(moved, x), lambda x: oracle(matrix, x), [torch.randn(NODES, width)], backend, dtype)


def test_the_bits_depend_on_neither_threads_nor_earlier_calls():
    (relation, _), x = crowded(), torch.randn(NODES, 20)
    fresh, results = copy.deepcopy(relation), []
    for count, each in ((1, relation), (3, relation), (3, fresh), (2, copy.deepcopy(relation))):
        with on_threads(count):
            results.append(ops.neighbour_sum(each, x))
    assert tiles.tiles_for(relation.structure, x) is not None
    assert all(torch.equal(results[0], other) for other in results)


def test_rows_in_any_order_and_with_repeats_are_summed_whole():
    columns, x = torch.randint(NODES, (NODES, 90)), torch.randn(NODES, 8)
    relation = gadkit.Relation.from_rows(torch.arange(NODES + 1) * 90, columns.flatten())
    assert_near(ops.neighbour_sum(relation, x), x.double()[columns].sum(1), 1e-5)


def test_groups_that_change_in_place_are_noticed():
    (relation, matrix), x, groups = crowded(), torch.randn(NODES, 8), GROUPS.clone()
    ops.grouped_mean(relation, x, groups, 2)
    groups.numpy()[:40] = 1
    assert_near(ops.grouped_mean(relation, x, groups, 2)[:, 0, 1], mean(matrix * groups, x.double()), 1e-5)


def test_a_copy_does_not_read_the_memory_of_its_original():
    (relation, matrix), x = crowded(), torch.randn(NODES, 8)
    ops.neighbour_sum(relation, x)
    other = copy.deepcopy(relation)
    relation.structure.cache["tiles"].arguments["nodes"].zero_()
    assert_near(ops.neighbour_sum(other, x), matrix @ x.double(), 1e-5)


@pytest.mark.parametrize("size", [1, 3, 16, 17, 40])
def test_many_cliques_are_each_done_at_once(backend, size):
    keys = torch.randperm(2000) // size
    matrix = (keys[:, None] == keys).double().fill_diagonal_(0)
    relation = relation_of(gadkit.SharedKey(keys), 2000).to(backend)
    assert_matches(lambda x: ops.neighbour_sum(relation, x), lambda x: matrix @ x, [torch.randn(2000, 10)], backend)
