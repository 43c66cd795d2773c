import math
from fractions import Fraction

import pytest
import torch
from host_waits import no_waits, on_gpu
from hypothesis import given
from hypothesis import strategies as st
from op_guarantees import Recorder
from oracles import example, relation_of
from threads import on_threads

from gadkit import InputError, Relation, ops
from gadkit.graph.transfer import upload
from gadkit.ops.select_nearest import SELECTION_PIECE


def rows_of(relation):
    return [row.tolist() for row in relation.adjacency.columns.cpu().split(relation.adjacency.counts.tolist())]


def by_sorting(rows, values, fraction):
    """Each row's kept neighbours, in exact arithmetic."""
    values, kept = values.double().view(len(values), -1), []
    for node, row in enumerate(rows):
        n = len(row) + 1
        k = max(1, math.ceil(Fraction(str(fraction)) * n))
        ranked = sorted(zip((values[row] - values[node]).abs().sum(1).tolist(), row, strict=True))
        kept.append(sorted(other for _, other in ranked[: k - 1]) if n > k + 1 else row)
    return kept


def star(leaves):
    return relation_of(torch.stack([torch.zeros(leaves).long(), torch.arange(1, leaves + 1)]), leaves + 1)


def exact_values(*shape, levels=128):
    """Exact in every dtype, with exact distances and many ties."""
    return (torch.randint(levels, shape) - levels // 2) / 8


@pytest.mark.parametrize("kind", ["plain", "sparse", "weighted", "incoming", "empty"])
@pytest.mark.parametrize(("fraction", "width"), [(0, 1), (0.3, 2), (0.5, 1), (0.999, 5), (1, 1)])
def test_matches_a_sort_of_each_dense_row(backend, kind, fraction, width):
    (relation, matrix), values = example(kind, 60), exact_values(60, width)
    kept = ops.select_nearest(relation.to(backend), values.to(backend), fraction).to("cpu")
    assert rows_of(kept) == by_sorting([row.nonzero()[:, 0].tolist() for row in matrix], values, fraction)
    if relation.weights is not None:
        sources, targets = kept.edge_index
        torch.testing.assert_close(kept.weights, matrix[targets, sources].float())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_other_dtypes(backend, dtype):
    relation, values = example("plain", 60)[0], exact_values(60, 2)
    kept = ops.select_nearest(relation.to(backend), values.to(backend, dtype), 0.4)
    assert rows_of(kept) == by_sorting(rows_of(relation), values, 0.4)


@pytest.mark.parametrize("levels", [1, 3, 2**20])
@pytest.mark.parametrize("fraction", [0, 0.37, 0.9, 1])
def test_hubs_with_ties_across_their_pieces(backend, levels, fraction):
    sizes, size = [3 * SELECTION_PIECE + 7, SELECTION_PIECE, SELECTION_PIECE + 1, 5], 4 * SELECTION_PIECE
    rows, values = [list(range(4, 4 + count)) for count in sizes], exact_values(size, levels=levels)
    offsets = torch.tensor([0, *sizes, *[0] * (size - 4)]).cumsum(0)
    relation = Relation.from_rows(offsets, torch.cat([torch.tensor(row) for row in rows])).to(backend)
    kept = ops.select_nearest(relation, values.to(backend), fraction)
    assert [kept.neighbours(node).tolist() for node in range(4)] == by_sorting(rows, values, fraction)


@given(st.integers(0, 2**31), st.integers(1, 30), st.integers(0, 100))
def test_random_graphs(seed, size, percent):
    torch.manual_seed(seed)
    relation, values = relation_of(torch.randint(size, (2, 5 * size)), size), exact_values(size, levels=8)
    kept = ops.select_nearest(relation, values, percent / 100)
    assert rows_of(kept) == by_sorting(rows_of(relation), values, percent / 100)


@pytest.mark.parametrize(("fraction", "candidates", "kept"), [(0.56, 25, 14), (0.5 + 0.02 * 5, 10, 6), (0.001, 9, 1)])
def test_rounding_adds_no_neighbour(fraction, candidates, kept):
    assert len(ops.select_nearest(star(candidates - 1), torch.randn(candidates), fraction).neighbours(0)) == kept - 1


def test_infinite_and_missing_values_are_farthest(backend):
    values = torch.tensor([0, math.nan, math.inf, -3e38, -math.nan, 1e-45, 7, math.nan], device=backend)
    assert ops.select_nearest(star(7).to(backend), values, 0.6).neighbours(0).tolist() == [2, 3, 5, 6]


@pytest.mark.parametrize("nodes", [[], [9, 3, 9, 0]])
def test_only_the_given_nodes_keep_any(backend, nodes):
    relation, values = example("plain", 60)[0].to(backend), torch.randn(60, device=backend)
    whole = rows_of(ops.select_nearest(relation, values, 0.5))
    some = rows_of(ops.select_nearest(relation, values, 0.5, torch.tensor(nodes, dtype=torch.int32)))
    assert some == [row if node in nodes else [] for node, row in enumerate(whole)]


def test_threads_and_layout_change_nothing():
    relation, results = star(5 * SELECTION_PIECE), []
    values = exact_values(relation.num_nodes, 2)
    for count, layout in ((1, values), (3, values.T.contiguous().T)):
        with on_threads(count):
            results.append(ops.select_nearest(relation, layout, 0.5).edge_index)
    assert torch.equal(*results)


@on_gpu
def test_the_host_does_not_wait_for_uploaded_rows_and_nodes():
    relation = star(2 * SELECTION_PIECE + 9)
    values, nodes = exact_values(relation.num_nodes, 1), torch.tensor([48, 0, 7, 0])
    relation_there, values_there, nodes_there = upload((relation, values, nodes), torch.device("cuda"))
    with no_waits():
        actual = ops.select_nearest(relation_there, values_there, 0.4, nodes_there)
    assert actual.edge_index.cpu().equal(ops.select_nearest(relation, values, 0.4, nodes).edge_index)


def test_opcheck(device):
    relation = example("plain", 24)[0].to(device)
    with Recorder() as recorder:
        ops.select_nearest(relation, torch.randn(24, device=device, requires_grad=True), 0.5)
    ((registered, arguments),) = recorder.calls.items()
    torch.library.opcheck(registered, arguments)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"values": torch.ones(23)}, "shape"),
        ({"values": torch.ones(24, 0)}, "one column"),
        ({"values": torch.ones(24).long()}, "floating"),
        ({"fraction": 1.1}, "between 0 and 1"),
        ({"fraction": math.nan}, "between 0 and 1"),
        ({"nodes": torch.tensor([24])}, "between 0 and 23"),
        ({"nodes": torch.tensor([-1])}, "between 0 and 23"),
        ({"nodes": torch.ones(24).bool()}, "indices"),
        ({"relation": example("shared-key", 24)[0]}, "explicit"),
    ],
)
def test_bad_arguments(change, cause):
    with pytest.raises(InputError, match=cause):
        ops.select_nearest(**{"relation": example("plain", 24)[0], "values": torch.ones(24), "fraction": 0.5} | change)
