import csv

import numpy as np
import pytest
import torch

import gadkit
from gadkit import Graph, InputError
from gadkit.hooks import registry
from gadkit.io.scores import write_scores

TYPES = {"node_type": [1, 0, 1, 0], "type_names": ["item", "user"]}


def small(**changes):
    return Graph(
        torch.ones(4, 1), {"buys": [[0], [1]]}, [1, -1, 0, -1], **{"ids": [7, 7, "user:8", 9]} | TYPES | changes
    )


def shop():
    """80 users with labels, who buy 40 items. Each type has a column of its own."""
    random, is_item = np.random.default_rng(0), np.arange(120) >= 80
    y = np.where(is_item, -1, np.arange(120) % 4 == 0)
    x = np.where(np.stack([is_item, ~is_item], 1), np.nan, random.normal(y[:, None], size=(120, 2)))
    buys = np.stack([random.integers(80, size=300), random.integers(80, 120, 300)])
    return Graph(x, {"buys": buys}, y, ids=np.arange(120) % 80, node_type=is_item * 1, type_names=["user", "item"])


def test_each_type_has_its_own_ids(device, tmp_path):
    for graph in (small().to(device), gadkit.prepare(small(), out=tmp_path / "store").graph):
        assert graph.ids.tolist() == ["user:7", "item:7", "user:user:8", "item:9"]
        columns = graph.id_columns(torch.tensor([2, 1], device=graph.device))
        assert {name: own.tolist() for name, own in columns.items()} == {
            "id": ["user:8", "7"],
            "type": ["user", "item"],
        }
        assert graph.rows_of(["item:7", 9, "user:8"]).tolist() == [1, 3, 2]
        assert graph.subgraph(torch.tensor([3, 0])).node_type.tolist() == [0, 1]
        assert "4 nodes {item: 2, user: 2}" in repr(graph)
        with pytest.raises(InputError, match="item:7 or user:7"):
            graph.row_of(7)


def test_without_ids_a_node_has_its_number_within_its_type():
    assert small(ids=None).ids_of(torch.arange(4)).tolist() == ["user:0", "item:0", "user:1", "item:1"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"ids": [7, 1, 7, 2]}, "'user:7' is repeated"),
        ({"node_type": [0, 1, 2, 0]}, "between 0 and 1"),
        ({"node_type": [0, 1]}, "length 4"),
        ({"node_type": None}, "go together"),
        ({"type_names": ()}, "go together"),
        ({"type_names": ["a:b", "c"]}, "letters"),
    ],
)
def test_bad_types_are_named(changes, cause):
    with pytest.raises(InputError, match=cause):
        small(**changes)


@pytest.mark.parametrize("name", registry().names("detector"))
def test_every_detector_flags_only_the_types_with_labels(name):
    model = gadkit.detector(name)
    model = model.copy(**model.brief).fit(graph := shop(), top=30)
    assert model.score(graph).isfinite().all()
    assert not model.predict(graph)[80:].any()


def test_results_and_explanations_name_the_type(tmp_path):
    gadkit.detector("gcn", epochs=2).fit(graph := shop()).save(tmp_path / "model")
    model = gadkit.load_detector(tmp_path / "model")
    scores = model.score(graph)
    torch.testing.assert_close(model.score(graph, nodes=["item:3", "user:3", "70"]), scores[[83, 3, 70]])
    assert model.explain(graph, "user:3").node_id == "user:3"
    write_scores(tmp_path / "scores.csv", graph, scores, model.predict(graph), model.schema_.ranked(graph))
    with (tmp_path / "scores.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["type"] for row in rows] == ["user"] * 80 + ["item"] * 40
    assert rows[0]["id"] == str(int(scores[:80].argmax()))
    with pytest.raises(InputError, match="node types"):
        model.score(Graph(graph.x, graph.relations))
