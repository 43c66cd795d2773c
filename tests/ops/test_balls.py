import pytest
import torch
from oracles import example

from gadkit import Relation
from gadkit.ops import balls


def breadth_first(rows, node, hops):
    """The lists up to each distance, in the order in which their nodes are met."""
    met, frontier, lists = {node: None}, [node], []
    for _ in range(hops):
        frontier = list(dict.fromkeys(other for each in frontier for other in rows[each] if other not in met))
        met |= dict.fromkeys(frontier)
        lists.append(list(met)[1:])
    return lists


def assert_listed_in_order(relation, device, hops, nodes):
    adjacency = relation.adjacency
    rows = [row.tolist() for row in adjacency.columns.split(adjacency.counts.tolist())]
    expected, actual = {node: breadth_first(rows, node, hops) for node in nodes}, {node: [] for node in nodes}
    for run, _, (begins, ends, members, _) in balls.balls(relation.to(device).adjacency, hops):
        for node in set(nodes) & set(range(run.start, run.stop)):
            actual[node].append(members[begins[node - run.start] : ends[node - run.start]].tolist())
    assert actual == expected


def rows_with_repeats(counts, num_nodes):
    """Unsorted and with self-loops, as a sampler may give them."""
    offsets = torch.nn.functional.pad(torch.tensor(counts), (1, num_nodes - len(counts))).cumsum(0)
    return Relation.from_rows(offsets, torch.randint(len(counts), (sum(counts),)))


@pytest.mark.parametrize("kind", ["plain", "sparse", "incoming", "empty"])
def test_every_back_end_lists_in_breadth_first_order(backend, monkeypatch, kind):
    monkeypatch.setattr(balls, "CHUNK_ENTRIES", 5000)
    assert_listed_in_order(example(kind, 150)[0], backend, 3, range(150))


@pytest.mark.parametrize("num_nodes", [60, 200_000])
def test_a_repeated_neighbour_is_listed_where_it_first_stands(backend, num_nodes):
    """Among many nodes, a GPU keeps the seen ones in hash tables and not in bitmaps."""
    assert_listed_in_order(rows_with_repeats([40, 3, 0, 33] * 15, num_nodes), backend, 2, range(60))


def test_balls_large_enough_for_a_block_each(backend, monkeypatch):
    monkeypatch.setattr(balls, "CHUNK_ENTRIES", 10_000)
    assert_listed_in_order(rows_with_repeats([700, 300, 257] * 10 + [2] * 4970, 5000), backend, 3, range(32))
