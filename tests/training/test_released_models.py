"""A model file saved by a release must open in every later one. Never regenerate a file in tests/models.

To add those of a new format version or detector: python tests/training/test_released_models.py
"""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import gadkit
from gadkit.hooks import registry
from gadkit.training.model_file import FORMAT_VERSION

FOLDER = Path(__file__).parents[1] / "models"
# Besides the defaults: whatever else stores something of its own.
VARIANTS = {"auto-unsupervised": ("auto", {}), "bwgnn-chained": ("bwgnn", {"form": "chained"})}


def fixed_graph():
    """From arithmetic alone, so that no random generator's release matters."""
    nodes = np.arange(150)
    y = (nodes % 5 == 0).astype(int)
    x = np.stack([np.sin(nodes * 1.7) + y, np.exp(np.cos(nodes * 0.3) * 3), nodes % 3], 1)
    x[::11, 1] = np.nan
    relations = {
        "pays": gadkit.Edges(np.stack([nodes, (nodes * 7 + 5) % 150]), 1 + nodes % 4, directed=True),
        "device": gadkit.SharedKey(np.where(nodes % 4, nodes % 25, -1)),
    }
    names, categories = ["signal", "amount", "plan"], {"plan": ["a", "b", "c"]}
    return gadkit.Graph(x, relations, y, ids=[f"n{node}" for node in nodes], feature_names=names, categories=categories)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.gadkit")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_model_scores_as_it_did_also_when_saved_again(path, tmp_path):
    expected = torch.tensor(json.loads(path.with_suffix(".json").read_text()), dtype=torch.float64)
    model = gadkit.load_detector(path)
    torch.testing.assert_close(model.score(fixed_graph()), expected, rtol=1e-3, atol=1e-4)
    model.save(tmp_path / "again")
    assert torch.equal(gadkit.load_detector(tmp_path / "again").score(fixed_graph()), model.score(fixed_graph()))


@pytest.mark.parametrize("path", sorted(FOLDER.glob("v[!1]/mlp.gadkit")), ids=lambda path: path.parent.name)
def test_a_released_model_knows_its_training_nodes_by_id_and_by_row(path):
    graph, model = fixed_graph(), gadkit.load_detector(path)
    for each in (graph, gadkit.Graph(graph.x, graph.relations, graph.y)):
        with pytest.raises(gadkit.InputError, match="trained on 60 of"):
            model.evaluate(each, gadkit.Split([], [], np.arange(150)))


def test_every_detector_has_a_file_of_the_current_format():
    assert set(registry().names("detector")) <= {path.stem for path in FOLDER.glob(f"v{FORMAT_VERSION}/*.gadkit")}


if __name__ == "__main__":
    for title, (name, settings) in ({name: (name, {}) for name in registry().names("detector")} | VARIANTS).items():
        path = FOLDER / f"v{FORMAT_VERSION}" / f"{title}.gadkit"
        if not path.exists():
            model, graph = gadkit.detector(name, **settings), fixed_graph()
            small = {"hidden": 8} if "hidden" in model.all_settings() else {}
            model = model.copy(**model.brief, **small).fit(
                graph.with_labels(None) if "unsupervised" in title else graph
            )
            model.save(path)
            print(f"Wrote {path}")
            path.with_suffix(".json").write_text(json.dumps([float(f"{score:.6g}") for score in model.score(graph)]))
