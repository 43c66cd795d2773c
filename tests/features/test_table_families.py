import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

import gadkit
from gadkit.features import Ages, EdgeSummaries

ROWS = st.lists(st.tuples(st.integers(0, 5), st.one_of(st.just(np.nan), st.floats(-100, 100))), max_size=300)


@given(ROWS)
def test_the_summaries_of_a_tables_rows(tiny_windows, rows):
    nodes, values = np.array([node for node, _ in rows], np.int32), np.array([value for _, value in rows], float)
    actual = torch.stack(EdgeSummaries().over_rows(torch.from_numpy(nodes), torch.from_numpy(values), 7), 1)
    for node in range(7):
        own = values[(nodes == node) & ~np.isnan(values)]
        expected = [own.sum(), own.mean(), own.std(), own.min(), own.max()] if len(own) else [0] + [np.nan] * 4
        np.testing.assert_allclose(actual[node], expected, atol=1e-9)


def test_over_a_relation_they_summarise_the_neighbours(device):
    graph = gadkit.Graph(torch.tensor([[0.0], [1], [3]]), {"pays": [[0, 0], [1, 2]]}).to(device)
    family = EdgeSummaries()
    summaries = dict(zip(family.columns(["x"], "in"), family(graph.relations["pays"], graph.x)[0, :, 0], strict=True))
    expected = {"total x in": 4, "mean x in": 2, "spread of x in": 1, "lowest x in": 1, "highest x in": 3}
    assert {name: round(float(value), 3) for name, value in summaries.items()} == expected


def test_ages_count_back_from_their_day(device):
    assert Ages(10)(torch.tensor([[4.0, 12]], device=device)).tolist() == [[6, -2]]
    assert Ages().columns(["opened"]) + Ages(steps=True).columns(["t"]) == ["opened (days ago)", "t (steps ago)"]
