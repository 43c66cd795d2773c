"""What a launch accepts, and how its work would be spread over a GPU."""

from typing import NamedTuple

import pytest
import torch
from host_waits import no_waits, on_gpu
from op_guarantees import with_gradient
from oracles import example, relation_of

from gadkit import Relation, SharedKey, ops
from gadkit.ops.backend import launch
from gadkit.ops.balls import balls
from gadkit.ops.extension import extension
from gadkit.ops.traversal import traverse


class Grid(NamedTuple):
    threads: int
    tasks: int
    longest_chain: int


@pytest.fixture
def grids(monkeypatch):
    """By kernel, the grids of its last launch on the host back end."""
    found, real = {}, extension.launch

    def record(backend, kernel, *others):
        found[kernel] = [Grid(*grid) for grid in real(backend, kernel, *others)]

    monkeypatch.setenv("GADKIT_CPU_BACKEND", "cuda_on_host")
    monkeypatch.setattr(extension, "launch", record)
    return found


def rows_of(counts, num_nodes):
    offsets = torch.nn.functional.pad(torch.tensor(counts), (1, num_nodes - len(counts))).cumsum(0)
    return Relation.from_rows(offsets, torch.cat([torch.randperm(num_nodes)[:count] for count in counts]))


@pytest.mark.parametrize(("width", "threads", "chain"), [(4, 1, 1), (10, 8, 1), (64, 16, 1), (256, 32, 2)])
def test_edge_dot_reads_a_row_with_adjacent_threads(grids, width, threads, chain):
    ops.edge_dot(rows_of([32] * 3, 40), torch.ones(40, width), torch.ones(40, width))
    assert grids["edge_dot"] == [(96 * threads, 96, chain)]


@pytest.mark.parametrize(("units", "threads"), [(16, 4), (64, 16), (128, 32)])
def test_the_gate_has_a_thread_for_every_four_units(grids, units, threads):
    ends = torch.ones(40, units)
    ops.edge_gate(rows_of([32] * 3, 40), ends[:, :2], ends[:2].T, ends, ends, ends[0])
    assert grids["edge_gate"] == [(96 * threads, 96, 1)]


def test_selection_takes_a_warp_per_short_row_and_a_block_per_long_one(grids):
    # Equal values make the search take every bit: with measuring and two listings, 34 passes.
    ops.select_nearest(rows_of([2048, 102_400], 102_400), torch.ones(102_400), 0.5, torch.arange(2))
    short, long = grids["select_nearest"]
    assert (short.threads, short.longest_chain) == (32 * short.tasks, 34 * 2048 // 32)
    assert long == (1024, 1, 33 * 102_400 // 1024)


def test_a_million_nodes_are_all_expanded_at_once(grids):
    next(balls(rows_of([30] * 3, 10**6).adjacency, 2))
    assert [(grid.threads, grid.tasks) for grid in grids["balls"]] == [(32 * 10**6, 10**6)]


def test_large_balls_take_a_block_each(grids, monkeypatch):
    monkeypatch.setattr("gadkit.ops.balls.CHUNK_ENTRIES", 20_000)
    next(balls(rows_of([512] * 5000, 5000).adjacency, 2))
    (grid,) = grids["balls"]
    assert grid.threads == 256 * grid.tasks
    # Two turns for each of 513 rows, and two to start.
    assert grid.longest_chain <= 2 * 513 + 2


def test_no_thread_walks_far_in_a_key_of_a_million(grids):
    ops.neighbour_sum(relation_of(SharedKey(torch.zeros(10**6).long()), 10**6), torch.ones(10**6, 1))
    assert [grid.longest_chain for grid in grids["spmm"]] == [16, 128, 128, 32, 56]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"row_scales": torch.ones(24)}, "row_scales is unknown"),
        ({"out": None}, "out is missing"),
        ({"out": 1}, "out is no tensor"),
        ({"row_scale": torch.ones(24).long()}, "row_scale has the wrong dtype"),
        ({"positions": torch.arange(24).int()}, "selected_terms is missing"),
        ({"positions": torch.arange(24).int(), "selected_terms": torch.ones(1)}, "selected_terms is no number"),
    ],
)
def test_a_wrong_argument_is_refused_before_anything_is_written(backend, changes, cause):
    relation, out = example("plain", 24)[0].to(backend), torch.zeros(24, 3, device=backend)
    moved = {name: each.to(backend) if isinstance(each, torch.Tensor) else each for name, each in changes.items()}
    with pytest.raises(ValueError, match=cause):
        traverse("spmm", relation.structure, torch.ones_like(out), **{"out": out} | moved)
    assert not out.any()


def test_an_unknown_kernel_is_refused():
    with pytest.raises(ValueError, match="no kernel spmv"):
        launch("spmv", torch.device("cpu"))


OPS = {
    "neighbour_mean": ops.neighbour_mean,
    "neighbour_max": ops.neighbour_max,
    "neighbour_std": ops.neighbour_std,
    "weighted_sum": lambda relation, x: ops.weighted_sum(relation, x, ops.edge_dot(relation, x, x)),
    "signed_attention": lambda relation, x: ops.signed_attention(relation, x, x[:, :2], x[:, 2:]),
    "edge_gate": lambda relation, x: ops.edge_gate(relation, x, x[:4], x, x, x[0], dropout=0.5),
}


@on_gpu
@pytest.mark.parametrize("name", OPS)
@pytest.mark.parametrize("directed", [False, True])
def test_the_host_waits_for_no_op_even_on_a_new_relation(name, directed):
    relation, x = example("plain")[0].to("cuda"), torch.randn(560, 4, device="cuda")
    if directed:
        relation = Relation.from_rows(relation.adjacency.offsets, relation.adjacency.columns)
    with no_waits():
        with_gradient(OPS[name], relation, x)


@on_gpu
def test_the_host_waits_for_no_second_expansion():
    adjacency = example("plain")[0].to("cuda").adjacency
    list(balls(adjacency, 2))
    with no_waits():
        list(balls(adjacency, 2))
