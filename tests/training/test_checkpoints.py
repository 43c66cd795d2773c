import pytest
import torch
from graphs import varied

import gadkit
from gadkit.training import loop


class Crash(Exception):
    pass


@pytest.fixture
def epochs(monkeypatch):
    """Lists the epochs that are trained, and crashes once `epochs.limit` of them have been."""

    class Epochs(list):
        limit = None

    trained, train_epoch = Epochs(), loop.train_epoch

    def counted(strategy, optimiser, epoch):
        if len(trained) == trained.limit:
            trained.limit = None
            raise Crash
        trained.append(epoch)
        return train_epoch(strategy, optimiser, epoch)

    monkeypatch.setattr(loop, "train_epoch", counted)
    return trained


def crashed(model, folder, epochs, after):
    epochs.clear()
    epochs.limit = after
    with pytest.raises(Crash), gadkit.checkpoints(folder, every=0):
        model.fit(varied(600))
    epochs.clear()


@pytest.mark.parametrize(
    ("name", "settings", "after", "rest"),
    [
        ("bwgnn", {"dropout": 0.3}, 3, [3, 4, 5]),
        ("care-gnn", {}, 3, [3, 4, 5]),
        ("gaga", {"sampler": "neighbours"}, 2, [2, 3, 4, 5]),
        ("gccad", {}, 5, [5]),
        ("gad-nr", {"schedule_every": 2, "hidden": 8}, 3, [3, 4, 5]),
        ("ghrn", {}, 8, [2, 3, 4, 5]),
    ],
)
def test_a_resumed_run_ends_with_the_bits_of_an_uninterrupted_one(
    device, tmp_path, epochs, name, settings, after, rest
):
    model = gadkit.detector(name, epochs=6, device=device, **settings)
    expected = model.copy().fit(varied(600))
    crashed(model, tmp_path / "kept", epochs, after)
    with gadkit.checkpoints(tmp_path / "kept"):
        model.fit(varied(600))
    assert epochs == rest
    assert torch.equal(model.score(varied(600)), expected.score(varied(600)))
    assert (model.rounds_, model.threshold_) == (expected.rounds_, expected.threshold_)
    assert not (tmp_path / "kept").exists()


def test_a_checkpoint_with_empty_tensors_resumes(tmp_path, epochs):
    without_categories, model = gadkit.graph.fraud_rings(300), gadkit.detector("bwgnn", epochs=3)
    epochs.limit = 2
    with pytest.raises(Crash), gadkit.checkpoints(tmp_path, every=0):
        model.fit(without_categories)
    with gadkit.checkpoints(tmp_path):
        model.fit(without_categories)
    assert epochs == [0, 1, 2]


def test_another_run_starts_afresh_and_leaves_the_checkpoint(tmp_path, epochs):
    graph, model = varied(600), gadkit.detector("mlp", epochs=3)
    crashed(model, tmp_path, epochs, 2)
    kept, one_changed = list(tmp_path.iterdir()), graph.x.clone()
    one_changed[599, 0] += 1
    for other, data in (
        (model.copy(seed=1), (graph,)),
        (model.copy(hidden=5), (graph,)),
        (model, (graph.with_features(one_changed, graph.feature_names, graph.categories),)),
        (model, (graph, gadkit.Split.stratified(graph.y, val=0.3))),
    ):
        epochs.clear()
        with gadkit.checkpoints(tmp_path, every=0):
            other.fit(*data)
        assert (epochs, list(tmp_path.iterdir())) == ([0, 1, 2], kept)


def test_a_damaged_checkpoint_is_named(tmp_path, epochs):
    crashed(model := gadkit.detector("mlp", epochs=3), tmp_path, epochs, 2)
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    for content in (b"", whole[:-9], whole[:-1] + bytes([whole[-1] ^ 1])):
        path.write_bytes(content)
        with pytest.raises(gadkit.InputError, match="damaged"), gadkit.checkpoints(tmp_path):
            model.fit(varied(600))
