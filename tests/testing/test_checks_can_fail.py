"""Each check is shown a detector with the very fault that it looks for."""

import itertools

import pytest
import torch
from torch import nn

import gadkit
from gadkit import ops
from gadkit.features import Family
from gadkit.hooks import Encoder, Filter, Loss
from gadkit.testing import CHECKS, CheckFailed, check_plugin, maker_for
from gadkit.training import Detector


class Sound(Detector):
    """Scores by distance from a learned centre."""

    hops = 0

    def learn(self, graph, validation, rounds):
        self.centre = graph.x[:, 0].nanmedian()
        return 1

    def raw_scores(self, graph, nodes):
        return (graph.x[nodes, 0] - self.centre).abs().nan_to_num()

    def export(self):
        return {}, {"centre": self.centre[None]}

    def restore(self, description, tensors):
        self.centre = tensors["centre"][0]


class Constant(Sound):
    def raw_scores(self, graph, nodes):
        return torch.zeros(len(nodes))


class Unseeded(Sound):
    calls = itertools.count()

    def learn(self, graph, validation, rounds):
        self.centre = torch.tensor(float(next(self.calls)) * 50)
        return 1


class ReadsOwnLabel(Sound):
    reads_labels = True

    def raw_scores(self, graph, nodes):
        return super().raw_scores(graph, nodes) + graph.labels[nodes]


class PeeksAtTestLabels(Sound):
    def fit(self, graph, split=None):
        super().fit(graph, split).centre += graph.y.sum()
        return self


class Forgetful(Sound):
    def restore(self, description, tensors):
        self.centre = torch.tensor(0.0)


class Transductive(Sound):
    def learn(self, graph, validation, rounds):
        self.table = graph.x[:, 0]
        return 1

    def raw_scores(self, graph, nodes):
        return self.table[nodes]


class CentresTheBatch(Sound):
    def raw_scores(self, graph, nodes):
        return graph.x[nodes, 0] - graph.x[nodes, 0].mean()


class DividesByDegree(Sound):
    def raw_scores(self, graph, nodes):
        return super().raw_scores(graph, nodes) / sum(relation.degree for relation in graph.relations.values())[nodes]


class Scribbler(Sound):
    def learn(self, graph, validation, rounds):
        graph.relations["refers"].degree.add_(1)
        return super().learn(graph, validation, rounds)


class ChokesOnGaps(Sound):
    def raw_scores(self, graph, nodes):
        return graph.x[nodes].sum(1)


class FillsGapsInPlace(Sound):
    def raw_scores(self, graph, nodes):
        return graph.x.nan_to_num_()[nodes].sum(1)


class FirstRelationOnly(Sound):
    def score(self, graph):
        return super().score(graph) * next(iter(graph.relations.values())).degree


class Quadratic(Sound):
    def raw_scores(self, graph, nodes):
        return (graph.x @ graph.x.T).mean(1)[nodes]


class Backwards(Loss):
    def forward(self, state):
        return nn.functional.cross_entropy(state["logits"], state.target_labels)

    def score(self, state):
        return state["logits"][:, 0] - state["logits"][:, 1]


class RanksTheUsualFirst(Sound):
    supervised = False

    def raw_scores(self, graph, nodes):
        return -super().raw_scores(graph, nodes)


class LayersInAList(Encoder):
    def build(self, state):
        self.layers = [nn.Linear(state["h"][0].numel(), 16)]

    def forward(self, h):
        return self.layers[0](h.flatten(1))


class BareTensor(Encoder):
    def build(self, state):
        self.weights = {"gain": torch.ones(1, requires_grad=True)}

    def forward(self, h):
        return h.flatten(1) * self.weights["gain"]


class LayerInForward(Encoder):
    def forward(self, h):
        return nn.Linear(h[0].numel(), 16)(h.flatten(1))


class ComputesOutsideTheBaseClass(Sound):
    def score(self, graph, **options):
        return super().score(graph, **options) * float(torch.ones((), device="cpu") / 3)


class TurnsGradientsOn(Sound):
    def fit(self, graph):
        torch.set_grad_enabled(True)
        return super().fit(graph)


class FillsGapsWithZero(Sound):
    def raw_scores(self, graph, nodes):
        return (graph.x[nodes, 0].nan_to_num(0) - self.centre).abs()


class WholeGraphPerBatch(Sound):
    def learn(self, graph, validation, rounds):
        for batch in (graph.labels >= 0).nonzero()[:, 0].split(256):
            ops.neighbour_mean(next(iter(graph.relations.values())), graph.x)[batch]
        return super().learn(graph, validation, rounds)


class Mixing(Filter):
    """Sound, though its weights fit one width only."""

    def build(self, state):
        self.linear = nn.Linear(state["h"].shape[-1], state["h"].shape[-1])

    def forward(self, relation, h):
        return h + self.linear(ops.neighbour_mean(relation, h))


class LooksFurtherThanItSays(Family, Filter):
    """Its second step counts only once it has started, so its reach cannot be measured before."""

    def build(self, state):
        self.register_buffer("started", torch.zeros(()))

    def start(self, state):
        self.started.fill_(1)

    def forward(self, relation, h):
        return self.started * ops.neighbour_mean(relation, ops.neighbour_mean(relation, h))

    def columns(self, inputs, relation):
        return [f"{name} two {relation} steps away" for name in inputs]


FAULTS = [
    ("shapes", Constant, "same score"),
    ("determinism", Unseeded, "same seed"),
    ("no_label_leak", ReadsOwnLabel, "own label"),
    ("no_label_leak", PeeksAtTestLabels, "test labels"),
    ("save_and_load", Forgetful, "Saving and loading"),
    ("unseen_nodes", Transductive, "out of bounds"),
    ("any_subset", CentresTheBatch, "three nodes alone"),
    ("any_subset", LooksFurtherThanItSays, "three nodes alone"),
    ("isolated_nodes", DividesByDegree, "not finite"),
    ("untouched_inputs", Scribbler, "degrees changed"),
    ("awkward_features", ChokesOnGaps, "not finite"),
    ("sparse_features", FillsGapsInPlace, "in place"),
    ("edge_spelling", FirstRelationOnly, "edges differently"),
    ("memory_growth", Quadratic, "times the memory"),
    ("score_direction", Backwards, "lower scores"),
    ("score_direction", RanksTheUsualFirst, "lower scores"),
    ("registered_parameters", LayersInAList, "LayersInAList.layers is not registered"),
    ("registered_parameters", BareTensor, "BareTensor.weights is not registered"),
    ("registered_parameters", LayerInForward, "Make layers in build"),
    ("callers_state", ComputesOutsideTheBaseClass, "under a default dtype of float64 changed"),
    ("callers_state", TurnsGradientsOn, "not put back"),
    ("neutral_gaps", FillsGapsWithZero, "unlike the median"),
    ("time_growth", WholeGraphPerBatch, "times the work"),
    ("time_growth", Quadratic, "times the work"),
]


def test_every_check_has_a_fault():
    assert {check for check, _, _ in FAULTS} == set(CHECKS)


def test_a_sound_detector_passes(scratch_registry):
    gadkit.register("sound", Sound)
    assert [error for _, error in gadkit.testing.run_checks("sound")] == [None] * len(CHECKS)


@pytest.mark.parametrize(("check", "faulty", "cause"), FAULTS)
def test_a_fault_is_caught(scratch_registry, check, faulty, cause):
    gadkit.register("faulty", faulty)
    with pytest.raises(Exception, match=cause):
        CHECKS[check](maker_for("faulty"))


def test_check_plugin_lists_the_failures(scratch_registry):
    gadkit.register("faulty", Forgetful)
    with pytest.raises(CheckFailed, match=rf"fails 1 of {len(CHECKS)} checks:\n  save_and_load"):
        check_plugin("faulty")


def test_a_filter_with_weights_passes_and_is_told_why_it_cannot_run_twice(scratch_registry):
    gadkit.register("mixing", Mixing)
    check_plugin("mixing")
    with pytest.raises(gadkit.InputError, match=r"runs it at two widths, 8 and 32.*layers=1"):
        gadkit.detector("gcn", filter="mixing").fit(gadkit.graph.fraud_rings(100))


def test_a_plugin_that_cannot_run_fails_once(scratch_registry):
    gadkit.register("faulty", type("Faulty", (Encoder,), {"forward": lambda self, h: h @ h}))
    assert [title for title, _ in gadkit.testing.run_checks("faulty")] == ["shapes"]


def test_a_part_is_checked_inside_a_plain_recipe():
    assert maker_for("chebyshev", order=3)().choices == {"filter": {"name": "chebyshev", "order": 3}}
    assert maker_for("prototype")().choices == {"extra_losses": {"name": "prototype"}}
