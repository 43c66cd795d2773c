"""Settings, labels, thresholds and the model file, whatever the method."""

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, ParameterGrid

import gadkit
from gadkit import Graph, InputError, Split
from gadkit.errors import BackendError, NotFittedError
from gadkit.graph import fraud_rings
from gadkit.training.node_set import id_hashes

GRAPH = fraud_rings(400, fraud_share=0.2)


def quick(**settings):
    return gadkit.detector("bwgnn", **{"epochs": 5, "hidden": 8} | settings)


@pytest.fixture(scope="module")
def model():
    return quick().fit(GRAPH)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"epoch": 3}, "'epoch'. Did you mean 'epochs'"),
        ({"epochs": 0}, "whole number, at least 1, got 0"),
        ({"epochs": 2.5}, "whole number"),
        ({"epochs": True}, "whole number"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"dropout": 1}, "below 1"),
        ({"form": "hetero"}, "one of 'parallel_max'"),
        ({"preset": "papers"}, "Did you mean 'paper'"),
        ({"filter": "chebyshef"}, "Did you mean 'chebyshev'"),
        ({"filter.ordr": 3}, "Did you mean 'order'"),
        ({"filter": torch.nn.ReLU}, "gadkit.register"),
        ({"random_state": 1}, "seed="),
        ({"contamination": 0.1}, "top=K"),
        ({"seed": -1}, "seed"),
        ({"device": "gpu"}, "Unknown device"),
    ],
)
def test_bad_settings_are_refused_at_once(settings, cause):
    with pytest.raises(InputError, match=cause):
        quick(**settings)


def test_an_absent_gpu_is_refused_with_a_remedy():
    with pytest.raises(BackendError, match="use the CPU"):
        quick(device="cuda:99")


@pytest.mark.parametrize(
    ("labels", "split", "cause"),
    [
        (None, None, "no training labels"),
        (GRAPH.y * 0, None, "training labels hold only one class"),
        (GRAPH.y * 2 - 1, None, "--unlabelled-as-normal"),
        (GRAPH.y, Split(torch.arange(300), (GRAPH.y[300:] == 0).nonzero()[:, 0] + 300), "validation labels"),
    ],
)
def test_both_classes_are_needed(labels, split, cause):
    with pytest.raises(InputError, match=cause):
        quick().fit(GRAPH.with_labels(labels), split)


def test_use_before_fit(tmp_path):
    for action in (lambda: quick().score(GRAPH), lambda: quick().save(tmp_path / "m"), lambda: quick().refit(GRAPH)):
        with pytest.raises(NotFittedError):
            action()


def test_a_failed_fit_leaves_the_earlier_model():
    model = quick().fit(GRAPH)
    before = model.score(GRAPH)
    with pytest.raises(InputError):
        model.fit(Graph(torch.ones(5, 2)))
    assert torch.equal(model.score(GRAPH), before)


def test_the_kept_epoch_is_the_best_on_validation():
    aurocs = [quick(epochs=epochs).fit(GRAPH).evaluate(GRAPH)["val"]["auroc"] for epochs in (1, 3, 10, 40)]
    assert aurocs == sorted(aurocs)
    long = quick(epochs=150, patience=None).fit(GRAPH)
    assert long.rounds_ < 150
    assert torch.equal(long.score(GRAPH), quick(epochs=long.rounds_).fit(GRAPH).score(GRAPH))


def test_patience_stops_training(scratch_registry):
    epochs = []

    class Counting(gadkit.parts.AllNodes):
        def end_epoch(self, epoch):
            epochs.append(epoch)

    gadkit.register("counting", Counting)
    model = quick(epochs=10_000, patience=4, sampler="counting").fit(GRAPH)
    assert epochs == list(range(model.rounds_ + 4))


def test_metrics_are_those_of_predict(model):
    test = model.split_.test
    expected = f1_score(GRAPH.y[test], model.predict(GRAPH)[test], average="macro")
    assert model.evaluate(GRAPH)["test"]["macro_f1"] == pytest.approx(expected)


def test_scores_are_calibrated_on_validation(model):
    val = model.split_.val
    assert float(model.score(GRAPH)[val].mean()) == pytest.approx(float(GRAPH.y[val].double().mean()), abs=0.02)


def test_without_validation_the_last_epoch_is_kept_and_the_training_rate_flagged():
    model = quick().fit(GRAPH, Split(torch.arange(400), []))
    assert (model.rounds_, model.predict(GRAPH).sum()) == (5, 80)


def test_refit_learns_from_every_label():
    flipped = GRAPH.with_labels(GRAPH.y.index_fill(0, Split.stratified(GRAPH.y).test[:20], 1))
    first, second = (quick().fit(graph).refit(graph).score(GRAPH) for graph in (GRAPH, flipped))
    assert not torch.equal(first, second)


def test_a_split_is_not_reused_where_it_would_mislead():
    for evaluate in (lambda m: m.refit(GRAPH).evaluate(GRAPH), lambda m: m.evaluate(fraud_rings(900))):
        with pytest.raises(InputError, match="Pass a split"):
            evaluate(quick().fit(GRAPH))


@pytest.mark.parametrize("ids_at_fit", [False, True])
def test_held_out_labels_stay_hidden_when_ids_come_or_go(ids_at_fit):
    graphs = [Graph(GRAPH.x, GRAPH.relations, GRAPH.y), Graph(GRAPH.x, GRAPH.relations, GRAPH.y, ids=GRAPH.ids)]
    model = gadkit.detector("gaga", epochs=1).fit(graphs[ids_at_fit])
    for graph in graphs:
        assert torch.equal((model.prepare(graph).labels >= 0).nonzero()[:, 0], model.split_.train)


def test_divergence_is_named():
    with pytest.raises(InputError, match=r"loss became|not finite"):
        quick(scaling="raw", learning_rate=1e30).fit(GRAPH.with_features(GRAPH.x * 1e30))


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (GRAPH.with_features(GRAPH.x[:, :3]), "takes 8 features"),
        (GRAPH.with_features(GRAPH.x[:, 1:], GRAPH.feature_names[1:]), "lacks features.*age_days"),
        (GRAPH.with_relations({"pays": GRAPH.relations["pays"]}), "trained on the relations"),
        (GRAPH.with_relations({**GRAPH.relations, "pays": GRAPH.relations["refers"]}), "directed"),
        (GRAPH.x, "gadkit.Graph"),
    ],
)
def test_a_graph_that_does_not_match_is_refused(model, other, cause):
    with pytest.raises(InputError, match=cause):
        model.score(other)


def test_categories_align_by_value():
    codes = (torch.arange(400) % 3)[:, None]
    graph = GRAPH.with_features(codes, ["kind"], {"kind": ["a", "b", "c"]})
    model = quick().fit(graph)
    recoded = GRAPH.with_features(3 - codes, ["kind"], {"kind": ["new", "c", "b", "a"]})
    assert torch.equal(model.score(graph), model.score(recoded))
    with pytest.raises(InputError, match="was categorical"):
        model.score(GRAPH.with_features(codes, ["kind"]))


def test_clone_and_a_parameter_grid():
    base = quick(preset="paper", filter="chebyshev", seed=3).fit(GRAPH)
    assert torch.equal(clone(base).fit(GRAPH).score(GRAPH), base.score(GRAPH))
    for point in ParameterGrid({"hidden": np.array([4, 6]), "filter.order": [1]}):
        candidate = clone(base).set_params(**point)
        assert (candidate.get_params()["hidden"], candidate.fit(GRAPH).hops) == (point["hidden"], 3)
    with pytest.raises(NotFittedError):
        base.set_params(order=1).score(GRAPH)


def test_id_hashes_never_change_and_ignore_their_company():
    graph = Graph(torch.ones(4, 1), ids=["007", "7", "ü" * 50, ""])
    hashes = id_hashes(graph, torch.arange(4))
    assert hashes[:2].tolist() == [4916101701055602437, 5493422769916945776]
    assert torch.equal(hashes[1:2], id_hashes(graph, torch.tensor([1])))
    assert len(id_hashes(Graph(torch.ones(50_000, 1)), torch.arange(50_000)).unique()) == 50_000


@pytest.mark.parametrize("trained", [False, True])
def test_weights_must_be_given_as_in_training(trained):
    x, y, index = torch.randn(60, 2), torch.arange(60) % 2, torch.randint(60, (2, 100))

    def graph(weighted, count=100):
        return gadkit.Graph(x, {"r": gadkit.Edges(index[:, :count], torch.ones(count) if weighted else None)}, y)

    model = gadkit.detector("gcn", epochs=1).fit(graph(trained))
    for call in (model.score, model.refit, model.outputs, lambda other: model.explain(other, 0)):
        with pytest.raises(gadkit.InputError, match=r"weights in this graph, but had \w+ in training"):
            call(graph(not trained))
    assert model.score(graph(not trained, 0)).isfinite().all()
    assert model.fit(graph(trained, 0)).score(graph(not trained)).isfinite().all()


def test_refit_takes_weights_in_another_unit():
    index, weight = torch.randint(400, (2, 900)), torch.rand(900) + 1
    dollars, cents = (GRAPH.with_relations({"r": gadkit.Edges(index, weight * unit)}) for unit in (1, 128))
    assert torch.equal(*(quick().fit(dollars).refit(graph).score(graph) for graph in (dollars, cents)))


@pytest.mark.parametrize("name", ["bwgnn", "gaga", "ghrn"])
def test_a_new_preset_decides_all_that_was_not_chosen_by_hand(name, tmp_path):
    model = gadkit.detector(name, epochs=1)
    model.fit(GRAPH).save(tmp_path / "model")
    paper = gadkit.detector(name, epochs=1, preset="paper").all_settings()
    assert paper != model.all_settings()
    for restated in (gadkit.load_detector(tmp_path / "model"), clone(model).set_params(**model.get_params())):
        assert restated.all_settings() == model.all_settings()
        assert restated.set_params(preset="paper").all_settings() == paper
        assert restated.set_params(preset=None).all_settings() == model.all_settings()


@pytest.mark.parametrize(
    ("call", "way"),
    [
        (lambda: quick().fit(GRAPH.to_pyg()), "Graph.from_pyg"),
        (lambda: quick().fit(GRAPH, GRAPH.y), "Labels are part of the graph"),
        (lambda: GridSearchCV(quick(), {"hidden": [4, 8]}, cv=2).fit(GRAPH), "ParameterGrid"),
        (lambda: GridSearchCV(quick(), {"hidden": [4, 8]}, cv=2).fit(GRAPH.x), "ParameterGrid|from_pyg"),
        (lambda: gadkit.detector("auto").outputs(GRAPH), "bwgnn"),
    ],
)
def test_habits_from_other_libraries_are_shown_the_way(call, way):
    with pytest.raises(InputError, match=way):
        call()
