"""A setting has its effect, or is refused."""

from dataclasses import fields
from typing import Literal, get_args, get_origin

import pytest
import torch

import gadkit
from gadkit import InputError
from gadkit.hooks import registry
from gadkit.training import RecipeDetector, TrainingSettings

GRAPH = gadkit.graph.fraud_rings(100, fraud_share=0.3)
RECIPES = [entry.name for entry in registry().entries("detector") if issubclass(entry.factory, RecipeDetector)]
IDLE = [
    ("gad-nr", {"degree_factor": 2}, "degree_factor.*set that too"),
    ("gad-nr", {"loss.degree_factor": 2}, "loss.degree_factor.*set that too"),
    ("gad-nr", {"degree_factor": 2, "schedule_every": 1, "degree_weight": 0}, "degree_factor.*degree_weight is 0"),
    ("gad-nr", {"schedule_every": 2}, "schedule_every.*ends after 2 epochs"),
    ("gad-nr", {"schedule_every": 1, "feature_weight": 0, "degree_factor": 1}, "schedule_every.*neither can change"),
    ("gad-nr", {"training_draws": 2, "neighbour_weight": 0}, "training_draws.*is 0"),
    ("dominant", {"patience": 3}, "patience.*without labels"),
    ("bwgnn", {"order": 3, "filter": "mean"}, "order.*replaced"),
    ("bwgnn", {"order": 0, "self_loops": True}, "self_loops.*order 0"),
    ("ghrn", {"order": 3, "filter": "mean"}, "order.*replaced"),
    ("ghrn", {"signal": "features", "prune_share": 0}, "signal.*is 0"),
    ("care-gnn", {"batch_size": 7, "sampler": "all"}, "batch_size.*replaced"),
    ("care-gnn", {"stopping": False, "step": 0}, "stopping.*step is 0"),
    ("h2-fdetector", {"hidden": 4, "layers": 1, "encoder_layers": 0}, "hidden.*one layer"),
    ("pc-gnn", {"oversampling": 2, "neighbours": "top-p"}, "oversampling.*replaced"),
    ("gaga", {"probability": "sigmoid", "loss": "focal"}, "probability.*replaced"),
    ("gccad", {"link_loss": "cross-entropy", "link_weight": 0}, "link_loss.*weight of 0"),
]


@pytest.mark.parametrize(("name", "settings", "reason"), IDLE)
def test_an_idle_setting_is_refused_but_a_model_file_that_has_one_opens(tmp_path, name, settings, reason):
    with pytest.raises(InputError, match=reason):
        gadkit.detector(name, epochs=2, **settings)
    with pytest.raises(InputError, match=reason):
        gadkit.detector(name, epochs=2).set_params(**settings)
    earlier = registry().get("detector", name)(name, epochs=2, **settings).fit(GRAPH)
    earlier.save(tmp_path / "model")
    assert torch.equal(gadkit.load_detector(tmp_path / "model").score(GRAPH), earlier.score(GRAPH))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("bwgnn", {"order": 3, "filter": "chebyshev"}),
        ("bwgnn", {"order": 3, "filter.order": 1}),
        ("care-gnn", {"preset": "paper", "sampler": "all"}),
        ("gad-nr", {"schedule_every": 30, "degree_factor": 2}),
    ],
)
def test_inherited_overridden_and_preset_values_are_taken(name, settings):
    model = gadkit.detector(name, **settings)
    assert gadkit.detector(name, **model.get_params()).all_settings() == model.all_settings()


def another(field):
    if get_origin(field.type) is Literal:
        return next(each for each in get_args(field.type) if each != field.default)
    if "bool" in str(field.type):
        return not field.default
    if isinstance(field.default, float):
        return field.default / 2 or 0.3
    return 4 if field.name == "hidden" else 1 if field.default == 2 else 2


@pytest.mark.parametrize("name", RECIPES)
def test_each_setting_on_its_own_changes_the_scores_or_is_refused(name):
    def scores(**settings):
        return gadkit.detector(name, epochs=5, **settings).fit(GRAPH, gadkit.Split(range(60), [])).score(GRAPH)

    usual, unchanged = scores(), set()
    # The loop's own settings are tested with it, and a controller cannot stop within ten epochs.
    skipped = {each.name for each in fields(TrainingSettings)} | {"stopping"}
    for field in fields(registry().get("detector", name).Settings):
        try:
            if field.name not in skipped and torch.equal(usual, scores(**{field.name: another(field)})):
                unchanged.add(field.name)
        except InputError as error:
            assert "no effect" in str(error)
    assert not unchanged
