"""Parts combine by name, or the combination is refused with the reason."""

import pytest
import torch

import gadkit
from gadkit import InputError
from gadkit.graph import fraud_rings
from gadkit.hooks import Encoder

GRAPH = fraud_rings(200, fraud_share=0.2)
CHOICES = [
    {"sampler": "pick"},
    {"sampler": {"name": "shuffled", "batch_size": 32}},
    {"filter": "chebyshev"},
    {"filter": "gcn"},
    {"loss": "focal"},
    {"extra_losses": ["prototype"]},
    {"neighbours": "top-p", "extra_losses": [{"name": "scorer", "weight": 2}]},
    {"filter": "chebyshev", "sampler": "pick", "loss": "focal"},
]
MATRIX = [
    *((name, choice) for name in ("bwgnn", "gcn", "care-gnn") for choice in CHOICES),
    ("gaga", {"neighbours": "top-p", "extra_losses": ["scorer"]}),
    ("gaga", {"sampler": "balanced", "loss": "focal"}),
    ("gad-nr", {"extra_losses": ["prototype"]}),
    ("pc-gnn", {"sampler": "balanced", "loss": "focal"}),
    ("h2-fdetector", {"sampler": "pick", "loss": "focal"}),
]


@pytest.mark.parametrize(("name", "choice"), MATRIX, ids=str)
def test_a_combination_trains_and_is_remembered(tmp_path, name, choice):
    model = gadkit.detector(name, epochs=3, **choice).fit(GRAPH)
    model.save(tmp_path / "model.gadkit")
    loaded = gadkit.load_detector(tmp_path / "model.gadkit")
    assert torch.equal(loaded.score(GRAPH), model.score(GRAPH))
    assert loaded.choices == choice
    default = gadkit.detector(name, epochs=3).fit(GRAPH)
    unchanged = default.network_.recipe.slots == model.network_.recipe.slots
    assert torch.equal(default.score(GRAPH), model.score(GRAPH)) == unchanged


def test_a_new_part_inherits_the_settings_that_it_shares():
    network = gadkit.detector("bwgnn", order=4, filter="chebyshev", epochs=1).fit(GRAPH).network_
    assert network.recipe.slots["filter"].settings == {"order": 4, "self_loops": False}


def test_a_neighbour_sampler_finds_its_own_slot():
    slots = gadkit.detector("gaga", sampler="top-p", epochs=1).fit(GRAPH).network_.recipe.slots
    assert (slots["sampler"].name, slots["neighbours"].name) == ("shuffled", "top-p")


def test_a_recipe_file(tmp_path):
    path = tmp_path / "recipe.toml"
    path.write_text(
        'detector = "bwgnn"\nepochs = 9\npatience = "none"\nloss = "focal"\n[filter]\nname = "chebyshev"\norder = 3\n',
        "utf-8-sig",
    )
    by_hand = gadkit.detector("bwgnn", epochs=2, patience=None, loss="focal", filter="chebyshev", **{"filter.order": 3})
    assert gadkit.detector(path, epochs=2).all_settings() == by_hand.all_settings()


@pytest.mark.parametrize(
    ("text", "cause"), [("epochs = 3", "must name the detector"), ("epochs =", "line 1|end of doc")]
)
def test_a_bad_recipe_file(tmp_path, text, cause):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        gadkit.detector(tmp_path / "recipe.toml")


@pytest.mark.parametrize(
    ("name", "choice", "reason"),
    [
        ("bwgnn", {"extra_losses": ["scorer"]}, "no earlier part writes"),
        ("gad-nr", {"loss": "focal"}, "reads 'logits', which no earlier part writes"),
        ("bwgnn", {"neighbours": "balanced"}, "chooses targets"),
        ("bwgnn", {"head": "mlp"}, "reads 'logits'"),
        ("mlp", {"neighbours": "cap"}, "no filter"),
    ],
)
def test_an_impossible_combination_is_refused_when_it_is_made(name, choice, reason):
    with pytest.raises(InputError, match=reason):
        gadkit.detector(name, **choice)


def test_shapes_that_do_not_fit_are_refused_before_training(scratch_registry):
    class Rigid(Encoder):
        def forward(self, h):
            return h @ torch.ones(999, 4)

    gadkit.register("rigid", Rigid)
    with pytest.raises(InputError, match="'rigid' in the slot 'encoder' does not fit"):
        gadkit.detector("bwgnn", encoder="rigid").fit(GRAPH)
