"""A newcomer's mistake is refused with its remedy, and never trains a different model in silence."""

from dataclasses import dataclass

import pytest
import torch

import gadkit
from gadkit import InputError, ops, parts
from gadkit.hooks import Encoder, Filter, Sampler
from gadkit.training import Recipe, RecipeDetector, TrainingSettings, Use

GRAPH = gadkit.graph.fraud_rings(120, fraud_share=0.25)
SLOTS = {
    "scale": Use("encoder", "scale"),
    "filter": Use("filter", "mean"),
    "encoder": Use("encoder", "mlp"),
    "head": Use("encoder", "classifier"),
    "loss": Use("loss", "focal"),
}
ORDER = ["scale", "filter", "encoder", "head"]


def subclass(base, **members):
    return type("Mine", (base,), members)


def scores(recipe=None, members=None, **settings):
    recipe = recipe or Recipe(SLOTS, ORDER)
    gadkit.register("host", subclass(RecipeDetector, recipe=lambda self, schema: recipe, **members or {}))
    return gadkit.detector("host", epochs=3, **settings).fit(GRAPH).score(GRAPH)


@pytest.mark.parametrize(
    ("part", "remedy"),
    [
        (subclass(Filter, run=lambda self, state: state.labels), 'list "labels" in `reads`'),
        (subclass(Filter, forward=lambda self, relation, h: None), "must return a tensor"),
        (subclass(Encoder, forward=lambda self, h: None), "`return` missing"),
        (subclass(Encoder, __init__=lambda self: None), r"super\(\).__init__"),
        (subclass(Encoder, writes="embedding"), "as tuples"),
        (subclass(Sampler, run=lambda self, state: None, batches=lambda self, state: []), "either targets or"),
        (subclass(Sampler, chooses="neighbors"), "Remove that line"),
        (subclass(Sampler, forward=lambda self, relation: None), "must return a Relation"),
        (subclass(Sampler, batches=lambda self, state: [state.labels >= 0]), "a mask will not do"),
        (subclass(Sampler, batches=lambda self, state: [torch.arange(120)]), "without a training label"),
        (subclass(Sampler, batches=lambda self, state: []), "no batch"),
        (subclass(parts.Focal, score=lambda self, state: state["logits"]), "one number per target"),
    ],
)
def test_a_faulty_part(scratch_registry, part, remedy):
    gadkit.register("mine", part)
    with pytest.raises(InputError, match=f"'mine' in the slot.*{remedy}"):
        scores(**{part.kind: "mine"})


@pytest.mark.parametrize(
    ("recipe", "remedy"),
    [(Recipe(SLOTS, ["scale", "encoder", "head"]), "never run"), (Recipe(SLOTS, ORDER, {"los": 5}), "mean 'loss'")],
)
def test_a_faulty_recipe(scratch_registry, recipe, remedy):
    with pytest.raises(InputError, match=remedy):
        scores(recipe)


@pytest.mark.parametrize("decorate", [lambda settings: settings, dataclass(frozen=True)])
def test_a_default_that_would_be_lost(scratch_registry, decorate):
    with pytest.raises(InputError, match="a type for each setting"):
        scores(members={"Settings": decorate(subclass(TrainingSettings, learning_rate=0.5))})


def test_dropout_in_a_filter_without_parameters_runs_in_every_step(scratch_registry):
    steps = []

    def forward(self, relation, h):
        steps.append(self.training and len(h) == GRAPH.num_nodes)
        return ops.neighbour_mean(relation, torch.nn.functional.dropout(h, 0.5, self.training))

    gadkit.register("mine", subclass(Filter, forward=forward))
    scores(filter="mine")
    assert sum(steps) == 3 * len(GRAPH.relations)


def test_the_scaling_setting_reaches_a_recipe_that_does_not_pass_it(scratch_registry):
    assert not torch.equal(scores(scaling="min-max"), scores())
